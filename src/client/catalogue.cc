#include "client/catalogue.h"

#include "base/fail.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

// Adds the part at every holder of the parameter but the catalogue shard.
void AddAtOtherHolders(Plan& plan, const PlannedPart& part) {
  for (const ShardId shard : HoldersOf(*part.target.spec, plan.shard_count())) {
    if (shard != kCatalogueShard) plan.Add(shard, part);
  }
}

}  // namespace

std::shared_ptr<KnownParameter> FindParameter(Call& call, std::string_view name) {
  call.plan().Add(kCatalogueShard, {wire::DESCRIBE, {.key = KeyOf(name)}});
  call.Run();
  if (!call.description()) return nullptr;
  const Term creator{call.description()->term()};
  auto found =
      std::make_shared<KnownParameter>(wire::Decode(call.description()->spec()), Term::kNone);
  if (found->spec.name != name) {
    Fail("the names {} and {} have the same hash: rename one", Quoted(name),
         Quoted(found->spec.name));
  }
  AddAtOtherHolders(call.plan(), {wire::SEAL, {&found->spec, found->key, creator}});
  call.Run();
  return found;
}

std::optional<Turn> Turn::Take(Cluster& cluster, Waiter& waiter, std::string_view group,
                               bool only_wait) {
  wire::TurnRequest request;
  request.set_group(std::string(group));
  request.set_only_wait(only_wait);
  const Waiter::Subject subject = [&]() -> std::string {
    if (only_wait) return fmt::format("the selected trainer to initialise {}", Quoted(group));
    return "another trainer to finish initialising parameters";
  };
  for (;; waiter.BackOff(subject)) {
    FrameStream stream = cluster.DialForTurn(request, waiter);
    wire::TurnGrant grant;
    try {
      stream.Receive(grant, waiter, subject);
    } catch (const Disconnected&) {
      continue;
    }
    if (Term{grant.term()} == Term::kNone) return std::nullopt;
    return Turn(std::move(stream), Term{grant.term()}, group);
  }
}

std::shared_ptr<KnownParameter> Turn::Created(std::string_view name) const {
  const auto found = created_.find(name);
  return found == created_.end() ? nullptr : found->second;
}

std::shared_ptr<KnownParameter> Turn::Create(Call& call, const Spec& spec, Bytes initial) {
  auto created = std::make_shared<KnownParameter>(spec, term_);
  const PlannedPart declare = {wire::DECLARE, created->target()};
  call.plan().Add(kCatalogueShard, declare);
  call.Run();
  try {
    AddAtOtherHolders(call.plan(), declare);
    call.Run();
  } catch (const Superseded&) {
    // A later term would have gone to the catalogue shard first. If that still takes ours, then the
    // parameter is from before the catalogue's server restarted.
    call.plan().Add(kCatalogueShard, declare);
    call.Run();
    Fail<DataLoss>(
        "some servers hold {}, but server 0 has restarted and lost it (restart every server)",
        Quoted(spec.name));
  }
  if (!spec.is_table) {
    call.plan().WriteBlocks(created->target(), wire::ASSIGN, initial);
    call.Run();
  }
  created_[spec.name] = created;
  return created;
}

void Turn::Finish(Call& call) {
  call.plan().Add(kCatalogueShard, {wire::COMMIT, {.term = term_}});
  call.Run();
  for (const auto& [name, created] : created_) {
    AddAtOtherHolders(call.plan(), {wire::SEAL, created->target()});
    created->term = Term::kNone;
  }
  call.Run();
  if (group_.empty()) return;

  const Waiter::Subject subject = [] { return "server 0 to record the initialisation"; };
  for (;; call.waiter().BackOff(subject)) {
    try {
      wire::TurnFinished finished;
      stream_.Send(finished, call.waiter(), subject);
      return stream_.Receive(finished, call.waiter(), subject);
    } catch (const Disconnected&) {
      // The others are waiting for this news, so take another turn only to deliver it.
      stream_.socket().Shutdown();
      std::optional<Turn> again = Take(call.cluster(), call.waiter(), group_, false);
      if (!again) return;
      stream_ = std::move(again->stream_);
    }
  }
}

}  // namespace gradwell
