#include "launch/local_programs.h"

#include "base/cgroup.h"
#include "base/environment.h"
#include "base/log.h"
#include "launch/local_servers.h"
#include "membership/cluster_address.h"
#include "server/server.h"

namespace gradwell {
namespace {

// A master that is restarted comes back at the same port, so that an open dashboard finds it.
std::string HttpFlag(const std::optional<Address>& given) {
  if (given) return "--http=" + given->ToString();
  return fmt::format("--prefer-http-port={}", Listener({"127.0.0.1", 0}).address().port);
}

Program DaemonProgram(const std::string& executable, const LocalClusterOptions& options,
                      const char* role, const std::vector<std::string>& flags) {
  // Their routine news is the launcher's to tell.
  const LogLevel level = GetLogLevel() == LogLevel::kInfo ? LogLevel::kWarning : GetLogLevel();
  std::vector<std::string> arguments = CommandLine(executable, role, level);
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  arguments.push_back("--cluster=" + options.address);
  if (options.advertise) arguments.push_back("--advertise=" + *options.advertise);
  arguments.push_back(fmt::format("--store-timeout={}", options.store_timeout.count()));
  if (options.master.lease)
    arguments.push_back(fmt::format("--lease={}", options.master.lease->count()));
  return {.name = role,
          .arguments = arguments,
          .on_line = [](std::string_view /*its address*/) {},
          .is_daemon = true,
          // Slurm signals all of a step's processes at once, and the last checkpoint needs these.
          .ignores_sigterm = options.team.has_value()};
}

}  // namespace

Program MasterProgram(const std::string& executable, const LocalClusterOptions& options,
                      const Member& launcher, bool is_first) {
  const MasterOptions& master = options.master;
  const CheckpointOptions& checkpoints = master.checkpoints;
  std::vector flags = {fmt::format("--servers={}", master.ToSettings().servers),
                       fmt::format("--task-timeout={}", master.queue.task_timeout.count()),
                       fmt::format("--lost-after={}", master.placer.lost_after.count())};
  if (master.shards) flags.push_back(fmt::format("--shards={}", *master.shards));
  if (master.replicas) flags.push_back(fmt::format("--replicas={}", *master.replicas));
  if (master.failover)
    flags.push_back(fmt::format("--failover-after={}", master.failover->count()));
  if (!checkpoints.directory.empty()) flags.push_back("--checkpoint-dir=" + checkpoints.directory);
  if (checkpoints.every)
    flags.push_back(fmt::format("--checkpoint-every={}", checkpoints.every->count()));
  if (checkpoints.keep) flags.push_back(fmt::format("--keep-checkpoints={}", *checkpoints.keep));
  if (!checkpoints.restore.empty()) flags.push_back("--restore=" + checkpoints.restore);
  Program program = DaemonProgram(executable, options, roles::kMaster, flags);
  program.environment = {fmt::format("{}={:016x}", kLauncherVariable, launcher.id)};
  program.arguments.push_back(HttpFlag(is_first ? options.http : std::nullopt));
  return program;
}

Program ServerProgram(const std::string& executable, const LocalClusterOptions& options) {
  Program server = DaemonProgram(executable, options, roles::kServer, {});
  ShareMachine(options.servers, options.memory_limit_bytes, server.arguments);
  if (!options.spill_directory.empty())
    server.arguments.push_back("--spill-dir=" + options.spill_directory);
  return server;
}

Program TrainerProgram(const Program& program, const std::string& address, const std::string& run,
                       uint32_t index, uint32_t count, TrainerPlaces places) {
  Program trainer = program;
  trainer.name = fmt::format("trainer {}", index);
  trainer.environment = {fmt::format("{}={}", kClusterVariable, address),
                         fmt::format("{}={}", kRunVariable, run),
                         fmt::format("GRADWELL_TRAINER_INDEX={}", index),
                         fmt::format("GRADWELL_TRAINER_COUNT={}", std::max(places.total, count))};
  // Python would hold its output back, since that goes to a pipe.
  if (Variable("PYTHONUNBUFFERED").empty()) trainer.environment.emplace_back("PYTHONUNBUFFERED=1");
  // Each would otherwise start a thread for every core, and they would spin against each other.
  // A lone one would take no notice of a quota.
  if ((count > 1 || CgroupCores()) && Variable("OMP_NUM_THREADS").empty()) {
    const uint32_t threads = count > 1 ? DefaultServerThreads(count) : CountCores();
    trainer.environment.push_back(fmt::format("OMP_NUM_THREADS={}", threads));
  }
  return trainer;
}

}  // namespace gradwell
