#include "support/breaking_proxy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <vector>

namespace gradwell {
namespace {

constexpr int kStopCheckMs = 20;

// One direction of a connection.
struct Flow {
  Socket* from;
  Socket* to;
  size_t budget;
  std::vector<std::byte> buffer = std::vector<std::byte>(64 * kKiB);
  wire::Pieces unsent;

  pollfd Awaited() const {
    return unsent.empty() ? pollfd{from->fd(), POLLIN, 0} : pollfd{to->fd(), POLLOUT, 0};
  }

  // Returns false when the budget is spent.
  bool Advance() {
    if (unsent.empty()) {
      const size_t size =
          from->ReceiveSome(std::span(buffer).first(std::min(budget, buffer.size())));
      budget -= size;
      unsent.Clear();
      unsent.Add(Bytes(buffer).first(size));
    }
    return !to->Send(unsent) || budget > 0;
  }
};

}  // namespace

BreakingProxy::BreakingProxy(Address target, uint64_t seed, size_t most_bytes)
    : target_(std::move(target)),
      most_bytes_(most_bytes),
      random_(seed),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

void BreakingProxy::Serve(const std::stop_token& stop) {
  // Every scale from a header to the most is as likely as any other.
  const auto budget = [this] {
    return 1 + random_.Below(most_bytes_ >> random_.Below(std::bit_width(most_bytes_ / 256)));
  };
  std::list<std::jthread> relays;
  while (!stop.stop_requested()) {
    pollfd waiting = {listener_.fd(), POLLIN, 0};
    poll(&waiting, 1, kStopCheckMs);
    std::optional<Socket> client = listener_.Accept();
    if (!client) continue;
    std::array<size_t, 2> budgets = {SIZE_MAX, SIZE_MAX};
    budgets.at(random_.Below(2)) = budget();
    relays.emplace_back(&BreakingProxy::Relay, this, std::move(*client), budgets[0], budgets[1],
                        stop);
  }
}

void BreakingProxy::Relay(Socket client, size_t request_budget, size_t reply_budget,
                          const std::stop_token& stop) {
  try {
    Waiter waiter(std::nullopt);
    Socket server = Socket::Connect(target_, waiter, [] { return "the server"; });
    Flow requests = {&client, &server, request_budget};
    Flow replies = {&server, &client, reply_budget};
    while (!stop.stop_requested()) {
      std::array awaited = {requests.Awaited(), replies.Awaited()};
      poll(awaited.data(), awaited.size(), kStopCheckMs);
      if (requests.Advance() && replies.Advance()) continue;
      ++cuts_;
      return;
    }
  } catch (const Disconnected&) {
    return;  // One end closed it first.
  }
}

}  // namespace gradwell
