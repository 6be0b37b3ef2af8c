#pragma once

#include <functional>

#include "master/options.h"
#include "membership/membership.h"
#include "net/socket.h"

namespace gradwell {

class Monitor;

// Stands by, leads when it is elected, and stands by again if it is replaced. Ends only by
// throwing: what `check_interrupt` throws, StoreWiped, InvalidArgument if the cluster is new and
// cannot start with these options, or what MasterProbe::CheckOwnPort() throws.
[[noreturn]] void RunMaster(Membership& membership, Listener& listener,
                            const MasterOptions& options, Monitor& monitor,
                            const std::function<void()>& check_interrupt);

}  // namespace gradwell
