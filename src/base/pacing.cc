#include "base/pacing.h"

#include "base/fail.h"

namespace gradwell {

const char* ConsistencyName(Consistency consistency) {
  switch (consistency) {
    case Consistency::kAsync: return "async";
    case Consistency::kSsp: return "ssp";
    case Consistency::kSync: return "sync";
  }
  Fail("there is no consistency mode {}", static_cast<int>(consistency));
}

Consistency ConsistencyNamed(std::string_view name) {
  for (const Consistency each : {Consistency::kAsync, Consistency::kSsp, Consistency::kSync}) {
    if (name == ConsistencyName(each)) return each;
  }
  Fail("consistency must be async, ssp or sync, not {}", Quoted(name));
}

Pacing Pacing::Of(Consistency consistency, uint32_t round_size, uint32_t staleness) {
  ConsistencyName(consistency);  // Throws for a value that is no mode.
  if (consistency == Consistency::kAsync) return {};
  if (round_size == 0 || round_size > kMaxRoundSize)
    Fail("round_size must be from 1 to {}, not {}", kMaxRoundSize, round_size);
  if (consistency == Consistency::kSync) return {consistency, round_size};
  if (staleness > kMaxStaleness)
    Fail("staleness must be from 0 to {}, not {}", kMaxStaleness, staleness);
  return {consistency, round_size, staleness};
}

std::string Pacing::Describe() const {
  std::string text = fmt::format("consistency {}", ConsistencyName(consistency));
  if (has_rounds()) text += fmt::format(", round_size {}", round_size);
  if (consistency == Consistency::kSsp) text += fmt::format(", staleness {}", staleness);
  return text;
}

}  // namespace gradwell
