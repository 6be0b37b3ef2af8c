#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/random.h"
#include "checkpoint/checkpoint.h"
#include "shard/placement.h"
#include "wire/chain.pb.h"

namespace gradwell {

// Has every shard written to one checkpoint, a few at a time on each lane. It has no I/O or clock.
//
// Shards are cut at different moments, and their marks make up for that, but not for a parameter
// that is created meanwhile. So the catalogue shard goes first: whatever it has committed, the
// later ones hold whole. If a later one holds a parameter that it does not, the round is void.
class CheckpointRound {
 public:
  enum class State { kWriting, kWritten, kVoid, kFailed };
  using Files = std::vector<std::vector<StoredFile>>;

  // `base` has each shard's files in the checkpoint to build on, or an empty list for each.
  CheckpointRound(std::string path, Generation generation, Files base, uint64_t seed);

  void Advance(const Placement& placement, const std::vector<wire::Report>& reports);
  // A lane that is not listed is to do nothing.
  std::map<Copy, wire::Orders> Orders() const;

  State state() const { return state_; }
  // Why it has failed.
  const std::string& failure() const { return failure_; }
  uint32_t shards_written() const { return static_cast<uint32_t>(written_.size()); }
  const Files& files() const { return files_; }

 private:
  struct Assignment {
    Copy lane;
    wire::Order order;
  };

  void Take(const wire::Report& report, const Placement& placement);
  void Assign(const Placement& placement);

  std::string path_;
  Generation generation_;
  Files files_;
  Random random_;
  State state_ = State::kWriting;
  std::string failure_;
  std::map<uint32_t, Assignment> assigned_;
  std::set<uint32_t> written_;
  std::optional<uint64_t> catalogue_term_;  // The latest sealed there, once it is written.
};

}  // namespace gradwell
