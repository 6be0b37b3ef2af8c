#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/clock.h"
#include "master/culprit_search.h"
#include "master/journal.h"
#include "monitor/sighting.h"
#include "wire/tasks.pb.h"

namespace gradwell {

// One connection of a trainer to the master.
enum class TrainerId : uint64_t {};

// What a queue has besides its tasks if its dataset grows. It has no I/O.
//
// Looking at the source is work that the master hands out like any other, so it needs no election
// and ends with no trainer. Two may look at once: the findings of the second are then dropped.
class Stream {
 public:
  // A trainer that looks, and is silent for the patience, is joined by another.
  Stream(std::string name, const DatasetRecord& dataset, const wire::Journal& stored,
         Seconds patience);

  Journal& journal() { return journal_; }
  const Journal& journal() const { return journal_; }
  uint32_t SlotsIn(uint64_t round) const;

  // For a note of this generation.
  void Take(TrainerId trainer, const wire::TrainerNote& note, Clock::time_point now);
  void Leave(TrainerId trainer);
  void NoteFailure(uint64_t ordinal, uint64_t batch, const std::string& failure);
  uint64_t search_steps() const { return search_.steps(); }

  // In all of these, the floor is the first task or round that is not settled.
  std::optional<wire::Look> OfferLook(TrainerId trainer, uint64_t floor, Clock::time_point now);
  // Of a log: every offset before it is trained.
  const std::string& PositionAt(uint64_t floor) const;
  StreamReading Read(uint64_t floor, Clock::time_point now) const;
  // Adds its segment, and any trials.
  void Describe(const wire::TaskAsk& ask, wire::TaskAnswer& grant) const;

 private:
  uint64_t TaskOf(uint64_t ordinal) const;
  uint32_t RoomAt(uint64_t floor) const;
  bool IsLookDue(TrainerId trainer, uint32_t room, Clock::time_point now) const;
  void AddPages(TrainerId trainer, wire::Look& look);
  void TakeFindings(TrainerId trainer, const wire::Findings& findings, Clock::time_point now);

  const std::string name_;
  const Pacing pacing_;
  const Seconds patience_;
  Journal journal_;
  CulpritSearch search_;

  // The version of each page that a trainer has been sent.
  std::map<TrainerId, std::map<uint32_t, uint64_t>> sent_;
  std::optional<TrainerId> looker_;  // The latest.
  bool is_looking_ = false;
  Clock::time_point heard_;  // From the looker.
  Clock::time_point due_;
  wire::Findings left_;  // The last look's, with only what it has left at the source.
  std::optional<Clock::time_point> held_back_since_;
  Clock::time_point last_seen_ = Clock::now();  // The source, by a look that succeeded.
};

}  // namespace gradwell
