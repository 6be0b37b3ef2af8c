#include "master/queue_set.h"

#include <algorithm>

#include "base/fail.h"
#include "wire/frame.h"

namespace gradwell {

void QueueSet::Open(const std::string& name, const DatasetRecord& dataset) {
  if (!queues_.contains(name))
    queues_[name] = Queue::Resume(name, QueueRecord::Unstarted(dataset), options_, generation_);
  if (at(name).dataset() != dataset)
    Fail<wire::ProtocolError>("it disagrees with the store on dataset {}", Quoted(name));
}

std::vector<DatasetStatus> QueueSet::Positions() const {
  std::vector<DatasetStatus> positions;
  for (const auto& [name, queue] : queues_) positions.push_back({name, queue->Record()});
  return positions;
}

std::vector<DatasetStatus> QueueSet::News() const {
  std::vector<DatasetStatus> news = Positions();
  std::erase_if(news, [this](const DatasetStatus& each) { return !at(each.name).has_news(); });
  return news;
}

bool QueueSet::has_urgent_news() const {
  return std::ranges::any_of(queues_, [](auto& each) { return each.second->has_urgent_news(); });
}

bool QueueSet::awaits_checkpoint() const {
  return std::ranges::any_of(queues_, [](auto& each) { return each.second->awaits_checkpoint(); });
}

void QueueSet::Rewind(Generation generation, std::vector<DatasetStatus> restored) {
  generation_ = generation;
  for (const auto& [name, queue] : queues_) {
    if (std::ranges::count(restored, name, &DatasetStatus::name) == 0)
      restored.push_back({name, QueueRecord::Unstarted(queue->dataset())});
  }
  for (const auto& [name, record] : restored)
    queues_[name] = Queue::Resume(name, record, options_, generation);
}

}  // namespace gradwell
