#include "master/server_watch.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "master/heartbeats.h"
#include "master/vitals.h"
#include "net/lane_link.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

namespace gradwell {

class ServerWatch::Impl {
 public:
  Impl(Revision tenure, Credentials credentials)
      : tenure_(tenure), credentials_(std::move(credentials)) {}
  ~Impl() { loop_.stop(); }

  void Watch(std::vector<Node> nodes, Seconds lease) {
    const std::lock_guard lock(mutex_);
    const bool asks = heartbeats_.Tick(nodes, lease, Clock::now());
    asio::post(loop_, [this, asks, lease, nodes = std::move(nodes)] {
      lease_ = lease;
      Relink(nodes);
      if (!asks) return;
      ++heartbeat_asks_;
      bell_.Ring();
    });
  }

  void Order(std::map<Copy, wire::Orders> orders) {
    asio::post(loop_, [this, orders = std::move(orders)] {
      orders_ = orders;
      bell_.Ring();
    });
  }

  bool AwaitNews(uint64_t& seen, Seconds longest) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, longest, [&] { return news_ != seen; });
    return std::exchange(seen, news_) != news_;
  }

  std::vector<wire::Report> Reports() const {
    const std::lock_guard lock(mutex_);
    std::vector<wire::Report> reports;
    for (const auto& [lane, facts] : facts_)
      reports.insert(reports.end(), facts.reports().begin(), facts.reports().end());
    return reports;
  }

  void Report(Census& census) const {
    const std::lock_guard lock(mutex_);
    census.dead = dead_;
    heartbeats_.Report(census);
    for (const auto& [lane, facts] : facts_)
      census.facts.insert(census.facts.end(), facts.facts().begin(), facts.facts().end());
  }

  std::map<Incarnation, Pulse> TakePulses(const Roster& roster) {
    const std::lock_guard lock(mutex_);
    std::map<Incarnation, Pulse> pulses = vitals_.Pulses(Clock::now());
    Census census;
    heartbeats_.Report(census);
    for (auto& [server, pulse] : pulses) {
      const ServerHealth health = census.HealthOf(server);
      pulse.disk_is_stuck = health.cannot_read || health.cannot_write;
    }
    vitals_.Keep(
        [&](Incarnation server) { return watched_.contains(server) || roster.HasShards(server); });
    return pulses;
  }

  std::map<Incarnation, wire::Usage> TakeUsage() {
    asio::post(loop_, [this] {
      ++usage_asks_;
      bell_.Ring();
    });
    const std::lock_guard lock(mutex_);
    return vitals_.Usages();
  }

 private:
  void Relink(const std::vector<Node>& nodes) {
    const Placement listed = {nodes};
    std::erase_if(links_,
                  [&](const auto& link) { return listed.Find(link.first.server) == nullptr; });
    std::erase_if(dialers_, [&](const auto& each) { return listed.Find(each.first) == nullptr; });
    for (const Node& node : nodes) {
      for (Copy lane = {node.incarnation}; lane.lane < node.lanes; ++lane.lane) Link(node, lane);
      if (!dialers_.contains(node.incarnation)) KeepDialing(node);
    }
    const std::lock_guard lock(mutex_);
    std::erase_if(facts_, [&](const auto& each) { return !links_.contains(each.first); });
    std::erase_if(dead_, [&](Incarnation server) { return listed.Find(server) == nullptr; });
    watched_.clear();
    for (const auto& [lane, link] : links_) {
      watched_.insert(lane.server);
      vitals_.Expect(lane, Clock::now());
    }
  }

  void Link(const Node& node, Copy lane) {
    wire::Hello hello;
    hello.set_peer(wire::Hello::MASTER);
    hello.set_incarnation(Number(lane.server));
    hello.set_lane(lane.lane);
    const auto listen = [this, lane](std::shared_ptr<Duplex> connection) {
      return Listen(lane, std::move(connection));
    };
    const auto on_break = [this, lane](bool is_gone) {
      bell_.Ring();
      Change([&] {
        vitals_.NoteBreak(lane, is_gone, Clock::now());
        return facts_.erase(lane) != 0 || (is_gone && dead_.insert(lane.server).second);
      });
    };
    links_.try_emplace(lane, loop_, Address::Parse(node.address), hello, credentials_,
                       LaneLink::Handlers{listen, on_break});
  }

  // Connects again and again. As a server, so that it is let in however many clients there are.
  void KeepDialing(const Node& node) {
    wire::Hello hello;
    hello.set_peer(wire::Hello::SERVER);
    hello.set_incarnation(Number(node.incarnation));
    const auto note = [this,
                       server = node.incarnation](const std::shared_ptr<Duplex>& /*connection*/) {
      return NoteConnection(server);
    };
    dialers_.try_emplace(node.incarnation, loop_, Address::Parse(node.address), hello, credentials_,
                         LaneLink::Handlers{note, [](bool /*is_gone*/) {}});
  }

  Task<> NoteConnection(Incarnation server) {
    Change([&] {
      heartbeats_.NoteNewConnection(server);
      return false;
    });
    co_await Sleep(loop_, lease_ / 2);
  }

  Task<> Listen(Copy lane, std::shared_ptr<Duplex> connection) {
    // A firewall can refuse for a live server too.
    Change([&] { return dead_.erase(lane.server) != 0; });
    Spawn(loop_, "a lane", Tell(lane, connection));
    for (wire::Facts facts;;) {
      co_await connection->channel.Receive(facts);
      Change([&] {
        if (facts.has_heartbeat()) return heartbeats_.Hear(lane, facts.heartbeat());
        if (facts.has_usage()) {
          vitals_.Hear(lane, facts.usage(), Clock::now());
          return false;
        }
        facts_[lane] = facts;
        return true;
      });
    }
  }

  // The first orders on a connection void any that an earlier master left.
  Task<> Tell(Copy lane, std::shared_ptr<Duplex> connection) {
    uint64_t heartbeats_asked = 0;
    uint64_t usage_asked = 0;
    for (std::string told; connection->open;) {
      wire::Orders orders = orders_.contains(lane) ? orders_.at(lane) : wire::Orders();
      orders.set_tenure(static_cast<int64_t>(tenure_));
      if (std::exchange(told, orders.SerializeAsString()) != orders.SerializeAsString()) {
        orders.set_sequence(++orders_sent_);
      } else if (std::exchange(heartbeats_asked, heartbeat_asks_) != heartbeat_asks_) {
        orders.Clear();
        orders.set_asks_heartbeat(true);
      } else if (std::exchange(usage_asked, usage_asks_) != usage_asks_) {
        orders.Clear();
        orders.set_asks_usage(true);
      } else {
        co_await bell_.Wait();
        continue;
      }
      co_await connection->channel.Send(orders);
    }
  }

  void Change(const std::function<bool()>& change) {
    const std::lock_guard lock(mutex_);
    if (!change()) return;
    ++news_;
    changed_.notify_all();
  }

  const Revision tenure_;
  const Credentials credentials_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t news_ = 0;
  std::set<Incarnation> dead_;
  std::map<Copy, wire::Facts> facts_;
  std::set<Incarnation> watched_;
  Vitals vitals_;
  Heartbeats heartbeats_;

  Loop loop_{1};
  Bell bell_{loop_};
  std::map<Copy, wire::Orders> orders_;
  uint64_t orders_sent_ = 0;
  uint64_t usage_asks_ = 1;
  uint64_t heartbeat_asks_ = 1;
  std::map<Copy, LaneLink> links_;
  std::map<Incarnation, LaneLink> dialers_;
  Seconds lease_{};
  std::jthread thread_{[this] {
    const auto keep_running = asio::make_work_guard(loop_);
    loop_.run();
  }};
};

ServerWatch::ServerWatch(Revision tenure, const Credentials& credentials)
    : impl_(std::make_unique<Impl>(tenure, credentials)) {}

ServerWatch::~ServerWatch() = default;

void ServerWatch::Watch(std::vector<Node> nodes, Seconds lease) {
  impl_->Watch(std::move(nodes), lease);
}

void ServerWatch::Order(std::map<Copy, wire::Orders> orders) { impl_->Order(std::move(orders)); }

bool ServerWatch::AwaitNews(uint64_t& seen, Seconds longest) {
  return impl_->AwaitNews(seen, longest);
}

std::vector<wire::Report> ServerWatch::Reports() const { return impl_->Reports(); }

void ServerWatch::Report(Census& census) const { impl_->Report(census); }

std::map<Incarnation, Pulse> ServerWatch::TakePulses(const Roster& roster) {
  return impl_->TakePulses(roster);
}

std::map<Incarnation, wire::Usage> ServerWatch::TakeUsage() { return impl_->TakeUsage(); }

}  // namespace gradwell
