// Asking the master for checkpoints.
#pragma once

#include <string>

#include "membership/membership.h"

namespace gradwell {

// Waits for a checkpoint that begins after this call, and returns its path. The deadline starts
// again whenever a shard is written. A full one builds on no other.
std::string RequestCheckpoint(const Membership& membership, Waiter& waiter, bool full = false);

// The right to give a checkpoint a name, which one process has at a time.
class CheckpointNamer {
 public:
  // Waits for it. Throws InvalidArgument for a name that no checkpoint can have.
  CheckpointNamer(Membership& membership, std::string name, Waiter& waiter);

  // The path of the checkpoint that has the name. Empty if none has.
  std::string Find() { return Ask({name_}); }
  // As RequestCheckpoint(), if none has. Empty if the cluster is rewound past that generation
  // first.
  std::string Take(Generation last, bool full = false) {
    return Ask({.name = name_, .takes_one = true, .last_generation = last}, full);
  }
  [[noreturn]] void FailAsTaken(const std::string& path) const;

 private:
  std::string Ask(const NameRequest& request, bool full = false);

  const Membership* membership_;
  const std::string name_;
  Waiter* waiter_;
  std::optional<Claim> claim_;
};

}  // namespace gradwell
