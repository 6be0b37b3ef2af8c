// Calls to the store as values, for state machines that leave the I/O to their owner.
#pragma once

#include <variant>

#include "store/memory_store.h"

namespace gradwell {

struct GetKey {
  std::string key;
};
struct GrantLease {
  std::chrono::seconds ttl;
};
struct RenewLease {
  LeaseId lease;
};
struct RevokeLease {
  LeaseId lease;
};
using StoreRequest = std::variant<GetKey, Transaction, GrantLease, RenewLease, RevokeLease>;

struct Renewal {
  bool is_alive;
};
// Each kind of request has the kind of reply at the same place.
using StoreReply = std::variant<std::optional<Entry>, CommitResult, Lease, Renewal, std::monostate>;

// Whether it is that of a transaction which may or may not have been applied.
bool IsUnknown(const StoreReply& reply);

// After an unknown outcome it pauses, since the same transaction is likely to follow.
StoreReply Perform(Store& store, const StoreRequest& request, Waiter& waiter);
StoreReply Perform(MemoryStore& store, const StoreRequest& request);

}  // namespace gradwell
