// A job's last checkpoint comes after its trainers have gone. If the cluster is rewound in between,
// nobody is left to notice that their work was undone.
#pragma once

#include "membership/membership.h"

namespace gradwell {

// For a launcher whose trainer has exited.
void NoteEndOfTraining(const Membership& membership, Waiter& waiter);

// Throws DataLoss if the cluster has been rewound since the last of those, unless to a checkpoint
// that has the end of its datasets.
void CheckNotRewound(const Membership& membership, Waiter& waiter);

// For a launcher whose trainers have succeeded. The next run then means its loads and drops afresh,
// and is not taken for a replay of this one.
void NoteRunFinished(const Membership& membership, const std::string& run, Waiter& waiter);

}  // namespace gradwell
