#include "wire/usage.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "base/fail.h"

namespace gradwell::wire {
namespace {

void AddRequests(const Usage::Requests& requests, Usage::Requests& sum) {
  while (sum.counts_size() < requests.counts_size()) sum.add_counts(0);
  for (int i = 0; i < requests.counts_size(); ++i)
    sum.set_counts(i, sum.counts(i) + requests.counts(i));
  sum.set_seconds(sum.seconds() + requests.seconds());
  sum.set_rows(sum.rows() + requests.rows());
}

void AddSpill(const Usage::Spill& spill, Usage::Spill& sum) {
  AddRequests(spill.reads(), *sum.mutable_reads());
  sum.set_hits(sum.hits() + spill.hits());
  sum.set_misses(sum.misses() + spill.misses());
  sum.set_cache_bytes(std::max(sum.cache_bytes(), spill.cache_bytes()));
  sum.set_disk_bytes(std::max(sum.disk_bytes(), spill.disk_bytes()));
  sum.set_file_bytes(std::max(sum.file_bytes(), spill.file_bytes()));
  sum.set_is_full(sum.is_full() || spill.is_full());
}

void AddTables(const Usage& usage, Usage& sum) {
  std::unordered_map<std::string_view, Usage::Table*> known;
  for (Usage::Table& table : *sum.mutable_tables()) known[table.name()] = &table;
  for (const Usage::Table& table : usage.tables()) {
    if (const auto same = known.find(table.name()); same != known.end()) {
      same->second->set_rows(same->second->rows() + table.rows());
      same->second->set_bytes(same->second->bytes() + table.bytes());
      same->second->set_clamped(same->second->clamped() + table.clamped());
    } else {
      *sum.add_tables() = table;
    }
  }
}

}  // namespace

size_t LatencyBucketOf(Seconds time) {
  return std::ranges::lower_bound(kLatencyBounds, time.count()) - kLatencyBounds.begin();
}

uint64_t CountOf(const Usage::Requests& requests) {
  return std::accumulate(requests.counts().begin(), requests.counts().end(), uint64_t{0});
}

std::string DescribeClamping(const Usage::Table& table) {
  return fmt::format(
      "weights of {} have grown past the range of float16, and are held at 65504 (lower the rate, "
      "or use bfloat16)",
      Quoted(table.name()));
}

void AddUsage(const Usage& usage, Usage& sum) {
  AddRequests(usage.pulls(), *sum.mutable_pulls());
  AddRequests(usage.pushes(), *sum.mutable_pushes());
  sum.set_received_bytes(sum.received_bytes() + usage.received_bytes());
  sum.set_sent_bytes(sum.sent_bytes() + usage.sent_bytes());
  sum.set_duplicate_parts(sum.duplicate_parts() + usage.duplicate_parts());
  sum.set_refusals(sum.refusals() + usage.refusals());
  sum.set_busy_seconds(sum.busy_seconds() + usage.busy_seconds());
  sum.set_age_seconds(sum.age_seconds() + usage.age_seconds());
  AddTables(usage, sum);
  if (usage.has_spill()) AddSpill(usage.spill(), *sum.mutable_spill());
  sum.mutable_replicas()->MergeFrom(usage.replicas());
  sum.set_tensors(std::max(sum.tensors(), usage.tensors()));
  sum.set_tensor_bytes(sum.tensor_bytes() + usage.tensor_bytes());
  sum.set_memory_bytes(std::max(sum.memory_bytes(), usage.memory_bytes()));
  sum.set_memory_limit_bytes(std::max(sum.memory_limit_bytes(), usage.memory_limit_bytes()));
  sum.set_masterless_seconds(std::max(sum.masterless_seconds(), usage.masterless_seconds()));
}

}  // namespace gradwell::wire
