#include "net/token_proof.h"

#include <sys/socket.h>

#include "base/environment.h"
#include "base/fail.h"
#include "base/random.h"

namespace gradwell {
namespace {

constexpr char kAnswerMark = '!';
constexpr size_t kProofDigits = 64;

std::string PlainAnswer(char filler) { return kAnswerMark + std::string(kProofDigits, filler); }
std::string AnswerWithNoToken() { return PlainAnswer('-'); }

// The same at both ends of a connection, and on no other machine.
std::string NameOfListener(Address address) {
  constexpr std::string_view kMappedIpv4 = "::ffff:";
  std::string& host = address.host;
  if (host.starts_with(kMappedIpv4)) host.erase(0, kMappedIpv4.size());
  host = host.substr(0, host.find('%'));
  return address.ToString() + (IsLoopback(host) ? " on " + HostName() : "");
}

std::string Proof(std::string_view challenge, const Address& listener, const Token& token) {
  return kAnswerMark + token.Sign(fmt::format("proof {} {}", challenge, NameOfListener(listener)));
}

}  // namespace

// Anyone may ask, and could test guesses of a short token against a proof. A default token, or a
// copy of one, is never short.
std::string AnswerToChallenge(std::string_view challenge, const Socket& socket,
                              const Token& token) {
  if (token.empty()) return AnswerWithNoToken();
  if (!token.is_default() && token.text().size() < Token::kRandomLength) return PlainAnswer('0');
  return Proof(challenge, socket.LocalAddress(), token);
}

// The empty line makes an HTTP server that is not Gradwell's answer at once.
TokenChallenge::TokenChallenge(Socket& socket, Token token)
    : socket_(&socket), token_(std::move(token)) {
  if (!token_.is_default()) return;
  challenge_ =
      fmt::format("{}{:016x}{:016x}\r\n\r\n", kChallengeMark, UniqueNumber(), UniqueNumber());
  wire::Pieces unsent;
  unsent.Add(AsBytes(challenge_));
  if (!socket.Send(unsent)) throw Disconnected("the new connection takes no data");
}

std::optional<Token> TokenChallenge::Finish() {
  if (!token_.is_default()) return token_;
  if (answer_.empty()) {
    const std::optional<uint8_t> first = socket_->Peek();
    if (!first) return std::nullopt;
    // This is no daemon. What it sent is left for the caller, who can say what was expected.
    if (*first != 0 && *first != kAnswerMark) return Token();
  }
  std::string rest(1 + kProofDigits - answer_.size(), '\0');
  answer_ += rest.substr(0, socket_->ReceiveSome(std::as_writable_bytes(std::span(rest))));
  if (answer_.size() <= kProofDigits) return std::nullopt;
  if (answer_ == AnswerWithNoToken()) return Token();
  const std::optional<Address> peer = socket_->PeerAddress();
  if (!peer) throw Disconnected("the connection was closed");
  if (IsSameSecret(answer_, Proof(challenge_, *peer, token_))) return token_;
  Fail<PermissionDenied>("cannot use {}: {}", peer->ToString(), token_.DescribeMismatch());
}

DaemonConnection ConnectToDaemon(const Address& address, const Token& token, const TlsContext* tls,
                                 Waiter& waiter, const Waiter::Subject& subject) {
  Socket socket = Socket::Connect(address, waiter, subject);
  TokenChallenge challenge(socket, token);
  std::optional<Token> shown;
  while (!(shown = challenge.Finish())) waiter.Poll(socket.fd(), POLLIN, subject);
  if (tls != nullptr) {
    TlsSession& session = socket.StartTls(*tls, address.host);
    while (const short events = session.Handshake()) waiter.Poll(socket.fd(), events, subject);
  }
  return {std::move(socket), std::move(*shown)};
}

}  // namespace gradwell
