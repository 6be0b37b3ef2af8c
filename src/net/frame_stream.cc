#include "net/frame_stream.h"

#include <algorithm>

#include "base/check.h"
#include "base/fail.h"
#include "base/system.h"

namespace gradwell {
namespace {

// A small frame arrives whole in one call; a large payload is mostly not copied twice.
constexpr size_t kReadAheadBytes = 4 * kKiB;

}  // namespace

FrameStream::FrameStream(Socket socket)
    : socket_(std::move(socket)), buffered_(inbox_.Resize(kReadAheadBytes).first(0)) {}

size_t FrameStream::BytesNeededForMessage() const {
  if (buffered_.size() < wire::kHeaderBytes) return wire::kHeaderBytes;
  return wire::DecodeHeader(buffered_).head_bytes();
}

bool FrameStream::HasBufferedMessage() const {
  return buffered_.size() >= BytesNeededForMessage() || socket_.has_buffered_input();
}

bool FrameStream::HasInput() const {
  if (!buffered_.empty() || socket_.has_buffered_input()) return true;
  if (socket_.rings() != nullptr) return socket_.rings()->Ready(POLLIN) != 0;
  pollfd descriptor = {socket_.fd(), POLLIN, 0};
  return PollFor({&descriptor, 1}, {});
}

// Moves what is buffered to the front of an inbox of at least this size.
void FrameStream::MakeRoom(size_t size) {
  if (size > inbox_.bytes().size()) {
    Buffer larger;
    CopyBytes(buffered_, larger.Resize(size).data());
    inbox_ = std::move(larger);
  } else {
    std::memmove(inbox_.bytes().data(), buffered_.data(), buffered_.size());
  }
  buffered_ = inbox_.bytes().first(buffered_.size());
}

bool FrameStream::ReceiveMessage(wire::Message& message, size_t max_bytes) {
  while (buffered_.size() < BytesNeededForMessage()) {
    if (BytesNeededForMessage() > wire::kHeaderBytes + max_bytes)
      Fail<wire::ProtocolError>("its message is larger than {} bytes", max_bytes);
    const size_t wanted = std::max(BytesNeededForMessage(), kReadAheadBytes);
    MakeRoom(wanted);
    const size_t got = socket_.ReceiveSome(inbox_.bytes().first(wanted).subspan(buffered_.size()));
    if (got == 0) return false;
    buffered_ = inbox_.bytes().first(buffered_.size() + got);
  }
  const wire::Header header = wire::DecodeHeader(buffered_);
  wire::DecodeMessage(buffered_.subspan(wire::kHeaderBytes, header.message_bytes), message);
  buffered_ = buffered_.subspan(header.head_bytes());
  payload_bytes_ = header.payload_bytes;
  return true;
}

bool FrameStream::ReceivePayload(wire::Pieces& destinations) {
  buffered_ = buffered_.subspan(destinations.CopyFrom(buffered_));
  return socket_.Receive(destinations);
}

void FrameStream::Queue(const wire::Message& message, const wire::Pieces& payload) {
  GRADWELL_CHECK(flushed());
  unsent_.Clear();
  unsent_.Add(wire::EncodeHead(message, payload.size(), head_));
  unsent_.Add(payload);
}

void FrameStream::KeepUnsent() {
  const MutableBytes copy = kept_.Resize(unsent_.size());
  unsent_.CopyAllTo(copy.data());
  unsent_.Add(copy);
}

void FrameStream::Send(const wire::Message& message, Waiter& waiter,
                       const Waiter::Subject& subject) {
  Queue(message);
  while (!Flush()) waiter.Poll(socket_.fd(), POLLOUT, subject);
}

void FrameStream::Receive(wire::Message& message, Waiter& waiter, const Waiter::Subject& subject) {
  while (!ReceiveMessage(message)) waiter.Poll(socket_.fd(), POLLIN, subject);
  ExpectNoPayload();
}

void FrameStream::ExpectNoPayload() const {
  if (payload_bytes_ != 0) Fail<wire::ProtocolError>("a frame has a payload where none belongs");
}

}  // namespace gradwell
