#pragma once

#include <cstddef>

namespace gradwell {

// While it lives, a SIGTERM that would end the process first tells the master, over this socket,
// that the trainer is leaving. The process then ends as it would have. It does nothing in a program
// that handles or ignores SIGTERM itself.
class SigtermNotice {
 public:
  explicit SigtermNotice(int socket);
  SigtermNotice(const SigtermNotice&) = delete;
  SigtermNotice& operator=(const SigtermNotice&) = delete;
  ~SigtermNotice();

 private:
  size_t slot_ = 0;
};

}  // namespace gradwell
