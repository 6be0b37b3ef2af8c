#include "master/master.h"

#include <algorithm>
#include <atomic>

#include "base/deadline_file_system.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/wall_clock.h"
#include "checkpoint/directory.h"
#include "master/checkpoint_keeper.h"
#include "master/master_probe.h"
#include "master/observer.h"
#include "master/placement_keeper.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// A cluster that starts from a checkpoint counts as used at once, so no shard is founded empty.
void Found(const LeaderStore& store, MasterOptions options, Waiter& waiter) {
  const bool restores = options.AdoptOrigin().has_value();
  const Settings settings = options.ToSettings();
  const CheckpointSettings& checkpoints = settings.checkpoints;
  if (!checkpoints.directory.empty())
    CheckpointDirectory(FileSystem::Local(), checkpoints.directory).Claim(checkpoints.owner);
  const CheckpointRecord record = {.prepared = !restores,
                                   .start = restores ? "" : options.DescribeStart()};
  Transaction founding = {
      .puts = {{keys::kSettings, Encode(settings)}, {keys::kCheckpoints, Encode(record)}}};
  if (restores) founding.puts.push_back({keys::kUsed, "true"});
  store.Commit(std::move(founding), waiter);
}

Settings SettleSettings(const LeaderStore& store, const MasterOptions& options, Waiter& waiter) {
  if (!store.reads().Get(keys::kSettings, waiter)) Found(store, options, waiter);
  Settings stored = store.ChangeSettings(
      [&](Settings& settings) { options.checkpoints.ApplyTo(settings.checkpoints); }, waiter);
  const bool may_restore = options.checkpoints.any() && store.membership().roster()->IsDown();
  if (options.shards.value_or(stored.shards) != stored.shards ||
      (!may_restore && (options.servers.value_or(stored.servers) != stored.servers ||
                        options.replicas.value_or(stored.replicas) != stored.replicas))) {
    Log(LogLevel::kWarning,
        "the cluster exists with --servers {} --shards {} --replicas {}; keeping those",
        stored.servers, stored.shards, stored.replicas);
  }
  return stored;
}

// One period of leadership. Ends by throwing Deposed.
void Lead(const LeaderStore& store, const Claim& claim, Listener& listener, MasterOptions options,
          Monitor& monitor, const std::function<void()>& check_interrupt) {
  const Membership& membership = store.membership();
  Waiter waiter(std::nullopt, check_interrupt);
  const double elected = SecondsSince1970();
  const Settings settings = SettleSettings(store, options, waiter);
  options.queue.ends_with_checkpoint = !settings.checkpoints.directory.empty();
  ServerWatch watch(claim.tenure(), membership.credentials());
  std::atomic<bool> is_cut_off = false;
  const Worker placement_keeper([&](const StopSignal& stop) {
    KeepPlacement(membership, claim, options, watch, is_cut_off, stop);
  });
  const auto why_unfit = [&]() -> std::string {
    if (is_cut_off) return "it can reach no server";
    return DeadlineFileSystem::IsStuck() ? "the checkpoint directory does not answer it" : "";
  };
  const std::optional<Entry> stored = store.reads().Get(keys::kCheckpoints, waiter);
  const CheckpointRecord record = stored ? Decode<CheckpointRecord>(*stored) : CheckpointRecord();
  QueueServer server(listener, membership.credentials(), membership.self().id, record.generation,
                     ReadQueues(store.reads(), waiter), options.queue, why_unfit);
  QueueKeeper queues(store, server);
  std::optional<Worker> checkpoint_keeper;
  if (options.queue.ends_with_checkpoint || !record.latest.empty() || !record.prepared) {
    checkpoint_keeper.emplace([&](const StopSignal& stop) {
      KeepCheckpoints({&store, &watch, &queues, &options, settings.checkpoints}, record, stop);
    });
  }
  const std::optional<Entry> timeline = store.reads().Get(keys::kTimeline, waiter);
  Monitor::Term term(monitor, Chronicle(timeline ? Timeline::Parse(timeline->value) : Timeline(),
                                        membership.self().address, elected));
  const Worker observer(
      [&](const StopSignal& stop) { Observe(membership, watch, server, term, stop); });
  Log(LogLevel::kInfo, "leading {} from {}", membership.address(), membership.self().address);

  const Clock::time_point start = Clock::now();
  for (Clock::time_point last_write = start; !claim.superseded();) {
    check_interrupt();
    // Often at first, so that a short run shows its progress. Later seldom, because etcd keeps
    // every version. What is not written is only looked at again by the next master.
    const Seconds interval = std::clamp(Since(start) / 100, Seconds(0.1), Seconds(2));
    if (!server.AwaitUrgentNews(Waiter::kCheckInterval) && Since(last_write) < interval) continue;
    waiter = Waiter(std::nullopt, check_interrupt);
    if (!queues.StoreNews(waiter)) waiter.Pause(Waiter::kCheckInterval, {});
    if (const std::optional<std::string> news = term.TakeNews())
      store.Put(keys::kTimeline, *news, waiter);
    last_write = Clock::now();
  }
  throw Deposed();
}

}  // namespace

void RunMaster(Membership& membership, Listener& listener, const MasterOptions& options,
               Monitor& monitor, const std::function<void()>& check_interrupt) {
  // Later on, what --restore names may well be gone.
  if (!membership.roster()->settings) options.CheckCanStart();
  const Waiter::Subject subject = [&] {
    const std::optional<Member> active = membership.roster()->master();
    return active ? fmt::format("the master at {} to go; standing by", active->address)
                  : "a lease to pass, in case the last master is alive";
  };
  const MasterProbe probe(membership, listener.address());
  const std::function<void()> check_while_leading = [&] {
    check_interrupt();
    probe.CheckOwnPort();
  };
  membership.KeepTrying(check_interrupt, [&] {
    Waiter waiter = Waiter(std::nullopt, check_interrupt).Outspoken();
    membership.CheckToken();
    const Claim claim = membership.AwaitClaim(keys::kMasterSeat, waiter, subject);
    membership.CheckToken();
    try {
      Lead(LeaderStore(membership, claim), claim, listener, options, monitor, check_while_leading);
    } catch (const Deposed&) {
      Log(LogLevel::kWarning, "another master has taken over");
      // The seat may only have been freed so far, and the other is to have it.
      waiter.Silent().Pause(Seconds(1), {});
    }
  });
}

}  // namespace gradwell
