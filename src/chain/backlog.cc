#include "chain/backlog.h"

#include "base/broken_rule.h"

namespace gradwell {

// The inputs are copied, since their frame holds other shards' updates too.
bool Backlog::Add(LogEntry entry) {
  constexpr size_t kPageBytes = 4 * kKiB;  // A buffer takes whole pages.
  if ((bytes_ += RoundUp(entry.weight(), kPageBytes)) > max_bytes_) return false;
  const auto own = std::make_shared<Buffer>();
  MutableBytes unused = own->Resize(entry.padded_bytes());
  for (Bytes& input : entry.inputs) {
    CopyBytes(input, unused.data());
    input = unused.first(input.size());
    unused = unused.subspan(wire::Padded(input.size()));
  }
  entry.owner = own;
  entries_.push_back(std::move(entry));
  return true;
}

std::optional<std::deque<LogEntry>> Backlog::TakeAfter(uint64_t applied) {
  if (applied < start_ || applied > start_ + entries_.size() ||
      (applied > common_ && !IsBroken(BrokenRule::kCommonPast)))
    return std::nullopt;
  entries_.erase(entries_.begin(), entries_.begin() + static_cast<ptrdiff_t>(applied - start_));
  start_ = applied;
  common_ = UINT64_MAX;
  bytes_ = 0;
  return std::exchange(entries_, {});
}

}  // namespace gradwell
