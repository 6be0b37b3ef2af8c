#include "launch/child.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <span>
#include <utility>

#include "base/fail.h"
#include "base/file_system.h"
#include "base/log_format.h"
#include "base/random.h"
#include "launch/guardian.h"
#include "membership/records.h"

namespace gradwell {
namespace {

// A file in memory, which unlike a pipe takes any amount without waiting for its reader.
Descriptor InputOf(std::string_view text) {
  Descriptor fd(memfd_create("input", MFD_CLOEXEC));
  if (!fd || pwrite(fd.get(), text.data(), text.size(), 0) != static_cast<ssize_t>(text.size())) {
    FailWithErrno(errno, "cannot prepare a child's input");
  }
  return fd;
}

// Returns the end to write to.
Descriptor OpenPipe(Descriptor& read_end) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailWithErrno(errno, "cannot make a pipe");
  read_end = Descriptor(ends[0]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return Descriptor(ends[1]);
}

std::vector<std::string> EnvironmentWith(std::vector<std::string> variables) {
  const size_t added = variables.size();
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view inherited = *each;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    const auto replaces = [&](const std::string& variable) { return variable.starts_with(name); };
    if (std::none_of(variables.data(), variables.data() + added, replaces))
      variables.emplace_back(inherited);
  }
  return variables;
}

// A process that inherits an ignored SIGCHLD is never told how its children ended.
void KeepExitStatuses() {
  struct sigaction action {};
  if (sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
    std::signal(SIGCHLD, SIG_DFL);
}

// Runs between fork and exec, where only async-signal-safe calls are allowed.
[[noreturn]] void BecomeChild(char* const* arguments, char* const* environment, pid_t parent,
                              const std::array<Descriptor, 3>& streams, const Program& program) {
  if (program.ignores_sigterm) std::signal(SIGTERM, SIG_IGN);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpgid(0, 0);
  bool ready =
      getppid() == parent && (program.directory.empty() || chdir(program.directory.c_str()) == 0);
  for (int fd = 0; fd < 3; ++fd) ready = ready && dup2(streams[fd].get(), fd) >= 0;
  if (ready) execve(arguments[0], arguments, environment);
  _exit(kCannotRun);
}

}  // namespace

std::string Exit::Describe() const {
  if (signal == 0) return fmt::format("{} exited with status {}", name, code);
  const char* meaning = sigdescr_np(signal);
  return fmt::format("{} was killed by signal {} ({})", name, signal,
                     meaning != nullptr ? meaning : "unknown");
}

Child::Child(const Program& program)
    : program_(&program), launch_(fmt::format("{:016x}", UniqueNumber())) {
  const std::array streams = {InputOf(program.input), OpenPipe(outputs_[0].pipe),
                              OpenPipe(outputs_[1].pipe)};
  std::vector<std::string> variables = program.environment;
  variables.push_back(fmt::format("{}={}", kLaunchVariable, launch_));
  variables = EnvironmentWith(std::move(variables));
  const std::vector<char*> arguments = PointersTo(program.arguments);
  const std::vector<char*> environment = PointersTo(variables);

  KeepExitStatuses();
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) BecomeChild(arguments.data(), environment.data(), parent, streams, program);
  if (pid_ < 0) FailWithErrno(errno, "cannot start a process");
  started_pid_ = pid_;
  name_ = program.is_daemon ? fmt::format("{} pid={}", program.name, pid_) : program.name;
}

Child::~Child() {
  if (pid_ <= 0) return;
  Signal(program_->kill_signal);
  Reap();
}

void Child::Signal(int signal) const {
  kill(pid_, signal);
  kill(-pid_, SIGCONT);
}

// Until the process is reaped its id cannot be used again, so neither can its group's.
int Child::Reap() {
  siginfo_t ended{};
  while (waitid(P_PID, pid_, &ended, WEXITED | WNOWAIT) < 0 && errno == EINTR) {
  }
  kill(-pid_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

void Child::AddOutputs(std::vector<pollfd>& descriptors) const {
  for (const Output& output : outputs_) descriptors.push_back({output.pipe.get(), POLLIN, 0});
}

std::optional<Exit> Child::Attend() {
  siginfo_t ended{};
  waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT);
  for (Output& output : outputs_) Read(output);
  if (ended.si_pid == 0 && (outputs_[0].pipe || outputs_[1].pipe)) return std::nullopt;
  const int status = Reap();
  for (Output& output : outputs_) {
    while (Read(output)) {
    }
    if (!output.partial_line.empty()) EndLine(output);
  }
  return Exit{name_,
              launch_,
              started_pid_,
              WIFEXITED(status) ? WEXITSTATUS(status) : 0,
              WIFSIGNALED(status) ? WTERMSIG(status) : 0,
              Since(start_)};
}

bool Child::Read(Output& output) {
  constexpr size_t kLongestLine = kMiB;
  if (!output.pipe) return false;
  std::array<char, 16 * kKiB> buffer;
  const ssize_t size = read(output.pipe.get(), buffer.data(), buffer.size());
  if (size == 0) output.pipe = {};
  if (size <= 0) return false;
  for (const char c : std::span(buffer).first(static_cast<size_t>(size))) {
    if (c != '\n') output.partial_line += c;
    if (c == '\n' || output.partial_line.size() == kLongestLine) EndLine(output);
  }
  return true;
}

void Child::EndLine(Output& output) {
  const std::string line = std::exchange(output.partial_line, {});
  const bool is_error = &output == &outputs_[1];
  if (const auto& take = is_error ? program_->on_error_line : program_->on_line) return take(line);
  const std::string prefixed = is_error && GetLogFormat() == LogFormat::kJson
                                   ? JsonLogLineOf(program_->name, started_pid_, line) + "\n"
                                   : fmt::format("[{}] {}\n", name_, line);
  std::FILE* stream = is_error ? stderr : stdout;
  std::fwrite(prefixed.data(), 1, prefixed.size(), stream);
  std::fflush(stream);
}

std::string GradwellExecutable() { return DirectoryOf(OwnExecutable()) + "/gradwell"; }

std::string OwnExecutable() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace gradwell
