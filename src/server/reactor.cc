#include "server/reactor.h"

#include <poll.h>
#include <algorithm>

#include "base/system.h"

namespace gradwell {
namespace {

constexpr Seconds kTickInterval{0.05};
constexpr Seconds kPostInterval{0.25};

bool HasHungUp(const Socket& socket) {
  pollfd descriptor = {socket.fd(), POLLRDHUP, 0};
  return PollFor({&descriptor, 1}, {});
}

ChainOptions WithFetcher(ChainOptions options, Fetcher* fetcher) {
  options.fetcher = fetcher;
  return options;
}

// Buffers for one connection's frames. One is free again once no log refers to it.
class Payloads {
 public:
  const std::shared_ptr<Buffer>& Next() {
    constexpr size_t kMostKept = 8;
    std::erase_if(kept_,
                  [](const auto& each) { return each->bytes().size() > wire::kUsualPayloadBytes; });
    const auto free = std::find_if(kept_.begin(), kept_.end(),
                                   [](const auto& each) { return each.use_count() == 1; });
    if (free != kept_.end()) return *free;
    if (kept_.size() == kMostKept) kept_.pop_back();
    return kept_.emplace_back(std::make_shared<Buffer>());
  }

 private:
  std::vector<std::shared_ptr<Buffer>> kept_;
};

}  // namespace

Reactor::Reactor(uint32_t shard_count, Copy self, MemoryPool& pool, const ChainOptions& options,
                 Services services)
    : services_(std::move(services)),
      spill_(&loop_, pool, services_.spill, options, [this] { OnNewsOfDisk(); }),
      shards_(shard_count, self, pool, WithFetcher(options, spill_.fetcher())),
      publisher_(shards_, options.changes_frame_bytes),
      meter_(pool, services_.memory_limit_bytes),
      files_(loop_, changed_, shards_, pool, services_.write, services_.load) {
  Spawn(loop_, "the server's clock", Tick());
  Spawn(loop_, "the server's publisher", KeepPublishing());
  Spawn(loop_, "the server's meter", PostUsage(self.reactor));
}

void Reactor::Follow(const Placement& placement) {
  shards_.Follow(placement.chains);
  FreeRetired();
  files_.Follow(placement);
  files_.StartWrites();
  const std::set<Copy> successors = shards_.Successors();
  std::erase_if(links_, [&](const auto& link) { return !successors.contains(link.first); });
  for (const Copy& successor : successors) {
    wire::Hello hello;
    hello.set_peer(wire::Hello::SERVER);
    hello.set_incarnation(Number(successor.server));
    hello.set_reactor(successor.reactor);
    links_.try_emplace(successor, loop_, Address::Parse(placement.Find(successor.server)->address),
                       hello, services_.credentials,
                       ReactorLink::Handlers{[this, successor](Connection connection) {
                                               return ServeSuccessor(successor,
                                                                     std::move(connection));
                                             },
                                             [this, successor](bool /*is_gone*/) {
                                               shards_.OnDisconnect(successor);
                                               changed_.NotifyAll();
                                             },
                                             /*wants_shared_memory=*/true});
  }
  changed_.NotifyAll();
}

void Reactor::FreeRetired() {
  if (Retired retired = shards_.TakeRetired(); !retired.empty())
    services_.retire(std::move(retired));
}

void Reactor::OnNewsOfDisk() {
  spill_.OnNews(shards_);
  files_.ResumeWrites();
  changed_.NotifyAll();
  published_.NotifyAll();
}

wire::Usage Reactor::ReadUsage() {
  wire::Usage usage = meter_.Read(shards_);
  spill_.AddUsage(usage);
  return usage;
}

Task<> Reactor::Tick() {
  for (;;) {
    if (services_.leased_until) leased_until_ = services_.leased_until();
    if (files_.TakeLoadProgress()) shards_.NoteLoadProgress();
    shards_.Tick(Now());
    spill_.Tick(shards_, kTickInterval);
    FreeRetired();
    changed_.NotifyAll();
    co_await Sleep(loop_, kTickInterval);
  }
}

Task<> Reactor::KeepPublishing() {
  for (;;) {
    publisher_.Publish(Clock::now());
    published_.NotifyAll();
    co_await Sleep(loop_, Publisher::kInterval);
  }
}

Task<> Reactor::PostUsage(uint32_t reactor) {
  for (;;) {
    services_.post_usage(reactor, ReadUsage());
    co_await Sleep(loop_, kPostInterval);
  }
}

Task<> Reactor::Serve(wire::Hello::Peer peer, FrameStream stream,
                      [[maybe_unused]] std::shared_ptr<void> hold) {
  const auto connection = std::make_shared<Duplex>(loop_, std::move(stream));
  try {
    if (peer == wire::Hello::SERVER) {
      co_await ServePredecessor(connection);
    } else if (peer == wire::Hello::MASTER) {
      co_await ServeMaster(connection);
    } else if (peer == wire::Hello::SUBSCRIBER) {
      co_await ServeSubscriber(*connection);
    } else {
      co_await ServeClient(*connection);
    }
  } catch (const std::exception&) {
    if (peer == wire::Hello::MASTER) heard_from_master_ = Clock::now();
    connection->Close();
    throw;
  }
}

// While replies wait for their chains, it goes on with the requests that have already come, so that
// all copies work at once. A connection holds only a few replies, and beyond that TCP slows down a
// client that sends faster than it is served.
Task<> Reactor::ServeClient(Duplex& client) {
  Payloads payloads;
  WaitingRequests waiting;
  HeldReplies held;
  for (ShardSet::Receipts receipts;;) {
    while (waiting.empty() || !CanRun(waiting.front())) {
      if (!waiting.WantsMore(client.stream)) {
        co_await WaitWithRequest(client, held);
        continue;
      }
      WaitingRequests::Waiting& next = waiting.Add(payloads.Next());
      co_await client.channel.Receive(next.request, *next.payload);
      next.arrival = Clock::now();
      next.fetch = Fetch(spill_.fetcher(), next.request.is_scan() ? Fetch::kScan : Fetch::kRequest);
      if (&next != &waiting.front()) CanRun(next);
    }
    const auto& [request, payload, arrival, fetch] = waiting.front();
    shards_.Execute(request, payload, answers_, Now(), receipts);
    const ReactorMeter::Ticket ticket =
        meter_.Count(request, payload->bytes().size(), answers_, arrival);
    waiting.Pop();
    spill_.TrimIfGrown(shards_);
    if (!links_.empty()) changed_.NotifyAll();
    if (receipts.empty() && held.empty()) {
      co_await client.channel.Send(answers_.reply(), answers_.payload());
      meter_.Finish(ticket);
      continue;
    }
    held.Add(answers_, receipts, ticket);
    while (!held.empty() && (held.full() || (waiting.empty() && !client.stream.HasInput()) ||
                             shards_.Check(held.front().receipts) != Replica::Verdict::kWaiting)) {
      co_await SendHeldOrWait(client, held);
    }
  }
}

bool Reactor::CanRun(WaitingRequests::Waiting& waiting) {
  const auto want = [&] { shards_.Want(waiting.request, waiting.payload->bytes(), waiting.fetch); };
  return shards_.HasRoomFor(waiting.request) && spill_.IsReady(shards_, waiting.fetch, want);
}

// A client that retries on new connections would otherwise leave a request behind on each.
Task<> Reactor::WaitWithRequest(Duplex& client, HeldReplies& held) {
  if (HasHungUp(client.stream.socket())) throw Disconnected("it has given its request up");
  return SendHeldOrWait(client, held);
}

Task<> Reactor::SendHeldOrWait(Duplex& client, HeldReplies& held) {
  const Replica::Verdict verdict =
      held.empty() ? Replica::Verdict::kWaiting : shards_.Check(held.front().receipts);
  if (verdict == Replica::Verdict::kVoid) throw Disconnected("its shard has another head now");
  if (verdict == Replica::Verdict::kWaiting) {
    co_await changed_.Wait();
    co_return;
  }
  co_await client.channel.Send(held.front().reply, held.front().payload);
  meter_.Finish(held.front().ticket);
  held.Pop();
}

Task<> Reactor::KeepSending(Connection connection, std::function<bool(FrameStream&)> queue) {
  while (connection->open) {
    if (queue(connection->stream)) {
      co_await connection->channel.Flush();
    } else {
      co_await changed_.Wait();
    }
  }
}

Task<> Reactor::ServePredecessor(Connection predecessor) {
  const UpstreamId id{++predecessors_};
  auto queue_acks = [this, id, acks = wire::Acks()](FrameStream& stream) mutable {
    if (!shards_.NextAcks(id, acks)) return false;
    stream.Queue(acks);
    return true;
  };
  Spawn(loop_, "a predecessor", KeepSending(predecessor, std::move(queue_acks)));
  wire::Steps steps;
  Fetch fetch(spill_.fetcher(), Fetch::kUpdate);
  for (Payloads payloads;;) {
    const std::shared_ptr<Buffer>& payload = payloads.Next();
    co_await predecessor->channel.Receive(steps, *payload);
    const auto want = [&] { shards_.Want(steps, payload->bytes(), fetch); };
    while (!spill_.IsReady(shards_, fetch, want)) {
      co_await changed_.Wait();
    }
    shards_.OnSteps(id, steps, payload, Clock::now());
    fetch.Release();
    spill_.TrimIfGrown(shards_);
    changed_.NotifyAll();
  }
}

Task<> Reactor::ServeSuccessor(Copy successor, Connection connection) {
  const auto queue_steps = [this, successor](FrameStream& stream) {
    if (!shards_.NextSteps(successor, frame_)) return false;
    stream.Queue(frame_.steps, frame_.payload);
    return true;
  };
  Spawn(loop_, "a successor", KeepSending(connection, queue_steps));
  Buffer no_payload;
  for (wire::Acks acks;;) {
    co_await connection->channel.Receive(acks, no_payload);
    shards_.OnAcks(acks);
    changed_.NotifyAll();
  }
}

// A replica gets one frame for each request, so one that is slow only asks less often.
Task<> Reactor::ServeSubscriber(Duplex& replica) {
  const std::shared_ptr<Publisher::Subscriber> subscriber = publisher_.Subscribe();
  wire::Pieces payload;
  for (wire::ChangesRequest request;;) {
    co_await replica.channel.Receive(request);
    subscriber->OnRequest(request, Clock::now());
    ChangesFrame* reply = nullptr;
    while ((reply = publisher_.NextReply(*subscriber)) == nullptr) {
      co_await published_.Wait();
    }
    payload.Clear();
    payload.AddSource(reply->payload());
    co_await replica.channel.Send(reply->message(), payload);
  }
}

Task<> Reactor::ServeMaster(Connection master) {
  struct Asks {
    bool heartbeat = false;
    bool usage = false;
  };
  const auto asks = std::make_shared<Asks>();
  const Seconds masterless = heard_from_master_ ? Since(*heard_from_master_) : Seconds(0);
  auto queue_news = [this, asks, masterless, told = std::string()](FrameStream& stream) mutable {
    wire::ServerStatus status = shards_.Status();
    if (std::exchange(told, status.SerializeAsString()) == status.SerializeAsString()) {
      status.Clear();
      if (std::exchange(asks->heartbeat, false)) {
        *status.mutable_heartbeat() = shards_.Heartbeat();
      } else if (std::exchange(asks->usage, false)) {
        *status.mutable_usage() = ReadUsage();
        status.mutable_usage()->set_masterless_seconds(masterless.count());
        publisher_.AddReports(Clock::now(), *status.mutable_usage());
      } else {
        return false;
      }
    }
    stream.Queue(status);
    return true;
  };
  Spawn(loop_, "the master", KeepSending(master, std::move(queue_news)));
  for (wire::CheckpointCommands commands;;) {
    co_await master->channel.Receive(commands);
    heard_from_master_ = Clock::now();
    if (commands.asks_heartbeat()) {
      asks->heartbeat = true;
    } else if (commands.asks_usage()) {
      asks->usage = true;
    } else {
      shards_.snapshots().Obey(commands);
      files_.StartWrites();
    }
    changed_.NotifyAll();
  }
}

}  // namespace gradwell
