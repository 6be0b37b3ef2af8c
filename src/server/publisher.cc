#include "server/publisher.h"

#include <algorithm>

#include "wire/usage.h"

namespace gradwell {

void Publisher::Subscriber::OnRequest(const wire::ChangesRequest& request, Clock::time_point now) {
  if (request.part() >= request.parts() || request.report().ByteSizeLong() > kKiB)
    throw wire::ProtocolError("a replica's request is malformed");
  std::map<uint32_t, Followed> wanted;
  for (const wire::ChangesRequest::Shard& each : request.shards()) {
    auto known = shards_.extract(each.shard());
    const bool goes_on = known && known.mapped().session == each.session();
    wanted[each.shard()] = goes_on ? std::move(known.mapped()) : Followed{each.session()};
  }
  shards_ = std::move(wanted);
  share_ = {request.part(), request.parts()};
  report_ = request.report();
  asked_at_ = now;
}

std::shared_ptr<Publisher::Subscriber> Publisher::Subscribe() {
  auto subscriber = std::make_shared<Subscriber>();
  subscribers_.push_back(subscriber);
  return subscriber;
}

Shard* Publisher::Published(uint32_t shard) const {
  if (shard >= shards_->shard_count()) return nullptr;
  Replica& copy = shards_->At(shard);
  return copy.is_head() && !copy.is_restoring() ? copy.shard() : nullptr;
}

void Publisher::Publish(Clock::time_point now) {
  published_at_ = now;
  subscribers_.remove_if([](const auto& each) { return each.expired(); });
  std::map<uint32_t, Publication> publications;
  for (const std::weak_ptr<Subscriber>& each : subscribers_) {
    const std::shared_ptr<Subscriber> subscriber = each.lock();
    for (auto& [id, followed] : subscriber->shards_) {
      Shard* const shard = Published(id);
      if (shard == nullptr) {
        followed.subscription.reset();
        continue;
      }
      if (!publications.contains(id)) publications[id] = Publication::Take(*shard);
      if (!followed.subscription)
        followed.subscription.emplace(ShardId{id}, subscriber->share_, shards_->fetcher());
      followed.subscription->OnPublication(publications[id]);
    }
  }
  for (const uint32_t id : std::exchange(noting_, {})) {
    Shard* const shard = shards_->At(id).shard();
    if (shard != nullptr && !publications.contains(id)) Publication::Stop(*shard);
  }
  for (const auto& [id, publication] : publications) noting_.insert(id);
}

// Changes and loads each get half of a frame if they can use it. Loads go shard by shard, since a
// replica holds both copies of what it is loading.
ChangesFrame* Publisher::NextReply(Subscriber& subscriber) {
  struct Source {
    uint32_t id;
    const Shard* shard;
    Subscription* subscription;
  };
  std::vector<Source> sources;
  for (auto& [id, followed] : subscriber.shards_) {
    const Shard* const shard = Published(id);
    if (shard != nullptr && followed.subscription)
      sources.push_back({id, shard, &*followed.subscription});
  }
  const auto fill = [&](auto add, size_t first, double share) {
    for (size_t i = 0; i < sources.size(); ++i) {
      const Source& source = sources[(first + i) % sources.size()];
      while (!frame_.IsPast(share) && (source.subscription->*add)(*source.shard, frame_)) {
      }
      if (add == &Subscription::AddLoad && source.subscription->is_waiting()) return;
    }
  };
  frame_.Clear();
  fill(&Subscription::AddChange, subscriber.replies_, 0.5);
  fill(&Subscription::AddLoad, 0, 1);
  fill(&Subscription::AddChange, subscriber.replies_, 1);

  wire::Changes& reply = frame_.message();
  const bool is_news = std::exchange(subscriber.told_of_, published_at_) != published_at_;
  if (reply.changes().empty() && !frame_.IsPast(1) && !is_news) return nullptr;
  ++subscriber.replies_;
  for (const Source& source : sources) {
    if (source.subscription->is_caught_up()) reply.add_caught_up(source.id);
  }
  reply.set_published_after_seconds(Seconds(published_at_ - subscriber.asked_at_).count());
  return &frame_;
}

void Publisher::AddReports(Clock::time_point now, wire::Usage& usage) const {
  for (const std::weak_ptr<Subscriber>& each : subscribers_) {
    const std::shared_ptr<const Subscriber> subscriber = each.lock();
    if (!subscriber || subscriber->report_.address().empty() ||
        usage.replicas_size() == static_cast<int>(wire::kMaxReportedReplicas))
      continue;
    wire::ReplicaReport& report = *usage.add_replicas() = subscriber->report_;
    report.set_silent_seconds(Seconds(now - subscriber->asked_at_).count());
  }
}

}  // namespace gradwell
