#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"

namespace gradwell {

struct ChildSpec {
  std::string name;                    // For messages: "server 2".
  std::vector<std::string> arguments;  // The first is the program's path.
  std::string input;                   // All of its standard input.
  // Takes each line of its standard output. Its standard error is ours.
  std::function<void(std::string_view line)> on_line;
  // A daemon must run until it is stopped. Any other child must exit with status 0.
  bool is_daemon = false;
};

// Runs child processes, and makes sure that none outlives it: its destructor stops them, and if the
// thread that started them dies first, even by kill -9, the kernel does.
class Supervisor {
 public:
  Supervisor() = default;
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  pid_t Start(ChildSpec spec);

  // Waits up to `longest` for output or an exit, and handles it. Throws Interrupted after Ctrl-C,
  // and an Error that names the child when one has failed.
  void Poll(std::chrono::milliseconds longest);

  // Whether any child that is not a daemon is still running.
  bool busy() const;

 private:
  struct Child {
    ChildSpec spec;
    pid_t pid;
    Descriptor output;  // Closes when the child ends.
    std::string partial_line;
  };

  // Returns false at the end of the output.
  static bool ReadOutput(Child& child);
  static void JudgeExit(const ChildSpec& spec, int status);

  std::list<Child> children_;
};

// The path of the running executable, which plays every role.
std::string OwnExecutable();

}  // namespace gradwell
