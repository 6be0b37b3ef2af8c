#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/ids.h"
#include "base/memory_pool.h"
#include "net/socket.h"
#include "param/sharding.h"

namespace gradwell {

// Half of the cores that `server_count` servers on this machine may use, leaving the rest to
// trainers and the network stack.
uint32_t DefaultServerThreads(uint32_t server_count = 1);

// Where a cluster's store has put a server.
struct ServerPlace {
  uint32_t index;
  uint32_t count;
  Incarnation incarnation;

  bool operator==(const ServerPlace&) const = default;
};

struct ServerOptions {
  // With none, the first client to connect tells the server its place in a fixed address list.
  std::optional<ServerPlace> place;
  uint32_t shard_count = kDefaultShardCount;
  uint32_t threads = DefaultServerThreads();
  size_t memory_limit_bytes = MemoryPool::PhysicalMemoryBytes();
  size_t max_connections = 16384;
  std::chrono::milliseconds handshake_timeout = std::chrono::seconds(10);
};

// Serves shards on threads of its own, from construction until destruction.
class Server {
 public:
  // The listener must outlive this.
  Server(Listener& listener, const ServerOptions& options);
  ~Server();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwell
