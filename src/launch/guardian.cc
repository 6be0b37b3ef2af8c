#include "launch/guardian.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/clock.h"
#include "base/environment.h"
#include "base/fail.h"
#include "base/parse.h"

namespace gradwell {
namespace {

namespace fs = std::filesystem;

// Comes from the launcher, or from the kernel when the launcher has died.
constexpr int kEndAll = SIGUSR2;

bool CanRun(const fs::path& path) {
  std::error_code ignored;
  return access(path.c_str(), X_OK) == 0 && !fs::is_directory(path, ignored);
}

bool IsCommand(const std::string& name) {
  if (name.find('/') != std::string::npos) return CanRun(name);
  const std::string path = Variable("PATH");
  std::istringstream directories(path.empty() ? "/bin:/usr/bin" : path);
  for (std::string directory; std::getline(directories, directory, ':');) {
    if (CanRun(fs::path(directory) / name)) return true;
  }
  return false;
}

void KillChildren() {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", ignored)) {
    const std::optional<pid_t> pid = ParseWhole<pid_t>(entry.path().filename().native());
    if (!pid) continue;
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    std::ostringstream text;
    text << std::ifstream(entry.path() / "stat").rdbuf();
    std::istringstream fields(text.str().substr(text.str().rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent && parent == getpid()) kill(*pid, SIGKILL);
  }
}

// As each child dies, its own become this process's. One that the kernel holds, as a stuck disk or
// GPU makes it, must not keep the command from being started again.
void KillDescendants() {
  constexpr Seconds kLongest{30};
  constexpr timespec kPause = {.tv_nsec = 100'000'000};
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  for (const Clock::time_point start = Clock::now(); Since(start) < kLongest;) {
    const pid_t ended = waitpid(-1, nullptr, WNOHANG);
    if (ended < 0) return;
    if (ended > 0) continue;
    KillChildren();
    sigtimedwait(&child_ended, nullptr, &kPause);
  }
}

// Returns the command's wait status.
int AwaitEnd(pid_t command, const sigset_t& signals) {
  for (siginfo_t info{};;) {
    const int signal = sigwaitinfo(&signals, &info);
    if (signal == kEndAll) return W_EXITCODE(0, SIGKILL);
    if (signal > 0 && signal != SIGCHLD && info.si_pid != getpid()) kill(0, signal);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command) return status;
    }
  }
}

}  // namespace

std::vector<char*> PointersTo(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Program Guarded(const std::string& executable, std::vector<std::string> command) {
  if (!IsCommand(command.at(0))) Fail("there is no program {} that can be run", Quoted(command[0]));
  command.insert(command.begin(), {executable, "guardian", "--"});
  return {.arguments = std::move(command), .kill_signal = kEndAll};
}

void Guard(const std::vector<std::string>& command) {
  sigset_t signals;
  sigset_t inherited;
  sigemptyset(&signals);
  for (const int signal : {kEndAll, SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &inherited);
  setpgid(0, 0);  // Signals are passed on to the whole group.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, kEndAll);

  const std::vector<char*> arguments = PointersTo(command);
  const pid_t guardian = getpid();
  const pid_t pid = fork();
  if (pid < 0) FailWithErrno(errno, "cannot start a process");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pthread_sigmask(SIG_SETMASK, &inherited, nullptr);
    if (getppid() == guardian) execvp(arguments[0], arguments.data());
    std::perror(arguments[0]);
    _exit(kCannotRun);
  }
  const int status = AwaitEnd(pid, signals);
  KillDescendants();
  if (WIFSIGNALED(status)) {
    const rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(WTERMSIG(status), SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    raise(WTERMSIG(status));
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

}  // namespace gradwell
