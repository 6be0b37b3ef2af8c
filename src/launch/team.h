#pragma once

#include <cstdint>
#include <string>

#include "membership/membership.h"

namespace gradwell {

// One launcher of a team that has not been heard of for this long has failed to start.
constexpr Seconds kLongestJoin{120};

struct TeamOptions {
  std::string id;  // The same for all its launchers, and for no others in that store.
  uint32_t rank = 0;
  uint32_t size = 1;

  bool is_leader() const { return rank == 0; }
  // Of `total` processes spread evenly, the index of this launcher's first, and how many it has.
  uint32_t FirstOf(uint32_t total) const;
  uint32_t ShareOf(uint32_t total) const;
};

// Launchers that run one cluster between them, as the tasks of a Slurm step do. The first has the
// master, and perhaps the store, and the others have servers, so none may leave just because its
// own trainers have. For one thread.
class Team {
 public:
  // Each comes after those before it.
  enum class Stage { kJoined, kReady, kFinished, kGone };

  Team(const Membership& membership, TeamOptions options, Waiter& waiter);

  bool is_leader() const { return options_.is_leader(); }

  void Announce(Stage stage, Waiter& waiter);
  // The deadline of these two is for the store's silence, since others' work may take any time.
  void AwaitLeader(Stage stage, Waiter& waiter) const;
  // One that has died, or has never come, counts as past every stage.
  void AwaitOthers(Stage stage, Waiter& waiter) const;
  // Throws an Error once the leader has gone while this launcher has work, and warns of launchers
  // that are late to join. It is cheap to call often.
  void Check();
  // For the leader. Empty unless the last check found that some have not joined.
  const std::string& absence() const { return absence_; }

 private:
  std::string KeyOf(uint32_t rank) const;
  void CheckLeader();
  void CheckOthersHaveJoined();

  const Membership* membership_;
  const TeamOptions options_;
  Stage stage_ = Stage::kJoined;
  const Clock::time_point joined_ = Clock::now();
  Clock::time_point last_check_;
  bool have_all_joined_ = false;
  std::string absence_;
  Clock::time_point leader_seen_ = Clock::now();
};

}  // namespace gradwell
