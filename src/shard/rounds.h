#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "shard/round_step.h"

namespace gradwell {

using HeldParameters = std::unordered_map<ParameterKey, HeldParameter>;

// How far one shard has got in each sync dataset, and what it holds of the round after that.
//
// A batch that is lost must be computed again from the weights of its round, which lie on all
// shards. So none applies a round just for holding all of it: it waits to hear that all do.
class Rounds {
 public:
  // The limit keeps a snapshot's head, which holds all that is staged, within one message.
  static constexpr size_t kMaxStagedBytes = 1024 * kMiB;

  // What is staged counts against the pool's limit.
  explicit Rounds(MemoryPool& pool, size_t max_staged_bytes = kMaxStagedBytes)
      : pool_(&pool), max_staged_bytes_(max_staged_bytes) {}

  size_t memory_bytes() const;

  uint64_t applied(DatasetId dataset) const;
  // With the next one, if all of that is staged.
  uint64_t CountWhole(DatasetId dataset) const;
  // Equal on two shards if they have applied the same rounds of the datasets that `counts`. It is 0
  // before the first.
  uint64_t Hash(const std::function<bool(DatasetId)>& counts) const;

  // Whether Open() would change anything.
  bool IsBefore(const wire::Round& round) const;
  // Applies the round before it. Throws InvalidArgument, and changes nothing, unless that is whole.
  // If it ends the dataset, what is staged of the round itself is discarded.
  void Open(const wire::Round& round, HeldParameters& parameters);

  // Names to the fetch the rows that Open() would need.
  void Want(const wire::Round& round, const HeldParameters& parameters, Fetch& fetch) const;

  // Both are for a batch that has its `staged` set: a part that is new, and then the batch's end.
  // They change nothing if they throw.
  void Stage(const wire::TaskStream& batch, const wire::Part& part, Bytes input,
             HeldParameter& parameter);
  void NoteWhole(const wire::TaskStream& batch);
  bool HasStaged(ParameterKey parameter) const;
  // Each removes every trace of it.
  void Forget(DatasetId dataset) { datasets_.erase(dataset); }
  void Forget(ParameterKey parameter);

  // Throws wire::Refused if a sync dataset other than `but` trains the parameter.
  void CheckIsFree(ParameterKey parameter, std::optional<DatasetId> but = std::nullopt) const;

  void Save(wire::ShardHead& head) const;
  // Throws InvalidArgument if what is staged does not fit the parameters.
  void Load(const wire::ShardHead& head, const HeldParameters& parameters);

 private:
  struct Progress {
    MemoryPool::Reservation memory;  // For `writes` and `inputs`.
    uint64_t applied = 0;
    std::set<ParameterKey> parameters;
    uint32_t slots = 0;
    uint32_t whole_slots = 0;
    // The inputs lie one after another, each padded, in memory that is kept from round to round.
    std::vector<StagedWrite> writes;
    std::vector<std::byte> inputs;

    // Must precede Add(). Throws ResourceExhausted.
    void MakeRoomFor(size_t input_bytes);
    void Add(uint32_t slot, const wire::Part& part, Bytes input);
  };

  Progress& ProgressFor(const wire::TaskStream& batch);
  Progress& ProgressOf(DatasetId dataset);

  MemoryPool* pool_;
  size_t max_staged_bytes_;
  std::map<DatasetId, Progress> datasets_;
};

}  // namespace gradwell
