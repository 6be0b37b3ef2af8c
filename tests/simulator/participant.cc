#include "simulator/participant.h"

namespace gradwell::sim {
namespace {

// Memory limits are set for servers that hold equal shares, and so each then has its own machine.
Member Describe(const World& world, Incarnation self, const char* role) {
  return {.role = role,
          .host = std::to_string(HostOf(self) / (world.memory_limit ? 1 : 2)),
          .id = Number(self),
          .incarnation = self,
          .lanes = world.lanes};
}

}  // namespace

Participant::Participant(World& world, Incarnation self, const char* role)
    : world_(&world), host_(HostOf(self)), keeper_(Describe(world, self, role), std::nullopt, 0) {}

bool Participant::Run() {
  // A watch is often late, and then skips revisions.
  if (world_->ReachesStore(host_) && !world_->Chance(3)) roster_ = world_->store.roster();
  if (!roster_) return false;
  while (const std::optional<StoreRequest> request = keeper_.Next(*roster_, now())) {
    const std::optional<StoreReply> reply = Ask(*request);
    if (!reply) break;
    keeper_.OnReply(*reply, *roster_, {}, now());
  }
  return keeper_.lease() != LeaseId::kNone;
}

Clock::time_point Participant::leased_until() const {
  return roster_ ? keeper_.LeasedUntil(*roster_) : Clock::time_point();
}

std::optional<StoreReply> Participant::Ask(const StoreRequest& request) {
  if (!world_->ReachesStore(host_) || world_->Chance(6)) return std::nullopt;
  return world_->store.Send(request);
}

std::optional<CommitResult> Participant::Advance(ConfirmedCommit& commit) {
  const std::optional<StoreReply> reply = Ask(commit.request());
  return reply ? commit.OnReply(*reply) : std::nullopt;
}

void Participant::Bid(const std::string& seat) {
  bid_ = keeper_.BidFor(seat, roster_->seat(seat), world_->random.Next(), {}, now());
}

std::optional<Revision> Participant::AdvanceBid() {
  if (!bid_) return std::nullopt;
  const std::optional<CommitResult> result = Advance(bid_->commit);
  if (!result) return std::nullopt;
  return keeper_.OnResult(std::exchange(bid_, std::nullopt).value(), *result);
}

void Participant::Release(const std::string& seat, Revision tenure) {
  keeper_.Forget(tenure);
  const std::optional<StoreReply> reply = Ask(Vacate(seat, tenure));
  if (!reply || IsUnknown(*reply)) keeper_.NoteDoubt();
}

}  // namespace gradwell::sim
