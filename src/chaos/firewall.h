// Drops the packets for chosen ports, in a network namespace that this process has to itself.
#pragma once

#include <cstdint>
#include <optional>

namespace gradwell {

class Firewall {
 public:
  // Moves the calling thread, and all threads and processes that it starts from now on, to a new
  // network namespace that has only loopback. Returns nothing, and moves nothing, if that is not
  // allowed or `nft` and `ip` are missing. Only root may call it once other threads have started.
  static std::optional<Firewall> InNewNamespace();

  // In place of the port before. Both throw Error.
  void DropPacketsTo(uint16_t port);
  void Clear();

 private:
  Firewall() = default;

  bool is_dropping_ = false;
};

}  // namespace gradwell
