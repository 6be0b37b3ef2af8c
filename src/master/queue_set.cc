#include "master/queue_set.h"

#include <algorithm>

#include "base/fail.h"
#include "wire/frame.h"
#include "wire/parts.h"

namespace gradwell {

Queue* QueueSet::Open(const std::string& name, const DatasetRecord& dataset) {
  if (wire::IsBehind(horizon_, dataset.serial)) return nullptr;
  std::unique_ptr<Queue>& queue = queues_[dataset.id];
  if (!queue) queue = Queue::Resume(name, QueueRecord::Unstarted(dataset), options_, generation_);
  if (queue->dataset() != dataset)
    Fail<wire::ProtocolError>("it disagrees with the store on dataset {}", Quoted(name));
  return queue.get();
}

Queue* QueueSet::Find(DatasetId id) const {
  const auto found = queues_.find(id);
  return found == queues_.end() ? nullptr : found->second.get();
}

void QueueSet::SetHorizon(wire::Horizon horizon) {
  horizon_ = std::move(horizon);
  std::erase_if(queues_, [this](auto& each) {
    return wire::IsBehind(horizon_, each.second->stored().serial);
  });
}

std::vector<DatasetStatus> QueueSet::Positions() const {
  std::vector<DatasetStatus> positions;
  for (const auto& [id, queue] : queues_) positions.push_back({queue->name(), queue->Record()});
  return positions;
}

std::vector<DatasetStatus> QueueSet::News() const {
  std::vector<DatasetStatus> news = Positions();
  std::erase_if(news,
                [this](const DatasetStatus& each) { return !Find(each.queue.id)->has_news(); });
  return news;
}

bool QueueSet::has_urgent_news() const {
  return std::ranges::any_of(queues_, [](auto& each) { return each.second->has_urgent_news(); });
}

bool QueueSet::awaits_checkpoint() const {
  return std::ranges::any_of(queues_, [](auto& each) { return each.second->awaits_checkpoint(); });
}

bool QueueSet::wants_checkpoint() const {
  return std::ranges::any_of(queues_, [](auto& each) { return each.second->wants_checkpoint(); });
}

size_t QueueSet::CountClosed() const {
  return std::ranges::count_if(
      queues_, [](auto& each) { return each.second->stop() >= Queue::Stop::kClosing; });
}

void QueueSet::Rewind(Generation generation, const std::vector<DatasetStatus>& restored,
                      wire::Horizon horizon, const Journals& journals) {
  generation_ = generation;
  queues_.clear();
  for (const auto& [name, record] : restored) {
    const auto journal = journals.find(record.id);
    queues_[record.id] = Queue::Resume(
        name, record, options_, generation,
        journal != journals.end() ? journal->second : wire::Journal::default_instance());
  }
  SetHorizon(std::move(horizon));
}

}  // namespace gradwell
