// How a server and its client, which may be another server, find out that they are on one host, and
// come to share memory.
//
// The client listens on a Unix socket with a random, abstract name, and gives the server that name
// in its hello. A server that can connect to it is on the same host, and passes the memory through
// it. Each side deals only with a process of its own user. Nothing has a name in a file system, so
// nothing is left behind.
#pragma once

#include <cstdint>
#include <memory>

#include "base/descriptor.h"
#include "net/shared_rings.h"

namespace gradwell {

class Rendezvous {
 public:
  Rendezvous();

  // Zero if it could not listen.
  uint64_t name() const { return name_; }
  // Once the server has said that it came. Null if the memory cannot be had.
  std::unique_ptr<SharedRings> TakeRings();

 private:
  uint64_t name_;
  Descriptor listener_;
};

// The server's half, which never blocks. Null if the client is not there.
std::unique_ptr<SharedRings> BringRings(uint64_t rendezvous);

}  // namespace gradwell
