// Keeps a user's default token from daemons that are not that user's.
//
// A process shows its default token wherever it is pointed, with no say from the user. So it opens
// each connection with a challenge, which only a daemon that has the token already can answer. The
// answer covers the address that was dialled, so it cannot be fetched from a daemon elsewhere. A
// token that the user gave is shown with no challenge, and so also passes through tunnels.
#pragma once

#include <optional>
#include <string>

#include "net/socket.h"
#include "net/token.h"

namespace gradwell {

// No frame, HTTP request or TLS record starts with this byte.
constexpr char kChallengeMark = '?';
constexpr size_t kChallengeBytes = 37;

// The daemon's side: what to send back on the socket on which the challenge came.
std::string AnswerToChallenge(std::string_view challenge, const Socket& socket, const Token& token);

// The caller's side, on a new connection and before TLS. The socket must outlive it.
class TokenChallenge {
 public:
  TokenChallenge(Socket& socket, Token token);

  // The token to show on this connection, which is empty if the peer asks for none. Returns nothing
  // if it is to be called again once the socket is readable. Throws Disconnected, or
  // PermissionDenied if the peer has another token.
  std::optional<Token> Finish();

 private:
  Socket* socket_;
  Token token_;
  std::string challenge_;
  std::string answer_;
};

struct DaemonConnection {
  Socket socket;
  Token token;  // The one to show on it.
};

// Socket::Connect(), with the challenge.
DaemonConnection ConnectToDaemon(const Address& address, const Token& token, const TlsContext* tls,
                                 Waiter& waiter, const Waiter::Subject& subject);

}  // namespace gradwell
