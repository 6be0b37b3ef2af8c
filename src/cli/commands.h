// Each command declares its flags, parses them, and runs. It reports failure by throwing.
#pragma once

#include "cli/flags.h"

namespace gradwell {

void TrainCommand(Flags& flags);
void PredictCommand(Flags& flags);
void InspectCommand(Flags& flags);
void ServerCommand(Flags& flags);
void BenchCommand(Flags& flags);
// One of the processes that `train` starts.
void TrainerCommand(Flags& flags);

}  // namespace gradwell
