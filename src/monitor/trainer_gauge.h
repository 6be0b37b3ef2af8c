#pragma once

#include <map>
#include <vector>

#include "monitor/activity.h"
#include "monitor/pace.h"
#include "monitor/sighting.h"

namespace gradwell {

// How fast each trainer is, and which are stragglers. It has no I/O or clock.
class TrainerGauge {
 public:
  // One that holds work and has pushed nothing for this long has stalled, unless it is known to
  // take long. One that has never pushed gets kFirstPatience, since it may be loading its model.
  static constexpr double kPatience = 10;
  static constexpr double kFirstPatience = 60;
  // The time over which trainers are compared.
  static constexpr double kMemory = 10;

  // Sets the trainers, the rows and their rate, and adds its warnings.
  void Read(const Reading& reading, Activity& activity);

 private:
  struct Trainer {
    double heard = 0;
    // Of its latest rows, over the time that they took. It stands until the next are overdue.
    double last_rate = 0;
    double last_seconds = 0;
    uint64_t new_rows = 0;
    double new_seconds = 0;
    uint64_t rows = 0;
    Pace pace{kMemory};
    std::optional<double> first_pushed;  // Or last stood still.
    double pushed = 0;                   // Or last held nothing.
    double longest_gap = 0;              // Between two pushes, forgotten little by little.
    bool is_reporting = false;
  };

  void Take(const ProcessName& name, const wire::TrainerReport& report, size_t clients,
            double time);
  static void SettleRate(Trainer& trainer);
  static Activity::Trainer::State StateOf(const Trainer& trainer, size_t holds, double time);
  void FindSlow(std::vector<Activity::Trainer>& trainers, double time) const;

  std::map<ProcessName, Trainer> trainers_;
  uint64_t rows_ = 0;
};

}  // namespace gradwell
