#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/log_format.h"
#include "cli/output.h"

namespace gradwell {
namespace {

std::string ClockText(Seconds time) {
  const int64_t seconds = std::llround(time.count());
  if (seconds < 3600) return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

size_t TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(uint64_t rows_per_pass, uint32_t passes, double loss_scale,
                   double share_at_start)
    : rows_per_pass_(rows_per_pass),
      passes_(passes),
      loss_scale_(loss_scale),
      on_terminal_(isatty(STDERR_FILENO) == 1 && GetLogFormat() == LogFormat::kText),
      rows_at_start_(RowsIn(share_at_start)) {}

Progress::~Progress() {
  if (on_terminal_ && shown_ > 0) Say("\n");
}

void Progress::Add(uint64_t rows, double summed_loss) {
  if (rows == 0) return;
  const auto memory = static_cast<double>(std::min<uint64_t>(rows_per_pass_, 100'000));
  const double kept = std::exp(-static_cast<double>(rows) / memory);
  recent_rows_ = kept * recent_rows_ + static_cast<double>(rows);
  recent_loss_ = kept * recent_loss_ + summed_loss;
  added_ += rows;
  ShowIfDue();
}

void Progress::Reach(double share) {
  reached_ = std::max(reached_, RowsIn(share));
  ShowIfDue();
}

uint64_t Progress::RowsIn(double share) const {
  return share >= 1 ? total() : static_cast<uint64_t>(share * static_cast<double>(total()));
}

// Two trainers may each report a part of one batch, so only the cluster can say that all is done.
uint64_t Progress::done() const {
  return std::max({rows_at_start_, reached_, std::min(rows_at_start_ + added_, total() - 1)});
}

void Progress::ShowIfDue() {
  if (added_ == 0 || rows() == 0 || done() == shown_ ||
      (elapsed() < next_show_ && done() < total()))
    return;
  shown_ = done();
  // A log gets fewer lines as a run goes on.
  next_show_ = elapsed() +
               (on_terminal_ ? Seconds(0.1) : std::clamp(elapsed() / 4, Seconds(1), Seconds(60)));
  const double share = static_cast<double>(done()) / static_cast<double>(total());
  const double rate = static_cast<double>(rows()) / elapsed().count();
  const std::string line =
      fmt::format("{:3.0f}%  pass {}/{}  loss {:.4f}  {} rows/s  {} left", std::floor(100 * share),
                  std::min<uint64_t>(done() / rows_per_pass_ + 1, passes_), passes_, loss(),
                  WithCommas(static_cast<uint64_t>(rate)),
                  ClockText(Seconds(static_cast<double>(total() - done()) / rate)));
  if (!on_terminal_) return Say(line + "\n");

  // A line that wraps cannot be redrawn.
  const size_t columns = TerminalColumns() - 1;
  const size_t width = std::min<size_t>(columns - std::min(columns, size_t{64}), 30);
  const auto filled = static_cast<size_t>(share * static_cast<double>(width));
  const std::string bar = width == 0 ? ""
                                     : fmt::format("[{}{}] ", std::string(filled, '#'),
                                                   std::string(width - filled, '.'));
  Say(fmt::format("\r{}\x1b[K", (bar + line).substr(0, columns)));
}

}  // namespace gradwell
