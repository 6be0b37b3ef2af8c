#include "server/meter.h"

#include <algorithm>

#include "base/log.h"
#include "base/system.h"
#include "wire/parts.h"

namespace gradwell {

void UsageBoard::Post(uint32_t reactor, const wire::Usage& usage) {
  const std::lock_guard lock(mutex_);
  reactors_[reactor] = usage;
}

void UsageBoard::Measure(Metrics& metrics) const {
  std::unique_lock lock(mutex_);
  const size_t threads = reactors_.size();
  wire::Usage sum;
  for (const auto& [reactor, usage] : reactors_) wire::AddUsage(usage, sum);
  lock.unlock();

  const auto add_latency = [&](const char* kind, const wire::Usage::Requests& requests) {
    metrics.AddBuckets(wire::kLatencyBounds,
                       std::span(requests.counts().data(), requests.counts().size()),
                       requests.seconds(), {{"kind", kind}});
  };
  metrics.Histogram(
      "server_request_duration_seconds",
      "From a request's arrival until its reply has left, the wait for other copies included.");
  add_latency("pull", sum.pulls());
  add_latency("push", sum.pushes());
  metrics.Counter("server_bytes", "Of arrays, from and to clients.")
      .Add(sum.received_bytes(), {{"direction", "received"}})
      .Add(sum.sent_bytes(), {{"direction", "sent"}});
  metrics.Counter("server_rows", "Of tables, that clients have read or written.")
      .Add(sum.pulls().rows(), {{"kind", "pull"}})
      .Add(sum.pushes().rows(), {{"kind", "push"}});
  metrics
      .Counter("server_duplicates_dropped",
               "Parts of updates that came again, and were not applied.")
      .Add(sum.duplicate_parts());
  metrics
      .Counter("server_refusals", "Requests that were refused, or put off until a shard has moved.")
      .Add(sum.refusals());
  metrics.Gauge("server_threads", "That serve shards.").Add(threads);
  metrics.Counter("server_busy_seconds", "Their processor time.").Add(sum.busy_seconds());
  metrics.Gauge("server_memory_bytes", "Taken by parameters.").Add(sum.memory_bytes());
  metrics.Gauge("server_memory_limit_bytes", "The most that they may take.")
      .Add(sum.memory_limit_bytes());

  const wire::Usage::Spill& spill = sum.spill();
  metrics.Gauge("server_cache_bytes", "The part of that memory which can move to --spill-dir.")
      .Add(spill.cache_bytes());
  metrics.Counter("server_cache_rows", "That were wanted of tables which have spilled.")
      .Add(spill.hits(), {{"result", "hit"}})
      .Add(spill.misses(), {{"result", "miss"}});
  metrics.Gauge("server_spill_bytes", "Of the file in --spill-dir.")
      .Add(spill.disk_bytes(), {{"state", "used"}})
      .Add(spill.file_bytes() - spill.disk_bytes(), {{"state", "free"}});
  metrics.Gauge("server_spill_full", "1 while its disk has no room.").Add(spill.is_full() ? 1 : 0);
  metrics.Histogram("server_spill_read_duration_seconds", "Of each batch of reads from that file.")
      .AddBuckets(wire::kLatencyBounds,
                  std::span(spill.reads().counts().data(), spill.reads().counts().size()),
                  spill.reads().seconds(), {});
}

ReactorMeter::ReactorMeter(const MemoryPool& pool, size_t memory_limit_bytes) : pool_(&pool) {
  usage_.set_memory_limit_bytes(memory_limit_bytes);
}

ReactorMeter::Ticket ReactorMeter::Count(const wire::Request& request, size_t payload_bytes,
                                         Answers& answers, Clock::time_point start) {
  const bool is_refused = answers.reply().has_refusal();
  Ticket ticket = {start};
  for (const wire::Section& section : request.sections()) {
    ticket.writes |= section.number() != 0;
    if (is_refused) continue;
    for (const wire::Part& part : section.parts())
      (wire::IsWrite(part.action()) ? pushes_ : pulls_).rows += part.rows();
  }
  usage_.set_received_bytes(usage_.received_bytes() + payload_bytes);
  usage_.set_sent_bytes(usage_.sent_bytes() + answers.payload().size());
  usage_.set_duplicate_parts(answers.duplicates());
  usage_.set_refusals(usage_.refusals() + (is_refused ? 1 : 0));
  return ticket;
}

void ReactorMeter::Finish(const Ticket& ticket) {
  Requests& requests = ticket.writes ? pushes_ : pulls_;
  const Seconds took = Since(ticket.start);
  requests.time += took;
  ++requests.counts[wire::LatencyBucketOf(took)];
}

void ReactorMeter::Requests::CopyTo(wire::Usage::Requests& out) const {
  out.mutable_counts()->Assign(counts.begin(), counts.end());
  out.set_seconds(time.count());
  out.set_rows(rows);
}

const wire::Usage& ReactorMeter::Read(const ShardSet& shards) {
  // However many shards and parameters there are, going through them takes this share of the
  // reactor.
  constexpr double kInventoryShare = 0.002;
  const Clock::time_point now = Clock::now();
  const Seconds busy = ThreadTime();
  if (now >= next_inventory_) {
    TakeInventory(shards);
    next_inventory_ = After(now, (ThreadTime() - busy) / kInventoryShare);
  }
  pulls_.CopyTo(*usage_.mutable_pulls());
  pushes_.CopyTo(*usage_.mutable_pushes());
  usage_.set_busy_seconds(busy.count());
  usage_.set_age_seconds(Seconds(now - start_).count());
  usage_.set_memory_bytes(pool_->used_bytes());
  return usage_;
}

// Every reactor cuts the list of tables at the same place, so that those which are left add up.
void ReactorMeter::TakeInventory(const ShardSet& shards) {
  std::map<ParameterKey, wire::Usage::Table> tables;
  uint64_t tensor_bytes = 0;
  usage_.clear_tensors();
  for (Replica* replica : shards.held()) {
    if (!replica->is_head()) continue;
    uint64_t tensors = 0;
    for (const auto& [key, held] : replica->shard()->parameters()) {
      if (!held.spec().is_table) {
        ++tensors;
        tensor_bytes += held.bytes();
        continue;
      }
      wire::Usage::Table& table = tables[key];
      if (table.name().empty()) table.set_name(held.spec().name);
      table.set_dim(held.spec().elements());
      table.set_rows(table.rows() + held.rows());
      table.set_bytes(table.bytes() + held.bytes());
      table.set_clamped(table.clamped() + held.table()->clamped());
    }
    usage_.set_tensors(std::max(usage_.tensors(), tensors));
  }
  usage_.set_tensor_bytes(tensor_bytes);
  usage_.clear_tables();
  for (auto& [key, table] : tables) {
    if (table.clamped() > 0 && clamping_.insert(key).second)
      Log(LogLevel::kWarning, "{}", wire::DescribeClamping(table));
    if (usage_.tables_size() < static_cast<int>(wire::kMaxReportedTables))
      *usage_.add_tables() = std::move(table);
  }
}

}  // namespace gradwell
