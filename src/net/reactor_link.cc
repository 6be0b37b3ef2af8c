#include "net/reactor_link.h"

#include <future>

#include "base/log.h"
#include "net/admission.h"
#include "net/rendezvous.h"
#include "net/token_proof.h"

namespace gradwell {
namespace {

constexpr Seconds kFirstPause{0.001};
constexpr Seconds kLongestPause{0.1};
// The kernel's own retries grow too far apart to notice soon that a partition has healed.
constexpr Seconds kConnectTimeout{1};

// A name may take seconds, for which the loop's other work must not stop.
std::future<Connector> ResolveAside(const Address& address) {
  const bool is_numeric = address.host.find(':') != std::string::npos ||
                          address.host.find_first_not_of("0123456789.") == std::string::npos;
  return std::async(is_numeric ? std::launch::deferred : std::launch::async,
                    [address] { return Connector(address); });
}

Task<> AwaitWritable(Loop& loop, int fd) {
  Readiness readiness(loop, fd);
  Timer deadline(loop, After(Clock::now(), kConnectTimeout));
  deadline.OnExpiry([&] { readiness.Wake(); });
  co_await readiness.Writable();
}

}  // namespace

struct ReactorLink::State {
  Address address;
  wire::Hello hello;
  Token token;
  std::shared_ptr<const TlsContext> tls;
  Handlers handlers;
  std::weak_ptr<Duplex> connection;
  bool wanted = true;
  bool offers_memory = handlers.wants_shared_memory;

  void Hangup() const {
    if (const std::shared_ptr<Duplex> open = connection.lock()) open->Close();
  }
};

ReactorLink::ReactorLink(Loop& loop, const Address& address, const wire::Hello& hello,
                         const Credentials& credentials, Handlers handlers)
    : state_(std::make_shared<State>(
          State{address, hello, credentials.token, credentials.tls, std::move(handlers)})) {
  Spawn(loop, address.ToString(), Keep(loop, state_));
}

ReactorLink::~ReactorLink() {
  state_->wanted = false;
  state_->Hangup();
}

Task<> ReactorLink::Keep(Loop& loop, std::shared_ptr<State> state) {
  for (Seconds pause = kFirstPause; state->wanted; pause = std::min(2 * pause, kLongestPause)) {
    bool is_gone = false;
    try {
      co_await ConnectAndConverse(loop, *state, pause);
    } catch (const PortClosed&) {
      is_gone = true;
    } catch (const Disconnected& error) {
      Log(LogLevel::kDebug, "lost the server at {}: {}", state->address.ToString(), error.what());
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning, "left the server at {}: {}", state->address.ToString(), error.what());
      pause = kConnectTimeout;
    }
    state->Hangup();
    if (state->wanted) state->handlers.on_break(is_gone);
    co_await Sleep(loop, pause);
  }
}

Task<> ReactorLink::ConnectAndConverse(Loop& loop, State& state, Seconds& pause) {
  std::optional<Socket> socket;
  std::future<Connector> resolved = ResolveAside(state.address);
  while (resolved.wait_for(Seconds(0)) == std::future_status::timeout) {
    co_await Sleep(loop, kFirstPause);
  }
  for (Connector connector = resolved.get(); !socket; socket = connector.Finish()) {
    co_await AwaitWritable(loop, connector.StartNext());
  }
  if (!state.wanted) co_return;
  const auto connection = std::make_shared<Duplex>(loop, FrameStream(std::move(*socket)));
  state.connection = connection;
  TokenChallenge challenge(connection->stream.socket(), state.token);
  std::optional<Token> shown;
  while (!(shown = challenge.Finish())) {
    co_await connection->channel.readiness().Readable();
  }
  state.hello.set_pass(shown->pass());
  if (state.tls) {
    co_await FinishHandshake(connection->stream.socket().StartTls(*state.tls, state.address.host),
                             connection->channel.readiness());
  }
  std::optional<Rendezvous> rendezvous;
  state.hello.set_rendezvous(state.offers_memory ? rendezvous.emplace().name() : 0);
  wire::Welcome welcome;
  co_await connection->channel.Send(state.hello);
  co_await connection->channel.Receive(welcome);
  if (!welcome.denial().empty()) throw PermissionDenied(welcome.denial());
  if (welcome.incarnation() != state.hello.incarnation())
    throw PortClosed("another server has its port");
  if (!welcome.refusal().empty()) throw Error(welcome.refusal());
  if (!state.wanted) co_return;
  if (welcome.shares_memory()) {
    std::unique_ptr<SharedRings> rings = rendezvous ? rendezvous->TakeRings() : nullptr;
    state.offers_memory = rings != nullptr;
    if (!rings) throw Disconnected("the memory that it shares cannot be used");
    connection->stream.socket().Share(std::move(rings));
  }
  rendezvous.reset();
  pause = kFirstPause;
  co_await state.handlers.converse(connection);
}

}  // namespace gradwell
