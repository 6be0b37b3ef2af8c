// TLS on non-blocking sockets. OpenSSL does the work, and is kept out of this header.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "wire/pieces.h"

struct ssl_st;
struct ssl_ctx_st;

namespace gradwell {

// Before any other use of the library, so that it is not torn down under threads that outlive main.
void StartOpenSsl();

struct TlsOptions {
  // Paths of PEM files. With no authority, the system's are trusted.
  std::string authority;
  std::string certificate;
  std::string key;
  std::string peer_name;  // That a server's certificate must bear, in place of the host dialled.
  bool is_mutual = false;
  bool allows_tls_1_2 = false;
};

// Thread-safe.
class TlsContext {
 public:
  // Throws InvalidArgument, naming the file that is at fault.
  explicit TlsContext(TlsOptions options);

  bool can_serve() const { return !options_.certificate.empty(); }

 private:
  friend class TlsSession;

  TlsOptions options_;
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

// One connection's state. Steps throw Disconnected, or PermissionDenied if either side has refused
// the other's certificate.
class TlsSession {
 public:
  // Where OpenSSL writes. Records gather here, so that one system call sends many.
  struct Outlet {
    int fd;
    bool gathers = false;
    std::vector<char> gathered;
    size_t sent = 0;  // Of those bytes.
  };

  // `host` is the one dialled, or empty on the side that accepted.
  TlsSession(const TlsContext& context, int fd, std::string host);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  // Returns the poll events to wait for before calling it again, or 0 once it is done.
  short Handshake();
  // As Socket's. After a Send() that stopped short, the next must start with the same bytes.
  bool Send(wire::Pieces& pieces);
  size_t ReceiveSome(MutableBytes out);
  // Whether it holds bytes that the socket no longer shows.
  bool has_buffered_input() const;

 private:
  void Encrypt(const wire::Pieces& pieces);
  bool SendGathered();
  short WaitOrThrow(int result);

  Outlet outlet_;
  std::string host_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  Buffer record_;
  size_t encrypted_ = 0;  // Of the bytes that Send() was given, those that are gathered.
};

}  // namespace gradwell
