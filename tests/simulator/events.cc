#include "simulator/events.h"

#include <deque>

#include "base/parse.h"
#include "datasets/dataset_reader.h"
#include "simulator/workload.h"

namespace gradwell::sim {
namespace {

constexpr uint64_t kEvents = 40;
constexpr uint64_t kIdsPerEvent = 3;

Table TableOfEvents(const Client& client) { return client.OpenTable("events", 1, SGD{.lr = 1.0}); }

}  // namespace

class Events::Source final : public MessageLog {
 public:
  explicit Source(const Events& events) : events_(&events) {}

  std::string Name() override { return "the events"; }

  std::vector<Offsets> Held() override {
    TakeTime();
    std::map<int32_t, uint64_t> ends;
    for (const Event& event : events_->events_) {
      if (event.arrival <= Since(events_->start_.value())) ends[event.partition] = event.offset + 1;
    }
    std::vector<Offsets> held;
    held.reserve(ends.size());
    for (const auto& [partition, end] : ends) held.push_back({partition, 0, end});
    return held;
  }

  std::vector<Message> Read(std::span<const Offsets> ranges) override {
    TakeTime();
    std::vector<Message> messages;
    for (const auto& [partition, first, end] : ranges) {
      for (uint64_t number = 0; number < kEvents; ++number) {
        const Event& event = events_->events_[number];
        if (event.partition == partition && first <= event.offset && event.offset < end)
          messages.push_back({partition, event.offset, std::to_string(number)});
      }
    }
    return messages;
  }

 private:
  void TakeTime() const {
    World& world = *events_->world_;
    Waiter(std::nullopt).Silent().Pause(world.kernel.Between({}, Seconds(0.02)), {});
    if (world.Chance(30)) throw Timeout("the log does not answer");
  }

  const Events* events_;
};

Events::Events(World& world, bool may_have_poison) : world_(&world) {
  Random& random = world.random;
  options_ = {.batch_size = 1 + random.Below(4),
              .shuffle = world.Chance(2),
              .batches_per_task = 1 + random.Below(3),
              .consistency = std::array{Consistency::kAsync, Consistency::kAsync, Consistency::kSsp,
                                        Consistency::kSync}[random.Below(4)],
              .round_size = static_cast<uint32_t>(1 + random.Below(3)),
              .max_wait = 0.2};
  std::array<uint64_t, 3> ends{};
  Seconds arrival{0};
  for (uint64_t number = 0; number < kEvents; ++number) {
    const auto partition = static_cast<int32_t>(random.Below(number < kEvents / 2 ? 2 : 3));
    const uint64_t offset = ends.at(partition) + (world.Chance(4) ? random.Below(5) : 0);
    ends.at(partition) = offset + 1;
    if (world.Chance(2)) arrival += world.kernel.Between({}, kLease / 2);
    events_.push_back({partition, offset, arrival});
  }
  if (may_have_poison && world.Chance(4)) poison_ = random.Below(kEvents);
  ++world.tally[fmt::format("(streams under {})", ConsistencyName(options_.consistency))];
  if (poison_) ++world.tally["(streams with an event that fails)"];
}

void Events::Train(const Client& client) {
  start_ = start_.value_or(Clock::now());
  DatasetOptions options = options_;
  options.prefetch = 1 + world_->random.Below(3);
  const Table table = TableOfEvents(client);
  Dataset stream = client.OpenDataset("events", std::make_shared<Source>(*this), options);
  DatasetReader& reader = *DatasetReader::Of(stream);
  for (std::deque<Batch> held; !stream.ended() || !held.empty();) {
    while (held.size() < options.prefetch) {
      std::optional<Batch> batch = reader.NextOrIdle(std::nullopt, 0);
      if (!batch) break;
      held.push_back(std::move(*batch));
    }
    if (held.empty()) {
      if (!stream.ended() && Since(*start_) > events_.back().arrival && IsCounted(client))
        stream.Stop();
      continue;
    }
    const Batch& batch = held.front();
    std::vector<uint64_t> ids;
    for (const std::string_view record : batch.records()) {
      const uint64_t number = ParseWhole<uint64_t>(record).value();
      if (number == poison_) throw std::domain_error("a trainer has met its fatal row");
      for (const uint64_t id : IdsFrom(number * kIdsPerEvent, kIdsPerEvent)) ids.push_back(id);
    }
    Waiter(std::nullopt).Silent().Pause(world_->kernel.Between({}, Seconds(0.05)), {});
    const auto among = static_cast<float>(DatasetReader::DataOf(batch).averaged_over());
    client.Push({{table, ids, std::vector(ids.size(), -among)}}, batch);
    held.pop_front();
  }
}

// A count that is too high will never be right, and nor will one that no trainer has work for.
bool Events::IsCounted(const Client& client) {
  const auto wrong = FindMiscounted(client);
  if (!wrong) return true;
  const Generation generation = world_->store.roster().checkpoints.generation;
  if (!short_since_ || short_since_->first != std::pair(wrong->first, generation))
    short_since_ = {{wrong->first, generation}, Clock::now()};
  return wrong->second > 1 || Since(short_since_->second) > 40 * kLease;
}

std::optional<std::pair<uint64_t, float>> Events::FindMiscounted(const Client& client) const {
  const std::vector<float> counts = TableOfEvents(client).Pull(IdsFrom(0, kEvents * kIdsPerEvent));
  for (uint64_t id = 0; id < counts.size(); ++id) {
    const uint64_t number = id / kIdsPerEvent;
    if (counts[id] != (number == poison_ ? 0.0F : 1.0F)) return std::pair(number, counts[id]);
  }
  return std::nullopt;
}

void Events::Audit(const Client& client) const {
  if (const auto wrong = FindMiscounted(client)) {
    throw Violation(wrong->second == 0 ? Symptom::kLostUpdate : Symptom::kDoubledUpdate,
                    fmt::format("the count of event {} is {}", wrong->first, wrong->second));
  }
}

}  // namespace gradwell::sim
