#pragma once

#include <poll.h>
#include <sys/types.h>

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/descriptor.h"

namespace gradwell {

struct Program {
  std::string name;                    // For messages: "trainer 2".
  std::vector<std::string> arguments;  // The first is the program's path.
  std::string input;                   // All of its standard input.
  // Takes each line of its standard output, which is otherwise passed on with a prefix.
  // `on_error_line` is the same for its standard error.
  std::function<void(std::string_view line)> on_line;
  // A daemon must run until it is stopped. Any other program must exit with status 0.
  bool is_daemon = false;
  std::vector<std::string> environment;  // "NAME=value", in addition to this process's own.
  int kill_signal = SIGKILL;             // Ends it without delay.
  // For a command of Gradwell's that is to outlast a SIGTERM sent to all processes. SIGINT stops
  // it.
  bool ignores_sigterm = false;
  std::function<void(std::string_view line)> on_error_line;
  std::string directory;  // To run in, in place of this process's.
};

// The exit status for bad usage or input.
constexpr int kBadInput = 2;
// A command that a signal has stopped exits with this and the signal's number.
constexpr int kSignalBase = 128;
// Starts the line on which a command says why it failed.
constexpr std::string_view kErrorPrefix = "gradwell: ";

// How a process ended.
struct Exit {
  std::string name;
  std::string launch;  // Its value of kLaunchVariable.
  pid_t pid = 0;
  int code = 0;
  int signal = 0;
  Seconds uptime{};

  bool ok() const { return code == 0 && signal == 0; }
  // "trainer 2 was killed by signal 9 (Killed)".
  std::string Describe() const;
};

// One process, in a group of its own so that Ctrl-C reaches only its parent. It does not outlive
// this object, and if the thread that started it dies first, even by kill -9, the kernel ends it.
class Child {
 public:
  // The program must outlive this.
  explicit Child(const Program& program);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  // Wakes it too, if it is paused.
  void Signal(int signal) const;
  void AskToStop() const { Signal(program_->ignores_sigterm ? SIGINT : SIGTERM); }

  // Adds what to poll for. One of them becomes ready when the process writes or ends.
  void AddOutputs(std::vector<pollfd>& descriptors) const;
  // Passes on what it has written. If it has ended, returns how; it must not be called again then.
  std::optional<Exit> Attend();

 private:
  struct Output {
    Descriptor pipe;
    std::string partial_line;
  };

  // Returns whether there may be more.
  bool Read(Output& output);
  void EndLine(Output& output);
  int Reap();

  const Program* program_;
  std::string launch_;
  std::string name_;
  Clock::time_point start_ = Clock::now();
  pid_t pid_ = 0;  // Until it is reaped.
  pid_t started_pid_ = 0;
  std::array<Output, 2> outputs_;  // Standard output, and standard error.
};

// The path of the running executable, which plays every role.
std::string OwnExecutable();
// The same for a test or a benchmark, which is built beside it.
std::string GradwellExecutable();

}  // namespace gradwell
