#include "net/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <memory>

#include <sys/resource.h>
#include "base/fail.h"

namespace gradwell {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

AddressList Resolve(const Address& address) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  if (error != 0) Fail<Disconnected>("cannot resolve {}: {}", address.host, gai_strerror(error));
  return {list, freeaddrinfo};
}

Descriptor OpenSocket(const addrinfo& info) {
  return Descriptor(socket(info.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void SetOption(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

// Asks getsockname or getpeername.
std::optional<Address> NameOf(int fd, decltype(&getsockname) ask) {
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(fd, name, &size) != 0 || getnameinfo(name, size, host.data(), host.size(), port.data(),
                                               port.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return std::nullopt;
  }
  return Address{host.data(), static_cast<uint16_t>(std::stoi(port.data()))};
}

// The bytes that a send or receive moved, and 0 if it would have blocked.
size_t Moved(ssize_t result) {
  if (result > 0) return static_cast<size_t>(result);
  if (result == 0) throw Disconnected("the connection was closed");
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw Disconnected(ErrnoText(errno));
}

template <class Call>
bool Transfer(wire::Pieces& pieces, const Call& call) {
  while (!pieces.empty()) {
    const std::span<const iovec> remaining = pieces.remaining();
    msghdr header = {.msg_iov = const_cast<iovec*>(remaining.data()),
                     .msg_iovlen = std::min<size_t>(remaining.size(), IOV_MAX)};
    const size_t moved = Moved(call(&header));
    if (moved == 0) return false;
    pieces.Consume(moved);
  }
  return true;
}

}  // namespace

Socket::Socket(Descriptor fd) : fd_(std::move(fd)) {
  SetOption(fd_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  // A host that loses power says nothing. Probes, or data that it does not acknowledge, find that
  // out in half a minute.
  SetOption(fd_.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(fd_.get(), IPPROTO_TCP, TCP_KEEPIDLE, 10);
  SetOption(fd_.get(), IPPROTO_TCP, TCP_KEEPINTVL, 5);
  SetOption(fd_.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
}

Socket Socket::Connect(const Address& address, Waiter& waiter, const Waiter::Subject& subject) {
  std::optional<Socket> socket;
  for (Connector connector(address); !socket; socket = connector.Finish())
    waiter.Poll(connector.StartNext(), POLLOUT, subject);
  return std::move(*socket);
}

TlsSession& Socket::StartTls(const TlsContext& context, const std::string& dialled_host) {
  return *(tls_ = std::make_unique<TlsSession>(context, fd(), dialled_host));
}

bool Socket::TakeWakeUps() {
  std::array<char, 64> bytes{};
  const ssize_t size = recv(fd_.get(), bytes.data(), bytes.size(), 0);
  peer_has_gone_ = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
  return size > 0;
}

// A wake-up that cannot be sent has others before it, or nobody to wake.
bool Socket::TransferShared(wire::Pieces& pieces, bool (SharedRings::*move)(wire::Pieces&),
                            short peer_gains) {
  while (((*rings_).*move)(pieces)) {
    if (rings_->TakeSleeper(peer_gains)) send(fd_.get(), "", 1, MSG_NOSIGNAL);
  }
  if (!pieces.empty() && peer_has_gone_) throw Disconnected("the connection was closed");
  return pieces.empty();
}

bool Socket::Send(wire::Pieces& pieces) {
  if (rings_) return TransferShared(pieces, &SharedRings::Write, POLLIN);
  if (tls_) return tls_->Send(pieces);
  return Transfer(pieces, [&](msghdr* header) { return sendmsg(fd_.get(), header, MSG_NOSIGNAL); });
}

bool Socket::Receive(wire::Pieces& pieces) {
  if (rings_) return TransferShared(pieces, &SharedRings::Read, POLLOUT);
  if (!tls_) return Transfer(pieces, [&](msghdr* header) { return recvmsg(fd_.get(), header, 0); });
  while (!pieces.empty()) {
    const iovec& piece = pieces.remaining().front();
    const size_t size = tls_->ReceiveSome({static_cast<std::byte*>(piece.iov_base), piece.iov_len});
    if (size == 0) return false;
    pieces.Consume(size);
  }
  return true;
}

size_t Socket::ReceiveSome(MutableBytes out) {
  if (rings_) {
    thread_local wire::Pieces room;
    room.Clear();
    room.Add(out);
    TransferShared(room, &SharedRings::Read, POLLOUT);
    return out.size() - room.size();
  }
  return tls_ ? tls_->ReceiveSome(out) : Moved(recv(fd_.get(), out.data(), out.size(), 0));
}

std::optional<uint8_t> Socket::Peek() {
  uint8_t next = 0;
  if (recv(fd_.get(), &next, 1, MSG_PEEK) < 0 && errno == EAGAIN) return std::nullopt;
  return next;
}

void Socket::Shutdown() { shutdown(fd_.get(), SHUT_RDWR); }

std::string Socket::PeerName() const {
  const std::optional<Address> peer = PeerAddress();
  return peer ? peer->ToString() : "a peer that has gone";
}

Address Socket::LocalAddress() const { return NameOf(fd(), getsockname).value_or(Address()); }

std::optional<Address> Socket::PeerAddress() const { return NameOf(fd(), getpeername); }

Connector::Connector(const Address& address) : next_(Resolve(address)) {}

int Connector::StartNext() {
  while (next_) {
    fd_ = OpenSocket(*next_);
    const bool started =
        fd_ && (connect(fd_.get(), next_->ai_addr, next_->ai_addrlen) == 0 || errno == EINPROGRESS);
    if (!started) NoteFailure(errno);
    next_ = {next_, next_->ai_next};
    if (started) return fd_.get();
  }
  if (error_ == ECONNREFUSED) throw PortClosed(ErrnoText(error_));
  throw Disconnected(ErrnoText(error_));
}

std::optional<Socket> Connector::Finish() {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(fd_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  const std::optional<Address> peer = NameOf(fd_.get(), getpeername);
  if (error == 0 && !peer) error = ETIMEDOUT;
  // Dialling an unused local port can be given that very port, and then TCP talks to itself.
  if (error == 0 && peer == NameOf(fd_.get(), getsockname)) error = ECONNREFUSED;
  if (error == 0) return Socket(std::move(fd_));
  NoteFailure(error);
  return std::nullopt;
}

// Any other failure leaves open whether something listens.
void Connector::NoteFailure(int error) {
  if (error_ == 0 || error != ECONNREFUSED) error_ = error;
}

Listener::Listener(const Address& address) : address_(address) {
  // A kernel may have been started with no IPv6 at all.
  if (address.host == "::" && !OpenSocket({.ai_family = AF_INET6})) address_.host = "0.0.0.0";
  const AddressList list = Resolve(address_);
  int error = 0;
  for (const addrinfo* info = list.get(); info != nullptr; info = info->ai_next) {
    fd_ = OpenSocket(*info);
    SetOption(fd(), SOL_SOCKET, SO_REUSEADDR, 1);  // So that a restart can have its port at once.
    if (info->ai_family == AF_INET6) SetOption(fd(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd(), info->ai_addr, info->ai_addrlen) == 0 && listen(fd(), SOMAXCONN) == 0) {
      address_.port = NameOf(fd(), getsockname).value().port;
      return;
    }
    error = errno;
  }
  FailWithErrno(error, fmt::format("cannot listen on {}", address.ToString()));
}

bool Listener::is_wildcard() const { return IsWildcard(NameOf(fd(), getsockname).value().host); }

bool Listener::is_loopback() const { return IsLoopback(NameOf(fd(), getsockname).value().host); }

std::optional<Socket> Listener::Accept() {
  Descriptor fd(accept4(fd_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (fd) return Socket(std::move(fd));
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
    Fail<ResourceExhausted>("cannot accept a connection: {}", ErrnoText(errno));
  }
  return std::nullopt;
}

void AllowManyConnections() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::optional<std::string> LocalHostToward(const Address& peer) {
  try {
    const AddressList list = Resolve(peer);
    // IPv4 first, since a listener on 0.0.0.0 takes nothing else.
    for (const int family : {AF_INET, AF_INET6}) {
      for (const addrinfo* info = list.get(); info != nullptr; info = info->ai_next) {
        if (info->ai_family != family) continue;
        const Descriptor fd(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
        if (connect(fd.get(), info->ai_addr, info->ai_addrlen) != 0) continue;
        return NameOf(fd.get(), getsockname).value().host;
      }
    }
  } catch (const Disconnected&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace gradwell
