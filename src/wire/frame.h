// A frame is a header, a protobuf message, and a payload of raw arrays. Each of the three, and each
// array, starts at a multiple of 64 bytes in the stream: the kernel copies several times faster
// between aligned addresses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "gradwell/error.h"

namespace google::protobuf {
class MessageLite;
}

namespace gradwell::wire {

using Message = google::protobuf::MessageLite;

constexpr uint32_t kProtocolVersion = 2;
constexpr size_t kAlignment = 64;
constexpr size_t kHeaderBytes = 64;
constexpr size_t kMaxMessageBytes = 256 * kKiB;
// Only a frame with a whole part, which is never cut, has a larger payload than this.
constexpr size_t kUsualPayloadBytes = 4 * kMiB;
constexpr size_t kMaxWholePartBytes = 64 * kMiB;
constexpr size_t kMaxPayloadBytes = kUsualPayloadBytes + kMaxWholePartBytes;
constexpr size_t kMaxHelloBytes = 4 * kKiB;  // Of the message of a peer that is not yet trusted.

constexpr size_t Padded(size_t size) { return RoundUp(size, kAlignment); }

// The peer does not speak this protocol. Nothing more on that connection can be trusted.
class ProtocolError : public Error {
 public:
  using Error::Error;
};

struct Header {
  size_t message_bytes = 0;
  size_t payload_bytes = 0;

  // Of the header and the padded message.
  size_t head_bytes() const { return kHeaderBytes + Padded(message_bytes); }
};

// Reads the first kHeaderBytes. Throws ProtocolError for a foreign, newer or oversized frame.
Header DecodeHeader(Bytes bytes);
// Throws ProtocolError if the bytes are not such a message.
void DecodeMessage(Bytes bytes, Message& message);

// Writes the header and the padded message into the buffer, and returns them.
Bytes EncodeHead(const Message& message, size_t payload_bytes, Buffer& buffer);

}  // namespace gradwell::wire
