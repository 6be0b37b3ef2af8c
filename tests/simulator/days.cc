#include "simulator/days.h"

#include "datasets/dataset_reader.h"
#include "simulator/workload.h"

namespace gradwell::sim {
namespace {

// Enough for the oldest to be folded.
constexpr uint64_t kDays = 12;
constexpr uint64_t kRowsADay = 6;
constexpr uint32_t kRoundSize = 2;
// Whoever gets this row or a later one stops the dataset.
constexpr uint64_t kStoppingRow = 4;
constexpr uint64_t kNamedDay = 3;

std::vector<uint64_t> IdsOfRow(uint64_t day, uint64_t row) {
  return IdsFrom(3 * (day * kRowsADay + row), 3);
}

std::string LayerOf(uint64_t day) { return fmt::format("layer {}", day); }
double RateOf(uint64_t day) { return static_cast<double>(day + 1); }

}  // namespace

Days::Days(World& world) : world_(&world) {
  while (days_.size() < kDays)
    days_.push_back({static_cast<Consistency>(world.random.Below(3)), world.Chance(4)});
}

void Days::Train(const Client& client) const {
  for (uint64_t day = 0; day < kDays; ++day) {
    TrainOn(client, day);
    client.Once("save",
                [&] { client.OpenTable("saved", 1).Assign(std::vector{day}, std::vector{1.0F}); });
    if (day > 0) client.Drop(LayerOf(day - 1));
    if (day == kNamedDay && world_->has_checkpoints()) NameCheckpoint(client);
  }
}

// Damage can take the cluster back past the checkpoint, which keeps its name.
void Days::NameCheckpoint(const Client& client) const {
  try {
    client.Checkpoint("named");
  } catch (const InvalidArgument&) {
    if (!world_->has_damaged_files) throw;
  }
}

// The records of "changing" get another layout on most days.
void Days::TrainOn(const Client& client, uint64_t day) const {
  const Day& plan = days_[day];
  const Table counts = client.OpenTable("days", 1, SGD{.lr = RateOf(day)});
  const Table changing =
      client.OpenTable("changing", 2, SGD{.momentum = day % 2 == 0 ? 0 : 0.5}, {},
                       day % 3 == 0 ? Retention() : Retention{.expire_after = 7, .max_rows = 12});
  const Tensor scheduled = client.OpenTensor("scheduled", std::vector{0.0},
                                             SGD{.lr = Schedule::PerDataset({{0, 1}, {8, 9}})});
  const Table layer = client.OpenTable(LayerOf(day), 1, Adam{});
  Dataset data = client.OpenDataset(fmt::format("history {}", day), kRowsADay,
                                    {.batch_size = 1,
                                     .shuffle = false,
                                     .batches_per_task = 2,
                                     .consistency = plan.consistency,
                                     .round_size = kRoundSize});
  while (const std::optional<Batch> batch = data.Next()) {
    world_->kernel.Sleep(world_->kernel.Between({}, Seconds(0.05)));
    if (plan.stops && batch->indices()[0] >= kStoppingRow) data.Stop();
    const std::vector<uint64_t> ids = IdsOfRow(day, batch->indices()[0]);
    const std::vector rows(2 * ids.size(),
                           -static_cast<float>(DatasetReader::DataOf(*batch).averaged_over()));
    const std::span<const float> column = std::span(rows).first(ids.size());
    const std::vector one = {-1.0};
    Gradients gradients = {{counts, ids, column}, {changing, ids, rows}, {layer, ids, column}};
    if (plan.consistency == Consistency::kSync) gradients.emplace_back(scheduled, one);
    client.Push(gradients, *batch);
  }
}

void Days::AuditDay(const Client& client, uint64_t day, double& scheduled) const {
  const Day& plan = days_[day];
  const bool is_sync = plan.consistency == Consistency::kSync;
  const uint64_t trained = plan.stops ? kStoppingRow : kRowsADay;
  for (uint64_t row = 0; row < kRowsADay; ++row) {
    for (const float count : client.GetTable("days").Pull(IdsOfRow(day, row))) {
      const double expected = row < trained ? RateOf(day) : 0;
      if (count == expected || (count == 0 && plan.stops && !is_sync)) continue;
      throw Violation(
          count < expected ? Symptom::kLostUpdate : Symptom::kDoubledUpdate,
          fmt::format("row {} of day {} has {}, and not {}", row, day, count, expected));
    }
  }
  for (uint64_t round = 0; is_sync && round < trained / kRoundSize; ++round)
    scheduled += static_cast<double>(1 + round);
  if (client.GetTable("saved").Pull(std::vector{day})[0] != 1)
    throw Violation(Symptom::kLostUpdate, fmt::format("day {} was not saved", day));
}

void Days::Audit(const Client& client) const {
  double scheduled = 0;
  for (uint64_t day = 0; day < kDays; ++day) AuditDay(client, day, scheduled);
  if (client.GetTensor("scheduled").Pull<double>()[0] != scheduled)
    throw Violation(Symptom::kWrongModel, "a schedule has not started again with each dataset");
  for (const std::string& name : client.Names()) {
    if (name.starts_with("layer") && name != LayerOf(kDays - 1))
      throw Violation(Symptom::kWrongModel, name + " is not dropped");
  }
}

}  // namespace gradwell::sim
