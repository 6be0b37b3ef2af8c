#pragma once

#include <string>

#include "membership/membership.h"

namespace gradwell {

// Has the master take a checkpoint that begins after this call does, and returns its path. The
// deadline starts afresh whenever more shards have been written. Throws InvalidArgument if the
// cluster has no directory for checkpoints, and an Error with the master's reason if it fails.
std::string RequestCheckpoint(const Membership& membership, Waiter& waiter, bool full = false);

}  // namespace gradwell
