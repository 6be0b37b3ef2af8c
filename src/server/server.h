#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "base/memory_pool.h"
#include "net/address.h"
#include "param/sharding.h"

namespace gradwell {

// Half of the cores that `server_count` servers on this machine may use, leaving the rest to
// trainers and the network stack.
uint32_t DefaultServerThreads(uint32_t server_count = 1);

struct ServerOptions {
  Address listen = {"127.0.0.1", 0};
  uint32_t shard_count = kDefaultShardCount;
  uint32_t threads = DefaultServerThreads();
  size_t memory_limit_bytes = MemoryPool::PhysicalMemoryBytes();
  size_t max_connections = 16384;
  std::chrono::milliseconds handshake_timeout = std::chrono::seconds(10);
};

// Serves shards on threads of its own, from construction until destruction. The first client to
// connect tells it its place in the address list, and so which shards it holds.
class Server {
 public:
  explicit Server(const ServerOptions& options);
  ~Server();

  const Address& address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gradwell
