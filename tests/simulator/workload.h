// The simulated clients, which count, and what the counts must come to.
#pragma once

#include <set>

#include "simulator/caller.h"

namespace gradwell::sim {

constexpr uint64_t kRows = 24;
constexpr uint64_t kBatchesPerTask = 3;

// Each source of updates has counters of its own: first the dataset, and then each pusher.
constexpr size_t kSources = 3;

inline uint64_t SeedOfBatch(uint64_t ordinal, uint64_t batch) { return Mix64(ordinal, batch); }

struct Ledger {
  bool created = false;
  bool closing = false;                           // No more plain pushes are to start.
  std::array<uint64_t, kSources> acknowledged{};  // Plain pushes.
  std::vector<float> rows = std::vector<float>(kSources * kRows);
  std::array<int64_t, kSources> updates{};
  // Its counts may fall short, since it was told of a loss.
  std::array<bool, kSources> told{};
  std::set<uint64_t> finished_batches;  // Of rounds, in any generation.
  std::vector<float> model =
      std::vector<float>(kRows + 1);  // What sync must make: rows, and a bias.

  // Counts the update that this seed stands for.
  void Add(size_t source, uint64_t seed);
  // Counts every batch of the dataset, or under sync trains the model on them.
  void AddDataset(const DatasetRecord& dataset);
};

// The most memory that a shard takes under a limit, once the model has grown.
size_t FullShardBytes(uint32_t shard_count, bool is_sync);

// The arrays of one update. Those that are counted follow from its seed.
class Update {
 public:
  // Returns where the update's pull will put the count of the source's updates.
  const int64_t& AddTo(Plan& plan, size_t source, uint64_t seed, World& world);

 private:
  std::vector<uint64_t> ids_;
  std::vector<float> minus_ones_;
  std::array<int64_t, kSources> increments_{};
  float gradient_ = 0;
  std::array<int64_t, kSources> pulled_{};
};

// One batch of sync. Its gradient is a small integer that depends on every weight that it pulls.
class SyncBatch {
 public:
  void AddPull(Plan& plan, uint64_t ordinal);
  void AddPush(Plan& plan, uint32_t slots, World& world);

 private:
  uint64_t ordinal_ = 0;
  std::vector<uint64_t> ids_;
  std::vector<float> rows_;
  float bias_ = 0;
};

// Asks each shard how many of a stream's updates it has.
class Inspector : public Caller {
 public:
  Inspector(World& world, Incarnation self, StreamId stream)
      : Caller(world, self), stream_(stream), counts_(world.shards) {}

  bool finished() const { return started_ && idle(); }
  const std::vector<uint64_t>& counts() const { return counts_; }

 private:
  void Continue() override;
  bool EnterGeneration(Generation generation) override;

  StreamId stream_;
  bool started_ = false;
  std::vector<uint64_t> counts_;
};

// Makes plain pushes. The first one creates the parameters.
class Pusher : public Caller {
 public:
  Pusher(World& world, Incarnation self, Ledger& ledger)
      : Caller(world, self), ledger_(&ledger), acknowledged_(world.shards) {}

 private:
  void Continue() override;
  void ContinueCreating();
  void NoteAcknowledged();
  bool EnterGeneration(Generation generation) override;
  size_t source() const { return 1 + host() - kFirstClient; }

  Ledger* ledger_;
  int creation_step_ = 0;
  Update update_;
  int64_t pushes_ = 0;
  const int64_t* pulled_ = nullptr;
  std::vector<uint64_t> acknowledged_;
  std::optional<Inspector> inspector_;
};

// Once all is quiet: reads the counts, and has every copy take a digest.
class Auditor : public Caller {
 public:
  static constexpr ParameterKey kDigestKey{1};

  using Caller::Caller;

  bool finished() const { return started_ && idle(); }
  // Throws Violation.
  void Check(const Ledger& ledger) const;

 private:
  void Continue() override;
  bool EnterGeneration(Generation generation) override {
    started_ = false;
    return Caller::EnterGeneration(generation);
  }

  bool started_ = false;
  std::vector<uint64_t> ids_;
  std::vector<float> rows_ = std::vector<float>(kSources * kRows);
  std::array<int64_t, kSources> updates_{};
  std::vector<float> model_ = std::vector<float>(kRows + 1);
};

}  // namespace gradwell::sim
