#include "simulator/cluster.h"

#include <algorithm>
#include <csignal>

#include "base/interrupt.h"
#include "base/log.h"
#include "master/master.h"
#include "monitor/monitor.h"
#include "records/keys.h"
#include "server/registration.h"
#include "serving/lookup_server.h"
#include "serving/sources.h"
#include "simulator/spill_disk.h"

namespace gradwell::sim {
namespace {

constexpr Seconds kStep{0.02};

struct Killed {};

Incarnation IncarnationOf(const Process& process) {
  return Incarnation{static_cast<uint64_t>(process.pid) * kStoreHost + process.host};
}

// With the host of each server.
std::string Describe(const Placement& placement) {
  std::string text;
  for (const Chain& chain : placement.chains) {
    text += fmt::format("  {}:", Number(chain.epoch));
    for (const Copy& copy : chain.members) text += fmt::format(" {}", Cluster::HostOf(copy.server));
    if (chain.joiner) text += fmt::format(" +{}", Cluster::HostOf(chain.joiner->server));
    if (chain.absentee) text += fmt::format(" ?{}", Cluster::HostOf(chain.absentee->server));
    if (chain.next_head) text += fmt::format(" ^{}", Cluster::HostOf(*chain.next_head));
  }
  return text;
}

}  // namespace

Cluster::Cluster(World& world, Workload& workload) : world_(&world), workload_(&workload) {
  world.store.set_observer(std::bind_front(&Cluster::Observe, this));
  for (Host host = 0; host < kStoreHost; ++host) Start(host);
}

Cluster::~Cluster() {
  is_over_ = true;
  world_->kernel.KillAll();
}

void Cluster::Start(Host host) {
  if (is_over_) return;
  Process& process = *(processes_[host] = &world_->kernel.NewProcess(host));
  Start(process, [this, &process](const Workload::CheckIn& check_in) {
    try {
      RunProgram(process, check_in);
    } catch (const Interrupted&) {
      Note(world_->store.roster().HasShards(IncarnationOf(process))
               ? "(handovers that left shards behind)"
               : "(handovers that were complete)");
    } catch (const StoreWiped& error) {
      if (world_->store.times_restored() == 0) throw;
      Log(LogLevel::kInfo, "exits: {}", error.what());
    } catch (const std::exception& error) {
      // A process gives up with something that is neither.
      if (dynamic_cast<const Error*>(&error) != nullptr ||
          dynamic_cast<const Violation*>(&error) != nullptr)
        throw;
      Log(LogLevel::kInfo, "exits: {}", error.what());
    }
    if (!process.is_killed()) Kill(process.host, world_->kernel.Between({}, kLease));
  });
}

void Cluster::Start(Process& process, std::function<void(const Workload::CheckIn&)> program) {
  world_->kernel.StartThread(process, [this, &process, program = std::move(program)] {
    const auto fail = [&](const Violation& violation) {
      if (!violation_ && !process.is_killed()) violation_ = violation;
    };
    const Workload::CheckIn check_in = [&process] {
      if (process.is_killed()) throw Killed();
      if (process.state == Process::State::kTerminating) throw Interrupted(SIGTERM);
    };
    try {
      check_in();
      program(check_in);
    } catch (const Violation& violation) {
      fail(violation);
    } catch (const Error& error) {
      fail({Symptom::kUnexpectedError, fmt::format("on host {}, {}", process.host, error.what())});
    } catch (const Killed&) {
      return;
    }
  });
}

void Cluster::RunProgram(const Process& process, const Workload::CheckIn& check_in) {
  if (process.host == kPusher) workload_->Push(check_in);
  if (process.host == kReader) workload_->Read(check_in);
  if (process.host == kServingReplica) RunReplica(check_in);
  process.host < kPusher ? RunDaemon(process, check_in) : workload_->Train(check_in);
}

// Memory limits are set for servers that hold equal shares, and so each then has its own machine.
void Cluster::RunDaemon(const Process& process, const Workload::CheckIn& check_in) {
  const bool is_server = process.host < kFirstMaster;
  Listener listener(AddressOf(process.host));
  Member self =
      Member::Self(is_server ? roles::kServer : roles::kMaster, listener.address().ToString());
  self.host = std::to_string(process.host / (world_->memory_limit ? 1 : 2));
  self.launch = "launched";
  self.incarnation = IncarnationOf(process);
  self.reactors = world_->reactors;
  Waiter waiter(std::nullopt, check_in);
  Membership membership(world_->store.address(), self, {world_->master.lease}, waiter);
  if (is_server) {
    const auto end = [this, &process] {
      if (process.is_killed()) return;
      Note("(servers that a failing disk ended)", process.host);
      Kill(process.host, world_->kernel.Between({}, kLease));
    };
    RunRegisteredServer(
        membership, listener,
        {.threads = world_->reactors,
         .memory_limit_bytes = world_->memory_limit.value_or(kMiB * kMiB),
         .spill_file = world_->spills ? NewSpillFile(*world_, process, end) : nullptr,
         .chain = world_->chain},
        check_in);
  }
  Monitor monitor;
  RunMaster(membership, listener, world_->master, monitor, check_in);
}

void Cluster::RunReplica(const Workload::CheckIn& check_in) const {
  ServingState state({}, kMiB * kMiB);
  Listener listener(AddressOf(kServingReplica));
  const LookupServer lookups(listener, state, {}, /*threads=*/1);
  FollowCluster(state, world_->store.address(),
                Member::Self(roles::kReplica, listener.address().ToString()),
                {world_->master.lease}, check_in);
}

bool Cluster::IsAlive(Incarnation server) const {
  return process(HostOf(server)) != nullptr && IncarnationOf(*process(HostOf(server))) == server;
}

void Cluster::Kill(Host host, std::optional<Seconds> restart_after) {
  if (process(host) == nullptr) return;
  Kernel::Kill(*std::exchange(processes_[host], nullptr));
  if (restart_after) Later(*restart_after, [this, host] { Start(host); });
}

void Cluster::Pause(Host host, std::optional<Seconds> time) {
  Process* const paused = process(host);
  if (paused == nullptr) return;
  ++paused->pauses;
  if (!time) return;
  Later(*time, [paused] {
    if (!paused->is_killed() && --paused->pauses == 0) paused->resumed.WakeAll();
  });
}

void Cluster::Isolate(const std::set<Host>& hosts, std::optional<Seconds> time) {
  const auto for_each_link = [this, hosts](void (Network::*change)(Host, Host)) {
    for (const Host inside : hosts) {
      for (Host outside = 0; outside <= kStoreHost; ++outside) {
        if (hosts.contains(outside)) continue;
        (world_->network.*change)(inside, outside);
        (world_->network.*change)(outside, inside);
      }
    }
  };
  for_each_link(&Network::Block);
  if (time) Later(*time, [for_each_link] { for_each_link(&Network::Unblock); });
}

void Cluster::Later(Seconds time, std::function<void()> action) {
  ++faults_;
  world_->kernel.Later(time, [this, action = std::move(action)] {
    --faults_;
    action();
  });
}

void Cluster::RunFor(Seconds time) {
  for (const Clock::time_point end = After(Clock::now(), time); Clock::now() < end;) {
    world_->kernel.RunFor(std::min<Seconds>(kStep, end - Clock::now() + Clock::duration(1)));
    world_->store.Change([](MemoryStore& /*only_its_leases*/) {});
    if (const std::string loss = world_->store.roster().FinalLoss(); !loss.empty()) {
      if (!world_->has_checkpoints() || world_->has_damaged_files)
        throw Excused{"a shard with no whole checkpoint"};
      throw Violation(Symptom::kLostUpdate, loss);
    }
    if (violation_) throw Violation(*violation_);
  }
}

void Cluster::RunUntil(const std::function<bool()>& condition, const char* awaited) {
  for (const Clock::time_point start = Clock::now(); !condition(); RunFor(kStep)) {
    // No process may have had a whole backup of its keys.
    if (Since(start) > 30 * kLease && world_->store.is_stale()) throw Excused{"etcd's latest keys"};
    if (Since(start) > 200 * kLease)
      throw Violation(Symptom::kNoProgress, fmt::format("it waits for ever for {}", awaited));
  }
}

void Cluster::Observe(const Roster& before, const Roster& after) {
  if (is_over_) return;
  if (after.went_back) violation_ = {Symptom::kLostUpdate, "the placement has gone back"};
  if (after.checkpoints.prepared && !before.checkpoints.prepared) {
    Note("(rewinds)");
  } else if (after.checkpoints.latest != before.checkpoints.latest) {
    Note("(checkpoints)");
  }
  if (after.master() &&
      after.seat(keys::kMasterSeat).tenure != before.seat(keys::kMasterSeat).tenure)
    Note("(elections of a master)");
  if (after.placed_at == before.placed_at) return;
  if (GetLogLevel() <= LogLevel::kInfo) WriteLog(LogLevel::kInfo, Describe(*after.placement));

  for (size_t shard = 0; before.placement && shard < before.placement->chains.size(); ++shard) {
    const std::optional<Copy>& absentee = before.placement->chains[shard].absentee;
    const Chain& chain = after.placement->chains[shard];
    if (!absentee || chain.absentee) continue;
    ++world_->tally[chain.HasMember(absentee->server) ? "(absentees that resumed)"
                                                      : "(absentees that were given up)"];
  }
  const std::optional<ShardId> lost = after.placement->FirstLost();
  if (!lost || !after.used || !before.placement || before.placement->restoring()) return;
  for (const Copy& copy : before.placement->chains[Number(*lost)].members) {
    if (IsAlive(copy.server))
      violation_ = {Symptom::kShardGivenUp, "a shard was given up while a copy was alive"};
  }
}

bool Cluster::IsRepairing() const {
  const Roster& roster = world_->store.roster();
  const auto is_whole = [&](const Chain& chain) {
    return !chain.moving() && !chain.restoring &&
           chain.members.size() >= roster.settings.value().copies() &&
           std::ranges::all_of(chain.members, [&](const Copy& copy) {
             return IsAlive(copy.server) && roster.IndexOf(copy.server);
           });
  };
  return !roster.placement || roster.placement->nodes.size() < roster.settings.value().servers ||
         !std::ranges::all_of(roster.placement->chains, is_whole);
}

void Cluster::RunClient(const std::function<void(const Workload::CheckIn&)>& program) {
  const auto is_done = std::make_shared<bool>(false);
  Start(world_->kernel.NewProcess(kPusher), [=](const Workload::CheckIn& check_in) {
    program(check_in);
    *is_done = true;
  });
  RunUntil([&] { return *is_done; }, "a client");
}

void Cluster::Settle() {
  workload_->is_closing = true;
  RunUntil([this] { return !has_faults() && !IsRepairing() && workload_->IsDone(); },
           "all to settle after the faults have stopped");
}

void Cluster::Audit(bool compares_copies) {
  RunClient([=, this](const auto& check_in) { workload_->Audit(check_in, compares_copies); });
}

void Cluster::Note(const std::string& what, std::optional<Host> host) const {
  if (is_over_) return;
  ++world_->tally[what];
  Log(LogLevel::kInfo, "{}{}", what, host ? fmt::format(" (host {})", *host) : "");
}

}  // namespace gradwell::sim
