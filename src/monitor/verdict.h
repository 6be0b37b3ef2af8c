#pragma once

#include <string>
#include <vector>

#include "monitor/masters_word.h"

namespace gradwell {

// Whether training is healthy, and if not, why.
struct Verdict {
  // Under a warning training goes on. When it is critical, some or all of it has stopped or is
  // lost.
  enum class Level { kOk, kWarning, kCritical };

  Level level = Level::kOk;
  std::string headline;
  std::vector<std::string> reasons;
};

const char* NameOf(Verdict::Level level);

Verdict Judge(const ClusterStatus& status, const MastersWord& word);

}  // namespace gradwell
