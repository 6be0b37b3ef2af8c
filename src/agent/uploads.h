#pragma once

#include <optional>
#include <string>

#include "agent/fleet.h"
#include "agent/home.h"

namespace gradwell {

// For all of an upload to cross the network.
constexpr Seconds kUploadTimeout{600};

// The archives that this agent has, by their SHA-256. Thread-safe.
class Uploads {
 public:
  Uploads(const Home& home, const Fleet& fleet, size_t max_bytes)
      : home_(&home), fleet_(&fleet), max_bytes_(max_bytes) {}

  size_t max_bytes() const { return max_bytes_; }

  // Throws InvalidArgument unless the archive has that hash, and is safe to unpack.
  void Keep(const std::string& hash, std::string_view tar) const;
  // Has one other agent keep it too, if any will, so that it outlives this host.
  void Copy(const std::string& hash, std::string_view tar, Waiter& waiter) const;
  std::optional<std::string> Read(const std::string& hash) const;
  // Fetches it from another agent if need be. Returns whether it is here now.
  bool Obtain(const std::string& hash, Waiter& waiter) const;

 private:
  // Until one of them answers 200.
  std::optional<std::string> AskOthers(std::string_view method, const std::string& hash,
                                       std::string_view body, Waiter& waiter) const;

  const Home* home_;
  const Fleet* fleet_;
  size_t max_bytes_;
};

}  // namespace gradwell
