#include "store/request.h"

namespace gradwell {

bool IsUnknown(const StoreReply& reply) {
  const auto* result = std::get_if<CommitResult>(&reply);
  return result != nullptr && result->outcome == CommitResult::Outcome::kUnknown;
}

StoreReply Perform(Store& store, const StoreRequest& request, Waiter& waiter) {
  if (const auto* get = std::get_if<GetKey>(&request)) return store.Get(get->key, waiter);
  if (const auto* grant = std::get_if<GrantLease>(&request))
    return store.GrantLease(grant->ttl, waiter);
  if (const auto* renew = std::get_if<RenewLease>(&request))
    return Renewal{store.RenewLease(renew->lease, waiter)};
  if (const auto* revoke = std::get_if<RevokeLease>(&request)) {
    store.RevokeLease(revoke->lease, waiter);
    return std::monostate();
  }
  StoreReply reply = store.Commit(std::get<Transaction>(request), waiter);
  if (IsUnknown(reply))
    waiter.BackOff([] { return "the store to answer a write, which may have been applied"; });
  return reply;
}

StoreReply Perform(MemoryStore& store, const StoreRequest& request) {
  if (const auto* get = std::get_if<GetKey>(&request)) {
    Listing found = store.List(KeyRange::Only(get->key));
    return found.entries.empty() ? std::nullopt : std::optional(std::move(found.entries[0]));
  }
  if (const auto* grant = std::get_if<GrantLease>(&request)) return store.Grant(grant->ttl);
  if (const auto* renew = std::get_if<RenewLease>(&request))
    return Renewal{store.Renew(renew->lease).has_value()};
  if (const auto* revoke = std::get_if<RevokeLease>(&request)) {
    store.Revoke(revoke->lease);
    return std::monostate();
  }
  return store.Commit(std::get<Transaction>(request));
}

}  // namespace gradwell
