#pragma once

#include "base/bytes.h"
#include "net/socket.h"
#include "net/waiter.h"
#include "wire/frame.h"
#include "wire/pieces.h"

namespace gradwell {

// Frames over a socket, in both directions at once. Nothing blocks: a step that returns false
// is to be repeated when the socket is ready. Steps throw Disconnected or wire::ProtocolError.
class FrameStream {
 public:
  explicit FrameStream(Socket socket);

  // Receiving a frame takes two steps, so that its message can decide where its payload goes.
  bool ReceiveMessage(wire::Message& message, size_t max_bytes = wire::kMaxMessageBytes);
  size_t payload_bytes() const { return payload_bytes_; }
  // `destinations` must be as large as what is left of the payload.
  bool ReceivePayload(wire::Pieces& destinations);
  // Whether ReceiveMessage may succeed although the socket is not readable.
  bool HasBufferedMessage() const;
  // Whether the peer has sent anything that is not yet received, or has gone.
  bool HasInput() const;

  // Starts a frame; the one before must have been flushed. The payload is borrowed until then.
  void Queue(const wire::Message& message, const wire::Pieces& payload = {});
  bool Flush() { return socket_.Send(unsent_); }
  bool flushed() const { return unsent_.empty(); }
  // Copies what is still unsent, and so ends the borrowing early.
  void KeepUnsent();

  // The blocking forms, for frames without a payload.
  void Send(const wire::Message& message, Waiter& waiter, const Waiter::Subject& subject);
  void Receive(wire::Message& message, Waiter& waiter, const Waiter::Subject& subject);
  // Throws wire::ProtocolError if the frame whose message was just received has a payload.
  void ExpectNoPayload() const;

  Socket& socket() { return socket_; }

 private:
  size_t BytesNeededForMessage() const;
  void MakeRoom(size_t size);

  Socket socket_;
  Buffer inbox_;
  MutableBytes buffered_;  // The part of the inbox that is received and not yet consumed.
  size_t payload_bytes_ = 0;
  Buffer head_;
  Buffer kept_;
  wire::Pieces unsent_;
};

}  // namespace gradwell
