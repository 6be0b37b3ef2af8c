// The command lines and variables of the processes that a LocalCluster starts.
#pragma once

#include <string>

#include "launch/child.h"
#include "launch/local_cluster_options.h"

namespace gradwell {

// The options must have the cluster's address.
Program MasterProgram(const std::string& executable, const LocalClusterOptions& options,
                      const Member& launcher, bool is_first);
Program ServerProgram(const std::string& executable, const LocalClusterOptions& options);
// One of `count` on this machine. Its index is among all of the run's.
Program TrainerProgram(const Program& program, const std::string& address, const std::string& run,
                       uint32_t index, uint32_t count, TrainerPlaces places);

}  // namespace gradwell
