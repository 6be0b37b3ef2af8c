#pragma once

#include <functional>

#include "base/disk_jobs.h"
#include "master/leader_store.h"
#include "master/options.h"
#include "monitor/monitor.h"
#include "net/socket.h"

namespace gradwell {

// One period of leadership, on the caller's thread. It ends by throwing Deposed, StoreWiped, or
// what `check_in` throws.
void Lead(const LeaderStore& store, const DiskJobs& disk, Listener& listener, MasterOptions options,
          const Settings& settings, Monitor& monitor, const std::function<void()>& check_in);

}  // namespace gradwell
