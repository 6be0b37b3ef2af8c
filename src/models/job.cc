#include "models/job.h"

#include <cmath>

#include "base/random.h"

namespace gradwell {

bool Holdout::Contains(uint64_t row) const {
  if (fraction == 0) return false;
  const auto start_of = [this](uint64_t run) {
    return static_cast<uint64_t>(std::ceil(static_cast<double>(run) / fraction));
  };
  auto run = static_cast<uint64_t>(static_cast<double>(row) * fraction);
  // The product and the quotient may round differently.
  if (start_of(run) > row) --run;
  if (start_of(run + 1) <= row) ++run;
  return row == start_of(run) + Random(Mix64(seed, run)).Below(start_of(run + 1) - start_of(run));
}

}  // namespace gradwell
