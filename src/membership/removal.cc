#include "membership/removal.h"

#include <set>

#include "base/fail.h"
#include "records/records.h"
#include "store/connect.h"

namespace gradwell {

// A process that joins between the two steps finds the store wiped, and exits.
size_t RemoveCluster(const std::string& address, const Credentials& credentials, Waiter& waiter) {
  const std::unique_ptr<Store> store =
      ConnectToStore(StoreAddress::Parse(address), kDefaultStoreTimeout, credentials);
  const std::vector<Entry> entries = store->List("", waiter).entries;
  if (entries.empty()) Fail("there is no cluster at {}", address);
  std::set<std::string> alive;
  for (const Entry& entry : entries) {
    if (entry.lease == LeaseId::kNone) continue;
    const auto member = Decode<Member>(entry);
    alive.insert(fmt::format("{} {}", member.role, member.Describe()));
  }
  if (!alive.empty()) {
    Fail<Error>(
        "cannot remove {}, which has live processes: {} (stop them first; one that was killed "
        "counts until its lease ends)",
        address, ListSome(std::vector(alive.begin(), alive.end())));
  }
  CommitUntilAnswered(*store, {.deletes = {KeyRange::Under("")}}, waiter);
  return entries.size();
}

}  // namespace gradwell
