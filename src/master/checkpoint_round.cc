#include "master/checkpoint_round.h"

#include <fmt/core.h>

#include <algorithm>

namespace gradwell {

CheckpointRound::CheckpointRound(std::string path, Generation generation, Files base, uint64_t seed)
    : path_(std::move(path)), generation_(generation), files_(std::move(base)), random_(seed) {}

void CheckpointRound::Advance(const Placement& placement,
                              const std::vector<wire::Report>& reports) {
  if (state_ == State::kWriting && placement.generation != generation_) state_ = State::kVoid;
  for (const wire::Report& report : reports) {
    if (state_ == State::kWriting) Take(report, placement);
  }
  if (state_ == State::kWriting && written_.size() == files_.size()) state_ = State::kWritten;
  state_ == State::kWriting ? Assign(placement) : assigned_.clear();
}

void CheckpointRound::Take(const wire::Report& report, const Placement& placement) {
  const auto found = std::find_if(assigned_.begin(), assigned_.end(), [&](const auto& each) {
    return each.second.order.file() == report.file();
  });
  if (found == assigned_.end()) return;
  const auto [lane, order] = assigned_.extract(found).mapped();
  if (report.outcome() == wire::Report::FAILED) {
    const Node* node = placement.Find(lane.server);
    failure_ = fmt::format(
        "{}: {}", node != nullptr ? "the server at " + node->address : "a server", report.why());
    state_ = State::kFailed;
  }
  if (report.outcome() != wire::Report::WRITTEN) return;
  if (ShardId{order.shard()} == kCatalogueShard) catalogue_term_ = report.sealed_term();
  // Terms are committed in order.
  if (report.sealed_term() > catalogue_term_) state_ = State::kVoid;
  std::vector<StoredFile>& files = files_[order.shard()];
  if (!report.continues()) files.clear();
  files.push_back({order.path(), FileId{order.file()}, report.bytes(), report.checksum()});
  written_.insert(order.shard());
}

void CheckpointRound::Assign(const Placement& placement) {
  std::erase_if(assigned_, [&](const auto& each) {
    const Chain& chain = placement.chains[each.first];
    return chain.lost() || chain.members.front() != each.second.lane ||
           Number(chain.founded) != each.second.order.founded();
  });
  std::map<Copy, uint32_t> busy;
  for (const auto& [shard, assignment] : assigned_) ++busy[assignment.lane];
  for (uint32_t shard = 0; shard < files_.size(); ++shard) {
    const Chain& chain = placement.chains[shard];
    const bool has_turn = catalogue_term_ || ShardId{shard} == kCatalogueShard;
    if (!has_turn || written_.contains(shard) || assigned_.contains(shard) || chain.lost())
      continue;
    const Copy& head = chain.members.front();
    if (busy[head]++ >= kFilesPerLane) continue;
    wire::Order& order = (assigned_[shard] = {head}).order;
    order.set_file(random_.Next() | 1);
    order.set_shard(shard);
    order.set_founded(Number(chain.founded));
    order.set_path(fmt::format("{}/{}{:04}-{:016x}", path_, kShardFilePrefix, shard, order.file()));
    if (!files_[shard].empty()) order.set_base(Number(files_[shard].back().id));
  }
}

std::map<Copy, wire::Orders> CheckpointRound::Orders() const {
  std::map<Copy, wire::Orders> orders;
  for (const auto& [shard, assignment] : assigned_)
    *orders[assignment.lane].add_orders() = assignment.order;
  return orders;
}

}  // namespace gradwell
