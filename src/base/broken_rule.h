// The simulator proves that it can find faults by switching off one rule at a time. It compiles
// the layers that have such rules again for that, so the product holds none of the faulty code.
#pragma once

namespace gradwell {

enum class BrokenRule {
  kNone,
  kMarks,           // A part that a mark covers is applied again.
  kWaitForChain,    // A duplicate is acknowledged while its original is still in the chain.
  kEpochs,          // Steps from an earlier epoch are taken.
  kWaitForRemoval,  // A member stops waiting for a successor that it cannot reach.
  kWaitForJoiner,   // A joiner is not waited for until it is admitted.
  kNamedPulls,      // A pull does not bring its shard to the round that it names.
  kEvictions,       // A joiner is not told what was evicted during its snapshot.
  kReadLease,       // A head answers pulls whether or not it has heard from its chain.
  kWaitOutLease,    // A new head does not wait for the read lease of the last.
  kCommonPast,      // An absentee resumes although it has updates that the chain has lost.
  kTasksFirst,      // A checkpoint notes which tasks are done after the shards are written.
  kGenerations,     // A task that was done before a rewind counts as done after it.
  kOneRound,        // A checkpoint's shards are frozen in whichever rounds they happen to be.
  kWholeParts,      // A batch's rows are sent in pieces.
  kStoredSegments,  // A stream's tasks are granted before the store has their segment.
  kHeartbeats,      // A server keeps its shards for as long as it has its lease.
  kTakeover,        // So does a master its seat.
  kHeadroom,        // Copies are placed with no regard to memory.
  kDiskDeadline,    // A checkpoint waits for a disk for ever.
};

#ifdef GRADWELL_SIMULATOR
bool IsBroken(BrokenRule rule);
#else
constexpr bool IsBroken(BrokenRule /*rule*/) { return false; }
#endif

}  // namespace gradwell
