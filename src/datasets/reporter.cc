#include "datasets/reporter.h"

#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/utf8.h"
#include "datasets/master_link.h"
#include "records/keys.h"

namespace gradwell {

void Reporter::Close() {
  constexpr Seconds kLastChance{0.2};
  std::unique_lock lock(mutex_);
  if (std::exchange(is_closed_, true) || !worker_) return;
  lock.unlock();
  worker_.reset();
  Report(Waiter(kLastChance));
  stream_.reset();
}

void Reporter::Log(const LoggedValues& values) {
  const std::lock_guard lock(mutex_);
  std::set<std::string_view> unknown;
  for (const auto& [name, value] : values) {
    if (values_.contains(name)) continue;
    if (name.empty() || name.size() > wire::kMaxValueNameBytes || !IsUtf8Text(name)) {
      Fail("log: a name is 1 to {} bytes of UTF-8, and {} is not", wire::kMaxValueNameBytes,
           Quoted(name));
    }
    unknown.insert(name);
    if (values_.size() + unknown.size() > wire::kMaxLoggedValues) {
      Fail("log: {} is one more than the {} names that a client may use (keep steps out of names)",
           Quoted(name), wire::kMaxLoggedValues);
    }
  }
  for (const auto& [name, value] : values) values_[name].Add(value);
  Start();
}

void Reporter::CountRows(uint64_t rows) {
  const std::lock_guard lock(mutex_);
  total_rows_ += rows;
  Start();
}

void Reporter::Start() {
  if (is_closed_ || worker_ || membership_ == nullptr) return;
  reported_at_ = Clock::now();
  worker_.emplace([this](const StopSignal& stop) {
    for (;; Waiter(std::nullopt, stop).Pause(wire::kUsageInterval, {}))
      Report(Waiter(kDefaultStoreTimeout, stop));
  });
}

void Reporter::Report(Waiter waiter) {
  const Waiter::Subject subject = [] { return "the master"; };
  try {
    const Seat seat = membership_->roster()->seat(keys::kMasterSeat);
    // A master sends nothing here, unless it is refusing or has gone.
    if (stream_ && (seat.tenure != tenure_ || stream_->HasInput())) stream_.reset();
    if (!stream_) {
      if (!seat.holder) return;
      wire::TrainerHello hello;
      hello.set_reports(true);
      stream_.emplace(GreetMaster(*membership_, *seat.holder, hello, waiter, subject));
      tenure_ = seat.tenure;
    }
    if (!stream_->Flush()) return;
    stream_->Queue(TakeReport());
    stream_->Flush();
  } catch (const Error& error) {
    gradwell::Log(LogLevel::kDebug, "cannot report to the master: {}", error.what());
    stream_.reset();
  }
}

wire::TrainerReport Reporter::TakeReport() {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  wire::TrainerReport report;
  report.set_seconds(Seconds(now - std::exchange(reported_at_, now)).count());
  report.set_rows(total_rows_ - std::exchange(reported_rows_, total_rows_));
  report.set_total_rows(total_rows_);
  for (auto& [name, mean] : values_) {
    if (mean.count() == 0) continue;
    wire::TrainerReport::Value& value = *report.add_values();
    value.set_name(name);
    value.set_mean(mean.value());
    value.set_count(mean.count());
    mean = {};
  }
  return report;
}

}  // namespace gradwell
