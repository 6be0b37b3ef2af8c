#include "simulator/faults.h"
#include "records/keys.h"

#include <algorithm>
#include <utility>

namespace gradwell::sim {
namespace {

class PassingFaults {
 public:
  explicit PassingFaults(Cluster& cluster) : cluster_(&cluster), world_(&cluster.world()) {}

  void InjectOne() {
    const bool repairing = cluster_->IsRepairing();
    const char* kind = ChooseFault();
    if (kind == nullptr) return;
    cluster_->Note(kind);
    if (repairing) cluster_->Note("(of those, during a repair or a move)");
  }

 private:
  Host ChooseHost() {
    const std::vector<Host> serving = world_->store.ServingHosts();
    if (serving.empty() || world_->Chance(2)) return world_->random.Below(kStoreHost);
    return serving[world_->random.Below(serving.size())];
  }
  Tick ChooseLength() {
    return 1 + world_->random.Below(world_->Chance(2) ? kLeaseTicks / 2 : 5 * kLeaseTicks / 2);
  }

  void Kill(Host host) {
    if (!cluster_->process(host)) return;
    cluster_->Kill(host);
    cluster_->Later(ChooseLength(), [cluster = cluster_, host] { cluster->Start(host); });
  }

  // Each returns the kind of fault, or null if it was not possible.
  const char* Crash() {
    const Host host = ChooseHost();
    // The plain pushes of a dead client may or may not have been applied.
    if (!cluster_->process(host) || (host >= kFirstClient && host < kFirstTrainer)) return nullptr;
    const Incarnation victim = cluster_->process(host)->self();
    const auto survives = [&](const Chain& chain) {
      return std::any_of(chain.members.begin(), chain.members.end(), [&](const Copy& copy) {
        return copy.server != victim && cluster_->IsAlive(copy.server);
      });
    };
    const std::vector<Chain>& chains = world_->store.placement().chains;
    const bool loses_shard = world_->store.roster()->used && host < kFirstMaster &&
                             !std::all_of(chains.begin(), chains.end(), survives);
    if (loses_shard && world_->store.roster()->checkpoints.latest.empty()) return nullptr;
    Kill(host);
    if (loses_shard) return "crash of a shard's last copy";
    return host < kFirstMaster   ? "crash of a server"
           : host < kFirstClient ? "crash of a master"
                                 : "crash of a trainer";
  }

  const char* Terminate() {
    const Host host = ChooseHost();
    return host < kFirstMaster && cluster_->Terminate(host) ? "SIGTERM to a server" : nullptr;
  }

  const char* CutPower() {
    if (world_->store.roster()->checkpoints.latest.empty()) return nullptr;
    for (Host host = 0; host < kFirstClient; ++host) Kill(host);
    world_->disk.Reboot(world_->random);
    return "power cut to every server, master and disk";
  }

  const char* Pause() {
    const Tick length = ChooseLength();
    cluster_->Pause(ChooseHost(), world_->now + length);
    cluster_->Later(length, [] {});
    return length > kLeaseTicks ? "pause longer than the lease" : "short pause";
  }

  const char* Partition() {
    Host from = ChooseHost();
    Host to = world_->Chance(4) ? kStoreHost : ChooseHost();
    if (from == to) return nullptr;
    if (world_->Chance(2)) std::swap(from, to);
    world_->network.Block(from, to);
    cluster_->Later(ChooseLength(), [=, world = world_] { world->network.Unblock(from, to); });
    return "one-way partition";
  }

  const char* DropAtPort() {
    const Host host = world_->random.Below(kFirstClient);
    world_->network.DropAtPort(host);
    cluster_->Later(ChooseLength(), [=, world = world_] { world->network.MendPort(host); });
    return "port that drops packets";
  }

  const char* StickDisk() {
    const Host host = world_->random.Below(kFirstClient);
    if (!world_->has_checkpoints || !world_->stuck_disks.insert(host).second) return nullptr;
    cluster_->Later(ChooseLength(), [=, world = world_] { world->stuck_disks.erase(host); });
    return "stuck disk";
  }

  // Its clients can still reach it, so it goes on as a head after it has been replaced.
  const char* LoseLease() {
    const std::shared_ptr<const Roster> roster = world_->store.roster();
    if (roster->seats.empty()) return nullptr;
    const auto chosen = static_cast<ptrdiff_t>(world_->random.Below(roster->seats.size()));
    const Seat& seat = std::next(roster->seats.begin(), chosen)->second;
    if (!seat.holder) return nullptr;
    const Host host = HostOf(seat.holder->incarnation);
    world_->store.Perform(RevokeLease{seat.lease});
    world_->network.Block(host, kStoreHost);
    cluster_->Later(ChooseLength(),
                    [=, world = world_] { world->network.Unblock(host, kStoreHost); });
    return host < kFirstMaster ? "false suspicion of a server" : "lost lease of a master";
  }

  const char* StopStore() {
    const Tick length = ChooseLength();
    world_->store_down_until = world_->now + length;
    cluster_->Later(length, [] {});
    return "outage of the store";
  }

  const char* Resize() {
    if (world_->memory_limit) return nullptr;  // The limit is set for this many.
    Settings settings = world_->store.roster()->settings.value();
    const uint32_t count = 1 + world_->random.Below(kServerHosts);
    if (std::exchange(settings.servers, count) == count) return nullptr;
    world_->store.Perform(Transaction{.puts = {{keys::kSettings, Encode(settings)}}});
    return cluster_->IsRepairing() ? "resize that moves shards" : "resize";
  }

  const char* ChooseFault() {
    const uint64_t choice = world_->random.Below(38);
    if (choice < 7) return Crash();
    if (choice < 11) return Pause();
    if (choice < 15) return Partition();
    if (choice < 20) return LoseLease();
    if (choice < 26) return world_->network.CutOne() ? "send broken halfway" : nullptr;
    if (choice < 29) return world_->network.DelayOne(ChooseLength()) ? "delay" : nullptr;
    if (choice == 32) return CutPower();
    if (choice == 33) return StickDisk();
    if (choice > 35) return Terminate();
    if (choice > 33) return DropAtPort();
    return choice < 30 ? StopStore() : Resize();
  }

  Cluster* cluster_;
  World* world_;
};

}  // namespace

void RunWithPassingFaults(Cluster& cluster, Tick ticks) {
  World& world = cluster.world();
  PassingFaults faults(cluster);
  const uint64_t rarity = 2 + world.random.Below(8);
  for (const Tick end = world.now + ticks; world.now < end;) {
    cluster.Step();
    if (world.Chance(rarity)) faults.InjectOne();
  }
}

}  // namespace gradwell::sim
