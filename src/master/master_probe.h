#pragma once

#include <atomic>
#include <optional>

#include "base/disk_jobs.h"
#include "base/worker.h"
#include "master/takeover.h"
#include "membership/membership.h"
#include "net/address.h"

namespace gradwell {

// Asks the active master several times in a lease, at the port that trainers use, whether it can do
// its work. A standby frees the seat of one that cannot. The active master probes itself too, since
// it may have no standby.
class MasterProbe {
 public:
  // The first two must outlive this. `own_port` is where this master listens, since a machine may
  // be unable to reach its own advertised address.
  MasterProbe(const Membership& membership, const DiskJobs& disk, Address own_port);

  // Throws once this master's own port has stopped answering. That is no Error, since only a new
  // process can help.
  void CheckOwnPort() const;

 private:
  void Probe(const Roster& roster, Waiter& waiter);
  void ProbeSelf(const Roster& roster, Waiter& waiter);
  bool CouldDoBetter(const Roster& roster, Waiter& waiter) const;

  const Membership* membership_;
  const DiskJobs* disk_;
  const Address own_port_;
  Takeover takeover_;
  Takeover restart_;

  std::atomic<bool> own_port_is_deaf_ = false;
  std::optional<Worker> worker_;
};

}  // namespace gradwell
