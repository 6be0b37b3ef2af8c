#pragma once

#include "net/event_loop.h"
#include "net/frame_stream.h"

namespace gradwell {

// A FrameStream for coroutines. The stream must outlive it, and may then move to another loop.
class Channel {
 public:
  Channel(Loop& loop, FrameStream& stream)
      : stream_(&stream), readiness_(loop, stream.socket().fd()) {}

  // Other connections get their turn first, so a busy one cannot starve them.
  Task<> Receive(wire::Message& message, Buffer& payload);
  // For a frame that must have no payload.
  Task<> Receive(wire::Message& message, size_t max_bytes = wire::kMaxMessageBytes);

  // The message and payload are needed only until the first suspension.
  Task<> Send(const wire::Message& message, const wire::Pieces& payload);
  Task<> Send(const wire::Message& message);

  // Sends a frame that was just queued on the stream, or kept there.
  Task<> Flush();

  Readiness& readiness() { return readiness_; }

 private:
  // For POLLIN or POLLOUT.
  Task<> Await(short event);
  Task<> AwaitRings(short event);

  FrameStream* stream_;
  Readiness readiness_;
  wire::Pieces destination_;
  bool spins_ = true;  // Only while that pays: the last wait was short.
};

}  // namespace gradwell
