#pragma once

#include <functional>

#include "membership/membership.h"
#include "server/server.h"

namespace gradwell {

// Within the half minute that schedulers usually leave between SIGTERM and SIGKILL.
constexpr Seconds kLongestHandover{25};

// Why a server should not count as ready. Empty for one whose copies are in sync, and for a spare.
std::string WhyNotServing(const Membership& membership);

// Claims the lowest free index of the cluster, and holds the shards that the master gives it. With
// no index free it waits as a spare. If it loses its index, or the cluster shrinks, it hands its
// shards over and is a spare again.
//
// Ends only by throwing: StoreWiped, that the master cannot reach it, or what `check_interrupt`
// throws, after handing its shards over where it can. The membership's own record must have an
// incarnation and the options' reactors.
[[noreturn]] void RunRegisteredServer(Membership& membership, Listener& listener,
                                      ServerOptions options,
                                      const std::function<void()>& check_interrupt);

}  // namespace gradwell
