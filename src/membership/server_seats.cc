#include "membership/server_seats.h"

#include <utility>

#include "base/log.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// How long a spare or a replacement gets to appear, when no other server could take the shards.
constexpr Seconds kLongestAlone{2};

}  // namespace

ServerSeats::ServerSeats(const Member& self)
    : incarnation_(self.incarnation), leaving_seat_(keys::LeavingSeat(self.id)) {}

ServerSeats::Action ServerSeats::Next(const Roster& roster) {
  const uint32_t count = roster.settings.value().servers;
  const bool is_ending = last_company_.has_value();
  claimed_index_.reset();
  if (index_ && roster.IsSuperseded(keys::ServerSeat(index_->number), index_->tenure)) {
    Log(LogLevel::kWarning, "another server has taken index {}", index_->number);
    return ReleaseIndex();
  }
  if (index_ && (is_ending || index_->number >= count))
    return leaving_ ? ReleaseIndex() : ClaimLeavingSeat();
  while (!index_ && !is_ending && indexes_tried_ < count) {
    const uint32_t number = indexes_tried_++;
    if (roster.server(number)) continue;
    claimed_index_ = number;
    return Claim{keys::ServerSeat(number)};
  }
  if (is_ending || (!index_ && roster.HasShards(incarnation_)))
    return leaving_ ? Rest() : ClaimLeavingSeat();
  if (const std::optional<Revision> tenure = std::exchange(leaving_, std::nullopt))
    return Release{leaving_seat_, *tenure};
  return Rest();
}

void ServerSeats::OnClaimed(Revision tenure) {
  if (claimed_index_) {
    index_ = {*claimed_index_, tenure};
  } else {
    leaving_ = tenure;
  }
}

std::optional<uint32_t> ServerSeats::index() const {
  return index_ ? std::optional(index_->number) : std::nullopt;
}

ServerSeats::Action ServerSeats::ReleaseIndex() {
  const Index index = std::exchange(index_, std::nullopt).value();
  return Release{keys::ServerSeat(index.number), index.tenure};
}

ServerSeats::Action ServerSeats::ClaimLeavingSeat() {
  return std::exchange(has_tried_leaving_, true) ? Rest() : Claim{leaving_seat_};
}

ServerSeats::Action ServerSeats::Rest() {
  indexes_tried_ = 0;
  has_tried_leaving_ = false;
  return Wait();
}

// With an index, it may be given shards at any moment.
bool ServerSeats::BeginHandover(const Roster& roster, Clock::time_point now) {
  last_company_ = now;
  return roster.used && (index_ || roster.HasShards(incarnation_));
}

ServerSeats::Handover ServerSeats::CheckHandover(const Roster& roster, Clock::time_point now) {
  if (!leaving_ || index_ || roster.CountServers() > 0) last_company_ = now;
  const bool has_shards = roster.HasShards(incarnation_);
  if (leaving_ && roster.revision >= *leaving_ && !has_shards) return Handover::kDone;
  if (now - last_company_.value() <= kLongestAlone) return Handover::kUnderWay;
  return has_shards ? Handover::kNoServerLeft : Handover::kDone;
}

}  // namespace gradwell
