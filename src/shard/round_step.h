// The arithmetic that turns a round's batches into one step.
#pragma once

#include <span>

#include "shard/held_parameter.h"

namespace gradwell {

// A write that has passed HeldParameter::CheckWrite(), and waits for the rest of its round.
struct StagedWrite {
  ParameterKey parameter;
  wire::Action action;
  uint32_t slot;
  uint32_t block;
  uint32_t rows;
  Bytes input;

  wire::Part ToPart() const;
};

// Applies all of one parameter's writes in a round of `slots` batches, and may reorder them. First
// come the assignments, in the order of their slots. Then comes one step with the mean gradient, in
// which a batch that has none counts as zero. Integers are summed.
//
// Each element is summed by itself, in double precision and in the order of the slots. So the bits
// depend neither on the order of arrival nor on how the parameter is sharded.
void ApplyRound(std::span<StagedWrite> writes, uint64_t round, uint32_t slots,
                HeldParameter& parameter);

}  // namespace gradwell
