#include "net/channel.h"

#include <sched.h>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include "net/socket_poll.h"

namespace gradwell {

Task<> Channel::Await(short event) {
  if (stream_->socket().rings() != nullptr) return AwaitRings(event);
  return event == POLLIN ? readiness_.Readable() : readiness_.Writable();
}

Task<> Channel::AwaitRings(short event) {
  SharedRings& rings = *stream_->socket().rings();
  for (const Clock::time_point start = Clock::now();; sched_yield()) {
    co_await readiness_.Yield();
    if (rings.Ready(event) != 0) co_return;
    if (spins_ && Since(start) < kSpinTime) continue;
    rings.Await(event);
    if (rings.Ready(event) == 0) {
      co_await readiness_.Readable();
      // They may have been meant for a coroutine that waits to go the other way.
      if (stream_->socket().TakeWakeUps()) readiness_.Wake();
    }
    rings.StopAwaiting(event);
    spins_ = Since(start) < 4 * kSpinTime;
    co_return;
  }
}

Task<> Channel::Receive(wire::Message& message, Buffer& payload) {
  if (!stream_->HasBufferedMessage()) {
    co_await Await(POLLIN);
  } else if (stream_->socket().has_buffered_input()) {
    co_await readiness_.Yield();
  }
  while (!stream_->ReceiveMessage(message)) {
    co_await Await(POLLIN);
  }
  destination_.Clear();
  destination_.AddDestination(payload.Resize(stream_->payload_bytes()));
  while (!stream_->ReceivePayload(destination_)) {
    co_await Await(POLLIN);
  }
}

Task<> Channel::Receive(wire::Message& message, size_t max_bytes) {
  while (!stream_->ReceiveMessage(message, max_bytes)) {
    co_await Await(POLLIN);
  }
  stream_->ExpectNoPayload();
}

Task<> Channel::Send(const wire::Message& message, const wire::Pieces& payload) {
  stream_->Queue(message, payload);
  return Flush();
}

Task<> Channel::Flush() {
  if (stream_->Flush()) co_return;
  stream_->KeepUnsent();
  while (!stream_->Flush()) {
    co_await Await(POLLOUT);
  }
}

Task<> Channel::Send(const wire::Message& message) {
  static const wire::Pieces no_payload;
  return Send(message, no_payload);
}

}  // namespace gradwell
