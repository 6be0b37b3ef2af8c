// Includes Asio, which is slow to compile: keep this out of other headers where you can.
#pragma once

#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "net/frame_stream.h"

namespace gradwell {

namespace asio = boost::asio;

// A coroutine on an event loop that one thread runs.
using Loop = asio::io_context;
template <class T = void>
using Task = asio::awaitable<T, Loop::executor_type>;
constexpr asio::use_awaitable_t<Loop::executor_type> kAwait;

// Lets a coroutine wait on a descriptor that something else owns and keeps open.
class Readiness {
 public:
  Readiness(Loop& loop, int fd) : descriptor_(loop, fd) {}
  Readiness(const Readiness&) = delete;
  Readiness& operator=(const Readiness&) = delete;
  ~Readiness() { descriptor_.release(); }

  Task<> Readable();
  Task<> Writable();
  // Lets the loop's other work go first.
  Task<> Yield();
  // Ends a wait early, as though the descriptor were ready.
  void Wake() { descriptor_.cancel(); }

 private:
  asio::posix::basic_stream_descriptor<Loop::executor_type> descriptor_;
};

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
