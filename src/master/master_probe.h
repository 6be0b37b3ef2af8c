#pragma once

#include <atomic>
#include <optional>

#include "base/worker.h"
#include "master/takeover.h"
#include "membership/membership.h"

namespace gradwell {

// Asks the active master several times in a lease, at the port that trainers use, whether it can do
// its work. A standby frees the seat of one that cannot. The active master probes itself too, since
// it may have no standby.
class MasterProbe {
 public:
  // The membership must outlive this.
  explicit MasterProbe(const Membership& membership);

  // Throws once this master's own port has stopped answering. That is no Error, since only a new
  // process can help.
  void CheckOwnPort() const;

 private:
  void Probe(const Roster& roster, Waiter& waiter);
  void ProbeSelf(const Roster& roster, bool has_answered);
  bool CouldDoBetter(const Roster& roster, Waiter& waiter) const;

  const Membership* membership_;
  Takeover takeover_;
  Takeover own_port_;
  // A machine may be unable to reach its own advertised address, so a port that never has proves
  // nothing.
  Revision answered_self_in_ = Revision::kNone;
  std::atomic<bool> own_port_is_deaf_ = false;
  std::optional<Worker> worker_;
};

}  // namespace gradwell
