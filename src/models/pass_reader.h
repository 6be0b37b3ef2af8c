#pragma once

#include <cstdint>

#include "data/shuffler.h"
#include "models/job.h"

namespace gradwell {

// Hands one trainer its share of one pass, in a random order. Together the trainers see each
// training row exactly once.
//
// Order matters: a model that sees all of one label and then all of another learns only the last.
// Plain files are dealt out as slices from all over the data, and shuffled a window at a time. A
// compressed file can only be read from its start, so there each trainer picks its own rows and
// shuffles its whole share.
void ReadPass(const Job& job, uint32_t trainer, uint32_t pass, const Shuffler::Visit& visit);

}  // namespace gradwell
