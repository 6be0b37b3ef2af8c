#include "membership/membership.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/system.h"
#include "membership/key_backup.h"
#include "membership/signature.h"
#include "records/keys.h"

namespace gradwell {
namespace {

Member Signed(Member member, const Token& token) {
  if (!member.http.empty()) member.signature = SignatureOf(member, token);
  return member;
}

}  // namespace

Claim::Claim(Claim&& other) noexcept
    : membership_(std::exchange(other.membership_, nullptr)),
      seat_(std::move(other.seat_)),
      tenure_(other.tenure_) {}

// A forked child has a copy of its parent's claim, which is not the child's to give up.
Claim::~Claim() {
  if (membership_ != nullptr && membership_->self().pid == ProcessId()) {
    membership_->lease_.Release(seat_, tenure_);
  }
}

Transaction::Guard Claim::guard() const { return {keys::kTenures + seat_, tenure_}; }

bool Claim::superseded() const { return membership_->roster()->IsSuperseded(seat_, tenure_); }

Membership::Membership(std::string_view address, Member self, const MembershipOptions& options,
                       Waiter& waiter)
    : credentials_(options.credentials),
      store_(address, ClusterStore::IfAbsent::kCreate, options.store_timeout, credentials_, waiter),
      roster_(store_.keys(), keys::kRoster, Roster::From, waiter),
      lease_(store_, roster_, Signed(std::move(self), credentials_.token), options.lease, waiter) {
  const std::string& role = lease_.self().role;
  if (role == roles::kMaster || role == roles::kAgent) backup_ = store_.StartBackup();
}

Membership::~Membership() = default;

std::string Membership::WhyWritesFail() const {
  constexpr Seconds kLongestRetryInterval{3};
  const std::optional<WriteRefusal> refusal = store_.last_refusal();
  return refusal && Since(refusal->time) < kLongestRetryInterval ? refusal->reason : "";
}

std::shared_ptr<const Roster> Membership::roster() const {
  if (store_.wiped()) store_.FailAsWiped();
  std::shared_ptr<const Roster> latest = roster_.latest();
  if (latest->went_back) {
    Fail<StoreWiped>(
        "the store at {} was wiped, or has gone back: it lacks the placement that this process "
        "has seen (start every process again)",
        address());
  }
  return latest;
}

void Membership::AwaitChange(const Roster& seen, Waiter& waiter, const Waiter::Subject& subject,
                             Seconds longest) const {
  const Seconds left = waiter.CheckIn([&] {
    if (lease_.in_contact()) return subject();
    return fmt::format("{}; the store at {} does not answer", subject(), address());
  });
  roster_.WaitPast(seen, std::min(left, longest));
}

std::shared_ptr<const Roster> Membership::Await(const std::function<bool(const Roster&)>& condition,
                                                Waiter& waiter,
                                                const Waiter::Subject& subject) const {
  for (;;) {
    std::shared_ptr<const Roster> seen = roster();
    if (condition(*seen)) return seen;
    AwaitChange(*seen, waiter, subject);
  }
}

void Membership::CheckToken() const {
  const std::shared_ptr<const Roster> seen = roster();
  const Token& token = credentials_.token;
  for (const auto& [name, seat] : seen->seats) {
    const std::optional<Member>& holder = seat.holder;
    if (!holder || holder->http.empty() || IsSignedBy(*holder, token)) continue;
    if (!holder->signature.empty())
      Fail<WrongToken>("cannot join {}: {}", address(), token.DescribeMismatch());
    if (!self().http.empty()) {
      Fail<WrongToken>(
          "cannot join {}: its daemons have no token, and this one has (give --insecure, and no "
          "token)",
          address());
    }
  }
}

Settings Membership::AwaitSettings(Waiter& waiter) const {
  Waiter outspoken = waiter.Outspoken();
  const auto subject = [this] {
    return fmt::format("a master to say how many servers {} has (start `gradwell master`)",
                       address());
  };
  const std::shared_ptr<const Roster> seen =
      Await([](const Roster& each) { return each.settings.has_value(); }, outspoken, subject);
  CheckToken();
  return seen->settings.value();
}

std::optional<Claim> Membership::TryClaim(const std::string& seat, const Roster& seen,
                                          Waiter& waiter) {
  const std::optional<Revision> tenure = lease_.TryClaim(seat, seen.seat(seat), waiter);
  if (!tenure) return std::nullopt;
  return Claim(*this, seat, *tenure);
}

Claim Membership::AwaitClaim(const std::string& seat, Waiter& waiter,
                             const Waiter::Subject& subject) {
  for (;;) {
    const std::shared_ptr<const Roster> seen = roster();
    if (std::optional<Claim> claim = TryClaim(seat, *seen, waiter)) return std::move(*claim);
    AwaitChange(*seen, waiter, subject);
  }
}

std::optional<Claim> Membership::ClaimJob(const std::string& job,
                                          const std::function<bool()>& is_done, Waiter& waiter,
                                          const Waiter::Subject& subject) {
  for (bool first = true;; first = false) {
    const std::shared_ptr<const Roster> seen = roster();
    const bool taken = seen->seat(job).holder.has_value();
    if ((first || !taken) && is_done()) return std::nullopt;
    if (taken && lease_.in_contact()) waiter.Renew();
    if (std::optional<Claim> claim = TryClaim(job, *seen, waiter)) {
      if (is_done()) return std::nullopt;  // Another has come and gone since the look above.
      return claim;
    }
    AwaitChange(*seen, waiter, subject);
  }
}

void Membership::Leave() {
  lease_.End();
  roster_.Stop();
}

void Membership::KeepTrying(const std::function<void()>& check_interrupt,
                            const std::function<void()>& step) const {
  while (!store_.wiped()) {
    try {
      step();
    } catch (const StoreWiped&) {
      throw;
    } catch (const WrongToken&) {
      throw;
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "{}; trying again", error.what());
      Waiter(std::nullopt, check_interrupt).Pause(Seconds(1), {});
    }
  }
  store_.FailAsWiped();
}

}  // namespace gradwell
