#include "simulator/faults.h"

#include <algorithm>

#include "records/keys.h"

namespace gradwell::sim {
namespace {

// Each kind of fault returns its name, or null if it was not possible.
class PassingFaults {
 public:
  explicit PassingFaults(Cluster& cluster) : cluster_(&cluster), world_(&cluster.world()) {}

  void InjectOne() {
    static const std::vector<std::pair<uint64_t, const char* (PassingFaults::*)()>> weights = {
        {7, &PassingFaults::Crash},     {4, &PassingFaults::Pause},
        {4, &PassingFaults::Partition}, {2, &PassingFaults::Isolate},
        {3, &PassingFaults::LoseLease}, {6, &PassingFaults::Cut},
        {3, &PassingFaults::Delay},     {2, &PassingFaults::StopStore},
        {2, &PassingFaults::Resize},    {1, &PassingFaults::CutPower},
        {1, &PassingFaults::StickDisk}, {2, &PassingFaults::DropAtPort},
        {2, &PassingFaults::Terminate}, {1, &PassingFaults::Damage},
        {3, &PassingFaults::Depose},    {3, &PassingFaults::SpoilRead}};
    const bool repairing = cluster_->IsRepairing();
    host_ = ChooseHost();
    length_ = world_->kernel.Between({}, world_->Chance(2) ? kLease / 2 : 2.5 * kLease);
    for (;;) {
      const auto& [weight, inject] = weights[world_->random.Below(weights.size())];
      if (world_->random.Below(weights[0].first) >= weight) continue;
      const char* kind = (this->*inject)();
      if (kind == nullptr) return;
      cluster_->Note(kind, host_);
      if (repairing) ++world_->tally["(faults during a repair or a move)"];
      return;
    }
  }

 private:
  const Roster& roster() const { return world_->store.roster(); }
  void Undo(std::function<void()> action) const { cluster_->Later(length_, std::move(action)); }

  Host ChooseHost() const {
    const std::vector<Node>& nodes = world_->store.placement().nodes;
    if (nodes.empty() || world_->Chance(2)) return world_->random.Below(kStoreHost);
    return Cluster::HostOf(nodes[world_->random.Below(nodes.size())].incarnation);
  }

  const char* Crash() {
    // The plain pushes of a dead client may or may not have been applied.
    if (cluster_->process(host_) == nullptr || host_ == kPusher) return nullptr;
    const auto survives = [&](const Chain& chain) {
      return std::ranges::any_of(chain.members, [&](const Copy& copy) {
        return Cluster::HostOf(copy.server) != host_ && cluster_->IsAlive(copy.server);
      });
    };
    const bool loses_shard = roster().used && host_ < kFirstMaster &&
                             !std::ranges::all_of(world_->store.placement().chains, survives);
    if (loses_shard && (!world_->has_checkpoints() || world_->Chance(2))) return nullptr;
    cluster_->Kill(host_, length_);
    if (loses_shard) return "crash of a shard's last copy";
    if (host_ == kServingReplica) return "crash of a serving replica";
    if (host_ >= kPusher) return "crash of a client";
    return host_ < kFirstMaster ? "crash of a server" : "crash of a master";
  }

  const char* Terminate() {
    if (host_ >= kFirstMaster || cluster_->process(host_) == nullptr) return nullptr;
    cluster_->process(host_)->state = Process::State::kTerminating;
    return "SIGTERM to a server";
  }

  const char* CutPower() {
    if (roster().checkpoints.latest.empty()) return nullptr;
    for (Host host = 0; host < kPusher; ++host)
      cluster_->Kill(host, world_->kernel.Between({}, length_));
    world_->disk.Reboot(world_->random);
    return "power cut to every server, master and disk";
  }

  const char* Damage() {
    const std::string& latest = roster().checkpoints.latest;
    const std::vector<std::string> names = world_->disk.List(latest);
    if (latest.empty() || names.empty()) return nullptr;
    std::string& bytes =
        world_->disk.ContentsOf(latest + "/" + names[world_->random.Below(names.size())]);
    if (bytes.empty()) return nullptr;
    const size_t place = world_->random.Below(bytes.size());
    bytes[place] ^= 1;
    if (world_->Chance(2)) bytes.resize(place);
    world_->has_damaged_files = true;
    return "damage to a checkpoint";
  }

  const char* Pause() {
    cluster_->Pause(host_, length_);
    return length_ > kLease ? "pause longer than the lease" : "short pause";
  }

  const char* Partition() {
    Host from = host_;
    Host to = world_->Chance(4) ? kStoreHost : ChooseHost();
    if (from == to) return nullptr;
    if (world_->Chance(2)) std::swap(from, to);
    world_->network.Block(from, to);
    Undo([=, world = world_] { world->network.Unblock(from, to); });
    return "one-way partition";
  }

  // The reader can still reach it, so it goes on as a head after it has been replaced.
  const char* Isolate() {
    cluster_->Isolate({host_, kReader}, length_);
    return "partition of a process and the reader from all others";
  }

  // It is replaced while its chain still answers it, and neither it nor the client hears of that.
  const char* Depose() {
    if (host_ >= kFirstMaster) return nullptr;
    const Host client = world_->Chance(2) ? kReader : kPusher;
    for (const auto& link : {std::pair(kFirstMaster, host_),
                             {kFirstMaster + 1, host_},
                             {kStoreHost, host_},
                             {kStoreHost, client}}) {
      world_->network.Block(link.first, link.second);
      Undo([link, world = world_] { world->network.Unblock(link.first, link.second); });
    }
    return "server and client that hear neither the masters nor the store";
  }

  const char* Cut() { return world_->network.CutOne() ? "send broken halfway" : nullptr; }
  const char* Delay() { return world_->network.DelayOne(length_) ? "delay" : nullptr; }

  const char* DropAtPort() {
    if (host_ >= kPusher) return nullptr;
    world_->network.DropAtPort(host_);
    Undo([host = host_, world = world_] { world->network.MendPort(host); });
    return "port that drops packets";
  }

  const char* StickDisk() {
    if (host_ >= kPusher || !world_->has_checkpoints() || !world_->stuck_disks.insert(host_).second)
      return nullptr;
    Undo([host = host_, world = world_] { world->stuck_disks.erase(host); });
    return "stuck disk";
  }

  // It ends the server, which may by then have a shard's last copy.
  const char* SpoilRead() {
    if (host_ >= kFirstMaster || !world_->spills || !world_->has_checkpoints()) return nullptr;
    world_->bad_spill_disks.insert(host_);
    Undo([host = host_, world = world_] { world->bad_spill_disks.erase(host); });
    return "failing read of rows on disk";
  }

  const char* LoseLease() {
    if (roster().seats.empty()) return nullptr;
    const auto chosen = static_cast<ptrdiff_t>(world_->random.Below(roster().seats.size()));
    const Seat seat = std::next(roster().seats.begin(), chosen)->second;
    if (!seat.holder) return nullptr;
    world_->store.Change([&](MemoryStore& store) { store.Revoke(seat.lease); });
    if (seat.holder->address.empty()) return "lost lease of a client";
    host_ = HostOf(seat.holder->address);
    world_->network.Block(host_, kStoreHost);
    Undo([host = host_, world = world_] { world->network.Unblock(host, kStoreHost); });
    return host_ < kFirstMaster ? "lost lease of a server" : "lost lease of a master";
  }

  const char* StopStore() {
    const bool goes_back = world_->store.GoBack();
    const bool is_full = !goes_back && world_->Chance(3);
    int& count = is_full ? world_->store.times_full : world_->store.outages;
    ++count;
    Undo([&count] { --count; });
    if (goes_back) return "restore of etcd from a snapshot";
    return is_full ? "full store" : "outage of the store";
  }

  const char* Resize() {
    // A memory limit is set for this many.
    if (world_->memory_limit || !roster().settings || world_->store.is_stale()) return nullptr;
    Settings settings = *roster().settings;
    const uint32_t count = 1 + world_->random.Below(std::min(kFirstMaster, settings.shards));
    if (std::exchange(settings.servers, count) == count) return nullptr;
    world_->store.Put(keys::kSettings, Encode(settings));
    return "resize";
  }

  Cluster* cluster_;
  World* world_;
  // For the next fault.
  Host host_ = 0;
  Seconds length_{};
};

}  // namespace

void RunWithPassingFaults(Cluster& cluster, Seconds time) {
  const Kernel& kernel = cluster.world().kernel;
  PassingFaults faults(cluster);
  cluster.world().store.GoBack();
  const Seconds longest_gap = kernel.Between(0.2 * kLease, kLease);
  for (const Clock::time_point start = Clock::now(); Since(start) < time; faults.InjectOne())
    cluster.RunFor(kernel.Between({}, longest_gap));
}

}  // namespace gradwell::sim
