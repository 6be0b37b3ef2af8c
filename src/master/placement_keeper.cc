#include "master/placement_keeper.h"

#include "base/log.h"
#include "master/placement_writer.h"

namespace gradwell {
namespace {

constexpr Seconds kRosterInterval{0.01};
constexpr Seconds kTimerInterval{0.1};

class PlacementKeeper {
 public:
  PlacementKeeper(const Membership& membership, const Claim& claim, const MasterOptions& options,
                  ServerWatch& watch, std::atomic<bool>& is_cut_off)
      : membership_(&membership),
        claim_(&claim),
        start_(options.DescribeStart()),
        writer_(claim.guard(), options.placer),
        watch_(&watch),
        is_cut_off_(&is_cut_off) {}

  // Returns when a write finds the store otherwise than this master thought.
  void Run(Waiter& waiter) {
    writer_.StartOver();
    writer_.OnReply(Perform(membership_->store(), writer_.request().value(), waiter));
    std::shared_ptr<const Roster> seen;
    for (Clock::time_point last_look;;) {
      waiter.CheckIn({});
      const bool has_news = watch_->AwaitNews(news_, seen ? kRosterInterval : Seconds(0));
      const std::shared_ptr<const Roster> roster = membership_->roster();
      if (!has_news && roster == seen && Since(last_look) < kTimerInterval) continue;
      seen = roster;
      last_look = Clock::now();
      if (roster->settings && roster->revision >= claim_->tenure() && !Step(*roster, waiter))
        return;
    }
  }

 private:
  bool Step(const Roster& roster, Waiter& waiter) {
    Census census = Census::Of(roster, membership_->steady(), start_);
    std::vector<Node> watched = writer_.placement().nodes;
    watched.insert(watched.end(), census.serving.begin(), census.serving.end());
    watch_->Watch(std::move(watched), census.lease);
    watch_->Report(census);
    *is_cut_off_ = census.IsCutOff();
    writer_.Decide(std::move(census), Clock::now());
    while (const std::optional<StoreRequest> request = writer_.request()) {
      if (writer_.is_reading()) return false;
      writer_.OnReply(Perform(membership_->store(), *request, waiter));
    }
    return true;
  }

  const Membership* membership_;
  const Claim* claim_;
  const std::string start_;
  PlacementWriter writer_;
  ServerWatch* watch_;
  std::atomic<bool>* is_cut_off_;
  uint64_t news_ = 0;
};

}  // namespace

void KeepPlacement(const Membership& membership, const Claim& claim, const MasterOptions& options,
                   ServerWatch& watch, std::atomic<bool>& is_cut_off, const StopSignal& stop) {
  PlacementKeeper keeper(membership, claim, options, watch, is_cut_off);
  for (Waiter waiter = Waiter(std::nullopt, stop).Silent();; waiter.Pause(kRosterInterval, {})) {
    try {
      keeper.Run(waiter);
    } catch (const StoreWiped&) {
      return;  // The main thread reports it.
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "cannot keep the placement: {}", error.what());
      waiter.Pause(Seconds(1), {});
    }
  }
}

}  // namespace gradwell
