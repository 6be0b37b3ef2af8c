#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launch/dataset_end_deadline.h"
#include "launch/local_cluster_options.h"
#include "launch/restart_policy.h"
#include "launch/supervisor.h"
#include "launch/team.h"
#include "membership/membership.h"
#include "membership/status.h"
#include "store/embedded.h"

namespace gradwell {

// A cluster's processes on this machine, restarted when they die. Its servers follow `gradwell
// scale`. For one thread.
class LocalCluster {
 public:
  // Returns once what it starts is ready.
  LocalCluster(std::string executable, LocalClusterOptions options);
  // Stops the trainers, and then the rest.
  ~LocalCluster();

  // Runs a command's `work`. If Ctrl-C or SIGTERM ends that, it stops the trainers and takes a last
  // checkpoint. If that fails, it throws an Error in place of Interrupted.
  void Run(const std::function<void()>& work);
  // For work that has caught Interrupted: stops as Run() would, and saves after the checkpoint.
  void SaveAfterSignal(const std::function<void()>& save);

  const std::string& address() const { return options_.address; }

  // Not with fixed servers.
  const Membership& membership() const { return membership_.value(); }
  // Logs where it is, now or once a master is running.
  void AnnounceDashboard();
  // Warns if one server's death would lose the model, now or once the cluster has its settings.
  void WarnIfUnprotected();
  std::vector<pid_t> PidsOf(const char* role) const { return supervisor_.PidsOf(role); }

  enum class Restart { kAfterAnyFailure, kOnlyIfKilled };
  void StartTrainers(const Program& program, uint32_t count, Restart restart,
                     TrainerPlaces places = {});
  bool has_trainers() const { return supervisor_.busy(); }
  void StopTrainers(Seconds grace = kDefaultGrace);

  // Throws Interrupted after Ctrl-C, and an Error once the run cannot go on.
  void Poll(Seconds longest);
  // The same again and again, until the time is up or the trainers have exited. Throws an Error too
  // if the checkpoint at the end of their dataset does not come.
  void PollWhileTraining(Seconds longest);
  // Polls without waiting, for use while waiting on something else.
  const std::function<void()>& supervise() const { return supervise_; }

  // Those of the trainers' datasets. Empty if the store does not answer at once.
  std::vector<DatasetStatus> PeekAtQueues() const;
  // Returns when the trainers have exited. Stops any that are left a task timeout after their
  // datasets have ended in failure, since the tasks that were given up may have hung them.
  void AwaitTrainers();
  // A dataset's end brings one too, but trainers may have written more since.
  void CheckpointAtEnd();
  // Throws an Error that names any tasks that were given up. Before that, it runs `on_success` if
  // there are none, and waits until no launcher elsewhere is using this one's servers.
  void Finish(const std::function<void()>& on_success = {});

 private:
  // All that such a cluster has done is this run's, even if this launcher came late.
  bool is_in_job() const { return AgentsClusterAddress(address()) != address(); }
  uint32_t max_restarts() const {
    return options_.max_restarts.value_or(RestartPolicy::kDefaultLimit);
  }
  Credentials SettleCredentials() const;
  void StartMasters();
  bool HasStateToCheckpoint() const;
  void TakeLastCheckpoint();
  void StopAfterSignal(const std::function<void()>& save = {});
  void MatchDesiredServers(const Roster& roster);
  void AwaitDaemons();
  void CheckDaemonsHaveCome(const Roster& roster, Clock::time_point start) const;
  Supervisor::OnExit Restarter(const char* role, Restart restart);
  // Nothing if the process is not to start again. Throws if the run cannot go on.
  std::optional<Seconds> DelayOfRestart(const Exit& exit, bool is_trainer, Restart restart,
                                        RestartPolicy& policy);
  // Why a process that has reached the limit of restarts is to start again. Empty if it is not.
  std::string WhyToKeepTrying(const Exit& exit, bool is_trainer) const;
  void Forget(const Exit& exit) const;
  std::vector<DatasetStatus> OwnQueues(Waiter& waiter) const;
  void AwaitGuests();
  void LetReplicasCatchUp();
  void PartFromTeam(std::optional<Seconds> timeout);

  const std::string executable_;
  LocalClusterOptions options_;
  const std::string run_;
  const std::function<void()> supervise_ = [this] { Poll(Seconds(0)); };
  std::optional<EmbeddedStore> embedded_;
  std::optional<Membership> membership_;  // None with fixed servers.
  std::optional<Team> team_;
  std::set<std::pair<DatasetId, uint32_t>> ended_before_;  // With their revivals.
  std::optional<uint32_t> others_servers_;  // Of the desired ones, once the cluster is ready.
  std::set<pid_t> retiring_;
  DatasetEndDeadline dataset_end_deadline_{
      options_.last_checkpoint_timeout.value_or(DatasetEndDeadline::kDefaultTimeout)};
  bool owes_announcement_ = false;
  bool owes_warning_ = false;
  bool has_stopped_ = false;  // After a signal.
  Supervisor supervisor_;
};

}  // namespace gradwell
