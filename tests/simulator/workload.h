// The programs of the simulated clients. They count through the public API, and check the counts.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "gradwell/client.h"
#include "simulator/days.h"
#include "simulator/events.h"
#include "simulator/world.h"

namespace gradwell::sim {

std::vector<uint64_t> IdsFrom(uint64_t first, uint64_t count);

class Workload {
 public:
  // Ends a program by throwing, once its process is killed.
  using CheckIn = std::function<void()>;

  explicit Workload(World& world) : world_(&world) {}

  // Datasets are trained in their order. They have batches of one row, and do not shuffle.
  void AddDataset(uint64_t rows, DatasetOptions options);
  // The most memory that a shard takes under a limit, once the model has grown.
  size_t FullShardBytes() const;

  // Each runs until it throws. They all initialise the parameters, and connect again after a loss.
  void Train(const CheckIn& check_in);
  void Push(const CheckIn& check_in);  // With no batch.
  void Read(const CheckIn& check_in);

  // Whether some trainer has come to its end, and whether the pusher has too.
  bool IsTrained() const;
  bool IsDone() const;
  // Once it is. Throws Violation.
  void Audit(const CheckIn& check_in, bool compares_copies) const;

  uint64_t pushes() const { return acknowledged_; }
  bool was_told_of_loss() const { return was_told_of_loss_; }

  // On average.
  Seconds push_interval{0.1};
  Seconds read_interval{0.1};
  std::optional<uint64_t> fatal_row;  // Of the first dataset. It makes a first run's trainers exit.
  std::optional<Days> days;           // They follow the datasets.
  std::optional<Events> events;       // They come before the datasets.
  Clock::time_point model_grows_at;   // The pusher then creates a table.
  bool is_closing = false;            // No more plain pushes are to start.

 private:
  struct Data {
    std::string name;
    uint64_t rows;
    DatasetOptions options;
    uint64_t first_row;                             // Among the rows of all datasets.
    std::map<uint64_t, std::set<uint64_t>> rounds;  // The rows that trainers have begun to push.
  };
  struct Model;

  Model Open(const CheckIn& check_in) const;
  void KeepConnecting(
      const CheckIn& check_in, const std::function<void(const Model&)>& program,
      const std::function<void()>& on_loss = [] {});
  void StartNextRun();
  void Evaluate(const Model& model, const CheckIn& check_in) const;
  void TrainOn(Data& data, const Model& model, const CheckIn& check_in);
  void TrainOn(const Batch& batch, Data& data, const Model& model);
  std::vector<uint64_t> WithNegatives(std::vector<uint64_t> ids) const;
  void FailAtFatalRow(const std::function<void()>& push) const;
  static void AuditCounts(const Data& data, const Model& model);

  World* world_;
  std::vector<Data> datasets_;
  std::optional<Generation> trained_in_;
  // Each trainer holds a copy until it has come to its program's end.
  const std::shared_ptr<const int> at_work_ = std::make_shared<int>();
  uint64_t run_ = 1;  // Another follows one that has given batches up.

  // Of the pusher.
  uint64_t begun_ = 0;
  uint64_t acknowledged_ = 0;
  bool was_told_of_loss_ = false;  // Its counts may then fall short.
  std::optional<Generation> idle_in_;
};

}  // namespace gradwell::sim
