#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/random.h"
#include "checkpoint/checkpoint.h"
#include "membership/extensions.h"
#include "records/placement.h"
#include "wire/chain.pb.h"

namespace gradwell {

// Has every shard written to one checkpoint, a few at a time on each reactor. It has no I/O or
// clock.
//
// Shards are frozen at different moments, and their marks make up for that, but not for a parameter
// that is created or dropped meanwhile. So the catalogue shard goes first: whatever it has
// committed, the later ones hold whole. If a later one holds a parameter that it does not, the
// round is void. The next one then freezes all shards at once, and has commits wait until they are
// frozen.
//
// Nor do marks make up for shards that are in different rounds of a sync dataset: a batch that one
// lacks would need weights that another has left behind. So while there is such a dataset, all
// shards are frozen at once, and the queues hold their rounds until then.
class CheckpointRound {
 public:
  enum class State { kWriting, kWritten, kVoid, kFailed };
  using Files = std::vector<std::vector<StoredFile>>;
  // The open round of each sync dataset that has not ended.
  using OpenRounds = std::map<DatasetId, wire::Round>;

  // Those of the queues, but none before what an earlier attempt's shards had `reached`.
  static OpenRounds RoundsOf(const std::vector<DatasetStatus>& queues, const OpenRounds& reached);

  enum class Commits { kFree, kHeld };

  // `base` has each shard's files in the checkpoint to build on, or an empty list for each.
  CheckpointRound(std::string path, Generation generation, Files base, uint64_t seed,
                  OpenRounds rounds = {}, Commits commits = Commits::kFree,
                  wire::Horizon horizon = {});

  void Advance(const Placement& placement, const std::vector<wire::SnapshotReport>& reports);
  // A reactor that is not listed is to do nothing.
  std::map<Copy, wire::CheckpointCommands> Commands() const;

  State state() const { return state_; }
  bool holds_rounds() const {
    return state_ == State::kWriting && !rounds_.empty() && frozen_.size() < files_.size();
  }
  size_t shards_frozen() const { return frozen_.size(); }
  // For the round that takes this one's place, if it is void.
  Commits next_commits() const { return saw_creation_ ? Commits::kHeld : commits_; }
  // That any shard has reached. It may be ahead of a new master's queues.
  const OpenRounds& latest_rounds() const { return latest_rounds_; }
  // Why it has failed, or is void.
  const std::string& failure() const { return failure_; }
  uint32_t shards_written() const { return static_cast<uint32_t>(written_.size()); }
  const Files& files() const { return files_; }

 private:
  struct Assignment {
    Copy reactor;
    wire::SnapshotCommand command;
  };

  bool freezes_at_once() const { return !rounds_.empty() || commits_ == Commits::kHeld; }
  void Take(const wire::SnapshotReport& report, const Placement& placement);
  void NoteFrozen(uint32_t shard, const wire::SnapshotReport& report);
  void Void(const char* why);
  void Assign(const Placement& placement);

  std::string path_;
  Generation generation_;
  Files files_;
  Random random_;
  OpenRounds rounds_;
  OpenRounds latest_rounds_;
  Commits commits_;
  wire::Horizon horizon_;
  bool saw_creation_ = false;
  std::optional<Copy> catalogue_reactor_;
  State state_ = State::kWriting;
  std::string failure_;
  std::map<uint32_t, Assignment> assigned_;
  std::set<uint32_t> frozen_;  // Frozen or written.
  std::set<uint32_t> written_;
  // Of the catalogue shard, once it is frozen: its latest sealed term, and where it was in its
  // rounds.
  std::optional<uint64_t> catalogue_term_;
  uint64_t rounds_hash_ = 0;
};

}  // namespace gradwell
