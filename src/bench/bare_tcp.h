#pragma once

#include <cstddef>
#include <optional>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "net/socket.h"

namespace gradwell {

// The yardstick: the same bytes over loopback TCP with nothing done to them. Buffers are aligned
// and reused, each message has a 64-byte header, and the peer knows every size in advance.
class BareTcp {
 public:
  struct RoundTrip {
    size_t request_bytes;
    size_t reply_bytes;
  };
  // Whether a request waits for the reply before it, or both directions flow at once.
  enum class Flow { kInTurn, kFullDuplex };

  BareTcp(std::vector<RoundTrip> script, Flow flow);
  BareTcp(const BareTcp&) = delete;
  BareTcp& operator=(const BareTcp&) = delete;
  ~BareTcp();

  // Plays the script once.
  void Run();

 private:
  void Answer(int fd) const;
  void RunFullDuplex();

  std::vector<RoundTrip> script_;  // With the headers added.
  Flow flow_;
  Buffer requests_;  // All of them, end to end, as a caller's array would be.
  Buffer replies_;
  std::optional<Socket> near_;
  std::optional<Socket> far_;
  std::thread peer_;
};

}  // namespace gradwell
