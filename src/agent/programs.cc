#include "agent/programs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.h"
#include "launch/local_servers.h"
#include "server/server.h"

namespace gradwell {
namespace {

// Their routine news would drown what the job has to say.
Program Command(const Programs& programs, const char* command, const std::string& cluster) {
  const LogLevel level = GetLogLevel() == LogLevel::kDebug ? LogLevel::kDebug : LogLevel::kWarning;
  Program program = {.arguments = CommandLine(programs.executable, command, level)};
  program.arguments.push_back("--cluster=" + cluster);
  return program;
}

void AddMembership(const Programs& programs, std::vector<std::string>& arguments) {
  const MembershipOptions& options = programs.membership;
  arguments.push_back(fmt::format("--store-timeout={}", options.store_timeout.count()));
  if (options.lease) arguments.push_back(fmt::format("--lease={}", options.lease->count()));
}

Program Daemon(const Programs& programs, const char* role, const std::string& cluster) {
  Program program = Command(programs, role, cluster);
  program.is_daemon = true;
  program.on_line = [](std::string_view /*its address*/) {};
  const EndpointOptions& endpoint = programs.endpoint;
  if (endpoint.listen)
    program.arguments.push_back("--listen=" + Address{endpoint.listen->host, 0}.ToString());
  if (endpoint.advertise) program.arguments.push_back("--advertise=" + *endpoint.advertise);
  AddMembership(programs, program.arguments);
  return program;
}

Program Master(const Programs& programs, const JobSpec& spec, const std::string& cluster) {
  Program program = Daemon(programs, roles::kMaster, cluster);
  std::vector<std::string>& arguments = program.arguments;
  arguments.push_back(fmt::format("--servers={}", spec.servers));
  if (spec.replicas != 0) arguments.push_back(fmt::format("--replicas={}", spec.replicas));
  if (spec.shards != 0) arguments.push_back(fmt::format("--shards={}", spec.shards));
  if (spec.checkpoint_dir.empty()) return program;
  arguments.push_back("--checkpoint-dir=" + spec.checkpoint_dir);
  arguments.push_back(fmt::format("--checkpoint-every={}", spec.checkpoint_every));
  return program;
}

// A launcher with one trainer, which guards and restarts it. The agent times the grace period,
// since a stop may name another.
Program Trainer(const Programs& programs, const Job& job, uint32_t index, uint32_t neighbours,
                const std::string& cluster) {
  Program program = Command(programs, "run", cluster);
  std::vector<std::string>& arguments = program.arguments;
  AddMembership(programs, arguments);
  arguments.insert(arguments.end(),
                   {fmt::format("--first-trainer={}", index),
                    fmt::format("--all-trainers={}", job.spec.trainers), "--grace=720h"});
  if (job.spec.max_restarts != RestartPolicy::kDefaultLimit)
    arguments.push_back(fmt::format("--max-restarts={}", job.spec.max_restarts));
  arguments.emplace_back("--");
  arguments.insert(arguments.end(), job.spec.command.begin(), job.spec.command.end());
  std::map<std::string, std::string> variables = job.spec.env;
  variables["GRADWELL_JOB"] = job.id;
  variables.try_emplace(kRunVariable, fmt::format("{:016x}", job.run));
  if (neighbours > 1 && Variable("OMP_NUM_THREADS").empty())
    variables.try_emplace("OMP_NUM_THREADS", std::to_string(DefaultServerThreads(neighbours)));
  for (const auto& [name, value] : variables)
    program.environment.push_back(fmt::format("{}={}", name, value));
  return program;
}

}  // namespace

Program Programs::Server(const std::string& cluster, uint32_t neighbours, bool has_trainers) const {
  Program program = Daemon(*this, roles::kServer, cluster);
  program.name = roles::kServer;
  program.arguments.push_back(fmt::format("--agent={:016x}", agent));
  if (!spill_directory.empty()) program.arguments.push_back("--spill-dir=" + spill_directory);
  const bool leaves_room = has_trainers && memory_limit_bytes == 0;
  ShareMachine(neighbours, leaves_room ? MemoryLimitBesideTrainers(neighbours) : memory_limit_bytes,
               program.arguments);
  return program;
}

Program Programs::For(const Job& job, const Unit& unit, const std::string& cluster) const {
  const auto count_here = [&](Unit::Role role) {
    return static_cast<uint32_t>(std::count_if(
        job.units.begin(), job.units.end(),
        [&](const Unit& other) { return other.role == role && other.agent == unit.agent; }));
  };
  const uint32_t neighbours = count_here(unit.role);
  if (unit.role == Unit::Role::kServer)
    return Server(cluster, neighbours, count_here(Unit::Role::kTrainer) > 0);
  if (unit.role == Unit::Role::kMaster) return Master(*this, job.spec, cluster);
  if (unit.role == Unit::Role::kTrainer)
    return Trainer(*this, job, unit.index, neighbours, cluster);
  Program program = Command(*this, "checkpoint", cluster);
  program.arguments.emplace_back("--if-used");
  if (job.outcome == JobState::kSucceeded) program.arguments.emplace_back("--unless-rewound");
  return program;
}

}  // namespace gradwell
