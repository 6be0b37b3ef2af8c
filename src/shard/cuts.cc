#include "shard/cuts.h"

#include <algorithm>

#include "base/fail.h"
#include "wire/parts.h"

namespace gradwell {

// Cutting a second time for a file would forget the changes since the first, which the next
// incremental file must hold.
void Cuts::Obey(const wire::Orders& orders) {
  const std::pair age(orders.tenure(), orders.sequence());
  if (age < latest_orders_) return;
  latest_orders_ = age;
  commits_held_ =
      orders.holds_commits() ? commits_held_.value_or(Seconds(0)) : std::optional<Seconds>();
  for (auto& [shard, cut] : cuts_) {
    const auto is_same = [file = cut.order.file()](const wire::Order& order) {
      return order.file() == file;
    };
    if (std::any_of(orders.orders().begin(), orders.orders().end(), is_same)) continue;
    Thaw(cut);
    cut.order.clear_file();
  }
  std::erase_if(cuts_, [](const auto& each) { return each.second.order.file() == 0; });
  for (const wire::Order& order : orders.orders()) {
    if (order.shard() >= replicas_->size() || order.file() == 0)
      throw wire::ProtocolError("an order is malformed");
    cuts_.try_emplace(order.shard(), Cut{order}).first->second.report.set_file(order.file());
  }
}

std::vector<wire::Order> Cuts::Start(Clock::time_point now) {
  std::vector<wire::Order> started;
  for (auto& [shard, cut] : cuts_) {
    if (cut.receipt || cut.report.outcome() != wire::Report::UNSPECIFIED) continue;
    // More chunks would only pile up behind it.
    if (disk_is_stuck()) {
      FailWith(cut,
               fmt::format("its disk has not answered a write for {:.0f} s", disk_stall_.count()));
      continue;
    }
    Replica& replica = (*replicas_)[shard];
    try {
      cut.receipt = replica.LogCut(cut.order, now);
    } catch (const wire::Refused& refused) {
      FailWith(cut, refused.what());
    }
    if (!cut.receipt) continue;
    Freeze(cut, *replica.shard());
    started.push_back(cut.order);
  }
  return started;
}

void Cuts::Freeze(Cut& cut, Shard& shard) const {
  const wire::ShardHead head = shard.Freeze(FileId{cut.order.file()}, FileId{cut.order.base()});
  for (const wire::ShardHead::Parameter& parameter : head.parameters()) {
    if (parameter.continued()) cut.report.set_continues(true);
    if (parameter.sealed())
      cut.report.set_sealed_term(std::max(cut.report.sealed_term(), parameter.term()));
  }
  cut.report.set_rounds_hash(shard.rounds().Hash());
  for (const wire::Round& ordered : cut.order.rounds()) {
    wire::Round& reached = *cut.report.add_rounds() = ordered;
    reached.set_number(shard.rounds().applied(DatasetId{ordered.dataset()}));
  }
  if (cut.order.reports_freeze()) cut.report.set_outcome(wire::Report::FROZEN);
  cut.snapshot = SnapshotWriter::Frozen(shard, head, options_->chunk_bytes);
  // Together, the copies of old values take at most half of the memory that is free.
  const size_t sharers = 2 * options_->lanes * std::max<size_t>(cuts_.size(), kFilesPerLane);
  cut.max_kept_bytes = std::min(std::max(options_->max_kept_bytes, shard.bytes() / 8),
                                (pool_->limit_bytes() - pool_->used_bytes()) / sharers + 1);
}

void Cuts::Thaw(Cut& cut) {
  Shard* shard = (*replicas_)[cut.order.shard()].shard();
  if (cut.snapshot && shard != nullptr) shard->Thaw();
  cut.snapshot.reset();
}

void Cuts::End(Cut& cut, wire::Report::Outcome outcome) {
  Thaw(cut);
  cut.receipt.reset();
  cut.report.set_outcome(outcome);
}

void Cuts::FailWith(Cut& cut, const std::string& why) {
  End(cut, wire::Report::FAILED);
  cut.report.set_why(why);
}

void Cuts::NoteBackFromDisk(FileId file) {
  if (at_disk_.erase(file) != 0) disk_stall_ = {};
}

Replica::Verdict Cuts::Check(const Replica::Receipt& receipt) const {
  return (*replicas_)[Number(receipt.shard)].Check(receipt);
}

void Cuts::VoidDisplaced() {
  for (auto& each : cuts_) {
    Cut& cut = each.second;
    if (cut.receipt && Check(*cut.receipt) == Replica::Verdict::kVoid) End(cut, wire::Report::VOID);
  }
}

Cuts::Cut* Cuts::FindStarted(FileId file) {
  for (auto& [shard, cut] : cuts_) {
    if (FileId{cut.order.file()} == file && cut.receipt) return &cut;
  }
  return nullptr;
}

bool Cuts::Next(FileId file, wire::Chunk& chunk, Buffer& out) {
  NoteBackFromDisk(file);
  Cut* cut = FindStarted(file);
  if (cut == nullptr || !cut->snapshot) return false;
  cut->snapshot->Next(chunk, out);
  cut->blocking = {};
  at_disk_.insert(file);
  if (chunk.kind() == wire::Chunk::END) Thaw(*cut);
  return true;
}

void Cuts::OnWritten(FileId file, uint64_t bytes, uint64_t checksum) {
  NoteBackFromDisk(file);
  Cut* cut = FindStarted(file);
  if (cut == nullptr) return;
  cut->report.set_outcome(wire::Report::WRITTEN);
  cut->report.set_bytes(bytes);
  cut->report.set_checksum(checksum);
}

void Cuts::OnFailed(FileId file, const std::string& why) {
  NoteBackFromDisk(file);
  if (Cut* cut = FindStarted(file)) FailWith(*cut, why);
}

bool Cuts::HasRoom(uint32_t shard) const {
  const auto found = cuts_.find(shard);
  return found == cuts_.end() || !found->second.snapshot ||
         (*replicas_)[shard].shard()->kept_bytes() < found->second.max_kept_bytes;
}

void Cuts::Tick(Seconds elapsed) {
  if (commits_held_) *commits_held_ += elapsed;
  if (!at_disk_.empty()) disk_stall_ += elapsed;
  for (auto& [shard, cut] : cuts_) {
    if (!HasRoom(shard)) cut.blocking += elapsed;
    if (!cut.receipt) continue;
    if (cut.blocking > options_->lease) {
      FailWith(cut, fmt::format("writing {} has stood still for {:g} s, and was holding updates up",
                                cut.order.path(), options_->lease.count()));
    } else if (disk_is_stuck() && at_disk_.contains(FileId{cut.order.file()})) {
      FailWith(cut, fmt::format("writing {} has stood still for {:g} s", cut.order.path(),
                                options_->disk_deadline.count()));
    }
  }
}

void Cuts::AddReports(wire::Facts& facts) const {
  for (const auto& each : cuts_) {
    const Cut& cut = each.second;
    const bool waits = cut.receipt && Check(*cut.receipt) != Replica::Verdict::kStable;
    if (cut.report.outcome() != wire::Report::UNSPECIFIED && !waits)
      *facts.add_reports() = cut.report;
  }
}

}  // namespace gradwell
