// Each command declares its flags, parses them, and runs. It reports failure by throwing.
#pragma once

#include "cli/flags.h"

namespace gradwell {

void TrainCommand(Flags& flags);
void PredictCommand(Flags& flags);
void InspectCommand(Flags& flags);
void RunCommand(Flags& flags);
void StatusCommand(Flags& flags);
void StopCommand(Flags& flags);
void ScaleCommand(Flags& flags);
void RemoveCommand(Flags& flags);
void CheckpointCommand(Flags& flags);
void ExportCommand(Flags& flags);
void ServeCommand(Flags& flags);
void ChaosCommand(Flags& flags);
void ServerCommand(Flags& flags);
void MasterCommand(Flags& flags);
void AgentCommand(Flags& flags);
void JobCommand(Flags& flags);
void BenchCommand(Flags& flags);
// The processes that `train`, `run` and `chaos` start.
void TrainerCommand(Flags& flags);
void GuardianCommand(Flags& flags);
void CounterCommand(Flags& flags);
// The process behind Python's LocalCluster.
void LauncherCommand(Flags& flags);

}  // namespace gradwell
