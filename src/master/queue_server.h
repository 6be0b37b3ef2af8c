#pragma once

#include <functional>
#include <string>

#include "master/leader_context.h"
#include "master/queue_set.h"
#include "master/trainer_registry.h"

namespace gradwell {

// Carries trainers' notes to the datasets' queues, and the queues' answers back. It also answers
// the probes of masters.
class QueueServer {
 public:
  // The first three must outlive this. `why_unfit` gives the answer to a probe.
  QueueServer(LeaderContext& context, Listener& listener, QueueSet& queues,
              std::function<std::string()> why_unfit);

  TrainerRegistry& trainers() { return trainers_; }
  // For a change to the queues that no trainer made.
  void WakeAskers() { askers_.WakeAll(); }

 private:
  struct Trainer {
    TrainerId id;
    ProcessName name;
    std::string dataset;  // Empty for one that has come to report.
    DatasetRecord record;
  };

  Task<> Serve(FrameStream stream);
  Task<wire::TrainerHello> Admit(Socket& socket, Channel& channel);
  Task<> TakeReports(TrainerId trainer, Channel& channel);
  Task<> ServeQueue(const Trainer& trainer, FrameStream& stream, Channel& channel);
  Task<wire::TaskAnswer> Answer(const Trainer& trainer, const wire::TrainerNote& note,
                                FrameStream& stream, Channel& channel);
  wire::TaskAnswer AnswerNow(const Trainer& trainer, const wire::TrainerNote& note);
  bool IsStopping(const Trainer& trainer) const;
  // Runs the action, unless the queue has been folded, and then wakes whoever it may concern.
  void Change(const Trainer& trainer, const std::function<void(Queue&)>& action);

  LeaderContext* context_;
  QueueSet* queues_;
  const std::function<std::string()> why_unfit_;
  TrainerRegistry trainers_{*queues_};
  uint64_t connections_ = 0;
  Sleepers askers_;
};

}  // namespace gradwell
