// The simulated clients, which count, and what the counts must come to.
#pragma once

#include "simulator/caller.h"
#include "wire/tasks.pb.h"

namespace gradwell::sim {

constexpr uint64_t kRows = 24;
constexpr uint64_t kBatchesPerTask = 3;

struct Ledger {
  bool created = false;
  bool closing = false;  // No more plain pushes are to start.
  std::vector<float> rows = std::vector<float>(kRows);
  int64_t updates = 0;

  // Counts the update that this seed stands for.
  void Add(uint64_t seed);
  // Counts every batch of the dataset.
  void AddDataset(uint64_t tasks);
};

// The arrays of one update, which follow from its seed.
class Update {
 public:
  // Returns where the update's pull will put the count of all updates.
  const int64_t& AddTo(Plan& plan, uint64_t seed);

 private:
  std::vector<uint64_t> ids_;
  std::vector<float> minus_ones_;
  float gradient_ = 0;
  int64_t pulled_ = 0;
};

// Makes plain pushes. The first one creates the parameters.
class Pusher : public Caller {
 public:
  Pusher(World& world, Incarnation self, Ledger& ledger) : Caller(world, self), ledger_(&ledger) {}

 private:
  void Continue() override;
  void ContinueCreating();

  Ledger* ledger_;
  int creation_step_ = 0;
  Update update_;
  int64_t pushes_ = 0;
  const int64_t* pulled_ = nullptr;
};

// Takes tasks from whichever master it believes in.
class Trainer : public Caller {
 public:
  Trainer(World& world, Incarnation self, const Ledger& ledger)
      : Caller(world, self), ledger_(&ledger) {}

 private:
  enum class State { kIdle, kAsking, kCounting, kPushing, kEnded };

  void Continue() override;
  void Ask();
  void Count();
  void PushNext();
  void Tell(const wire::TrainerNote& note);

  const Ledger* ledger_;
  State state_ = State::kIdle;
  std::optional<End> master_;
  uint64_t tenure_ = 0;
  wire::TaskStream task_;
  uint64_t applied_ = 0;
  std::vector<uint64_t> counts_;
  Update update_;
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

  bool started_ = false;
  std::vector<uint64_t> ids_;
  std::vector<float> rows_ = std::vector<float>(kRows);
  int64_t updates_ = 0;
};

}  // namespace gradwell::sim
