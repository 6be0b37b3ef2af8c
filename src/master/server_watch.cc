#include "master/server_watch.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "net/lane_link.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

namespace gradwell {

class ServerWatch::Impl {
 public:
  ~Impl() { loop_.stop(); }

  void Watch(std::vector<Node> nodes) {
    asio::post(loop_, [this, nodes = std::move(nodes)] { Relink(nodes); });
  }

  bool AwaitNews(Seconds longest) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, longest, [this] { return has_news_; });
    return std::exchange(has_news_, false);
  }

  void Report(Census& census) const {
    const std::lock_guard lock(mutex_);
    census.dead = dead_;
    for (const auto& [lane, facts] : facts_)
      census.facts.insert(census.facts.end(), facts.facts().begin(), facts.facts().end());
  }

 private:
  void Relink(const std::vector<Node>& nodes) {
    const Placement listed = {nodes};
    std::erase_if(links_,
                  [&](const auto& link) { return listed.Find(link.first.server) == nullptr; });
    for (const Node& node : nodes) {
      for (Copy lane = {node.incarnation}; lane.lane < node.lanes; ++lane.lane) Link(node, lane);
    }
    const std::lock_guard lock(mutex_);
    std::erase_if(facts_, [&](const auto& each) { return !links_.contains(each.first); });
    std::erase_if(dead_, [&](Incarnation server) { return listed.Find(server) == nullptr; });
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
      Change(
          [&] { return facts_.erase(lane) != 0 || (is_gone && dead_.insert(lane.server).second); });
    };
    links_.try_emplace(lane, loop_, Address::Parse(node.address), hello,
                       LaneLink::Handlers{listen, on_break});
  }

  Task<> Listen(Copy lane, std::shared_ptr<Duplex> connection) {
    // A firewall can refuse for a live server too.
    Change([&] { return dead_.erase(lane.server) != 0; });
    for (wire::Facts facts;;) {
      co_await connection->channel.Receive(facts);
      Change([&] {
        facts_[lane] = facts;
        return true;
      });
    }
  }

  void Change(const std::function<bool()>& change) {
    const std::lock_guard lock(mutex_);
    if (!change()) return;
    has_news_ = true;
    changed_.notify_one();
  }

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool has_news_ = false;
  std::set<Incarnation> dead_;
  std::map<Copy, wire::Facts> facts_;

  Loop loop_{1};
  std::map<Copy, LaneLink> links_;
  std::jthread thread_{[this] {
    const auto keep_running = asio::make_work_guard(loop_);
    loop_.run();
  }};
};

ServerWatch::ServerWatch() : impl_(std::make_unique<Impl>()) {}

ServerWatch::~ServerWatch() = default;

void ServerWatch::Watch(std::vector<Node> nodes) { impl_->Watch(std::move(nodes)); }

bool ServerWatch::AwaitNews(Seconds longest) { return impl_->AwaitNews(longest); }

void ServerWatch::Report(Census& census) const { impl_->Report(census); }

}  // namespace gradwell
