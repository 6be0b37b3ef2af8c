#include "calls/cluster.h"

#include "base/fail.h"
#include "net/rendezvous.h"
#include "net/token_proof.h"
#include "param/sharding.h"

namespace gradwell {

FrameStream Greet(const Address& address, const Credentials& credentials, wire::Hello hello,
                  Transport transport, wire::Welcome& welcome, Waiter& waiter,
                  const Waiter::Subject& subject) {
  try {
    auto [socket, token] =
        ConnectToDaemon(address, credentials.token, credentials.tls.get(), waiter, subject);
    FrameStream stream(std::move(socket));
    hello.set_pass(token.pass());
    std::optional<Rendezvous> rendezvous;
    if (transport == Transport::kAuto) hello.set_rendezvous(rendezvous.emplace().name());
    stream.Send(hello, waiter, subject);
    stream.Receive(welcome, waiter, subject);
    if (!welcome.denial().empty()) {
      Fail<PermissionDenied>("cannot use the server at {}: {}", address.ToString(),
                             welcome.denial());
    }
    if (welcome.shard_count() == 0 || welcome.shard_count() > kMaxShardCount ||
        welcome.reactor_count() == 0 || welcome.reactor_count() > kMaxReactorCount) {
      throw wire::ProtocolError("its welcome is malformed");
    }
    if (welcome.full()) throw Disconnected("it has reached its limit of connections");
    if (!welcome.shares_memory()) return stream;
    stream.socket().Share(rendezvous ? rendezvous->TakeRings() : nullptr);
    if (stream.socket().rings() != nullptr) return stream;
    if (!rendezvous) throw wire::ProtocolError("it shares memory unasked");
    hello.clear_rendezvous();
    return Greet(address, credentials, hello, Transport::kTcp, welcome, waiter, subject);
  } catch (const wire::ProtocolError& error) {
    Fail<Error>("cannot use the server at {}: {}", address.ToString(), error.what());
  }
}

}  // namespace gradwell
