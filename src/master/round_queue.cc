#include "master/round_queue.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {
namespace {

// How long a trainer with no share leaves a round to those that have its data at hand.
constexpr Seconds kSparePatience{0.1};
constexpr size_t kMostNamed = 8;

}  // namespace

RoundQueue::RoundQueue(std::string dataset, const QueueRecord& stored, const QueueOptions& options,
                       Generation generation)
    : Queue(std::move(dataset), stored, options, generation),
      grid_(stored.Dataset().grid()),
      floor_(std::min(stored.floor, total())),
      is_applied_(!stored.pacing.is_sync() || stored.finished()) {}

bool RoundQueue::HoldsOnlyOpen(const Trainer& trainer) const {
  return trainer.held.empty() || IsOpen(grid_.RoundOf(*trainer.held.rbegin()));
}

uint32_t RoundQueue::SlotsIn(uint64_t round) const {
  return stream() != nullptr ? stream()->SlotsIn(round) : grid_.SlotsIn(round);
}

bool RoundQueue::AwaitsApplying() const {
  return floor_ == end() && !is_applied_ && (stream() == nullptr || applied_rounds_ < floor_);
}

bool RoundQueue::IsPending(uint64_t ordinal) const {
  const uint64_t round = grid_.RoundOf(ordinal);
  return floor_ <= round && round < total() && grid_.SlotOf(ordinal) < SlotsIn(round) &&
         !done_.contains(ordinal);
}

bool RoundQueue::IsWhole(uint64_t round) const {
  return SlotsIn(round) != 0 &&
         std::distance(done_.lower_bound(grid_.FirstOf(round)),
                       done_.lower_bound(grid_.FirstOf(round + 1))) == SlotsIn(round);
}

RoundQueue::Share RoundQueue::ShareOf(TrainerId trainer) const {
  Share share;
  for (const auto& [id, each] : trainers_) {
    share.rank += each.at_work && id < trainer ? 1 : 0;
    share.among += each.at_work ? 1 : 0;
  }
  return share;
}

std::optional<uint64_t> RoundQueue::FindUnattended(uint64_t first_round, uint64_t end_round,
                                                   Share share) const {
  for (uint64_t round = first_round; round < end_round && share.rank < grid_.size; ++round) {
    for (uint32_t slot = share.rank; slot < SlotsIn(round); slot += share.among) {
      const uint64_t ordinal = grid_.FirstOf(round) + slot;
      if (!done_.contains(ordinal) && !attended_.contains(ordinal)) return ordinal;
    }
  }
  return std::nullopt;
}

// A trainer pushes in the order of its grants, so it never gets one that an earlier one waits for.
std::optional<uint64_t> RoundQueue::Choose(TrainerId id, const wire::TaskAsk& ask,
                                           Clock::time_point now) const {
  const Trainer& trainer = trainers_.at(id);
  const Share share = ShareOf(id);
  const uint64_t limit = LimitAt(floor_, ask);
  const uint64_t end_of_open = std::min(limit, floor_ + stored().pacing.staleness + 1);
  if (HoldsOnlyOpen(trainer)) {
    if (const auto own = FindUnattended(floor_, end_of_open, share)) return own;
    const bool is_early = stored().pacing.is_sync() && share.rank >= grid_.size &&
                          !ask.cannot_wait() && now - floor_raised_ < kSparePatience;
    if (is_early) return std::nullopt;
    if (const auto other = FindUnattended(floor_, end_of_open)) return other;
  }
  if (!ask.cannot_wait()) return std::nullopt;
  const uint64_t first =
      std::max(end_of_open, trainer.held.empty() ? 0 : grid_.RoundOf(*trainer.held.rbegin()));
  const uint64_t end = std::min(limit, end_of_open + options().window);
  const std::optional<uint64_t> own = FindUnattended(first, end, share);
  return own ? own : FindUnattended(first, end);
}

wire::TaskAnswer::Kind RoundQueue::Await(const Trainer& trainer, uint64_t round) const {
  // Otherwise what a pull sees after a round's last push would depend on checkpoints.
  if (IsWhole(floor_)) return wire::TaskAnswer::NOT_YET;
  if (IsOpen(round)) return wire::TaskAnswer::OPEN;
  // It has lost that grant, or holds one that it would have to finish first.
  if (trainer.held.empty() || grid_.RoundOf(*trainer.held.begin()) != round)
    return wire::TaskAnswer::REVOKED;
  const bool someone_is_free = std::any_of(trainers_.begin(), trainers_.end(), [&](auto& each) {
    return each.second.at_work && HoldsOnlyOpen(each.second);
  });
  return !someone_is_free && FindUnattended(floor_, floor_ + 1) ? wire::TaskAnswer::REVOKED
                                                                : wire::TaskAnswer::NOT_YET;
}

wire::TaskAnswer RoundQueue::Ask(TrainerId trainer, const wire::TaskAsk& ask,
                                 Clock::time_point now) {
  trainers_[trainer].acted = now;
  Trainer& asker = Hear(trainer, now);
  if (std::optional<wire::TaskAnswer> answer = AnswerWithoutGrant(trainer, floor_, ask, now))
    return *answer;
  wire::TaskAnswer answer = AnswerAt(floor_, ask);
  if (AwaitsApplying()) {
    answer.set_kind(wire::TaskAnswer::APPLY);
  } else if (ask.has_await()) {
    answer.set_kind(Await(asker, ask.await()));
  } else if (answer.kind() == wire::TaskAnswer::ENDED) {
    return answer;
  } else if (const std::optional<uint64_t> ordinal = Choose(trainer, ask, now)) {
    Grant(asker, *ordinal);
    GrantIn(answer, *ordinal, ask);
  }
  return answer;
}

void RoundQueue::Take(TrainerId trainer, const ProcessName& name, const wire::TrainerNote& note,
                      Clock::time_point now) {
  if (note.has_leaving()) return Leave(trainer, {});
  Trainer& teller = trainers_[trainer];
  const uint64_t ordinal = note.progress().ordinal();
  const bool is_heartbeat =
      note.has_progress() && (teller.held.contains(ordinal) || !IsPending(ordinal));
  if (!is_heartbeat) teller.acted = now;
  Hear(trainer, now);
  teller.name = name;
  if (!IsCurrent(note)) return;
  TakeStop(note, now);
  is_applied_ |= stop() == Stop::kClosed;
  RaiseFloor(std::min(note.floor(), end()), now);
  applied_rounds_ = std::max(applied_rounds_, note.applied());
  if (stream() != nullptr) stream()->Take(trainer, note, now);
  if (note.has_progress() && IsPending(ordinal)) Grant(teller, ordinal);
  if (note.has_done()) Done(teller, note.done(), now);
  if (!note.has_release()) return;
  const wire::TaskRelease& release = note.release();
  TakeBack(teller, release.ordinal(), release.has_failed_after() ? "" : release.failure());
  if (release.has_failed_after()) CountFailure(release.ordinal(), release.failure());
}

RoundQueue::Trainer& RoundQueue::Hear(TrainerId id, Clock::time_point now) {
  Trainer& trainer = trainers_[id];
  if (!trainer.held.empty())
    trainer.longest_silence = std::max<Seconds>(trainer.longest_silence, now - trainer.heard);
  trainer.heard = now;
  SetAtWork(trainer, !IsBlocked(trainer, now));
  const Pacing& pacing = stored().pacing;
  if (pacing.is_sync() && trainers_.size() > pacing.round_size &&
      !std::exchange(has_warned_, true)) {
    Log(LogLevel::kWarning,
        "dataset {} has more trainers than its round_size, {}, so some of them will wait",
        Quoted(name()), pacing.round_size);
  }
  return trainer;
}

void RoundQueue::SetAtWork(Trainer& trainer, bool at_work) {
  if (std::exchange(trainer.at_work, at_work) == at_work) return;
  for (const uint64_t ordinal : trainer.held) {
    if (at_work) {
      attended_.insert(ordinal);
    } else {
      attended_.erase(attended_.find(ordinal));
    }
  }
  ++returns_;
}

void RoundQueue::Grant(Trainer& trainer, uint64_t ordinal) {
  if (trainer.held.insert(ordinal).second) attended_.insert(ordinal);
}

void RoundQueue::TakeBack(Trainer& trainer, uint64_t ordinal, const std::string& failure) {
  if (trainer.held.erase(ordinal) == 0) return;
  if (trainer.at_work) attended_.erase(attended_.find(ordinal));
  if (IsPending(ordinal)) ++returns_;
  if (failure.empty()) return;
  Log(LogLevel::kWarning, "dataset {}: batch {} of round {} goes to another trainer: {}",
      Quoted(name()), grid_.SlotOf(ordinal), grid_.RoundOf(ordinal), failure);
  CountFailure(ordinal, failure);
}

void RoundQueue::CountFailure(uint64_t ordinal, const std::string& failure) {
  if (stream() != nullptr && IsPending(ordinal)) stream()->NoteFailure(ordinal, 1, failure);
}

void RoundQueue::Leave(TrainerId trainer, const std::string& failure) {
  if (stream() != nullptr) stream()->Leave(trainer);
  const auto found = trainers_.find(trainer);
  if (found == trainers_.end()) return;
  Trainer& leaver = found->second;
  if (!leaver.held.empty()) TakeBack(leaver, *leaver.held.begin(), failure);
  SetAtWork(leaver, false);
  trainers_.erase(found);
}

void RoundQueue::Done(Trainer& trainer, uint64_t ordinal, Clock::time_point now) {
  if (floor_ == total() && ordinal == grid_.FirstOf(total())) is_applied_ = true;
  if (trainer.longest_silence > Seconds(0)) {
    const Seconds silence =
        std::min(std::exchange(trainer.longest_silence, {}), options().task_timeout);
    typical_silence_ = 0.9 * typical_silence_.value_or(silence) + 0.1 * silence;
  }
  if (!IsPending(ordinal)) return;
  done_.insert(ordinal);
  for (auto& [id, each] : trainers_) TakeBack(each, ordinal);
  PassWholeRounds(now);
}

void RoundQueue::RaiseFloor(uint64_t floor, Clock::time_point now) {
  if (floor <= floor_) return;
  floor_ = floor;
  floor_raised_ = now;
  const uint64_t first = grid_.FirstOf(floor_);
  done_.erase(done_.begin(), done_.lower_bound(first));
  for (auto& [id, each] : trainers_) {
    while (!each.held.empty() && *each.held.begin() < first) TakeBack(each, *each.held.begin());
  }
  PassWholeRounds(now);
}

void RoundQueue::PassWholeRounds(Clock::time_point now) {
  if (now < held_until_) return;
  uint64_t floor = floor_;
  while (IsWhole(floor)) ++floor;
  RaiseFloor(floor, now);
}

void RoundQueue::HoldRounds(Clock::time_point until, Clock::time_point now) {
  if (stored().pacing.is_sync()) held_until_ = until;
  PassWholeRounds(now);
}

Seconds RoundQueue::Patience() const {
  return std::max(options().straggler_patience, 3 * typical_silence_.value_or(Seconds(0)));
}

// A trainer that cannot reach a server keeps saying that it is at work, and would hold up all.
bool RoundQueue::IsBlocked(const Trainer& trainer, Clock::time_point now) const {
  return now - trainer.acted > 3 * Patience();
}

// One that is silent for much longer than batches take is as good as gone, until it speaks again.
void RoundQueue::Tick(Clock::time_point now) {
  const bool stood_still = HasStoodStill(now);
  const Seconds patience = Patience();
  for (auto& [id, trainer] : trainers_) {
    if (stood_still) trainer.heard = trainer.acted = now;
    if (now - trainer.heard > patience || IsBlocked(trainer, now)) SetAtWork(trainer, false);
  }
  PassWholeRounds(now);
}

std::map<TrainerId, std::vector<uint64_t>> RoundQueue::Holdings() const {
  std::map<TrainerId, std::vector<uint64_t>> holdings;
  for (const auto& [id, trainer] : trainers_) {
    if (!trainer.held.empty()) holdings[id].assign(trainer.held.begin(), trainer.held.end());
  }
  return holdings;
}

// Rounds that are partly done are left out. The next master finds those batches on the shards.
QueueRecord RoundQueue::Record() const {
  QueueRecord record = RecordAt(is_applied_ ? floor_ : std::min(floor_, total() - 1));
  std::vector<ProcessName>& names = record.waiting_for;
  for (const auto& [id, trainer] : trainers_) {
    if (names.size() < kMostNamed && !trainer.held.empty() &&
        grid_.RoundOf(*trainer.held.begin()) == floor_ &&
        std::find(names.begin(), names.end(), trainer.name) == names.end()) {
      names.push_back(trainer.name);
    }
  }
  return record;
}

}  // namespace gradwell
