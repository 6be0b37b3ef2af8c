#include "master/checkpoint_round.h"

#include <fmt/core.h>

#include <algorithm>

namespace gradwell {

CheckpointRound::OpenRounds CheckpointRound::RoundsOf(const std::vector<DatasetStatus>& queues,
                                                      const OpenRounds& reached) {
  OpenRounds rounds;
  for (const auto& [name, queue] : queues) {
    if (!queue.pacing.is_sync() || queue.finished()) continue;
    rounds[queue.id] = std::max(queue.floor, reached.contains(queue.id) ? reached.at(queue.id) : 0);
  }
  return rounds;
}

CheckpointRound::CheckpointRound(std::string path, Generation generation, Files base, uint64_t seed,
                                 OpenRounds rounds, Commits commits)
    : path_(std::move(path)),
      generation_(generation),
      files_(std::move(base)),
      random_(seed),
      rounds_(std::move(rounds)),
      latest_rounds_(rounds_),
      commits_(commits) {}

void CheckpointRound::Void(const char* why) {
  if (state_ != State::kWriting) return;
  state_ = State::kVoid;
  failure_ = why;
}

void CheckpointRound::Advance(const Placement& placement,
                              const std::vector<wire::Report>& reports) {
  if (placement.generation != generation_) Void("the cluster was rewound");
  for (const wire::Report& report : reports) {
    if (state_ == State::kWriting) Take(report, placement);
  }
  if (state_ == State::kWriting && written_.size() == files_.size()) state_ = State::kWritten;
  if (state_ == State::kWriting) Assign(placement);
  if (state_ != State::kWriting) assigned_.clear();
}

void CheckpointRound::Take(const wire::Report& report, const Placement& placement) {
  const auto found = std::find_if(assigned_.begin(), assigned_.end(), [&](const auto& each) {
    return each.second.order.file() == report.file();
  });
  if (found == assigned_.end()) return;
  if (report.outcome() == wire::Report::FROZEN) return NoteCut(found->first, report);
  const auto [lane, order] = assigned_.extract(found).mapped();
  if (report.outcome() == wire::Report::FAILED) {
    const Node* node = placement.Find(lane.server);
    failure_ = fmt::format(
        "{}: {}", node != nullptr ? "the server at " + node->address : "a server", report.why());
    state_ = State::kFailed;
  }
  if (report.outcome() != wire::Report::WRITTEN) return;
  NoteCut(order.shard(), report);
  std::vector<StoredFile>& files = files_[order.shard()];
  if (!report.continues()) files.clear();
  files.push_back({order.path(), FileId{order.file()}, report.bytes(), report.checksum()});
  written_.insert(order.shard());
}

void CheckpointRound::NoteCut(uint32_t shard, const wire::Report& report) {
  cut_.insert(shard);
  if (ShardId{shard} == kCatalogueShard) {
    catalogue_term_ = report.sealed_term();
    rounds_hash_ = report.rounds_hash();
  }
  // Terms are committed in order.
  if (report.sealed_term() > catalogue_term_) {
    saw_creation_ = true;
    Void("a parameter was created meanwhile");
  }
  if (report.rounds_hash() != rounds_hash_) Void("a round was applied meanwhile");
  for (const wire::Round& reached : report.rounds()) {
    uint64_t& latest = latest_rounds_[DatasetId{reached.dataset()}];
    latest = std::max(latest, reached.number());
  }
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
    if (cut_.contains(shard) && !written_.contains(shard) && !assigned_.contains(shard))
      return Void("a shard that was frozen has another head");
    const bool has_turn = catalogue_term_ || ShardId{shard} == kCatalogueShard;
    if (!has_turn || written_.contains(shard) || assigned_.contains(shard) || chain.lost())
      continue;
    const Copy& head = chain.members.front();
    if (busy[head]++ >= kFilesPerLane && !freezes_at_once()) continue;
    if (ShardId{shard} == kCatalogueShard) catalogue_lane_ = head;
    wire::Order& order = (assigned_[shard] = {head}).order;
    order.set_file(random_.Next() | 1);
    order.set_shard(shard);
    order.set_reports_freeze(freezes_at_once());
    order.set_founded(Number(chain.founded));
    order.set_path(fmt::format("{}/{}{:04}-{:016x}", path_, kShardFilePrefix, shard, order.file()));
    if (!files_[shard].empty()) order.set_base(Number(files_[shard].back().id));
    for (const auto& [dataset, number] : rounds_) {
      wire::Round& round = *order.add_rounds();
      round.set_dataset(Number(dataset));
      round.set_number(number);
    }
  }
}

std::map<Copy, wire::Orders> CheckpointRound::Orders() const {
  std::map<Copy, wire::Orders> orders;
  for (const auto& [shard, assignment] : assigned_)
    *orders[assignment.lane].add_orders() = assignment.order;
  if (commits_ == Commits::kHeld && state_ == State::kWriting && catalogue_lane_ &&
      cut_.size() < files_.size())
    orders[*catalogue_lane_].set_holds_commits(true);
  return orders;
}

}  // namespace gradwell
