#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "master/checkpoint_draft.h"
#include "master/checkpoint_round.h"
#include "master/restorer.h"

namespace gradwell {

// Takes checkpoints when they are due, and has one restored when that is needed.
class CheckpointKeeper {
 public:
  // The first four must outlive this. `record` is as the store has it.
  CheckpointKeeper(LeaderContext& context, ServerWatch& servers, QueueKeeper& queues,
                   HistoryKeeper& history, CheckpointRecord record);

  Task<> Run();

 private:
  // One checkpoint, from its start until it is recorded.
  struct Attempt {
    Checkpoint checkpoint;
    std::vector<DatasetStatus> positions;
    std::shared_ptr<CheckpointDraft> draft;
    CheckpointRound round;
    size_t closed_queues;  // At its start.
    std::string name;
    Revision name_requested;
    Clock::time_point start = Clock::now();
    Clock::time_point reported = start;
    std::optional<size_t> held_at = 0;  // The shards that were frozen then, until the hold is over.
  };

  const CheckpointSettings& settings() const { return context_->settings().checkpoints; }
  Seconds every() const { return Seconds(settings().every_seconds); }

  Task<> Step(const Roster& roster);
  Task<> ResumeAfterRestore();
  bool IsDue(const Roster& roster) const;
  bool IsNameAsked(const Roster& roster) const {
    return roster.name_requested > std::max(record_.named, record_.failed);
  }
  Task<> LookUpName(const Roster& roster);
  Task<> Begin(const Roster& roster);
  Task<> Advance(Attempt& attempt, const Placement& placement);
  void UpdateHold(Attempt& attempt) const;
  void StartOver(const CheckpointRound& void_round, const std::string& why);
  std::optional<DatasetId> EndAmong(const std::vector<DatasetStatus>& positions);
  // Returns the manifests that the checkpoint's base lacks.
  std::map<DatasetId, std::string> AddDatasets(Attempt& attempt,
                                               const std::vector<DatasetStatus>& present,
                                               Waiter& waiter) const;
  Task<> Finish(Attempt& attempt);
  Task<> ReportFailure(std::string why);
  void Abandon();
  Task<> RenewClaim();
  // A job whose failure only leaves something for later.
  Task<> Tidy(const char* consequence, std::function<void(const CheckpointDirectory&)> job);
  Task<> Save() const;

  LeaderContext* context_;
  ServerWatch* servers_;
  QueueKeeper* queues_;
  HistoryKeeper* history_;
  CheckpointRecord record_;
  Restorer restorer_{*context_, *servers_, *history_, record_};
  std::optional<Attempt> attempt_;
  CheckpointRound::OpenRounds reached_;  // By the shards of a void attempt, in this generation.
  CheckpointRound::Commits commits_ = CheckpointRound::Commits::kFree;
  int void_attempts_ = 0;
  Revision request_{};  // The latest that came before the last attempt began.
  Clock::time_point due_at_;
  Clock::time_point claimed_at_;
  Seconds retry_delay_{0};  // Unless the last attempt succeeded.
  bool was_restoring_ = false;
  std::optional<DatasetRecord> last_ended_;  // Since the last restore.
};

}  // namespace gradwell
