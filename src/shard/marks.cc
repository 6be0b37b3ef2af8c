#include "shard/marks.h"

#include <algorithm>
#include <set>
#include <vector>

#include "wire/parts.h"

namespace gradwell {
namespace {

void SaveMark(uint64_t stream, const Mark& mark, uint64_t stamp, wire::ShardHead::Mark& out) {
  out.set_stream(stream);
  out.set_stamp(stamp);
  out.set_number(mark.next().number);
  out.set_parameter(Number(mark.next().parameter));
  out.set_block(mark.next().block);
}

Mark LoadMark(const wire::ShardHead::Mark& in) {
  Mark mark;
  mark.AdvanceTo({in.number(), ParameterKey{in.parameter()}, in.block()});
  return mark;
}

}  // namespace

Mark& Marks::ForWrite(const wire::Request& request, uint64_t number) {
  if (request.has_task()) return ForTask(request.task(), number);
  return ForClient(StreamId{request.stream()}, request.stamp(), number);
}

Mark& Marks::ForClient(StreamId stream, uint64_t stamp, uint64_t number) {
  auto found = clients_.find(stream);
  if (found == clients_.end()) {
    if (clients_.size() >= max_client_streams_) ExpireOldestClients();
    if (stamp < stamp_floor_) {
      throw wire::Refused(wire::Refusal::EXPIRED,
                          "so many other clients have written since the update began that the "
                          "shard can no longer tell if it has it (or this host's clock is behind)");
    }
    found = clients_.try_emplace(stream).first;
    // The update began after any that is forgotten, so it is new, and its client finished all
    // those before it.
    if (stamp_floor_ > 0) found->second.mark.AdvanceTo({number});
  }
  found->second.stamp = std::max(found->second.stamp, stamp);
  return found->second.mark;
}

// A quarter at a time, so that the cost for each new stream is constant.
void Marks::ExpireOldestClients() {
  std::vector<uint64_t> stamps;
  stamps.reserve(clients_.size());
  for (const auto& [stream, client] : clients_) stamps.push_back(client.stamp);
  const auto last_to_go = stamps.begin() + static_cast<ptrdiff_t>(stamps.size() / 4);
  std::nth_element(stamps.begin(), last_to_go, stamps.end());
  stamp_floor_ = std::min(*last_to_go, kBeyondAll - 1) + 1;
  std::erase_if(clients_, [&](const auto& each) { return each.second.stamp <= *last_to_go; });
}

Marks::DatasetMarks& Marks::MarksOf(DatasetId dataset, uint64_t serial) {
  return datasets_.try_emplace(dataset, DatasetMarks{serial}).first->second;
}

Mark& Marks::ForTask(const wire::TaskStream& task, uint64_t number) {
  const DatasetId id{task.dataset()};
  if (wire::IsBehind(horizon_, task.serial()) || MarksOf(id, task.serial()).stopped)
    throw wire::Refused(wire::Refusal::STOPPED, "the dataset has ended");
  DatasetMarks& dataset = datasets_.at(id);
  finished_.AdvanceTo({kBeyondAll});
  if (task.retries_from() != 0) {
    const auto found = dataset.given_up.find({task.ordinal(), task.retries_from()});
    return found == dataset.given_up.end() ? finished_ : found->second;
  }
  dataset.floor = std::max(dataset.floor, task.floor());
  dataset.tasks.erase(dataset.tasks.begin(), dataset.tasks.lower_bound(dataset.floor));
  if (task.ordinal() < dataset.floor) return finished_;
  Mark& mark = dataset.tasks[task.ordinal()];
  if (number <= mark.next().number && mark.next().number <= task.gives_up_to()) {
    dataset.given_up.try_emplace({task.ordinal(), number}, mark);
    mark.AdvanceTo({task.gives_up_to() + 1});
  }
  return mark;
}

void Marks::CountBatch(const wire::TaskStream& task) {
  DatasetMarks& dataset = datasets_.at(DatasetId{task.dataset()});
  dataset.steps = task.has_staged() ? task.staged().round() : dataset.steps + 1;
}

uint64_t Marks::AppliedBatches(const wire::TaskStream& task) const {
  const auto dataset = datasets_.find(DatasetId{task.dataset()});
  if (dataset == datasets_.end()) return 0;
  if (task.retries_from() != 0) {
    const auto found = dataset->second.given_up.find({task.ordinal(), task.retries_from()});
    return found == dataset->second.given_up.end() ? kBeyondAll : found->second.whole_updates();
  }
  if (task.ordinal() < dataset->second.floor) return kBeyondAll;
  const auto found = dataset->second.tasks.find(task.ordinal());
  return found == dataset->second.tasks.end() ? 0 : found->second.whole_updates();
}

// Horizons may come out of order, and what has once been behind one stays so.
std::vector<DatasetId> Marks::Begin(DatasetId dataset, const wire::Details& details) {
  wire::Horizon joint;
  joint.set_below(std::max(horizon_.below(), details.horizon().below()));
  std::set<uint64_t> live(horizon_.live().begin(), horizon_.live().end());
  live.insert(details.horizon().live().begin(), details.horizon().live().end());
  for (const uint64_t serial : live) {
    if (!wire::IsBehind(horizon_, serial) && !wire::IsBehind(details.horizon(), serial))
      joint.add_live(serial);
  }
  horizon_ = std::move(joint);
  MarksOf(dataset, details.serial());
  current_ = dataset;
  std::vector<DatasetId> forgotten;
  for (const auto& [id, marks] : datasets_) {
    if (wire::IsBehind(horizon_, marks.serial)) forgotten.push_back(id);
  }
  for (const DatasetId id : forgotten) datasets_.erase(id);
  return forgotten;
}

void Marks::Stop(DatasetId dataset, uint64_t serial) {
  if (!wire::IsBehind(horizon_, serial)) MarksOf(dataset, serial).stopped = true;
}

uint64_t Marks::SerialOf(DatasetId dataset) const {
  const auto found = datasets_.find(dataset);
  return found == datasets_.end() ? 0 : found->second.serial;
}

DatasetSteps Marks::StepsFor(const wire::TaskStream& task) const {
  const auto found = datasets_.find(task.dataset() != 0 ? DatasetId{task.dataset()} : current_);
  if (found == datasets_.end()) return {};
  return {found->second.steps,
          task.retries_from() != 0 ? std::optional(task.share_before()) : std::nullopt};
}

uint64_t Marks::CountBegunSteps(DatasetId dataset) const {
  const auto found = datasets_.find(dataset);
  if (found == datasets_.end()) return 0;
  const auto is_inside_batch = [](const auto& each) {
    const Position& next = each.second.next();
    return next != Position{next.number};
  };
  const DatasetMarks& marks = found->second;
  return marks.steps + std::ranges::count_if(marks.tasks, is_inside_batch) +
         std::ranges::count_if(marks.given_up, is_inside_batch);
}

uint64_t Marks::AppliedUpdates(StreamId stream) const {
  const auto found = clients_.find(stream);
  return found == clients_.end() ? 0 : found->second.mark.whole_updates();
}

void Marks::Save(wire::ShardHead& head) const {
  for (const auto& [stream, client] : std::map(clients_.begin(), clients_.end())) {
    SaveMark(Number(stream), client.mark, client.stamp, *head.add_clients());
  }
  head.set_stamp_floor(stamp_floor_);
  for (const auto& [id, dataset] : datasets_) {
    wire::ShardHead::Dataset& out = *head.add_datasets();
    out.set_id(Number(id));
    out.set_floor(dataset.floor);
    for (const auto& [ordinal, mark] : dataset.tasks) SaveMark(ordinal, mark, 0, *out.add_tasks());
    out.set_serial(dataset.serial);
    out.set_steps(dataset.steps);
    out.set_stopped(dataset.stopped);
    for (const auto& [place, mark] : dataset.given_up)
      SaveMark(place.first, mark, place.second, *out.add_given_up());
  }
  if (horizon_.below() != 0) *head.mutable_horizon() = horizon_;
  head.set_current_dataset(Number(current_));
}

void Marks::Load(const wire::ShardHead& head) {
  *this = Marks(max_client_streams_);
  for (const wire::ShardHead::Mark& client : head.clients()) {
    clients_[StreamId{client.stream()}] = {LoadMark(client), client.stamp()};
  }
  stamp_floor_ = head.stamp_floor();
  for (const wire::ShardHead::Dataset& in : head.datasets()) {
    DatasetMarks& dataset = datasets_[DatasetId{in.id()}];
    dataset = {in.serial(), in.floor(), in.steps(), in.stopped()};
    for (const wire::ShardHead::Mark& task : in.tasks())
      dataset.tasks[task.stream()] = LoadMark(task);
    for (const wire::ShardHead::Mark& batches : in.given_up())
      dataset.given_up[{batches.stream(), batches.stamp()}] = LoadMark(batches);
  }
  horizon_ = head.horizon();
  current_ = DatasetId{head.current_dataset()};
}

size_t Marks::size() const {
  size_t count = clients_.size();
  for (const auto& [id, dataset] : datasets_) count += dataset.tasks.size();
  return count;
}

}  // namespace gradwell
