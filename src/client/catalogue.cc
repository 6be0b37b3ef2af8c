#include "client/catalogue.h"

#include "base/fail.h"
#include "base/log.h"
#include "membership/keys.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

// Adds the part at every holder of the parameter but the catalogue shard.
void AddAtOtherHolders(Plan& plan, const PlannedPart& part) {
  for (const ShardId shard : HoldersOf(*part.target.spec, plan.shard_count())) {
    if (shard != kCatalogueShard) plan.Add(shard, part);
  }
}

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

std::shared_ptr<KnownParameter> FindByKey(Call& call, ParameterKey key) {
  call.plan().Add(kCatalogueShard, {wire::DESCRIBE, {.key = key}});
  call.Run();
  if (!call.description()) return nullptr;
  auto found = std::make_shared<KnownParameter>(wire::Decode(call.description()->spec()),
                                                Term{call.description()->term()}, /*sealed=*/true);
  AddAtOtherHolders(call.plan(), {wire::SEAL, {&found->spec, key, found->creator}});
  call.RunChore();
  return found;
}

// Revisions start again in a new store, and a restored shard remembers the terms of the old one.
Term TermOf(Generation generation, Revision tenure) {
  constexpr int kRevisionBits = 40;
  return Term{(Number(generation) << kRevisionBits) + static_cast<uint64_t>(tenure)};
}

}  // namespace

std::shared_ptr<KnownParameter> FindParameter(Call& call, std::string_view name) {
  std::shared_ptr<KnownParameter> found = FindByKey(call, KeyOf(name));
  if (found && found->spec.name != name) {
    Fail("the names {} and {} have the same hash: rename one", Quoted(name),
         Quoted(found->spec.name));
  }
  return found;
}

std::map<std::string, std::shared_ptr<KnownParameter>> ListParameters(Call& call) {
  std::map<std::string, std::shared_ptr<KnownParameter>> all;
  wire::IdPage page{};
  uint64_t first = 0;
  do {
    call.plan().Add(kCatalogueShard, {.action = wire::LIST_PARAMETERS,
                                      .target = {.key = ParameterKey{first}},
                                      .answer = BytesOf(page)});
    call.Run();
    for (const uint64_t key :
         std::span(page.ids).first(std::min<size_t>(page.size, page.ids.size()))) {
      if (const std::shared_ptr<KnownParameter> found = FindByKey(call, ParameterKey{key}))
        all[found->spec.name] = found;
      first = key + 1;
      call.waiter().Renew();
    }
  } while (page.page_count > 1);
  return all;
}

bool IsInitialized(Call& call, std::string_view group) {
  uint64_t committed = 0;
  call.plan().Add(kCatalogueShard, {.action = wire::HAS_COMMITTED,
                                    .target = {.key = KeyOf(group)},
                                    .answer = BytesOf(committed)});
  call.Run();
  return committed != 0;
}

// Looks again whenever a turn ends, which it does even if its trainer dies just after committing.
void WaitUntilInitialized(ClientCore& core, Call& call, std::string_view group) {
  const Waiter::Subject subject = [&] {
    return fmt::format("the selected trainer to initialise {}", Quoted(group));
  };
  if (core.fixed_cluster() == nullptr) {
    for (const Membership& membership = core.membership();;) {
      const std::shared_ptr<const Roster> seen = membership.roster();
      if (IsInitialized(call, group)) return;
      membership.AwaitChange(*seen, call.waiter(), subject);
    }
  }
  wire::TurnRequest request;
  request.set_wait_for_ended(0);
  do {
    wire::TurnGrant grant;
    AskForTurn(*core.fixed_cluster(), request, grant, call.waiter(), subject);
    request.set_wait_for_ended(grant.ended() + 1);
  } while (!IsInitialized(call, group));
}

Turn::Turn(ClientCore& core, Call& call) : core_(&core) {
  const Waiter::Subject subject = [] {
    return "another trainer to finish initialising parameters";
  };
  if (FixedCluster* fixed = core.fixed_cluster()) {
    wire::TurnGrant grant;
    stream_ = AskForTurn(*fixed, {}, grant, call.waiter(), subject);
    term_ = Term{grant.term()};
  } else {
    claim_.emplace(core.membership().AwaitClaim(keys::kInitialiserSeat, call.waiter(), subject));
    term_ = TermOf(core.cluster().routing()->generation, claim_->tenure());
  }
  core.cluster().RelyOnState(call.waiter());
  call.plan().Add(kCatalogueShard, {wire::FENCE, {.term = term_}});
  call.RunChore();
}

Turn::~Turn() {
  if (core_->forked()) return;
  try {
    if (!committing_ && !created_.empty()) Discard();
  } catch (...) {
    Log(LogLevel::kDebug, "unfinished parameters keep their memory until they are created again");
  }
  // Closing is not enough while a forked child holds the socket too.
  if (stream_) stream_->socket().Shutdown();
}

void Turn::Discard() {
  Call call(*core_);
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
  return found == created_.end() || name == half_created_ ? nullptr : found->second;
}

std::shared_ptr<KnownParameter> Turn::Create(Call& call, const Spec& spec, Bytes initial) {
  CheckWhole();
  auto created = created_[spec.name] =
      std::make_shared<KnownParameter>(spec, term_, /*sealed=*/false);
  half_created_ = spec.name;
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
  half_created_.clear();
  return created;
}

void Turn::CheckWhole() const {
  if (half_created_.empty()) return;
  Fail<Error>("creating {} failed, so its whole group is discarded (initialise it again)",
              Quoted(half_created_));
}

void Turn::Finish(Call& call, std::string_view group) {
  CheckWhole();
  committing_ = true;
  const ParameterKey key = group.empty() ? ParameterKey{} : KeyOf(group);
  call.plan().Add(kCatalogueShard, {wire::COMMIT, {.key = key, .term = term_}});
  call.Run();
  for (const auto& [name, created] : created_) {
    AddAtOtherHolders(call.plan(), {wire::SEAL, created->target()});
    created->term = Term::kNone;
    core_->ledger().NoteParameter(name, term_);
  }
  call.RunChore();
}

}  // namespace gradwell
