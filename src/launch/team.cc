#include "launch/team.h"

#include <map>
#include <set>
#include <sstream>

#include "base/fail.h"
#include "base/log.h"
#include "records/keys.h"

namespace gradwell {
namespace {

constexpr Seconds kPollInterval{0.1};
constexpr Seconds kCheckInterval{1};

// A launcher's key holds its stage, and then the key of its leased record.
struct Announcement {
  explicit Announcement(const Entry& entry) {
    int number = 0;
    std::istringstream(entry.value) >> number >> member;
    stage = static_cast<Team::Stage>(number);
  }

  Team::Stage stage;
  std::string member;
};

}  // namespace

uint32_t TeamOptions::FirstOf(uint32_t total) const {
  return static_cast<uint32_t>(DivideUp(uint64_t{rank} * total, size));
}

uint32_t TeamOptions::ShareOf(uint32_t total) const {
  return TeamOptions{id, rank + 1, size}.FirstOf(total) - FirstOf(total);
}

Team::Team(const Membership& membership, TeamOptions options, Waiter& waiter)
    : membership_(&membership), options_(std::move(options)) {
  Announce(Stage::kJoined, waiter);
}

std::string Team::KeyOf(uint32_t rank) const {
  return fmt::format("{}{}/{}", keys::kTeams, options_.id, rank);
}

void Team::Announce(Stage stage, Waiter& waiter) {
  stage_ = stage;
  const std::string key = KeyOf(options_.rank);
  const std::string value =
      fmt::format("{} {}", static_cast<int>(stage), keys::Member(membership_->self().id));
  for (;;) {
    const std::optional<Entry> stored = membership_->store().Get(key, waiter);
    if (stored && stored->value == value) return;
    membership_->store().Commit(
        {.guards = {{key, stored ? stored->modified : Revision::kNone}}, .puts = {{key, value}}},
        waiter);
  }
}

void Team::AwaitLeader(Stage stage, Waiter& waiter) const {
  for (;; waiter.Pause(kPollInterval, [] { return "the first task"; })) {
    const std::optional<Entry> stored = membership_->store().Get(KeyOf(0), waiter);
    if (stored && Announcement(*stored).stage >= stage) return;
    waiter.Renew();
  }
}

void Team::AwaitOthers(Stage stage, Waiter& waiter) const {
  Store& store = membership_->store();
  for (;;) {
    std::map<std::string, Announcement> announced;
    for (const Entry& entry : store.List(keys::kTeams + options_.id + "/", waiter).entries)
      announced.emplace(entry.key, entry);
    std::set<std::string> alive;
    for (const Entry& entry : store.List(keys::kMembers, waiter).entries) alive.insert(entry.key);
    const auto is_there = [&](uint32_t rank) {
      const auto found = announced.find(KeyOf(rank));
      if (found == announced.end()) return stage == Stage::kGone || Since(joined_) > kLongestJoin;
      const auto& [reached, member] = found->second;
      // Just after an outage, one that is not listed may be about to register again.
      return reached >= stage ||
             (!alive.contains(member) && (reached == Stage::kFinished || membership_->steady()));
    };
    uint32_t rank = 1;
    while (rank < options_.size && is_there(rank)) ++rank;
    if (rank == options_.size) return;
    if (stage < Stage::kGone) waiter.Renew();  // Going takes no time.
    waiter.Pause(kPollInterval, [rank] { return fmt::format("task {} to finish", rank); });
  }
}

void Team::Check() {
  if (Since(last_check_) < kCheckInterval) return;
  last_check_ = Clock::now();
  is_leader() ? CheckOthersHaveJoined() : CheckLeader();
}

void Team::CheckOthersHaveJoined() {
  constexpr Seconds kUsualJoin{5};
  if (have_all_joined_ || Since(joined_) < kUsualJoin) return;
  size_t joined = 0;
  try {
    Waiter waiter = Waiter(kCheckInterval / 2).Silent();
    joined = membership_->store().List(keys::kTeams + options_.id + "/", waiter).entries.size();
  } catch (const Timeout&) {
    return;
  }
  have_all_joined_ = joined >= options_.size;
  if (have_all_joined_) return absence_.clear();
  const bool has_warned = !absence_.empty();
  absence_ = fmt::format(
      "only {} of Slurm's {} tasks joined (every task must run this command; --no-slurm runs it "
      "alone)",
      joined, options_.size);
  if (!has_warned) Log(LogLevel::kWarning, "so far {}", absence_);
}

void Team::CheckLeader() {
  constexpr double kSilentLeases = 4;
  bool is_suspect = false;
  try {
    Waiter waiter = Waiter(kCheckInterval / 2).Silent();
    const std::optional<Entry> stored = membership_->store().Get(KeyOf(0), waiter);
    if (stored && Announcement(*stored).stage == Stage::kFinished && stage_ != Stage::kFinished)
      throw Error("the first task, which ran the master, was stopped");
    is_suspect = stored ? !membership_->store().Get(Announcement(*stored).member, waiter)
                        : Since(joined_) > kLongestJoin;
  } catch (const Timeout&) {
    // An embedded store is the leader, whereas training outlasts an outage of etcd.
    is_suspect = StoreAddress::Parse(membership_->address()).kind == StoreAddress::Kind::kEmbedded;
  }
  if (!is_suspect) leader_seen_ = Clock::now();
  const Seconds lease(membership_->roster()->settings.value_or(Settings()).lease_seconds);
  if (Since(leader_seen_) > kSilentLeases * lease)
    throw Error("the first task, which ran the master, has gone");
}

}  // namespace gradwell
