#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/descriptor.h"

namespace gradwell {

// Text on its way to a pipe, a terminal or a file, any of which may block for ever. A thread of its
// own does the writing, so that no caller waits. Thread-safe.
//
// While the reader is merely slow, a caller that holds back when asked to loses nothing. Once the
// reader has stalled and the queue is full, text is dropped, and a notice takes its place.
class OutputQueue {
 public:
  // A reader that has taken nothing for this long has stalled.
  static constexpr Seconds kStallTime{10};

  using Open = std::function<Descriptor()>;
  // Makes a whole line of the notice.
  using FormatNotice = std::function<std::string(std::string_view notice)>;

  // `open` runs on the queue's thread, since it may block too. Neither may throw.
  OutputQueue(Open open, FormatNotice format_notice);
  OutputQueue(const OutputQueue&) = delete;
  OutputQueue& operator=(const OutputQueue&) = delete;
  // Does not wait. The thread ends once it has written what is left.
  ~OutputQueue();

  // The text is kept or dropped as a whole.
  void Write(std::string_view text);
  // Whether those that can wait should write no more for now.
  bool is_backed_up() const;
  // Returns whether all has been written, or the reader has taken nothing for `patience`. It waits
  // up to `longest` for the first.
  bool Flush(Seconds longest, Seconds patience = kStallTime) const;
  // The errno of the first write that failed, or zero. Such a write loses its text.
  int error() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace gradwell
