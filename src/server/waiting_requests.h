#pragma once

#include <array>

#include "net/frame_stream.h"
#include "spill/fetch.h"
#include "wire/messages.pb.h"

namespace gradwell {

// One connection's requests that have been received and not run, oldest first. There are several
// only while rows come from disk, so that all their reads are under way together.
class WaitingRequests {
 public:
  struct Waiting {
    wire::Request request;
    std::shared_ptr<Buffer> payload;
    Clock::time_point arrival;
    Fetch fetch;
  };

  bool empty() const { return count_ == 0; }
  bool WantsMore(const FrameStream& stream) {
    if (empty()) return true;
    size_t bytes = 0;
    for (const Waiting& each : waiting_) bytes += each.payload ? each.payload->bytes().size() : 0;
    return front().fetch.is_waiting() && count_ < waiting_.size() && bytes < kMiB &&
           stream.HasInput();
  }
  Waiting& front() { return waiting_.at(first_); }

  // Only while it wants more.
  Waiting& Add(std::shared_ptr<Buffer> payload) {
    Waiting& added = waiting_.at((first_ + count_++) % waiting_.size());
    added.payload = std::move(payload);
    return added;
  }

  // With no disk, only the first one's memory is ever used.
  void Pop() {
    front().payload.reset();
    front().fetch.DropScanned();
    front().fetch.Release();
    first_ = --count_ == 0 ? 0 : (first_ + 1) % waiting_.size();
  }

 private:
  std::array<Waiting, 8> waiting_;
  size_t first_ = 0;
  size_t count_ = 0;
};

}  // namespace gradwell
