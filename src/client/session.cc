#include "client/session.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "base/random.h"

namespace gradwell {

Session::Session(Cluster& cluster)
    : cluster_(&cluster),
      plan_(cluster.routing().shard_count()),
      exchange_(cluster.routing(), plan_, StreamId{UniqueNumber()}),
      links_(cluster.routing().route_count()),
      polled_(links_.size()) {}

Plan& Session::NewPlan() {
  plan_.Clear();
  return plan_;
}

void Session::Run(const TaskUpdate& task, Waiter& waiter) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  exchange_.Begin(task, std::chrono::duration_cast<std::chrono::microseconds>(now).count());
  try {
    cluster_->ThrowIfLost();
    Converse(waiter);
  } catch (...) {
    // Frames on their way point into the caller's arrays, and their replies would confuse the next.
    for (uint32_t route = 0; route < links_.size(); ++route) {
      if (exchange_.AwaitsReply(route)) links_[route] = {};
    }
    exchange_.Abandon(StreamId{UniqueNumber()});
    throw;
  }
}

void Session::Converse(Waiter& waiter) {
  // Connect first, so that a server known to be down keeps an update from being applied in part.
  for (uint32_t route = 0; route < links_.size(); ++route) {
    const bool involved = exchange_.CanSend(route);
    polled_[route] = {-1, 0, static_cast<short>(involved ? POLLOUT : 0)};
    if (involved && !links_[route].stream) Dial(route, waiter);
  }
  const Waiter::Subject subject = [this] {
    const auto slow =
        std::find_if(polled_.begin(), polled_.end(), [](pollfd p) { return p.fd >= 0; });
    return cluster_->DescribeRoute(static_cast<uint32_t>(slow - polled_.begin())) +
           ": it does not answer";
  };
  for (;;) {
    for (uint32_t route = 0; route < links_.size(); ++route) {
      if (polled_[route].revents != 0) Advance(route, polled_[route].revents, waiter);
    }
    if (exchange_.done()) return;
    if (!waiter.PollBriefly(polled_, subject)) DropReplaced();
  }
}

void Session::Dial(uint32_t route, Waiter& waiter) {
  links_[route].server = cluster_->ListedAt(route);
  links_[route].stream = cluster_->Dial(route, waiter);
}

// A server that has stopped, or lost its network, closes no connection. Only the store can tell.
void Session::DropReplaced() {
  cluster_->ThrowIfLost();
  for (uint32_t route = 0; route < links_.size(); ++route) {
    Link& link = links_[route];
    if (polled_[route].fd >= 0 && link.server != cluster_->ListedAt(route))
      link.stream->socket().Shutdown();
  }
}

// Does what the route's socket is ready for, and notes what to wait for next.
void Session::Advance(uint32_t route, short ready, Waiter& waiter) {
  Link& link = links_[route];
  try {
    if ((ready & ~POLLOUT) != 0) Receive(route);
    if ((ready & POLLOUT) != 0) Send(route);
  } catch (const Disconnected& error) {
    const Waiter::Subject subject = [&] {
      return cluster_->DescribeRoute(route) + ": " + error.what();
    };
    Log(LogLevel::kDebug, "reconnecting to {}", subject());
    link = {};
    exchange_.OnDisconnect(route);
    waiter.BackOff(subject);
    Dial(route, waiter);
  } catch (const wire::ProtocolError& error) {
    Fail<Error>("cannot use {}: {}", cluster_->DescribeRoute(route), error.what());
  }
  const bool more_to_send = !link.stream->flushed() || exchange_.CanSend(route);
  const bool involved = more_to_send || exchange_.AwaitsReply(route);
  polled_[route] = {involved ? link.stream->socket().fd() : -1,
                    static_cast<short>(more_to_send ? POLLIN | POLLOUT : POLLIN), 0};
}

void Session::Receive(uint32_t route) {
  Link& link = links_[route];
  do {
    if (!link.in_payload) {
      if (!link.stream->ReceiveMessage(reply_)) return;
      if (!exchange_.AwaitsReply(route)) throw Disconnected("it sent a reply to no request");
      exchange_.OnReply(route, reply_, link.stream->payload_bytes(), link.destinations);
      link.in_payload = true;
    }
    if (!link.stream->ReceivePayload(link.destinations)) return;
    link.in_payload = false;
    exchange_.OnReplyComplete(route);
  } while (link.stream->HasBufferedMessage());
}

// One frame at a time, so that every server has work before any has a backlog, and replies are
// taken while they are still in the cache.
void Session::Send(uint32_t route) {
  FrameStream& stream = *links_[route].stream;
  if (stream.flushed() && exchange_.NextRequest(route, request_, payload_)) {
    stream.Queue(request_, payload_);
  }
  stream.Flush();
}

}  // namespace gradwell
