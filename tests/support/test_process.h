#pragma once

#include <sys/types.h>
#include <sys/wait.h>

#include <csignal>
#include <memory>

#include "launch/supervisor.h"

namespace gradwell {

// A daemon that a test can kill, pause and start again.
class TestProcess {
 public:
  void Start(Program program) {
    program.is_daemon = true;
    supervisor_ = std::make_unique<Supervisor>();
    pid_ = supervisor_->Start(std::move(program));
  }
  void Kill() { supervisor_.reset(); }
  // Throws if it has ended.
  void Poll(Seconds longest) { supervisor_->Poll(longest); }

  pid_t pid() const { return pid_; }
  // Returns once it has stopped.
  void Pause() const {
    kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }
  void Resume() const { kill(pid_, SIGCONT); }

 private:
  std::unique_ptr<Supervisor> supervisor_;
  pid_t pid_ = 0;
};

}  // namespace gradwell
