#pragma once

#include <memory>
#include <string>

#include "net/credentials.h"
#include "store/memory_store.h"

namespace gradwell {

// Serves a MemoryStore on a thread of its own, so that one machine needs no etcd. It speaks the
// part of etcd's JSON gateway that ConnectToStore() uses, so both stores share one client, with one
// way of handling failures. Its contents end with it.
class EmbeddedStore {
 public:
  // `host` goes into its address, in place of the one that it listens on. Throws InvalidArgument if
  // the credentials do not allow listening there.
  explicit EmbeddedStore(const Address& listen = {"127.0.0.1", 0},
                         MemoryStore contents = MemoryStore(), Credentials credentials = {},
                         const std::string& host = {});
  ~EmbeddedStore();

  // "gradwell://host:port".
  const std::string& address() const { return address_; }

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
  std::string address_;
};

}  // namespace gradwell
