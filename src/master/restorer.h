#pragma once

#include <memory>
#include <set>
#include <string>

#include "master/history_keeper.h"
#include "master/server_watch.h"

namespace gradwell {

// Chooses the checkpoint when a cluster starts from one or has lost a shard, and puts the store's
// datasets and queues back to it. The placer then has the servers load it. Each step can be done
// again, by this master or the next.
class Restorer {
 public:
  // All must outlive this. It writes the record to the store whenever it changes it.
  Restorer(LeaderContext& context, const ServerWatch& servers, HistoryKeeper& history,
           CheckpointRecord& record)
      : context_(&context), servers_(&servers), history_(&history), record_(&record) {}

  // Does what is due, and returns whether the shards are in service.
  Task<bool> Step(std::shared_ptr<const Roster> roster);
  // The checkpoints that were found damaged.
  const std::set<std::string>& rejected() const { return choice_.rejected(); }

 private:
  enum class Stage {
    kInService,
    kToPrepare,  // A shard is lost, or a restore was begun and is not prepared.
    kToPlace,    // It is prepared, and waits for the placer.
    kLoading,
  };

  Stage StageOf(const Roster& roster) const;
  bool IsNewStart(const Roster& roster) const;
  Task<> NoteInService(const Roster& roster);
  Task<bool> LoadHasFailed(const Placement& placement);
  Task<> Prepare(std::shared_ptr<const Roster> roster);
  Task<> ReportTrouble(std::string trouble, bool hopeless);
  Task<> Save() const;

  LeaderContext* context_;
  const ServerWatch* servers_;
  HistoryKeeper* history_;
  CheckpointRecord* record_;
  CheckpointChoice choice_;
  Generation diagnosed_{};  // The last whose failure to load was looked into.
  Clock::time_point retry_at_;
  Clock::time_point last_down_ = Clock::now();
};

}  // namespace gradwell
