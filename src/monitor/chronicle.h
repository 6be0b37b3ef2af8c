#pragma once

#include <map>
#include <optional>
#include <string>

#include "monitor/sighting.h"
#include "monitor/timeline.h"

namespace gradwell {

// Writes a timeline from what one master sees. It has no I/O or clock.
class Chronicle {
 public:
  // Goes on with what earlier masters wrote. `master` is this one's address.
  Chronicle(Timeline earlier, std::string master, double time);

  void See(const Observation& observation);
  void See(const std::vector<QueueReading>& datasets, double time);

  const Timeline& timeline() const { return timeline_; }

 private:
  // A server that holds shards, or did at the last observation.
  struct Holder {
    std::string name;
    bool is_leaving = false;
  };
  struct Milestones {
    size_t given_up = 0;
    bool has_ended = false;
  };

  void SeeMaster(const Observation& observation);
  void SeeHolders(const Roster& roster);
  void SeeServer(Incarnation server, const Holder& holder, const Observation& observation);
  void SeeServersGone(const Observation& observation);
  void SeeShards(const Observation& observation);
  void SeeTrainers(const Observation& observation);
  // Keeps an event of its kind going for as long as the condition holds.
  void While(bool condition, Incident event, const std::string& outcome);

  Timeline timeline_;
  const std::string master_;
  const bool is_first_master_;
  std::optional<double> elected_;  // Until that is on the timeline.
  std::shared_ptr<const Roster> roster_;
  std::map<Incarnation, Holder> holders_;
  uint32_t most_missing_ = 0;  // Copies, since all were last there.
  bool has_served_ = false;    // Until then, a restore undoes no work.
  std::optional<std::map<std::string, Milestones>> datasets_;
};

}  // namespace gradwell
