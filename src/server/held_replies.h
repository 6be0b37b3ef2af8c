#pragma once

#include <array>

#include "chain/shard_set.h"
#include "server/meter.h"

namespace gradwell {

// One connection's replies that must wait, oldest first. They are copies, since the shards go on.
class HeldReplies {
 public:
  struct Held {
    wire::Reply reply;
    wire::Pieces payload;
    Buffer bytes;  // That the payload is in.
    ShardSet::Receipts receipts;
    ReactorMeter::Ticket ticket;
  };

  bool empty() const { return count_ == 0; }
  bool full() const { return count_ == held_.size(); }
  const Held& front() const { return held_.at(first_); }

  // It must not be full.
  void Add(Answers& answers, const ShardSet::Receipts& receipts,
           const ReactorMeter::Ticket& ticket) {
    Held& held = held_.at((first_ + count_++) % held_.size());
    held.reply = answers.reply();
    held.payload = answers.payload();
    held.payload.CopyAllTo(held.bytes.Resize(held.payload.size()).data());
    held.payload.Add(held.bytes.bytes());
    held.receipts = receipts;
    held.ticket = ticket;
  }

  // A client that waits for each reply uses only the first one's memory.
  void Pop() { first_ = --count_ == 0 ? 0 : (first_ + 1) % held_.size(); }

 private:
  std::array<Held, 4> held_;
  size_t first_ = 0;
  size_t count_ = 0;
};

}  // namespace gradwell
