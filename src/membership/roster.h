#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "records/placement.h"
#include "records/records.h"
#include "store/followed.h"

namespace gradwell {

// A position that one process holds at a time: the master's, a server's index, or the right to do
// something once. It is two keys. The holder's record goes with its lease. The tenure stays, so
// that a holder whose lease ran out can put its record back for as long as nobody else has claimed.
struct Seat {
  std::optional<Member> holder;
  // The revision of the latest claim, unless that was given back. It fences the holder's writes.
  Revision tenure = Revision::kNone;
  LeaseId lease{};                     // The holder's.
  Revision written = Revision::kNone;  // The holder's record.
};

// How many shards are in each state that is not as it should be.
struct ShardCounts {
  uint32_t lost = 0;
  uint32_t moving = 0;
  uint32_t short_of_copies = 0;  // And neither of those.
  uint32_t missing_copies = 0;   // Of all shards, whatever their state.
};

// Who holds what in a cluster, at one revision.
struct Roster {
  Revision revision{};
  std::optional<Settings> settings;
  std::shared_ptr<const Placement> placement;  // Null until the servers have all come.
  Revision placed_at{};
  // The store has shown an older placement than it did before, or none. That one is not here.
  bool went_back = false;
  bool used = false;  // Some client has relied on the shards' state.
  CheckpointRecord checkpoints;
  Revision checkpoint_request{};
  Revision full_checkpoint_request{};
  NameRequest name_request;
  Revision name_requested{};
  std::map<std::string, Seat> seats;
  Revision settings_written{};
  Revision checkpoints_written{};

  // It decodes only what has changed since the one `before`.
  static Roster Of(const std::map<std::string, Entry>& entries, Revision revision,
                   const Roster* before);
  static Roster From(const Mirror& mirror, const Roster* before = nullptr) {
    return Of(mirror.entries(), mirror.revision(), before);
  }

  const Seat& seat(const std::string& name) const;
  // Whether the claim of that tenure is seen to have ended.
  bool IsSuperseded(const std::string& name, Revision tenure) const {
    return revision >= tenure && seat(name).tenure != tenure;
  }
  const std::optional<Member>& master() const;
  const std::optional<Member>& server(uint32_t index) const;
  // Both among the desired indexes.
  std::optional<uint32_t> IndexOf(Incarnation server) const;
  uint32_t CountServers() const;
  bool HasShards(Incarnation server) const {
    return placement && placement->Find(server) != nullptr;
  }
  // All zero until the shards are placed.
  ShardCounts CountShards() const;
  // What keeps the cluster from being healthy.
  std::vector<std::string> Problems() const;
  // Whether a checkpoint is to be restored, or is being.
  bool IsRestoring() const;
  // Whether the shards have held state, and none of their servers is listed any more.
  bool IsDown() const;
  // The active master's reason, if it cannot restore.
  std::string RestoreError() const;
  // Describes a loss that no checkpoint will make good. Empty if there is none.
  std::string FinalLoss() const;
};

using RosterWatch = Followed<Roster>;

}  // namespace gradwell
