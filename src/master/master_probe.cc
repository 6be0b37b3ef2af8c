#include "master/master_probe.h"

#include <algorithm>
#include <stdexcept>

#include "base/fail.h"
#include "base/log.h"
#include "membership/dial_master.h"
#include "membership/signature.h"
#include "net/frame_stream.h"
#include "records/keys.h"
#include "wire/tasks.pb.h"

namespace gradwell {
namespace {

Seconds LeaseOf(const Roster& roster) {
  return Seconds(roster.settings.value_or(Settings()).lease_seconds);
}

// Why the master cannot lead. Empty if it can.
std::string AskWhyUnfit(const Member& master, const Credentials& credentials, Waiter attempt) {
  const Waiter::Subject subject = [] { return "the master"; };
  wire::TrainerHello hello;
  hello.set_probes(true);
  try {
    FrameStream stream = DialMaster(master, credentials, hello, attempt, subject);
    wire::TaskAnswer answer;
    stream.Receive(answer, attempt, subject);
    return answer.failure();
  } catch (const Error& error) {
    Log(LogLevel::kDebug, "the master at {} fails a probe: {}", master.address, error.what());
    return "it does not answer";
  }
}

bool CanConnectTo(const Address& address, Waiter attempt) {
  try {
    Socket::Connect(address, attempt, [&] { return address.ToString(); });
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

MasterProbe::MasterProbe(const Membership& membership, const DiskJobs& disk, Address own_port)
    : membership_(&membership), disk_(&disk), own_port_(std::move(own_port)) {
  worker_.emplace([this](const StopSignal& stop) {
    for (Seconds pause{0};;) {
      Waiter waiter = Waiter(std::nullopt, stop).Silent();
      waiter.Pause(pause, {});
      pause = Seconds(1);
      try {
        const std::shared_ptr<const Roster> roster = membership_->roster();
        pause = LeaseOf(*roster) / 8;
        if (roster->master() && IsSignedBy(*roster->master(), membership_->credentials().token))
          Probe(*roster, waiter);
      } catch (const std::exception& error) {
        Log(LogLevel::kDebug, "cannot probe the master: {}", error.what());
      }
    }
  });
}

void MasterProbe::CheckOwnPort() const {
  if (!own_port_is_deaf_) return;
  throw std::runtime_error(
      fmt::format("this master's port, {}, has stopped answering, so trainers cannot reach it (is "
                  "a firewall dropping its packets?)",
                  membership_->self().address));
}

void MasterProbe::Probe(const Roster& roster, Waiter& waiter) {
  const Member& master = roster.master().value();
  if (master.id == membership_->self().id) return ProbeSelf(roster, waiter);

  const Seconds lease = LeaseOf(roster);
  const std::string why_unfit =
      AskWhyUnfit(master, membership_->credentials(), waiter.Attempt(lease / 2));

  const Revision tenure = roster.seat(keys::kMasterSeat).tenure;
  if (!takeover_.IsDue(tenure, why_unfit.empty(), lease, Clock::now()) || !membership_->steady() ||
      !CouldDoBetter(roster, waiter))
    return;
  Log(LogLevel::kWarning, "taking over from the master at {}: {}", master.address, why_unfit);
  takeover_.NoteTakeover(Clock::now());
  Waiter attempt = waiter.Attempt(lease);
  ForgetMembers(
      membership_->store(),
      [&](const Member& member) {
        return member.address == master.address && member.pid == master.pid;
      },
      attempt);
}

// It waits longer than a standby does, which can take over with no restart.
void MasterProbe::ProbeSelf(const Roster& roster, Waiter& waiter) {
  const Seconds lease = LeaseOf(roster);
  const bool passed = CanConnectTo(own_port_, waiter.Attempt(lease / 4));
  if (restart_.IsDue(roster.seat(keys::kMasterSeat).tenure, passed, 1.25 * lease, Clock::now()))
    own_port_is_deaf_ = true;
}

bool MasterProbe::CouldDoBetter(const Roster& roster, Waiter& waiter) const {
  const auto is_in_reach = [&](const Address& address) {
    return CanConnectTo(address, waiter.Attempt(LeaseOf(roster) / 4));
  };
  if (disk_->is_stuck() || !is_in_reach(own_port_)) return false;
  if (!roster.placement || roster.placement->nodes.empty()) return true;
  const std::vector<Node>& nodes = roster.placement->nodes;
  return std::any_of(nodes.begin(), nodes.end(),
                     [&](const Node& node) { return is_in_reach(Address::Parse(node.address)); });
}

}  // namespace gradwell
