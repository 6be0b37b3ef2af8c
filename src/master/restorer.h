#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/choice.h"
#include "master/options.h"
#include "master/queue_keeper.h"
#include "master/server_watch.h"

namespace gradwell {

// The parts of the active master that checkpoints and restores work with.
struct Reign {
  const LeaderStore* store;
  ServerWatch* watch;
  QueueKeeper* queues;
  const MasterOptions* options;
  CheckpointSettings settings;
  FileSystem* files = &FileSystem::Local();
};

// Chooses the checkpoint when a cluster starts from one or has lost a shard, and puts the store's
// datasets and queues back to it. The placer then has the servers load it. Each step can be done
// again, by this master or the next.
class Restorer {
 public:
  // Both must outlive this. It writes the record to the store whenever it changes it.
  Restorer(const Reign& reign, CheckpointRecord& record)
      : reign_(&reign), record_(&record), choice_(*reign.files) {}

  // Does what is due, and returns whether the shards are in service.
  bool Step(const Roster& roster, Waiter& waiter);
  // The checkpoints that were found damaged.
  const std::set<std::string>& rejected() const { return choice_.rejected(); }

 private:
  bool IsNewStart(const Roster& roster) const;
  void NoteInService(const Roster& roster, Waiter& waiter);
  std::vector<std::string> Candidates(const Roster& roster) const;
  bool LoadHasFailed(const Placement& placement, Waiter& waiter);
  std::optional<Checkpoint> Choose(const Roster& roster);
  Generation NextGeneration(const std::optional<Checkpoint>& origin) const;
  void Announce(const Roster& roster, const std::string& origin) const;
  void Prepare(const Roster& roster, Waiter& waiter);
  void RestoreKeys(const Checkpoint& origin, const std::vector<std::string>& manifests,
                   Waiter& waiter) const;
  void ReportTrouble(const std::string& trouble, bool hopeless, Waiter& waiter);
  void Save(Waiter& waiter) const;

  const Reign* reign_;
  CheckpointRecord* record_;
  CheckpointChoice choice_;
  Generation diagnosed_{};  // The last whose failure to load was looked into.
  Clock::time_point retry_at_;
  Clock::time_point last_down_ = Clock::now();
};

}  // namespace gradwell
