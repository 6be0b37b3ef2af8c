#include <algorithm>
#include <array>
#include <cstdio>
#include <span>
#include <string_view>

#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "launch/child.h"

namespace gradwell {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  void (*run)(Flags&);
  // One that only launchers start is not listed, and leaves signals as they are.
  bool listed = true;
};

constexpr std::array<Command, 16> kCommands = {{
    {"train", "Train a linear model or a factorization machine on data files", TrainCommand},
    {"predict", "Print one prediction for each row of data files", PredictCommand},
    {"inspect", "Show how a data file is read, or list and verify a model or checkpoints",
     InspectCommand},
    {"run", "Run copies of your own trainer in a supervised cluster", RunCommand},
    {"status", "Show a cluster's processes and progress", StatusCommand},
    {"scale", "Change the number of servers while training goes on", ScaleCommand},
    {"checkpoint", "Have a cluster take a checkpoint now, and print its path", CheckpointCommand},
    {"export", "Write the model in a checkpoint, with no cluster", ExportCommand},
    {"server", "Hold parameters and apply updates; prints its address once it listens",
     ServerCommand},
    {"master", "Hand out tasks, or stand by to; prints its address once it listens", MasterCommand},
    {"bench", "Measure speed and memory on this machine, beside bare TCP", BenchCommand},
    {"chaos", "Kill and pause a cluster's processes at random, and check every update",
     ChaosCommand},
    {"counter", "One trainer process of `gradwell chaos`", CounterCommand, false},
    {"trainer", "One trainer process of `gradwell train`", TrainerCommand, false},
    {"guardian", "Keep a trainer of `gradwell run` from leaving processes behind", GuardianCommand,
     false},
    {"launcher", "Run a cluster with no trainers until its parent ends", LauncherCommand, false},
}};

std::string Usage() {
  std::string text = "Gradwell, a parameter server that does not lose updates.\n\n";
  text += "Usage: gradwell COMMAND [ARGUMENTS]\n\n";
  for (const Command& command : kCommands) {
    if (command.listed) text += fmt::format("  {:<10} {}\n", command.name, command.summary);
  }
  return text +
         "\n`gradwell COMMAND --help` lists a command's flags, and `gradwell --version` the "
         "version.\n";
}

void Dispatch(std::span<char*> arguments) {
  if (arguments.empty()) Fail("no command was given\n\n{}", Usage());
  const std::string_view name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") return WriteResult(Usage());
  if (name == "--version") return Print("gradwell {}\n", GRADWELL_VERSION);
  const auto* command = std::find_if(kCommands.begin(), kCommands.end(),
                                     [&](const Command& each) { return each.name == name; });
  if (command == kCommands.end())
    Fail("there is no command {} (see `gradwell --help`)", Quoted(name));
  if (command->listed) CatchInterrupts();
  Flags flags(std::string(name), std::string(command->summary), arguments);
  command->run(flags);
}

int Report(const std::exception& error, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "gradwell: %s\n", error.what());
  return status;
}

}  // namespace
}  // namespace gradwell

int main(int argc, char** argv) {
  constexpr int kFailed = 1;

  constexpr int kSignalBase = 128;

  try {
    gradwell::Dispatch(std::span(argv, static_cast<size_t>(argc)).subspan(1));
    gradwell::FlushResults();
    return 0;
  } catch (const gradwell::EarlyExit&) {
    return 0;
  } catch (const gradwell::Interrupted& interrupted) {
    return kSignalBase + interrupted.signal();
  } catch (const gradwell::InvalidArgument& error) {
    return gradwell::Report(error, gradwell::kBadInput);
  } catch (const std::exception& error) {
    return gradwell::Report(error, kFailed);
  }
}
