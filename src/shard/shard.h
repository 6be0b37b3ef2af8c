#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/memory_pool.h"
#include "shard/answers.h"
#include "shard/done_work.h"
#include "shard/held_group.h"
#include "shard/held_parameter.h"
#include "shard/marks.h"
#include "shard/rounds.h"
#include "wire/messages.pb.h"
#include "wire/parts.h"

namespace gradwell {

// The ids that one table has dropped by its Retention.
struct Eviction {
  ParameterKey table;
  std::vector<uint64_t> ids;
};

// A deterministic state machine with no clock or thread, and no I/O but for rows that have spilled.
// The same sections in the same order always leave the same parameters, optimizer state, step
// counts, marks and rounds.
class Shard {
 public:
  Shard(ShardId id, uint32_t shard_count, MemoryPool& pool)
      : id_(id), shard_count_(shard_count), pool_(&pool), rounds_(pool) {}

  // How much of a section has run.
  struct Progress {
    int parts = 0;
    uint32_t tables = 0;       // Of the group after those parts.
    ParameterKey parameter{};  // That it was last at.
  };

  // Runs one of the request's sections: its parts in order, each taking its padded share from the
  // front of `payload`, which must hold them all. A write that the stream's mark covers is skipped;
  // any other is applied and the mark advanced, as one step. Throws wire::Refused at the first part
  // that cannot run, or table of a group, which has then changed nothing.
  void Execute(const wire::Request& request, const wire::Section& section, Bytes& payload,
               Answers& answers, Progress& progress);

  const HeldParameters& parameters() const { return parameters_; }
  const Rounds& rounds() const { return rounds_; }
  // Of the datasets that are not behind the horizon.
  uint64_t HashRounds(const wire::Horizon& horizon) const;
  // See wire::Round. The second throws wire::Refused.
  bool IsBefore(const wire::Round& round) const;
  void Open(const wire::Round& round);

  // For snapshots; see snapshot.h. Loading a head replaces all but the values that it continues.
  wire::ShardHead SaveHead() const;
  void LoadHead(const wire::ShardHead& head);
  const HeldParameter* parameter(ParameterKey key) const;
  HeldParameter* parameter(ParameterKey key);
  void LoadValues(const wire::Chunk& chunk, Bytes bytes);
  // A shard that has only part of a snapshot cannot tell which rows are the oldest. It evicts none
  // itself, and is told after each update what its sender has evicted.
  void set_partial(bool partial) { is_partial_ = partial; }
  // Of the last update, or step of a round.
  std::vector<Eviction> TakeEvictions() { return std::exchange(evictions_, {}); }

  // For checkpoints. Freezes the shard for a file, and returns that file's head. If `base` is the
  // file that it was last frozen for, and little has changed since, it freezes only that.
  wire::ShardHead Freeze(FileId file, FileId base);
  void Thaw();
  // As it was then, although it may have been dropped or rebuilt since.
  HeldParameter* frozen_parameter(ParameterKey key);
  // Of the values and their optimizer state.
  size_t bytes() const;
  // All that it takes of the server's memory limit, without what can move to disk.
  size_t memory_bytes() const;
  // Of old values that were copied because they were frozen.
  size_t kept_bytes() const;

  // These are in shard_spilling.cc. The first two name to the fetch the rows that Execute() or
  // Open() would need, and pass over what those would refuse. The first takes the section's share
  // of `payload`, as Execute() does.
  void Want(const wire::Section& section, Bytes& payload, Fetch& fetch) const;
  void Want(const google::protobuf::RepeatedPtrField<wire::Round>& rounds, Fetch& fetch) const;
  void ListSpillable(std::vector<RowStore*>& out);
  // For a shard that is being loaded, so that it keeps none of the others' memory.
  void GiveWay(bool may_wait);

  // For a checkpoint of format 1, which has its once blocks elsewhere.
  void NoteDone(DoneKey key) { done_.Note(key); }

  // A hash of the whole state, which is never 0.
  uint64_t Digest() const;

 private:
  void Read(const wire::Request& request, const wire::Part& part, Bytes input, Answers& answers,
            Progress& progress);
  void PullGroup(const wire::Part& part, Bytes input, Answers& answers, Progress& progress);
  // Both skip what the mark covers, advance it, and return the position after the part.
  Position WriteOnce(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                     uint64_t number, Mark& mark, Answers& answers);
  Position PushGroup(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                     const Position& from, Mark& mark, Answers& answers, Progress& progress);
  // Adds the tables from the entry `first` on.
  void FindTables(const wire::Part& part, size_t first, HeldGroup& group, Progress& progress);
  // Only a mark from a checkpoint can lie inside a whole part: the first release sent a batch's
  // rows in pieces.
  void WriteRest(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                 uint64_t applied_pieces, HeldParameter& parameter);
  void Write(const wire::TaskStream& task, const wire::Part& part, Bytes input,
             uint64_t applied_pieces);
  void WriteValues(const wire::TaskStream& task, const wire::Part& part, Bytes input,
                   HeldParameter& parameter);
  // These are in shard_catalogue.cc.
  void Describe(const wire::Part& part, Answers& answers) const;
  void ListParameters(const wire::Part& part, Answers& answers) const;
  void Declare(const wire::Part& part);
  void Discard(const wire::Part& part);
  void Fence(const wire::Part& part);
  void Commit(const wire::Part& part);
  void Seal(const wire::Part& part);
  void Drop(const wire::Part& part);
  void Configure(const wire::Part& part);
  void Rebuild(ParameterKey key, Spec spec, bool keeps_state);
  void Remove(ParameterKey key);
  void NoteDone(const wire::Part& part);
  void GetResult(const wire::Part& part, Answers& answers) const;
  [[noreturn]] static void RefuseAsSuperseded();

  void Evict() noexcept;
  static void CheckTerm(const HeldParameter& parameter, const wire::Part& part);
  size_t Sum(size_t (HeldParameter::*size)() const) const;
  HeldParameter& Find(ParameterKey key);
  HeldParameter& FindForTerm(const wire::Part& part);

  ShardId id_;
  uint32_t shard_count_;
  MemoryPool* pool_;
  HeldParameters parameters_;
  TableDirectory tables_;  // Those among the parameters.
  Term latest_term_ = Term::kNone;
  wire::PendingDrop last_drop_{};
  DoneWork done_;
  Marks marks_;
  Rounds rounds_;
  std::set<ParameterKey> aging_;     // Tables that may have a Retention.
  std::set<ParameterKey> unsealed_;  // Parameters that may be.
  bool is_partial_ = false;
  std::vector<Eviction> evictions_;

  // The last that were asked for. They are no part of the state.
  FileId frozen_for_ = FileId::kNone;
  bool is_frozen_ = false;
  HeldParameters replaced_while_frozen_;
  ParameterKey digest_key_{};
  uint64_t digest_ = 0;
};

}  // namespace gradwell
