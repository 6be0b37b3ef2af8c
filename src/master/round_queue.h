#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "master/queue.h"

namespace gradwell {

// One dataset's batches, round by round, for ssp and sync. A round is *open*, so that its batches
// may start, while it is no more than `staleness` after the oldest unfinished one.
//
// Trainers that are at work share the slots out and keep to their own where they can, since a
// slot's batches lie together in the data. One that reads ahead is granted batches that are not
// open yet, and awaits each before it starts. As in a TaskQueue a second grant is harmless. No
// batch is ever given up: a round that lacked one would make the result depend on the failure.
class RoundQueue final : public Queue {
 public:
  RoundQueue(std::string dataset, const QueueRecord& stored, const QueueOptions& options,
             Generation generation = {});

  void Take(TrainerId trainer, const ProcessName& name, const wire::TrainerNote& note,
            Clock::time_point now) override;
  wire::TaskAnswer Ask(TrainerId trainer, const wire::TaskAsk& ask, Clock::time_point now) override;
  void Leave(TrainerId trainer, const std::string& failure) override;
  void Tick(Clock::time_point now) override;
  void HoldRounds(Clock::time_point until, Clock::time_point now) override;

  std::pair<uint64_t, uint64_t> openings() const override { return {floor_, returns_}; }
  std::map<TrainerId, std::vector<uint64_t>> Holdings() const override;
  bool IsUnattended(uint64_t ordinal) const override {
    return IsPending(ordinal) && !attended_.contains(ordinal);
  }
  QueueRecord Record() const override;

 private:
  struct Trainer {
    ProcessName name;
    std::set<uint64_t> held;  // Ordinals, none of which is done.
    Clock::time_point heard;
    Clock::time_point acted;     // When it last said more than that it is still at work.
    Seconds longest_silence{0};  // While it held a batch, since it last finished one.
    // It is not silent, so it has its share of the slots, and what it holds is seen to.
    bool at_work = false;
  };
  // The slots of a trainer's share are those that leave `rank` when divided by `among`.
  struct Share {
    uint32_t rank = 0;
    uint32_t among = 0;
  };

  bool is_finished() const override { return floor_ == total() && is_applied_; }
  bool IsOpen(uint64_t round) const { return round <= floor_ + stored().pacing.staleness; }
  bool HoldsOnlyOpen(const Trainer& trainer) const;
  uint32_t SlotsIn(uint64_t round) const;
  // Under sync, the last round that there is needs someone to say that it is over.
  bool AwaitsApplying() const;
  // Whether the ordinal is a batch's, and that batch is not done.
  bool IsPending(uint64_t ordinal) const;
  bool IsWhole(uint64_t round) const;
  Share ShareOf(TrainerId trainer) const;
  std::optional<uint64_t> FindUnattended(uint64_t first_round, uint64_t end_round,
                                         Share share = {0, 1}) const;
  std::optional<uint64_t> Choose(TrainerId id, const wire::TaskAsk& ask,
                                 Clock::time_point now) const;
  wire::TaskAnswer::Kind Await(const Trainer& trainer, uint64_t round) const;

  Seconds Patience() const;
  bool IsBlocked(const Trainer& trainer, Clock::time_point now) const;
  Trainer& Hear(TrainerId id, Clock::time_point now);
  void SetAtWork(Trainer& trainer, bool at_work);
  void Grant(Trainer& trainer, uint64_t ordinal);
  void TakeBack(Trainer& trainer, uint64_t ordinal, const std::string& failure = {});
  void CountFailure(uint64_t ordinal, const std::string& failure);
  void Done(Trainer& trainer, uint64_t ordinal, Clock::time_point now);
  void RaiseFloor(uint64_t floor, Clock::time_point now);
  void PassWholeRounds(Clock::time_point now);

  RoundGrid grid_;
  uint64_t floor_;  // The oldest round that is not finished.
  Clock::time_point floor_raised_;
  bool is_applied_;
  uint64_t applied_rounds_ = 0;  // Of a stream, as far as this master has been told.
  Clock::time_point held_until_;
  std::set<uint64_t> done_;           // From the floor on.
  std::multiset<uint64_t> attended_;  // What the trainers that are at work hold.
  std::map<TrainerId, Trainer> trainers_;
  uint64_t returns_ = 0;
  std::optional<Seconds> typical_silence_;
  bool has_warned_ = false;
};

}  // namespace gradwell
