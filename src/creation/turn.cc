#include "creation/turn.h"

#include "base/fail.h"
#include "base/log.h"
#include "calls/find.h"
#include "param/sharding.h"
#include "records/keys.h"

namespace gradwell {
namespace {

FrameStream AskForTurn(FixedCluster& cluster, const wire::TurnRequest& request,
                       wire::TurnGrant& grant, Waiter& waiter, const Waiter::Subject& subject) {
  for (;; waiter.BackOff(subject)) {
    FrameStream stream = cluster.DialForTurn(request, waiter);
    try {
      stream.Receive(grant, waiter, subject);
      return stream;
    } catch (const Disconnected& error) {
      Log(LogLevel::kDebug, "asking for the turn again: {}", error.what());
    }
  }
}

Term TermOf(Generation generation, Revision tenure) {
  return Term{(Number(generation) << kGenerationShift) + static_cast<uint64_t>(tenure)};
}

}  // namespace

// Looks again whenever a turn ends, which it does even if its trainer dies just after committing.
void WaitUntilInitialized(ClusterConnection& connection, Call& call, std::string_view group) {
  const Waiter::Subject subject = [&] {
    return fmt::format("the selected trainer to initialise {}", Quoted(group));
  };
  if (connection.fixed_cluster() == nullptr) {
    for (const Membership& membership = connection.membership();;) {
      const std::shared_ptr<const Roster> seen = membership.roster();
      if (IsDone(call, done_keys::Group(group))) return;
      membership.AwaitChange(*seen, call.waiter(), subject);
    }
  }
  wire::TurnRequest request;
  request.set_wait_for_ended(0);
  do {
    wire::TurnGrant grant;
    AskForTurn(*connection.fixed_cluster(), request, grant, call.waiter(), subject);
    request.set_wait_for_ended(grant.ended() + 1);
  } while (!IsDone(call, done_keys::Group(group)));
}

Turn::Turn(ClusterConnection& connection, Call& call) : connection_(&connection) {
  const Waiter::Subject subject = [] {
    return "another trainer to finish initialising parameters";
  };
  if (FixedCluster* fixed = connection.fixed_cluster()) {
    wire::TurnGrant grant;
    stream_ = AskForTurn(*fixed, {}, grant, call.waiter(), subject);
    term_ = Term{grant.term()};
  } else {
    claim_.emplace(
        connection.membership().AwaitClaim(keys::kInitialiserSeat, call.waiter(), subject));
    term_ = TermOf(connection.cluster().routing()->generation, claim_->tenure());
  }
  connection.cluster().RelyOnState(call.waiter());
  wire::PendingDrop drop{};
  do {
    call.plan().Add(kCatalogueShard, {wire::FENCE, {.term = term_}});
    call.plan().Add(kCatalogueShard, {.action = wire::GET_DROP, .answer = BytesOf(drop)});
    call.RunChore();
  } while (drop.creator != Term::kNone && !FinishDrop(call, drop));
}

// Returns false if a rewind has come since the catalogue was asked.
bool Turn::FinishDrop(Call& call, const wire::PendingDrop& drop) {
  wire::Details& details = call.NewDetails();
  details.set_creator(Number(drop.creator));
  for (uint32_t shard = 0; shard < call.plan().shard_count(); ++shard) {
    if (ShardId{shard} == kCatalogueShard) continue;
    call.plan().Add(ShardId{shard}, {.action = wire::DROP,
                                     .target = {.key = drop.parameter, .term = drop.term},
                                     .details = &details});
  }
  return call.RunFollowUp();
}

// The audit shows whether a rewind has undone the first write, and then the rest is not sent.
void Turn::Drop(Call& call, const Spec& spec, Term creator, std::vector<DoneKey> keys) {
  keys.push_back(done_keys::Dropped(spec.name, creator));
  keys.push_back(done_keys::Dropped(spec.name, Term::kNone));
  wire::Details& details = DetailsWith(call, keys);
  details.set_creator(Number(creator));
  const ParameterKey key = KeyOf(spec.name);
  call.plan().Add(kCatalogueShard,
                  {.action = wire::DROP, .target = {&spec, key, term_}, .details = &details});
  call.Run();
  connection_->openings().NoteDropped(key, creator);
  while (!FinishDrop(call, {key, creator, term_})) IsDone(call, {});
}

void Turn::AddDoneKeys(std::span<const DoneKey> keys) {
  done_keys_.insert(done_keys_.end(), keys.begin(), keys.end());
}

Turn::~Turn() {
  if (connection_->forked()) return;
  try {
    if (!std::holds_alternative<Committing>(state_) && !created_.empty()) Discard();
  } catch (...) {
    Log(LogLevel::kDebug, "unfinished parameters keep their memory until they are created again");
  }
  // Closing is not enough while a forked child holds the socket too.
  if (stream_) stream_->socket().Shutdown();
}

void Turn::Discard() {
  Call call(*connection_);
  call.waiter() = Waiter(Seconds(2));  // An error is waiting to reach the caller.
  for (const auto& [name, created] : created_) {
    const PlannedPart discard = {wire::DISCARD, created->target()};
    call.plan().Add(kCatalogueShard, discard);
    AddAtOtherHolders(call.plan(), discard);
  }
  call.RunChore();
}

std::shared_ptr<KnownParameter> Turn::Created(std::string_view name) const {
  const auto found = created_.find(name);
  const auto* failed = std::get_if<Creating>(&state_);
  return found == created_.end() || (failed != nullptr && failed->name == name) ? nullptr
                                                                                : found->second;
}

std::shared_ptr<KnownParameter> Turn::Create(Call& call, const Spec& spec, Bytes initial) {
  CheckWhole();
  auto created = created_[spec.name] =
      std::make_shared<KnownParameter>(spec, term_, /*sealed=*/false);
  state_ = Creating{spec.name};
  // What an earlier term left is freed first, so that the two need not fit in memory together.
  const PlannedPart discard = {wire::DISCARD, created->target()};
  const PlannedPart declare = {wire::DECLARE, created->target(), /*block=*/1};
  for (const PlannedPart& part : {discard, declare}) call.plan().Add(kCatalogueShard, part);
  call.Run();
  try {
    for (const PlannedPart& part : {discard, declare}) AddAtOtherHolders(call.plan(), part);
    call.Run();
  } catch (const Superseded&) {
    // A later term would have gone to the catalogue shard first. If that still takes ours, then the
    // parameter is from before the catalogue's server restarted.
    call.plan().Add(kCatalogueShard, declare);
    call.Run();
    call.cluster().NoteLoss(kCatalogueShard);
    Fail<DataLoss>(
        "some servers hold {}, but server 0 has restarted and lost it (restart every server)",
        Quoted(spec.name));
  }
  if (!spec.is_table) {
    call.plan().WriteBlocks(created->target(), wire::ASSIGN, initial);
    call.Run();
  }
  const uint64_t drops = connection_->progress().CountCalls(done_keys::DropAction(spec.name));
  done_keys_.push_back(done_keys::CreatedAfterDrops(spec.name, term_, drops));
  state_ = Open();
  return created;
}

void Turn::CheckWhole() const {
  const auto* failed = std::get_if<Creating>(&state_);
  if (failed == nullptr) return;
  Fail<Error>("creating {} failed, so its whole group is discarded (initialise it again)",
              Quoted(failed->name));
}

void Turn::Finish(Call& call) {
  CheckWhole();
  state_ = Committing();
  if (const ScriptProgress& progress = connection_->progress(); progress.shares_run())
    done_keys_.push_back(done_keys::CreatedIn(progress.run(), term_));
  call.plan().Add(kCatalogueShard, {.action = wire::COMMIT,
                                    .target = {.term = term_},
                                    .details = &DetailsWith(call, done_keys_)});
  call.Run();
  for (const auto& [name, created] : created_) {
    AddAtOtherHolders(call.plan(), {wire::SEAL, created->target()});
    created->term = Term::kNone;
    connection_->ledger().NoteParameter(name, term_);
  }
  call.RunChore();
}

}  // namespace gradwell
