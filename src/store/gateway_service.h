#pragma once

#include <string>

#include "http/client.h"
#include "store/memory_store.h"

namespace gradwell::gateway {

// Runs any request but a watch against the store.
HttpResponse Respond(MemoryStore& store, const HttpRequest& request);

// The server's side of one watch. Each method returns a line of the response's body.
class ServedWatch {
 public:
  // Throws if the request is malformed.
  explicit ServedWatch(const HttpRequest& request);

  static std::string Created(const MemoryStore& store);
  // What has happened since the last call, or an empty string.
  std::string News(const MemoryStore& store);
  bool ended() const { return ended_; }
  const KeyRange& range() const { return range_; }

 private:
  KeyRange range_;
  Revision next_;
  bool ended_ = false;
};

}  // namespace gradwell::gateway
