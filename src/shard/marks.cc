#include "shard/marks.h"

#include <algorithm>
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
  if (request.has_task()) return ForTask(request.task());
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

Mark& Marks::ForTask(const wire::TaskStream& task) {
  DatasetMarks& dataset = datasets_[DatasetId{task.dataset()}];
  dataset.floor = std::max(dataset.floor, task.floor());
  dataset.tasks.erase(dataset.tasks.begin(), dataset.tasks.lower_bound(dataset.floor));
  if (task.ordinal() >= dataset.floor) return dataset.tasks[task.ordinal()];
  finished_.AdvanceTo({kBeyondAll});
  return finished_;
}

uint64_t Marks::AppliedBatches(const wire::TaskStream& task) const {
  const auto dataset = datasets_.find(DatasetId{task.dataset()});
  if (dataset == datasets_.end()) return 0;
  if (task.ordinal() < dataset->second.floor) return kBeyondAll;
  const auto found = dataset->second.tasks.find(task.ordinal());
  return found == dataset->second.tasks.end() ? 0 : found->second.whole_updates();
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
  }
}

void Marks::Load(const wire::ShardHead& head) {
  *this = Marks(max_client_streams_);
  for (const wire::ShardHead::Mark& client : head.clients()) {
    clients_[StreamId{client.stream()}] = {LoadMark(client), client.stamp()};
  }
  stamp_floor_ = head.stamp_floor();
  for (const wire::ShardHead::Dataset& in : head.datasets()) {
    DatasetMarks& dataset = datasets_[DatasetId{in.id()}];
    dataset.floor = in.floor();
    for (const wire::ShardHead::Mark& task : in.tasks())
      dataset.tasks[task.stream()] = LoadMark(task);
  }
}

size_t Marks::size() const {
  size_t count = clients_.size();
  for (const auto& [id, dataset] : datasets_) count += dataset.tasks.size();
  return count;
}

}  // namespace gradwell
