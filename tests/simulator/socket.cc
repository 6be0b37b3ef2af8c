// In place of net/socket.cc and net/rendezvous.cc. There is no TLS or shared memory, and a send
// never has to wait.
#include "net/socket.h"

#include "net/rendezvous.h"
#include "simulator/world.h"

namespace gradwell {
namespace {

using sim::Kernel;
using sim::SocketFile;

SocketFile& SocketOf(const Descriptor& fd) {
  return static_cast<SocketFile&>(*Kernel::Get().FileOf(fd.get()));
}

}  // namespace

Socket::Socket(Descriptor fd) : fd_(std::move(fd)) {}

Socket Socket::Connect(const Address& address, Waiter& waiter, const Waiter::Subject& subject) {
  std::optional<Socket> socket;
  for (Connector connector(address); !socket; socket = connector.Finish())
    waiter.Poll(connector.StartNext(), POLLOUT, subject);
  return std::move(*socket);
}

bool Socket::Send(wire::Pieces& pieces) {
  if (pieces.empty()) return true;
  if (SocketOf(fd_).state != SocketFile::State::kOpen) throw Disconnected("Broken pipe");
  std::string bytes(pieces.size(), '\0');
  pieces.CopyAllTo(std::as_writable_bytes(std::span(bytes)).data());
  sim::World::Get().network.Send(SocketOf(fd_), std::move(bytes));
  return true;
}

bool Socket::Receive(wire::Pieces& pieces) {
  SocketFile& socket = SocketOf(fd_);
  const size_t size = pieces.CopyFrom(AsBytes(socket.received));
  socket.received.erase(0, size);
  if (size == 0 && !pieces.empty() && socket.state != SocketFile::State::kOpen)
    throw Disconnected("the connection was closed");
  return pieces.empty();
}

size_t Socket::ReceiveSome(MutableBytes out) {
  static wire::Pieces room;
  room.Clear();
  room.Add(out);
  Receive(room);
  return out.size() - room.size();
}

std::optional<uint8_t> Socket::Peek() {
  const SocketFile& socket = SocketOf(fd_);
  return (socket.Ready() & POLLIN) != 0 ? std::optional<uint8_t>(socket.received[0]) : std::nullopt;
}

void Socket::Shutdown() { SocketOf(fd_).Shutdown(); }
Address Socket::LocalAddress() const { return sim::AddressOf(SocketOf(fd_).host); }
std::optional<Address> Socket::PeerAddress() const {
  return sim::AddressOf(SocketOf(fd_).peer_host);
}
std::string Socket::PeerName() const { return sim::AddressOf(SocketOf(fd_).peer_host).host; }

Connector::Connector(const Address& address) {
  const sim::Process& process = *Kernel::Get().process();
  if (process.is_killed()) throw Disconnected("its process was killed");
  fd_ = Kernel::Get().Open(sim::World::Get().network.Dial(process.host, sim::HostOf(address.host)));
}

int Connector::StartNext() {
  if (error_ == ECONNREFUSED) throw PortClosed("Connection refused");
  if (error_ != 0) throw Disconnected("Connection timed out");
  return fd_.get();
}

std::optional<Socket> Connector::Finish() {
  const SocketFile::State state = SocketOf(fd_).state;
  if (state == SocketFile::State::kOpen) return Socket(std::move(fd_));
  error_ = state == SocketFile::State::kRefused ? ECONNREFUSED : ETIMEDOUT;
  return std::nullopt;
}

Listener::Listener(const Address& address)
    : address_(address),
      fd_(Kernel::Get().Open(sim::World::Get().network.Listen(sim::HostOf(address.host)))) {}

// NOLINTNEXTLINE(readability-make-member-function-const): the real header declares it.
std::optional<Socket> Listener::Accept() {
  auto& backlog = static_cast<sim::ListenerFile&>(*Kernel::Get().FileOf(fd())).backlog;
  if (backlog.empty()) return std::nullopt;
  Socket socket(Kernel::Get().Open(backlog.front()));
  backlog.pop_front();
  return socket;
}

// NOLINTBEGIN(readability-convert-member-functions-to-static)
Rendezvous::Rendezvous() : name_(0) {}
std::unique_ptr<SharedRings> Rendezvous::TakeRings() { return nullptr; }
std::unique_ptr<SharedRings> BringRings(uint64_t /*rendezvous*/) { return nullptr; }

// The linker needs these, but nothing in a simulation calls them.
TlsSession& Socket::StartTls(const TlsContext& /*context*/, const std::string& /*dialled_host*/) {
  std::abort();
}
bool Socket::TakeWakeUps() { std::abort(); }
bool Listener::is_wildcard() const { std::abort(); }
bool Listener::is_loopback() const { std::abort(); }
std::optional<std::string> LocalHostToward(const Address& /*peer*/) { std::abort(); }
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace gradwell
