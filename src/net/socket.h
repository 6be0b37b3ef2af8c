// Non-blocking TCP sockets: plain, with TLS, or with their bytes in shared memory.
#pragma once

#include <memory>
#include <optional>

#include "base/descriptor.h"
#include "gradwell/error.h"
#include "net/address.h"
#include "net/shared_rings.h"
#include "net/tls.h"
#include "net/waiter.h"
#include "wire/pieces.h"

struct addrinfo;

namespace gradwell {

// The connection could not be made, or has ended. Another attempt may succeed.
class Disconnected : public Error {
 public:
  using Error::Error;
};

// The host is up, and nothing listens at the port.
class PortClosed : public Disconnected {
 public:
  using Disconnected::Disconnected;
};

// Under TLS, bytes came that are not the peer's next record.
class Garbled : public Disconnected {
 public:
  using Disconnected::Disconnected;
};

class Socket {
 public:
  explicit Socket(Descriptor fd);

  // Tries each of the host's addresses once, and throws Disconnected if none answers.
  static Socket Connect(const Address& address, Waiter& waiter, const Waiter::Subject& subject);

  // Before any other use. The session's handshake is for the caller to finish.
  TlsSession& StartTls(const TlsContext& context, const std::string& dialled_host);
  bool has_tls() const { return tls_ != nullptr; }
  // Whether a receive may get bytes although the descriptor is not readable.
  bool has_buffered_input() const { return tls_ && tls_->has_buffered_input(); }

  // From now on the bytes go through the rings, and the connection only wakes a side that sleeps on
  // it. Wait with a Channel or a SocketPoll, which know how.
  void Share(std::unique_ptr<SharedRings> rings) { rings_ = std::move(rings); }
  SharedRings* rings() const { return rings_.get(); }
  // For when such a socket's descriptor is readable. If the peer has gone, the next transfer that
  // cannot go on throws. Returns whether there were any.
  bool TakeWakeUps();

  // Each moves what it can without blocking, consumes that from `pieces`, and returns whether it
  // got to their end. Each throws Disconnected.
  bool Send(wire::Pieces& pieces);
  bool Receive(wire::Pieces& pieces);
  // Returns the bytes that were waiting, which may be none.
  size_t ReceiveSome(MutableBytes out);
  // Before TLS: the next byte, if one has come, which stays unread. It is 0 if the peer has gone.
  std::optional<uint8_t> Peek();

  // Ends the connection, and wakes whoever waits on it.
  void Shutdown();

  int fd() const { return fd_.get(); }
  // For messages.
  std::string PeerName() const;
  // The two ends, in digits. There is no peer once the connection has been reset.
  Address LocalAddress() const;
  std::optional<Address> PeerAddress() const;

 private:
  bool TransferShared(wire::Pieces& pieces, bool (SharedRings::*move)(wire::Pieces&),
                      short peer_gains);

  Descriptor fd_;
  std::unique_ptr<TlsSession> tls_;
  std::unique_ptr<SharedRings> rings_;
  bool peer_has_gone_ = false;
};

// Tries each of a host's addresses in turn, and blocks only to resolve a name.
class Connector {
 public:
  explicit Connector(const Address& address);

  // Returns a descriptor that is writable when the attempt is over. Throws Disconnected if no
  // address is left, or PortClosed if all of them refused.
  int StartNext();
  // Nothing if that attempt failed, or is not over.
  std::optional<Socket> Finish();

 private:
  void NoteFailure(int error);

  std::shared_ptr<const addrinfo> next_;
  Descriptor fd_;
  int error_ = 0;
};

class Listener {
 public:
  // Port 0 lets the system choose, and the host "::" is every address of both IPv4 and IPv6.
  // Throws an error that names the address if it cannot be had.
  explicit Listener(const Address& address);

  // Nothing if no connection is waiting. Throws ResourceExhausted when out of descriptors.
  std::optional<Socket> Accept();

  // With the port that was bound.
  const Address& address() const { return address_; }
  // Whether it listens on every address of the machine.
  bool is_wildcard() const;
  bool is_loopback() const;
  int fd() const { return fd_.get(); }

 private:
  Address address_;
  Descriptor fd_;
};

// Each client thread takes a descriptor for each server thread, and the usual soft limit is 1024.
void AllowManyConnections();

// This machine's address on the route to `peer`, whatever its host name resolves to. Sends nothing.
// Returns nothing if there is no such route now.
std::optional<std::string> LocalHostToward(const Address& peer);

}  // namespace gradwell
