#include "net/channel.h"

#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>

namespace gradwell {

// A failed wait needs no handling here: the read or write that follows it reports the cause.

Task<> Readiness::Readable() {
  boost::system::error_code ignored;
  co_await descriptor_.async_wait(asio::posix::descriptor_base::wait_read,
                                  asio::redirect_error(kAwait, ignored));
}

Task<> Readiness::Writable() {
  boost::system::error_code ignored;
  co_await descriptor_.async_wait(asio::posix::descriptor_base::wait_write,
                                  asio::redirect_error(kAwait, ignored));
}

Task<> Readiness::Yield() { co_await asio::post(descriptor_.get_executor(), kAwait); }

Task<> Channel::Receive(wire::Message& message, Buffer& payload) {
  if (!stream_->HasBufferedMessage()) {
    co_await readiness_.Readable();
  } else if (stream_->socket().has_buffered_input()) {
    co_await readiness_.Yield();
  }
  while (!stream_->ReceiveMessage(message)) {
    co_await readiness_.Readable();
  }
  destination_.Clear();
  destination_.AddDestination(payload.Resize(stream_->payload_bytes()));
  while (!stream_->ReceivePayload(destination_)) {
    co_await readiness_.Readable();
  }
}

Task<> Channel::Receive(wire::Message& message) {
  while (!stream_->ReceiveMessage(message)) {
    co_await readiness_.Readable();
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
    co_await readiness_.Writable();
  }
}

Task<> Channel::Send(const wire::Message& message) {
  static const wire::Pieces no_payload;
  return Send(message, no_payload);
}

}  // namespace gradwell
