#include "membership/roster.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/fail.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// Those that hold one of the desired indexes.
std::set<Incarnation> Serving(const Roster& roster) {
  std::set<Incarnation> serving;
  for (uint32_t index = 0; index < roster.settings.value().servers; ++index) {
    if (const std::optional<Member>& member = roster.server(index))
      serving.insert(member->incarnation);
  }
  return serving;
}

// Every change raises the epoch of the chain that it changes.
bool Follows(const Placement& next, const Placement& last) {
  const auto follows = [](const Chain& chain, const Chain& before) {
    return chain.epoch > before.epoch || chain == before;
  };
  return std::equal(next.chains.begin(), next.chains.end(), last.chains.begin(), last.chains.end(),
                    follows);
}

void KeepNewerPlacement(Roster& roster, const Roster& before) {
  if (!before.placement) return;
  roster.went_back =
      before.went_back || !roster.placement ||
      (roster.placement != before.placement && !Follows(*roster.placement, *before.placement));
  if (roster.went_back) roster.placement = before.placement;
}

}  // namespace

Roster Roster::Of(const std::map<std::string, Entry>& entries, Revision revision,
                  const Roster* before) {
  static const Roster nothing;
  const Roster& known = before != nullptr ? *before : nothing;
  Roster roster = {revision};
  for (const auto& [key, entry] : entries) {
    if (key == keys::kSettings) {
      roster.settings_written = entry.modified;
      roster.settings =
          known.settings_written == entry.modified ? known.settings : Decode<Settings>(entry);
    } else if (key == keys::kPlacement) {
      roster.placed_at = entry.modified;
      roster.placement = known.placed_at == entry.modified
                             ? known.placement
                             : std::make_shared<const Placement>(Placement::Decode(entry.value));
    } else if (key == keys::kUsed) {
      roster.used = true;
    } else if (key == keys::kCheckpoints) {
      roster.checkpoints_written = entry.modified;
      roster.checkpoints = known.checkpoints_written == entry.modified
                               ? known.checkpoints
                               : Decode<CheckpointRecord>(entry);
    } else if (key == keys::kCheckpointRequest) {
      roster.checkpoint_request = entry.modified;
    } else if (key == keys::kFullCheckpointRequest) {
      roster.full_checkpoint_request = entry.modified;
    } else if (key == keys::kCheckpointName) {
      roster.name_requested = entry.modified;
      roster.name_request = Decode<NameRequest>(entry);
    } else if (key.starts_with(keys::kSeats)) {
      const std::string name = key.substr(std::strlen(keys::kSeats));
      Seat& seat = roster.seats[name];
      const Seat& old = known.seat(name);
      seat.holder = old.written == entry.modified ? old.holder : Decode<Member>(entry);
      seat.written = entry.modified;
      seat.lease = entry.lease;
    } else if (key.starts_with(keys::kTenures)) {
      roster.seats[key.substr(std::strlen(keys::kTenures))].tenure = entry.modified;
    }
  }
  KeepNewerPlacement(roster, known);
  return roster;
}

const Seat& Roster::seat(const std::string& name) const {
  static const Seat never_held;
  const auto found = seats.find(name);
  return found == seats.end() ? never_held : found->second;
}

const std::optional<Member>& Roster::master() const { return seat(keys::kMasterSeat).holder; }

const std::optional<Member>& Roster::server(uint32_t index) const {
  return seat(keys::ServerSeat(index)).holder;
}

std::optional<uint32_t> Roster::IndexOf(Incarnation server) const {
  for (uint32_t index = 0; settings && index < settings->servers; ++index) {
    const std::optional<Member>& member = this->server(index);
    if (member && member->incarnation == server) return index;
  }
  return std::nullopt;
}

uint32_t Roster::CountServers() const {
  uint32_t count = 0;
  for (uint32_t index = 0; settings && index < settings->servers; ++index)
    count += server(index) ? 1 : 0;
  return count;
}

ShardCounts Roster::CountShards() const {
  if (!settings || !placement) return {};
  const std::set<Incarnation> serving = Serving(*this);
  std::set<Incarnation> listed;  // With those that are handing their shards over.
  for (const auto& [name, seat] : seats) {
    if (seat.holder) listed.insert(seat.holder->incarnation);
  }
  const uint32_t wanted = settings->copies();
  ShardCounts counts;
  for (const Chain& chain : placement->chains) {
    const auto copies_on = [&](const std::set<Incarnation>& servers) {
      return static_cast<uint32_t>(
          std::count_if(chain.members.begin(), chain.members.end(),
                        [&](const Copy& copy) { return servers.contains(copy.server); }));
    };
    counts.missing_copies += wanted - std::min(wanted, copies_on(listed));
    if (chain.lost()) {
      ++counts.lost;
    } else if (chain.moving()) {
      ++counts.moving;
    } else if (copies_on(serving) < std::max<size_t>(wanted, chain.members.size())) {
      ++counts.short_of_copies;
    }
  }
  return counts;
}

std::vector<std::string> Roster::Problems() const {
  if (!settings) return {"no master has started"};
  std::vector<std::string> problems;
  if (CountServers() < settings->servers) {
    problems.push_back(fmt::format("{} of {} servers are up", CountServers(), settings->servers));
  }
  if (IsRestoring()) problems.emplace_back("a checkpoint is being restored");
  if (!placement)
    return problems.empty() ? std::vector<std::string>{"the shards are not placed yet"} : problems;
  const ShardCounts shards = CountShards();
  for (const auto& [count, state] : {std::pair(shards.lost, "lost"),
                                     {shards.moving, "moving"},
                                     {shards.short_of_copies, "short of copies"}}) {
    if (count > 0)
      problems.push_back(fmt::format("{} of {} shards are {}", count, settings->shards, state));
  }
  const std::set<Incarnation> serving = Serving(*this);
  const auto is_empty = [&](Incarnation server) { return !HasShards(server); };
  if (problems.empty() && std::any_of(serving.begin(), serving.end(), is_empty))
    problems.emplace_back("a server has no shards yet");
  return problems;
}

bool Roster::IsRestoring() const {
  if (!used || !FinalLoss().empty()) return false;
  return !placement || placement->FirstLost() || placement->restoring() || !checkpoints.prepared ||
         placement->generation != checkpoints.generation;
}

bool Roster::IsDown() const {
  const auto holds_shards = [this](const auto& seat) {
    const std::optional<Member>& holder = seat.second.holder;
    return holder && HasShards(holder->incarnation);
  };
  return used && std::none_of(seats.begin(), seats.end(), holds_shards);
}

std::string Roster::RestoreError() const {
  return checkpoints.tenure == seat(keys::kMasterSeat).tenure ? checkpoints.restore_error : "";
}

std::string Roster::FinalLoss() const {
  if (checkpoints.hopeless && !RestoreError().empty()) return RestoreError();
  const bool may_restore = !checkpoints.prepared || !checkpoints.latest.empty() ||
                           (settings && !settings->checkpoints.directory.empty());
  const std::optional<ShardId> lost = used && placement ? placement->FirstLost() : std::nullopt;
  if (!lost || may_restore) return {};
  return fmt::format(
      "every copy of shard {} is lost, and the cluster has no --checkpoint-dir (start it again; in "
      "etcd, under a new name)",
      Number(*lost));
}

}  // namespace gradwell
