#include "server/server.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>

#include "base/fail.h"
#include "base/log.h"
#include "base/random.h"
#include "net/serving.h"
#include "server/turns.h"
#include "shard/fixed_placement.h"
#include "shard/shard_set.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace gradwell {
namespace {

// One server thread's shards and event loop.
struct Lane {
  explicit Lane(uint32_t shard_count) : shards(shard_count) {}

  ShardSet shards;
  Answers answers;
  Loop loop{1};
};

// An accepted connection, counted for as long as it lives.
struct Connection {
  Connection(Socket socket, std::atomic<size_t>& count)
      : peer(socket.PeerName()), stream(std::move(socket)), open_count(&count) {
    ++count;
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { --*open_count; }

  std::string peer;
  FrameStream stream;
  std::atomic<size_t>* open_count;
};

// Reads the next request only when the last reply has left, so a connection holds at most one of
// each, and TCP slows down a client that sends faster than it is served.
Task<> ServeRequests(Lane& lane, std::shared_ptr<Connection> connection) {
  Channel channel(lane.loop, connection->stream);
  wire::Request request;
  Buffer payload;
  for (;;) {
    co_await channel.Receive(request, payload);
    lane.shards.Execute(request, payload.bytes(), lane.answers);
    co_await channel.Send(lane.answers.reply(), lane.answers.payload());
  }
}

}  // namespace

// The first lane's thread also accepts, greets, and hands out turns.
class Server::Impl {
 public:
  Impl(Listener& listener, const ServerOptions& options);
  ~Impl();

 private:
  Loop& front() { return lanes_.front().loop; }

  Task<> Greet(std::shared_ptr<Connection> connection);
  std::string Admit(const wire::Hello& hello);
  void TakePlace(uint32_t index, uint32_t count);
  Task<> ServeTurn(std::shared_ptr<Connection> connection, wire::TurnRequest request);

  const ServerOptions options_;
  const Incarnation incarnation_;
  MemoryPool pool_;
  std::atomic<size_t> open_connections_ = 0;
  uint32_t server_index_ = 0;
  uint32_t server_count_ = 0;  // Zero until the first client has come.
  Turns turns_;
  Sleepers turn_waiters_;
  std::deque<Lane> lanes_;
  std::vector<std::jthread> threads_;
};

Server::Impl::Impl(Listener& listener, const ServerOptions& options)
    : options_(options),
      incarnation_(options.place ? options.place->incarnation : Incarnation{UniqueNumber()}),
      pool_(options.memory_limit_bytes) {
  for (uint32_t i = 0; i < options.threads; ++i) lanes_.emplace_back(options.shard_count);
  if (options.place) TakePlace(options.place->index, options.place->count);
  Spawn(front(), "the listener", AcceptAll(front(), listener, [this](Socket socket) {
          const auto connection =
              std::make_shared<Connection>(std::move(socket), open_connections_);
          Spawn(front(), connection->peer, Greet(connection));
        }));
  for (Lane& lane : lanes_) {
    threads_.emplace_back([&lane] {
      const auto keep_running = asio::make_work_guard(lane.loop);
      lane.loop.run();
    });
  }
}

Server::Impl::~Impl() {
  for (Lane& lane : lanes_) lane.loop.stop();
}

Task<> Server::Impl::Greet(std::shared_ptr<Connection> connection) {
  wire::Hello hello;
  wire::Welcome welcome;
  {
    asio::steady_timer deadline(front(), options_.handshake_timeout);
    deadline.async_wait([weak = std::weak_ptr(connection)](boost::system::error_code cancelled) {
      if (const auto silent = weak.lock(); silent && !cancelled) silent->stream.socket().Shutdown();
    });
    Channel channel(front(), connection->stream);
    co_await channel.Receive(hello);
    welcome.set_full(open_connections_ > options_.max_connections);
    welcome.set_refusal(welcome.full() ? "there are too many connections" : Admit(hello));
    welcome.set_incarnation(Number(incarnation_));
    welcome.set_shard_count(options_.shard_count);
    welcome.set_lane_count(options_.threads);
    co_await channel.Send(welcome);
  }
  if (!welcome.refusal().empty()) throw Error(welcome.refusal());
  if (hello.has_turn()) {
    Spawn(front(), connection->peer, ServeTurn(connection, hello.turn()));
  } else {
    Lane& lane = lanes_[hello.lane()];
    Spawn(lane.loop, connection->peer, ServeRequests(lane, connection));
  }
}

// Returns why not, or nothing.
std::string Server::Impl::Admit(const wire::Hello& hello) {
  const uint32_t index = hello.server_index();
  const uint32_t count = hello.server_count();
  if (options_.place && hello.incarnation() == 0) {
    return "it is registered in a store (connect to the store's address)";
  }
  if (hello.incarnation() != 0 && hello.incarnation() != Number(incarnation_)) {
    return "another server was at this address before";
  }
  if (count > options_.shard_count) {
    return fmt::format("{} servers cannot share {} shards (start them with a larger --shards)",
                       count, options_.shard_count);
  }
  if (count == 0 || index >= count) return "the hello is malformed";
  if (server_count_ == 0) TakePlace(index, count);
  if (index != server_index_ || count != server_count_) {
    return fmt::format(
        "it is server {} of {}, not {} of {} (list every server once, in the same order "
        "everywhere)",
        server_index_, server_count_, index, count);
  }
  if (hello.lane() >= lanes_.size()) return fmt::format("it has no lane {}", hello.lane());
  return {};
}

void Server::Impl::TakePlace(uint32_t index, uint32_t count) {
  server_index_ = index;
  server_count_ = count;
  for (uint32_t i = 0; i < options_.shard_count; ++i) {
    const ShardId shard{i};
    if (ServerOf(shard, count) != index) continue;
    Lane& lane = lanes_[LaneOf(shard, count, options_.threads)];
    asio::post(lane.loop, [this, &lane, shard] { lane.shards.Add(shard, pool_); });
  }
  Log(LogLevel::kDebug, "serving as server {} of {}", index, count);
}

Task<> Server::Impl::ServeTurn(std::shared_ptr<Connection> connection, wire::TurnRequest request) {
  const auto channel = std::make_shared<Channel>(front(), connection->stream);
  turn_waiters_.Add(std::shared_ptr<Readiness>(channel, &channel->readiness()));
  std::optional<wire::TurnGrant> grant;
  while (!(grant = turns_.Ask(request))) {
    // Wakes when a turn ends, or when the client gives up and this throws.
    co_await channel->readiness().Readable();
    if (connection->stream.ReceiveMessage(request)) throw Error("it spoke out of turn");
  }
  if (Term{grant->term()} == Term::kNone) {
    co_await channel->Send(*grant);
    co_return;
  }
  try {
    co_await channel->Send(*grant);
    co_await channel->Receive(request);
  } catch (const std::exception& error) {
    Log(LogLevel::kDebug, "the turn of {} has ended: {}", connection->peer, error.what());
  }
  turns_.Release();
  turn_waiters_.WakeAll();
}

uint32_t DefaultServerThreads(uint32_t server_count) {
  constexpr uint32_t kMostByDefault = 16;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return kMostByDefault;
  return std::clamp(static_cast<uint32_t>(CPU_COUNT(&cores)) / (2 * server_count), 1U,
                    kMostByDefault);
}

Server::Server(Listener& listener, const ServerOptions& options)
    : impl_(std::make_unique<Impl>(listener, options)) {}

Server::~Server() = default;

}  // namespace gradwell
