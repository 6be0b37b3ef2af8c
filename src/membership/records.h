// The values of a cluster's small keys. They are JSON, so that an operator can read them with
// etcdctl.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/ids.h"
#include "param/sharding.h"
#include "store/store.h"

namespace gradwell {

constexpr std::chrono::seconds kDefaultLease{5};

// A launcher gives each process that it starts another value of this variable. When the process
// exits, that is how the launcher finds its records.
constexpr const char* kLaunchVariable = "GRADWELL_LAUNCH";

namespace roles {
constexpr const char* kServer = "server";
constexpr const char* kMaster = "master";
constexpr const char* kTrainer = "trainer";
constexpr const char* kLauncher = "launcher";
constexpr const char* kGuest = "guest";  // A launcher that uses servers that it did not start.
}  // namespace roles

// All that there is to know of one process, in one value, so that nobody sees half of it.
struct Member {
  std::string role;
  std::string address;  // Where a daemon can be reached.
  std::string host;
  int32_t pid = 0;
  std::string launch;
  uint64_t id = 0;
  // For a server.
  Incarnation incarnation{};
  uint32_t lanes = 0;

  // This process, with a new id.
  static Member Self(std::string role, std::string address = {});

  // "pid 4711 on node3".
  std::string Describe() const;
};

// Written by the first master. Only the number of servers changes afterwards.
struct Settings {
  uint32_t servers = 1;
  uint32_t shards = kDefaultShardCount;
  uint32_t replicas = 2;  // Or one for each server, while those are fewer.
  uint32_t lease_seconds = kDefaultLease.count();

  bool operator==(const Settings&) const = default;
};

// Points to a manifest, which is whole by the time this is written.
struct DatasetRecord {
  DatasetId id{};
  uint64_t tasks = 0;  // In each pass.
  uint32_t passes = 0;
};

// How far a dataset has got. A task is settled when it is done or given up.
struct QueueRecord {
  // When this many are given up, something is wrong with more than a task, and the dataset ends.
  static constexpr size_t kMaxGivenUp = 100;

  struct GivenUp {
    uint64_t ordinal = 0;
    std::string account;  // Which task it was, and how it failed.
  };

  uint64_t tasks = 0;
  uint32_t passes = 0;
  uint64_t floor = 0;         // Every task before this ordinal is settled.
  std::vector<bool> settled;  // From the floor on.
  std::vector<GivenUp> given_up;

  bool ended() const { return floor == tasks * passes || given_up.size() >= kMaxGivenUp; }
  // The first that is not over, or else the last.
  uint32_t pass() const;
  // Of the ordinals from `first` up to `end`.
  uint64_t DoneAmong(uint64_t first, uint64_t end) const;
  uint64_t DoneIn(uint32_t pass) const { return DoneAmong(pass * tasks, (pass + 1) * tasks); }
  // Names the tasks that were given up. Empty if there are none.
  std::string DescribeFailure() const;
};

template <class Record>
std::string Encode(const Record& record);
// Throws an Error that names the key.
template <class Record>
Record Decode(const Entry& entry);

}  // namespace gradwell
