#pragma once

#include <optional>

#include "base/pacing.h"
#include "cli/flags.h"

namespace gradwell {

// --consistency, --round-size and --staleness.
class PacingFlags {
 public:
  explicit PacingFlags(Flags& flags);
  PacingFlags(const PacingFlags&) = delete;
  PacingFlags& operator=(const PacingFlags&) = delete;

  // After Flags::Parse(). Throws InvalidArgument for a number that the mode does not use.
  Pacing Resolve() const;

 private:
  Consistency consistency_ = Consistency::kAsync;
  std::optional<uint32_t> round_size_;
  std::optional<uint32_t> staleness_;
};

}  // namespace gradwell
