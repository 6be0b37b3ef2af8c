#include "master/placement_keeper.h"

#include "base/log.h"

#include "records/keys.h"

namespace gradwell {
namespace {

constexpr Seconds kRosterInterval{0.01};
constexpr Seconds kTimerInterval{0.1};

Census CensusOf(const Roster& roster, bool steady, const std::string& start) {
  const Settings& settings = roster.settings.value();
  Census census = {settings.shards, settings.replicas, settings.servers,
                   Seconds(settings.lease_seconds)};
  for (const auto& [name, seat] : roster.seats) {
    if (seat.holder && seat.holder->role == roles::kServer)
      census.leaving.insert(seat.holder->incarnation);
  }
  for (uint32_t index = 0; index < settings.servers; ++index) {
    const std::optional<Member>& server = roster.server(index);
    if (!server || roster.seat(keys::LeavingSeat(server->id)).holder) continue;
    census.leaving.erase(server->incarnation);
    census.serving.push_back({server->incarnation, server->address, server->host, server->lanes});
  }
  census.steady = steady;
  census.used = roster.used;
  // What an earlier start prepared is to be prepared again, with this one's flags.
  if (roster.checkpoints.prepared && (roster.checkpoints.start == start || !roster.IsDown())) {
    census.generation = roster.checkpoints.generation;
    census.origin = roster.checkpoints.origin;
  }
  return census;
}

void LogChanges(const Placement& before, const Placement& after, const Census& census) {
  if (before.restoring() && !after.restoring()) Log(LogLevel::kInfo, "restored {}", after.origin);
  if (before.chains_without_room == 0 && after.chains_without_room > 0) {
    Log(LogLevel::kWarning,
        "some shards stay short of a copy, since no server has the memory for it");
  }
  if (before.generation != after.generation) return;
  for (const Node& node : before.nodes) {
    if (after.Find(node.incarnation) != nullptr) continue;
    const bool planned =
        census.leaving.contains(node.incarnation) && !census.dead.contains(node.incarnation);
    Log(planned ? LogLevel::kInfo : LogLevel::kWarning, "the server at {} {}", node.address,
        planned                                  ? "has handed over its shards"
        : census.dead.contains(node.incarnation) ? "has died, and is out of its chains"
                                                 : "does not answer, and is out of its chains");
  }
  if (const std::optional<ShardId> lost = after.FirstLost();
      lost && census.used && !before.FirstLost()) {
    Log(LogLevel::kError, "every copy of shard {} is lost", Number(*lost));
  }
}

class PlacementKeeper {
 public:
  PlacementKeeper(const Membership& membership, const Claim& claim, const MasterOptions& options,
                  ServerWatch& watch, std::atomic<bool>& is_cut_off)
      : membership_(&membership),
        claim_(&claim),
        start_(options.DescribeStart()),
        placer_(options.placer),
        watch_(&watch),
        is_cut_off_(&is_cut_off) {}

  // Returns when a write finds the store otherwise than this master thought.
  void Run(Waiter& waiter) {
    const std::optional<Entry> stored = membership_->store().Get(keys::kPlacement, waiter);
    placement_ = stored ? Placement::Decode(stored->value) : Placement();
    revision_ = stored ? stored->modified : Revision::kNone;
    std::shared_ptr<const Roster> seen;
    for (Clock::time_point last_look;;) {
      waiter.CheckIn({});
      const bool has_news = watch_->AwaitNews(news_, seen ? kRosterInterval : Seconds(0));
      const std::shared_ptr<const Roster> roster = membership_->roster();
      if (!has_news && roster == seen && Since(last_look) < kTimerInterval) continue;
      seen = roster;
      last_look = Clock::now();
      // An older roster could list a server that has since been taken out.
      if (roster->settings && roster->revision >= claim_->tenure() && !Step(*roster, waiter))
        return;
    }
  }

 private:
  bool Step(const Roster& roster, Waiter& waiter) {
    Census census = CensusOf(roster, membership_->steady(), start_);
    std::vector<Node> watched = placement_.nodes;
    watched.insert(watched.end(), census.serving.begin(), census.serving.end());
    watch_->Watch(std::move(watched), census.lease);
    watch_->Report(census);
    *is_cut_off_ = census.IsCutOff();
    std::optional<Placement> next = placer_.Next(placement_, census, Clock::now());
    if (!next) return true;
    Transaction write = {.guards = {claim_->guard(), {keys::kPlacement, revision_}},
                         .puts = {{keys::kPlacement, next->Encode()}}};
    if (!census.used) write.guards.push_back({keys::kUsed});
    const CommitResult result = CommitAndConfirm(membership_->store(), write, waiter);
    if (result.outcome != CommitResult::Outcome::kApplied) return false;
    LogChanges(placement_, *next, census);
    placement_ = std::move(*next);
    revision_ = result.revision;
    return true;
  }

  const Membership* membership_;
  const Claim* claim_;
  const std::string start_;
  Placer placer_;
  ServerWatch* watch_;
  std::atomic<bool>* is_cut_off_;
  uint64_t news_ = 0;
  Placement placement_;
  Revision revision_{};
};

}  // namespace

void KeepPlacement(const Membership& membership, const Claim& claim, const MasterOptions& options,
                   ServerWatch& watch, std::atomic<bool>& is_cut_off, const StopSignal& stop) {
  PlacementKeeper keeper(membership, claim, options, watch, is_cut_off);
  for (Waiter waiter = Waiter(std::nullopt, stop).Silent();; waiter.Pause(kRosterInterval, {})) {
    try {
      keeper.Run(waiter);
    } catch (const StoreWiped&) {
      return;  // The main thread reports it.
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "cannot keep the placement: {}", error.what());
      waiter.Pause(Seconds(1), {});
    }
  }
}

}  // namespace gradwell
