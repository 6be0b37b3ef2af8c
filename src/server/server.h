#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "base/ids.h"
#include "base/memory_pool.h"
#include "chain/options.h"
#include "net/credentials.h"
#include "param/sharding.h"
#include "records/placement.h"
#include "spill/spill_file.h"

namespace gradwell {

class UsageBoard;

// Half of the cores that `server_count` servers on this machine may use, leaving the rest to
// trainers and the network stack.
uint32_t DefaultServerThreads(uint32_t server_count = 1);
// Most of the memory that they may use, leaving the rest to frames, logs of updates and the old
// values that checkpoints keep.
size_t DefaultMemoryLimit(uint32_t server_count = 1);

// A server that cannot read its rows back ends the process, so that other copies take its place.
// Throws InvalidArgument if the directory cannot be used.
std::shared_ptr<SpillFile> OpenSpillFile(const std::string& directory, size_t memory_limit_bytes);

// What a server in a cluster with a store knows of itself.
struct Registered {
  Incarnation incarnation{};
  std::function<Clock::time_point()> leased_until;  // Called from any thread.
};

struct ServerOptions {
  // Without it, the first client to connect tells the server its place in a fixed address list.
  std::optional<Registered> registered;
  uint32_t shard_count = kDefaultShardCount;
  uint32_t threads = DefaultServerThreads();
  size_t memory_limit_bytes = DefaultMemoryLimit();
  std::shared_ptr<SpillFile> spill_file;  // Without one, it refuses rows past that limit.
  size_t max_connections = kMaxConnections;
  Seconds handshake_timeout = kHandshakeTimeout;
  ChainOptions chain;
  Credentials credentials;
  UsageBoard* usage = nullptr;  // If there is one, it must outlive the server.
};

// Serves shards on threads of its own, from construction until destruction.
class Server {
 public:
  // The listener must outlive this.
  Server(Listener& listener, const ServerOptions& options);
  ~Server();

  // Both are thread-safe.
  void Follow(const std::shared_ptr<const Placement>& placement);
  // When a master or another server last made a connection, or else when this one started.
  Clock::time_point last_reached() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwell
