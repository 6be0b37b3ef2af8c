#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launch/restart_policy.h"
#include "launch/team.h"
#include "master/master.h"
#include "membership/membership.h"

namespace gradwell {

// Between SIGTERM and SIGKILL.
constexpr Seconds kDefaultGrace{10};

// Where a launcher's trainers stand among all of a run's.
struct TrainerPlaces {
  uint32_t first = 0;
  uint32_t total = 0;  // Zero if there are no others.
};

struct LocalClusterOptions {
  // Any cluster address. With none, the launcher serves an embedded store at `listen`.
  std::string address;
  Address listen = {"127.0.0.1", 0};
  // The host in that store's address, if it listens on all of the machine's.
  std::string store_host;
  std::optional<std::string> advertise;  // For the daemons.
  std::optional<Address> http;           // For the first master.
  // How many to start. With no masters, it joins a cluster that others have started.
  uint32_t servers = 0;
  uint32_t masters = 0;
  MasterOptions master;
  Seconds store_timeout = kDefaultStoreTimeout;
  // By default there is a lower limit too, for a trainer that fails before it trains.
  std::optional<uint32_t> max_restarts;
  Seconds longest_restart_delay = RestartPolicy::kLongestDelay;
  // The dataset that the trainers use, if that is known.
  std::string dataset;
  // How long trainers have to exit when the launcher is stopped.
  Seconds grace = kDefaultGrace;
  std::optional<TeamOptions> team;
  // Of each server. Zero shares the machine's memory among them.
  size_t memory_limit_bytes = 0;
  std::string spill_directory;  // An absolute path, or nothing.
  // How long the last checkpoint may go with no shard written.
  std::optional<Seconds> last_checkpoint_timeout;
};

}  // namespace gradwell
