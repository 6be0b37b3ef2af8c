#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "net/credentials.h"
#include "store/store.h"

namespace gradwell {

// Where a cluster's keys are.
struct StoreAddress {
  enum class Kind { kEtcd, kEtcdWithTls, kEmbedded };

  std::vector<Address> endpoints;
  std::string root;  // Before every key, so that clusters can share an etcd.
  Kind kind = Kind::kEtcd;

  // Takes "etcd://host:2379,host2:2379/NAME", the same with "etcds://", or "gradwell://host:port"
  // for an embedded store; or what JobClusterAddress() makes of one. Throws InvalidArgument.
  static StoreAddress Parse(std::string_view address);
  static bool HasScheme(std::string_view address);
  static std::string OfEmbedded(const Address& address);
};

// Of the cluster in which a job of these agents runs. Its keys lie under theirs.
std::string JobClusterAddress(std::string_view agents, uint64_t run);
// The agents' address in such a one. Any other is returned as it is.
std::string_view AgentsClusterAddress(std::string_view address);

constexpr Seconds kDefaultStoreTimeout{3};

// A write that the store would not take.
struct WriteRefusal {
  Clock::time_point time;
  std::string reason;
};

// A Store that is reached over the network.
class StoreClient : public Store {
 public:
  // The key as it was at a revision; or as it is now, if the store does not have that revision.
  virtual std::optional<Entry> GetAt(const std::string& key, Revision revision, Waiter& waiter) = 0;
  // How many have been opened. Over a new one, another store may be answering.
  virtual uint64_t connections() const = 0;
  virtual std::optional<WriteRefusal> last_refusal() const = 0;
};

// Connects when first used. An endpoint that has not answered within `request_timeout` is left for
// the next. One that answers, but not as a store does, is an InvalidArgument that names it,
// and one that refuses the credentials is a PermissionDenied.
std::unique_ptr<StoreClient> ConnectToStore(const StoreAddress& address,
                                            Seconds request_timeout = kDefaultStoreTimeout,
                                            const Credentials& credentials = {});

}  // namespace gradwell
