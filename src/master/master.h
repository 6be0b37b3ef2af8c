#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "master/placer.h"
#include "master/task_queue.h"
#include "membership/membership.h"
#include "net/socket.h"

namespace gradwell {

struct MasterOptions {
  // These become the cluster's settings if it has none yet.
  std::optional<uint32_t> servers;
  std::optional<uint32_t> shards;
  std::optional<uint32_t> replicas;
  std::optional<std::chrono::seconds> lease;

  QueueOptions queue;
  PlacerOptions placer;

  // Throws InvalidArgument if they cannot work together.
  Settings ToSettings() const;
};

// Stands by, leads when it is elected, and stands by again if it is replaced. Ends only by
// throwing: what `check_interrupt` throws, or StoreWiped.
[[noreturn]] void RunMaster(Membership& membership, Listener& listener,
                            const MasterOptions& options,
                            const std::function<void()>& check_interrupt);

}  // namespace gradwell
