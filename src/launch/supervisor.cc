#include "launch/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <span>
#include <utility>

#include "base/fail.h"
#include "base/interrupt.h"

namespace gradwell {
namespace {

constexpr int kCannotRun = 127;
constexpr int kBadInput = 2;

// A file in memory, which unlike a pipe takes any amount without waiting for its reader.
Descriptor InputOf(std::string_view text) {
  Descriptor fd(memfd_create("input", MFD_CLOEXEC));
  if (!fd || pwrite(fd.get(), text.data(), text.size(), 0) != static_cast<ssize_t>(text.size())) {
    FailWithErrno(errno, "cannot prepare a child's input");
  }
  return fd;
}

// Runs between fork and exec, where only async-signal-safe calls are allowed.
[[noreturn]] void BecomeChild(char* const* arguments, pid_t parent, int input, int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0) {
    execv(arguments[0], arguments);
  }
  _exit(kCannotRun);
}

int Reap(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

// The children hold nothing that outlives the run, so there is nothing for them to finish. The last
// started go first, so that trainers do not see their servers die.
Supervisor::~Supervisor() {
  children_.reverse();
  for (const Child& child : children_) kill(child.pid, SIGKILL);
  for (const Child& child : children_) Reap(child.pid);
}

pid_t Supervisor::Start(ChildSpec spec) {
  const Descriptor input = InputOf(std::exchange(spec.input, {}));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailWithErrno(errno, "cannot make a pipe");
  Descriptor read_end(ends[0]);
  const Descriptor write_end(ends[1]);
  std::vector<char*> arguments;
  for (std::string& argument : spec.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid == 0) BecomeChild(arguments.data(), parent, input.get(), write_end.get());
  if (pid < 0) FailWithErrno(errno, "cannot start a process");
  children_.push_back({std::move(spec), pid, std::move(read_end)});
  return pid;
}

void Supervisor::Poll(std::chrono::milliseconds longest) {
  ThrowIfInterrupted();
  std::vector<pollfd> outputs;
  for (const Child& child : children_) outputs.push_back({child.output.get(), POLLIN, 0});
  if (poll(outputs.data(), outputs.size(), static_cast<int>(longest.count())) <= 0) return;
  auto child = children_.begin();
  for (const pollfd& output : outputs) {
    if (output.revents == 0 || ReadOutput(*child)) {
      ++child;
      continue;
    }
    const int status = Reap(child->pid);
    const ChildSpec spec = std::move(child->spec);
    child = children_.erase(child);
    ThrowIfInterrupted();  // Ctrl-C reaches the children too, and is no failure of theirs.
    JudgeExit(spec, status);
  }
}

bool Supervisor::busy() const {
  return std::any_of(children_.begin(), children_.end(),
                     [](const Child& child) { return !child.spec.is_daemon; });
}

bool Supervisor::ReadOutput(Child& child) {
  std::array<char, 4096> buffer{};
  const ssize_t size = read(child.output.get(), buffer.data(), buffer.size());
  if (size <= 0) return size < 0 && errno == EINTR;
  for (const char c : std::span(buffer).first(static_cast<size_t>(size))) {
    if (c != '\n') {
      child.partial_line += c;
    } else if (const std::string line = std::exchange(child.partial_line, {}); child.spec.on_line) {
      child.spec.on_line(line);
    }
  }
  return true;
}

void Supervisor::JudgeExit(const ChildSpec& spec, int status) {
  if (WIFSIGNALED(status)) {
    Fail<Error>("{} was killed by signal {} ({})", spec.name, WTERMSIG(status),
                sigdescr_np(WTERMSIG(status)));
  }
  const int code = WEXITSTATUS(status);
  if (code == kCannotRun) Fail<Error>("cannot run {} for {}", spec.arguments[0], spec.name);
  if (code == kBadInput) Fail("{} stopped at bad input", spec.name);
  if (code != 0 || spec.is_daemon) Fail<Error>("{} exited with status {}", spec.name, code);
}

std::string OwnExecutable() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace gradwell
