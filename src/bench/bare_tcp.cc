#include "bench/bare_tcp.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "wire/frame.h"

namespace gradwell {
namespace {

void MakeBlocking(const Socket& socket) { fcntl(socket.fd(), F_SETFL, 0); }

// Calls send or recv until all the bytes have moved. False once the other end has closed.
template <class Call>
bool MoveAll(const Call& call, int fd, MutableBytes bytes, int flags) {
  while (!bytes.empty()) {
    const ssize_t moved = call(fd, bytes.data(), bytes.size(), flags);
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    if (moved > 0) bytes = bytes.subspan(static_cast<size_t>(moved));
  }
  return true;
}

MutableBytes Touched(Buffer& buffer, size_t size) {
  const MutableBytes bytes = buffer.Resize(size);
  std::fill(bytes.begin(), bytes.end(), std::byte{1});
  return bytes;
}

}  // namespace

BareTcp::BareTcp(std::vector<RoundTrip> script, Flow flow)
    : script_(std::move(script)), flow_(flow) {
  size_t request_bytes = 0;
  size_t reply_bytes = 0;
  for (RoundTrip& trip : script_) {
    request_bytes += trip.request_bytes += wire::kHeaderBytes;
    reply_bytes += trip.reply_bytes += wire::kHeaderBytes;
  }
  Touched(requests_, request_bytes);
  Touched(replies_, reply_bytes);

  Listener listener({"127.0.0.1", 0});
  Waiter waiter(Seconds(10));
  const Waiter::Subject subject = [] { return "a loopback connection"; };
  near_ = Socket::Connect(listener.address(), waiter, subject);
  while (!(far_ = listener.Accept())) waiter.Poll(listener.fd(), POLLIN, subject);
  MakeBlocking(*far_);
  if (flow == Flow::kInTurn) MakeBlocking(*near_);
  peer_ = std::thread([this, fd = far_->fd()] { Answer(fd); });
}

BareTcp::~BareTcp() {
  near_.reset();
  peer_.join();
}

void BareTcp::Answer(int fd) const {
  size_t largest = 0;
  for (const RoundTrip& trip : script_)
    largest = std::max({largest, trip.request_bytes, trip.reply_bytes});
  Buffer buffer;
  const MutableBytes bytes = Touched(buffer, largest);
  for (;;) {
    for (const RoundTrip& trip : script_) {
      if (!MoveAll(recv, fd, bytes.first(trip.request_bytes), MSG_WAITALL)) return;
      if (!MoveAll(send, fd, bytes.first(trip.reply_bytes), MSG_NOSIGNAL)) return;
    }
  }
}

void BareTcp::Run() {
  if (flow_ == Flow::kFullDuplex) return RunFullDuplex();
  const int fd = near_.value().fd();
  MutableBytes requests = requests_.bytes();
  MutableBytes replies = replies_.bytes();
  for (const RoundTrip& trip : script_) {
    if (!MoveAll(send, fd, requests.first(trip.request_bytes), MSG_NOSIGNAL) ||
        !MoveAll(recv, fd, replies.first(trip.reply_bytes), MSG_WAITALL)) {
      throw Error("the benchmark's loopback connection broke");
    }
    requests = requests.subspan(trip.request_bytes);
    replies = replies.subspan(trip.reply_bytes);
  }
}

void BareTcp::RunFullDuplex() {
  Socket& socket = near_.value();
  Bytes requests = requests_.bytes();
  MutableBytes replies = replies_.bytes();
  wire::Pieces piece;
  while (!replies.empty()) {
    pollfd ready = {socket.fd(), static_cast<short>(requests.empty() ? POLLIN : POLLIN | POLLOUT),
                    0};
    poll(&ready, 1, -1);
    if ((ready.revents & ~POLLOUT) != 0) replies = replies.subspan(socket.ReceiveSome(replies));
    if ((ready.revents & POLLOUT) == 0) continue;
    const size_t size = std::min(requests.size(), script_[0].request_bytes);
    piece.Clear();
    piece.Add(requests.first(size));
    socket.Send(piece);
    requests = requests.subspan(size - piece.size());
  }
}

}  // namespace gradwell
