#include "cli/cluster_flags.h"
#include "cli/spill_flag.h"

#include "base/fail.h"
#include "checkpoint/choice.h"
#include "cli/security_flags.h"
#include "launch/local_servers.h"
#include "membership/cluster_address.h"

namespace gradwell {
namespace {

constexpr uint32_t kMaxLocalProcesses = 256;

void AddMembershipFlags(Flags& flags, MembershipOptions& options) {
  flags.Duration(
      "--lease TIME", Seconds(1),
      [&](Seconds time) { options.lease = std::chrono::ceil<std::chrono::seconds>(time); },
      fmt::format("How long a silent process keeps its place (default: the first master's, or {}s)",
                  kDefaultLease.count()));
  flags.Duration(
      "--store-timeout TIME", Seconds(0.01), [&](Seconds time) { options.store_timeout = time; },
      fmt::format("How long to give one etcd member before trying the next (default: {}s)",
                  options.store_timeout.count()));
}

void AddCheckpointFlags(Flags& flags, CheckpointOptions& options) {
  flags.Value(
      "--checkpoint-dir DIR",
      [&](const std::string& path) { options.directory = CheckpointDirectoryPath(path); },
      "Where to keep checkpoints, on a file system that all servers and masters share. If it holds "
      "any, the cluster resumes from the newest");
  flags.Duration(
      "--checkpoint-every TIME", Seconds(0.01), [&](Seconds time) { options.every = time; },
      fmt::format("From the end of one to the start of the next (default: {}m)",
                  CheckpointSettings().every_seconds / 60));
  flags.Count(
      "--keep-checkpoints N", options.keep, 1, 1'000'000,
      fmt::format("How many of the newest to keep (default: {})", CheckpointSettings().keep));
  flags.Value(
      "--restore CHECKPOINT",
      [&](const std::string& path) { options.restore = CheckpointPath(path); },
      "Start from this checkpoint, or from the newest in this directory");
}

void AddListenFlag(Flags& flags, std::optional<Address>& listen, const std::string& help) {
  flags.Value(
      "--listen HOST:PORT", [&](const std::string& text) { listen = Address::Parse(text); }, help);
}

void AddHttpFlag(Flags& flags, std::optional<Address>& http, const std::string& help) {
  flags.Value(
      "--http HOST:PORT", [&](const std::string& text) { http = Address::Parse(text); }, help);
}

void AddAdvertiseFlag(Flags& flags, std::optional<std::string>& advertise) {
  flags.Value(
      "--advertise HOST",
      [&](const std::string& host) {
        advertise = Address::Parse(Address{host, 1}.ToString()).host;
        if (host.find(':') != std::string::npos && host.find(':') == host.rfind(':'))
          Fail("give a host with no port");
      },
      "Where others are to reach this machine (default: the address that reaches the store)");
}

}  // namespace

void AddClusterFlag(Flags& flags, std::string& address) {
  address = InheritedClusterAddress();
  flags.Text("--cluster ADDRESS", address,
             "etcd://HOST:PORT/NAME, or gradwell://HOST:PORT (default: GRADWELL_CLUSTER)");
  AddSecurityFlags(flags);
}

void RequireStore(const std::string& address) {
  if (address.empty()) Fail("give --cluster, or set {}", kClusterVariable);
  if (!FixedServersOf(address).empty())
    Fail("this command needs a store, and {} has none", address);
}

ClusterStore LookInto(const std::string& address, Waiter& waiter) {
  return {address, ClusterStore::IfAbsent::kBeEmpty, kDefaultStoreTimeout, Credentials::Inherited(),
          waiter};
}

DaemonFlags::DaemonFlags(Flags& flags) {
  AddClusterFlag(flags, cluster);
  AddListenFlag(flags, endpoint.listen,
                "Where to listen (default: the address that reaches the store, or else loopback, "
                "on a port that the system chooses)");
  AddAdvertiseFlag(flags, endpoint.advertise);
  AddHttpFlag(flags, endpoint.http,
              "Where to serve HTTP (default: beside --listen, on a port that the system chooses)");
  AddMembershipFlags(flags, membership);
}

void AddMasterFlags(Flags& flags, MasterOptions& options) {
  flags.Count("--shards N", options.shards, 1, kMaxShardCount,
              fmt::format("Shards in a new cluster (default: {})", kDefaultShardCount));
  flags.Count("--replicas N", options.replicas, 1, kMaxReplicas,
              "Copies of each shard in a new cluster (default: 2, or 1 while there is one server)");
  flags.Duration(
      "--failover-after TIME", Seconds(0.2), [&](Seconds time) { options.failover = time; },
      "How long a server of a new cluster may be silent before the other copies go on without it, "
      "up to the lease (default: 1s, or a fifth of a lease above 5s)");
  flags.Duration(
      "--lost-after TIME", Seconds(1), [&](Seconds time) { options.placer.lost_after = time; },
      fmt::format(
          "How long a shard's last copy may be silent before it counts as lost (default: {}s)",
          options.placer.lost_after.count()));
  flags.Duration(
      "--task-timeout TIME", Seconds(0.2), [&](Seconds time) { options.queue.task_timeout = time; },
      fmt::format("How long a trainer may spend on one batch before its task is granted again "
                  "(default: {}s)",
                  options.queue.task_timeout.count()));
  AddCheckpointFlags(flags, options.checkpoints);
}

LauncherFlags::LauncherFlags(Flags& flags) {
  flags.Count("--servers N", servers_, 1, kMaxLocalProcesses,
              "Servers to start (default: one for each replica, so 2; none with --cluster)");
  flags.ByteSize(
      "--memory-limit SIZE", options_.memory_limit_bytes,
      "Most memory for each server's parameters, such as 16G (default: the servers share "
      "half of the machine's)");
  AddSpillFlag(flags, options_.spill_directory);
  flags.Count("--trainers N", trainers_, 1, kMaxLocalProcesses, "Trainers to start (default: 1)");
  flags.Count("--masters N", masters_, 1, kMaxLocalProcesses,
              "Masters to start with the servers; all but one stand by (default: 1)");
  flags.Text(
      "--cluster ADDRESS", cluster_,
      "The cluster to join or, with --servers, to start (default: GRADWELL_CLUSTER, or a new one)");
  AddListenFlag(
      flags, listen_,
      "Where a new cluster's store listens (default: loopback, on a port that the system chooses)");
  AddAdvertiseFlag(flags, options_.advertise);
  AddHttpFlag(flags, options_.http,
              "Where the master serves the dashboard (default: beside its other port)");
  AddMasterFlags(flags, options_.master);
  flags.Duration(
      "--last-checkpoint-timeout TIME", Seconds(0.01),
      [this](Seconds time) { options_.last_checkpoint_timeout = time; },
      "How long the last checkpoint may go with no shard written before the run fails (default: "
      "60s, or 10m at the end of a dataset)");
  AddMembershipFlags(flags, membership_);
  flags.Count("--max-restarts N", options_.max_restarts, 0, UINT32_MAX,
              fmt::format("For one process in a row, while no task gets done (default: {}, or 1 "
                          "for a trainer that fails before its first batch)",
                          RestartPolicy::kDefaultLimit));
  flags.Duration(
      "--grace TIME", Seconds(0), [this](Seconds time) { options_.grace = time; },
      fmt::format("How long trainers get to exit when this is stopped (default: {}s)",
                  kDefaultGrace.count()));
  AddSecurityFlags(flags);
}

bool LauncherFlags::starts_daemons() const {
  const MasterOptions& master = options_.master;
  return servers_ || masters_ || listen_ || options_.http || master.shards || master.replicas ||
         master.checkpoints.any() || options_.memory_limit_bytes != 0 ||
         !options_.spill_directory.empty();
}

uint32_t LauncherFlags::CountServers(uint32_t least_by_default) const {
  if (servers_) return *servers_;
  // Each server needs a shard, and a checkpoint brings its own number of those.
  MasterOptions master = {.shards = options_.master.shards,
                          .checkpoints = options_.master.checkpoints};
  if (master.checkpoints.any()) master.AdoptOrigin();
  return DefaultServerCount(options_.master.replicas.value_or(0), master.shards.value_or(0),
                            least_by_default);
}

LocalClusterOptions LauncherFlags::Resolve() const {
  LocalClusterOptions options = options_;
  options.master.lease = membership_.lease;
  options.store_timeout = membership_.store_timeout;
  const CheckpointOptions& checkpoints = options.master.checkpoints;
  if ((checkpoints.every || checkpoints.keep) && checkpoints.directory.empty())
    Fail("--checkpoint-every and --keep-checkpoints need --checkpoint-dir");
  options.address = cluster_.empty() && !starts_daemons() ? InheritedClusterAddress() : cluster_;
  if (!options.address.empty()) {
    if (!FixedServersOf(options.address).empty() && starts_daemons()) {
      Fail(
          "--servers, --masters, --shards, --listen, --http, --memory-limit, --spill-dir and "
          "checkpoints are for a cluster that this command starts, so they do not go with "
          "static://");
    }
    if (listen_) Fail("--listen is for a new embedded store, so it does not go with --cluster");
    if (!starts_daemons()) return options;
    if (!servers_) {
      Fail(
          "with --cluster, --masters, --http, --shards, --replicas, --memory-limit, "
          "--spill-dir, --checkpoint-dir and --restore need --servers");
    }
  }
  options.listen = listen_.value_or(options.listen);
  if (IsWildcard(options.listen.host)) {
    Fail("--listen becomes the cluster's address, so give one of this machine's own");
  }
  options.servers = CountServers();
  if (options.memory_limit_bytes == 0)
    options.memory_limit_bytes = MemoryLimitBesideTrainers(options.servers);
  options.masters = masters_.value_or(1);
  options.master.servers = options.servers;
  options.master.ToSettings();
  return options;
}

LocalClusterOptions LauncherFlags::Resolve(const SlurmStep& step) const {
  // With a cluster that others run, the tasks need nothing of each other.
  if (!starts_daemons() && !(cluster_ + InheritedClusterAddress()).empty()) return Resolve();
  LauncherFlags whole = *this;
  whole.servers_ = CountServers(static_cast<uint32_t>(step.nodes.size()));
  LocalClusterOptions options = whole.Resolve();
  options.team = step.team;
  if (const uint32_t on_node = step.ServersOnNode(options.servers);
      on_node > 0 && options_.memory_limit_bytes == 0)
    options.memory_limit_bytes = MemoryLimitBesideTrainers(on_node);
  options.servers = step.ServersOfTask(options.servers);
  if (!step.team.is_leader()) options.masters = 0;
  if (!options.address.empty()) return options;

  const Address store = listen_.value_or(step.StoreAddress());
  if (store.port == 0) Fail("under Slurm, --listen needs a port that all tasks know");
  if (!listen_ && !options.advertise) options.advertise = step.OutwardHost();
  if (!step.team.is_leader()) {
    options.address = StoreAddress::OfEmbedded(store);
    return options;
  }
  if (!listen_ && step.node != 0)
    Fail("task 0 is not on the first node (give --cluster, or --listen)");
  options.listen = store;
  options.store_host = store.host;
  if (!listen_ && step.nodes.size() > 1) {
    options.listen.host =
        options.advertise.value().find(':') == std::string::npos ? "0.0.0.0" : "::";
  }
  return options;
}

}  // namespace gradwell
