#include <array>
#include <cstdio>
#include <span>
#include <string_view>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/log_format.h"
#include "base/standard_streams.h"
#include "cli/commands.h"
#include "cli/dispatch.h"
#include "cli/output.h"
#include "launch/child.h"

namespace gradwell {
namespace {

constexpr std::array<Command, 21> kCommands = {{
    {"train", "Train a linear model or a factorization machine on data files", TrainCommand},
    {"predict", "Print one prediction for each row of data files", PredictCommand},
    {"inspect", "Show how a data file is read, or list and verify a model or checkpoints",
     InspectCommand},
    {"run", "Run copies of your own trainer in a supervised cluster", RunCommand},
    {"status", "Show a cluster's processes and progress", StatusCommand},
    {"stop", "End a stream, or any other dataset, for all of its trainers", StopCommand},
    {"scale", "Change the number of servers while training goes on", ScaleCommand},
    {"checkpoint", "Have a cluster take a checkpoint now, and print its path", CheckpointCommand},
    {"remove", "Remove a finished cluster's keys from etcd", RemoveCommand},
    {"export", "Write the model in a checkpoint, with no cluster", ExportCommand},
    {"serve", "Answer lookups and predictions from a live cluster, a model or checkpoints",
     ServeCommand},
    {"server", "Hold parameters and apply updates; prints its address once it listens",
     ServerCommand},
    {"master", "Hand out tasks, or stand by to; prints its address once it listens", MasterCommand},
    {"agent", "Run jobs on this machine; prints the address of its job API once it listens",
     AgentCommand},
    {"job", "Submit a job to agents, or follow, stop, list or delete jobs", JobCommand},
    {"bench", "Measure speed and memory on this machine, beside bare TCP", BenchCommand},
    {"chaos", "Kill and pause a cluster's processes at random, and check every update",
     ChaosCommand},
    {"counter", "One trainer process of `gradwell chaos`", CounterCommand, false},
    {"trainer", "One trainer process of `gradwell train`", TrainerCommand, false},
    {"guardian", "Keep a trainer of `gradwell run` from leaving processes behind", GuardianCommand,
     false},
    {"launcher", "Run a cluster with no trainers until its parent ends", LauncherCommand, false},
}};

void Run(std::span<char*> arguments) {
  if (!arguments.empty() && arguments[0] == std::string_view("--version"))
    return Print("gradwell {}\n", GRADWELL_VERSION);
  Dispatch("", kCommands, arguments);
}

int Report(const std::exception& error, int status) {
  std::fflush(stdout);
  const std::string line = GetLogFormat() == LogFormat::kJson
                               ? JsonLogLine(LogLevel::kError, error.what())
                               : fmt::format("{}{}", kErrorPrefix, error.what());
  WriteTo(StandardStream::kError, line + "\n");
  FinishOutputAfterFailure();
  return status;
}

}  // namespace
}  // namespace gradwell

int main(int argc, char** argv) {
  constexpr int kFailed = 1;

  try {
    gradwell::Run(std::span(argv, static_cast<size_t>(argc)).subspan(1));
    gradwell::FinishResults();
    return 0;
  } catch (const gradwell::EarlyExit&) {
    return 0;
  } catch (const gradwell::Interrupted& interrupted) {
    gradwell::FinishOutputAfterSignal();
    return gradwell::kSignalBase + interrupted.signal();
  } catch (const gradwell::InvalidArgument& error) {
    return gradwell::Report(error, gradwell::kBadInput);
  } catch (const std::exception& error) {
    return gradwell::Report(error, kFailed);
  }
}
