#pragma once

#include <optional>
#include <string>

#include "records/records.h"
#include "store/store.h"

namespace gradwell {

// Where a cluster's keys are in etcd, and how its revisions relate to etcd's. Each restore of etcd
// moves the keys to a new prefix. The cluster's revisions have the count of restores in their high
// bits, so they never fall, and a key that was written back keeps the revisions that it had.
class KeySpace {
 public:
  KeySpace(const std::string& id, const RestoreRecord& record);

  const std::string& prefix() const { return prefix_; }
  uint32_t restores() const { return restores_; }

  Revision FromEtcd(Revision revision) const;
  Entry FromEtcd(Entry entry) const;
  // Nothing for a revision from before the last restore.
  std::optional<Revision> ToEtcd(Revision revision) const;

  // What writes an entry back under this prefix.
  Transaction::Put WriteBack(const Entry& entry) const;

  bool operator==(const KeySpace&) const = default;

 private:
  std::string prefix_;
  uint32_t restores_;
  Revision written_at_;
};

}  // namespace gradwell
