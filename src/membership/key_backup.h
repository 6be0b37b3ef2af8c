#pragma once

#include "base/worker.h"
#include "membership/restore_detector.h"
#include "store/mirror.h"

namespace gradwell {

// Follows all of a cluster's keys on a thread of its own, and writes them back when etcd has been
// restored from a snapshot. Several processes may do so at once, each under a prefix of its own.
// The first to finish makes its prefix the cluster's, and deletes the others.
class KeyBackup {
 public:
  // `keys` is the CheckedStore of the other two. All must outlive this.
  KeyBackup(Store& keys, StoreClient& etcd, RestoreDetector& detector);

 private:
  void Run(const StopSignal& stop);
  void WriteBack(const RestoreDetector::Mark& mark, Waiter& waiter) const;

  StoreClient* etcd_;
  RestoreDetector* detector_;
  Mirror mirror_;
  Worker worker_;
};

}  // namespace gradwell
