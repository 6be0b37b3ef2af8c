#include "server/server.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <list>

#include "base/environment.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/random.h"
#include "base/standard_streams.h"
#include "net/admission.h"
#include "server/reactor.h"
#include "server/turns.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include "net/rendezvous.h"

namespace gradwell {
namespace {

// Each keeps many reads with the disk at once, so a few are enough.
constexpr size_t kSpillersPerReactor = 4;

bool IsFromDaemon(const wire::Hello& hello) {
  return hello.peer() == wire::Hello::SERVER || hello.peer() == wire::Hello::MASTER;
}

}  // namespace

// The first reactor's thread also accepts, greets, and hands out turns.
class Server::Impl {
 public:
  Impl(Listener& listener, const ServerOptions& options);
  ~Impl();

  void Follow(const std::shared_ptr<const Placement>& placement);
  Clock::time_point last_reached() const { return last_reached_; }

 private:
  Loop& front() { return reactors_.front().loop(); }

  Task<> Greet(std::shared_ptr<AcceptedConnection> connection);
  std::string Admit(const wire::Hello& hello);
  bool MayShareMemory(const wire::Hello& hello) const;
  std::string AdmitFixed(uint32_t index, uint32_t count);
  Task<> ServeTurn(std::shared_ptr<AcceptedConnection> connection, wire::TurnRequest request);

  const ServerOptions options_;
  const Incarnation incarnation_;
  MemoryPool pool_;
  ThreadPool reaper_{1};  // Frees the shards that are no longer wanted.
  std::atomic<size_t> open_connections_ = 0;
  std::atomic<Clock::time_point> last_reached_ = Clock::now();
  uint32_t server_index_ = 0;
  uint32_t server_count_ = 0;  // Zero until the first client has come.
  Turns turns_;
  Sleepers turn_waiters_;
  std::deque<Reactor> reactors_;
  ThreadPool writers_;
  ThreadPool loaders_;
  ThreadPool spillers_;
  std::list<LoopThreads> threads_;
};

Server::Impl::Impl(Listener& listener, const ServerOptions& options)
    : options_(options),
      incarnation_(options.registered ? options.registered->incarnation
                                      : Incarnation{UniqueNumber()}),
      pool_(options.memory_limit_bytes, options.spill_file.get()),
      writers_(options.registered ? kFilesPerReactor * options.threads : 0),
      loaders_(options.registered ? kFilesPerReactor * options.threads : 0),
      spillers_(options.spill_file ? kSpillersPerReactor * options.threads : 0) {
  const Registered registered = options.registered.value_or(Registered());
  const Reactor::Services services = {
      registered.leased_until,
      [this](Retired shards) {
        reaper_.Post([freed = std::make_shared<Retired>(std::move(shards))] { freed->clear(); });
      },
      [this](std::function<void()> job) { writers_.Post(std::move(job)); },
      [this](std::function<void()> job) {
        reaper_.Post([this, job = std::move(job)] { loaders_.Post(job); });
      },
      [this](std::function<void()> job) { spillers_.Post(std::move(job)); },
      options.credentials,
      options.memory_limit_bytes,
      [board = options.usage](uint32_t reactor, const wire::Usage& usage) {
        if (board != nullptr) board->Post(reactor, usage);
      }};
  ChainOptions chain = options.chain;
  chain.reactors = options.threads;
  for (uint32_t reactor = 0; reactor < options.threads; ++reactor) {
    reactors_.emplace_back(options.shard_count, Copy{incarnation_, reactor}, pool_, chain,
                           services);
  }
  Spawn(front(), "the listener", AcceptAll(front(), listener, [this](Socket socket) {
          const auto connection =
              std::make_shared<AcceptedConnection>(std::move(socket), open_connections_);
          Spawn(front(), connection->peer, Greet(connection));
        }));
  for (Reactor& reactor : reactors_) threads_.emplace_back(reactor.loop());
}

Server::Impl::~Impl() {
  for (Reactor& reactor : reactors_) reactor.Stop();
  threads_.clear();
  reaper_.Join();
}

void Server::Impl::Follow(const std::shared_ptr<const Placement>& placement) {
  for (Reactor& reactor : reactors_)
    reactor.loop().Post([&reactor, placement] { reactor.Follow(*placement); });
}

Task<> Server::Impl::Greet(std::shared_ptr<AcceptedConnection> connection) {
  wire::Hello hello;
  wire::Welcome welcome;
  std::unique_ptr<SharedRings> rings;
  {
    Socket& socket = connection->stream.socket();
    const SocketDeadline deadline(front(), socket, options_.handshake_timeout);
    Channel channel(front(), connection->stream);
    co_await ReceiveHello(channel, socket, options_.credentials, Audience::kOwner, hello);
    // Clients cannot crowd out the connections that their updates depend on.
    welcome.set_full(!IsFromDaemon(hello) && open_connections_ > options_.max_connections);
    welcome.set_refusal(welcome.full() ? "there are too many connections" : Admit(hello));
    welcome.set_incarnation(Number(incarnation_));
    welcome.set_shard_count(options_.shard_count);
    welcome.set_reactor_count(options_.threads);
    if (welcome.refusal().empty() && MayShareMemory(hello)) rings = BringRings(hello.rendezvous());
    welcome.set_shares_memory(rings != nullptr);
    co_await channel.Send(welcome);
  }
  if (!welcome.refusal().empty()) throw Error(welcome.refusal());
  if (IsFromDaemon(hello)) last_reached_ = Clock::now();
  connection->stream.socket().Share(std::move(rings));
  if (hello.has_turn()) {
    Spawn(front(), connection->peer, ServeTurn(connection, hello.turn()));
  } else {
    Reactor& reactor = reactors_[hello.reactor()];
    const auto serve = [&reactor, connection, peer = hello.peer()] {
      Spawn(reactor.loop(), connection->peer,
            reactor.Serve(peer, std::move(connection->stream), connection));
    };
    reactor.loop().Post(serve);
  }
}

bool Server::Impl::MayShareMemory(const wire::Hello& hello) const {
  return hello.rendezvous() != 0 && !hello.has_turn() && open_connections_ <= kMaxSharingMemory;
}

// Returns why not, or nothing.
std::string Server::Impl::Admit(const wire::Hello& hello) {
  if (hello.peer() == wire::Hello::READER) return "it is a training server";
  if (hello.incarnation() != 0 && hello.incarnation() != Number(incarnation_)) {
    return "another server was at this address before";
  }
  if (options_.registered && hello.incarnation() == 0) {
    return "it is registered in a store (connect to the store's address)";
  }
  if (hello.reactor() >= reactors_.size())
    return fmt::format("it has no reactor {}", hello.reactor());
  return options_.registered ? "" : AdmitFixed(hello.server_index(), hello.server_count());
}

std::string Server::Impl::AdmitFixed(uint32_t index, uint32_t count) {
  if (count > options_.shard_count) {
    return fmt::format("{} servers cannot share {} shards (start them with a larger --shards)",
                       count, options_.shard_count);
  }
  if (count == 0 || index >= count) return "the hello is malformed";
  if (server_count_ == 0) {
    server_index_ = index;
    server_count_ = count;
    const auto placement = std::make_shared<Placement>();
    for (uint32_t shard = 0; shard < options_.shard_count; ++shard) {
      Chain& chain = placement->chains.emplace_back(Chain{kFixedEpoch});
      if (FixedServerOf(ShardId{shard}, count) != index) continue;
      chain.members = {{incarnation_, FixedReactorOf(ShardId{shard}, count, options_.threads)}};
    }
    Follow(placement);
  }
  if (index == server_index_ && count == server_count_) return {};
  return fmt::format(
      "it is server {} of {}, not {} of {} (list every server once, in the same order everywhere)",
      server_index_, server_count_, index, count);
}

Task<> Server::Impl::ServeTurn(std::shared_ptr<AcceptedConnection> connection,
                               wire::TurnRequest request) {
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
  return std::clamp(CountCores() / (2 * server_count), 1U, kMostByDefault);
}

size_t DefaultMemoryLimit(uint32_t server_count) {
  return UsableMemoryBytes() / 5 * 4 / server_count;
}

std::shared_ptr<SpillFile> OpenSpillFile(const std::string& directory, size_t memory_limit_bytes) {
  const auto end = [directory](const std::string& why) {
    Log(LogLevel::kError, "stopping, since the disk of --spill-dir {} has failed: {}", directory,
        why);
    if (const OutputQueue* const log = QueueOf(StandardStream::kError)) log->Flush(Seconds(1));
    std::_Exit(EXIT_FAILURE);
  };
  return std::make_shared<SpillFile>(SpillDisk::In(directory),
                                     SpillOptions::ForLimit(memory_limit_bytes), end);
}

Server::Server(Listener& listener, const ServerOptions& options)
    : impl_(std::make_unique<Impl>(listener, options)) {}

Server::~Server() = default;

void Server::Follow(const std::shared_ptr<const Placement>& placement) { impl_->Follow(placement); }

Clock::time_point Server::last_reached() const { return impl_->last_reached(); }

}  // namespace gradwell
