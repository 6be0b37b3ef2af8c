// The hot loops on one thread with no network, for finding where `gradwell bench` spends its time.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <vector>

#include "base/clock.h"
#include "base/random.h"
#include "calls/distinct_ids.h"
#include "param/sharding.h"
#include "param/table_rows.h"
#include "param/tensor_blocks.h"

namespace gradwell {
namespace {

constexpr size_t kDim = 16;
constexpr size_t kPartRows = 256;

std::vector<uint64_t> RandomIds(size_t count) {
  std::vector<uint64_t> ids(count);
  Random random(1);
  for (uint64_t& id : ids) id = random.Next();
  return ids;
}

Spec TableSpec() {
  return {.name = "t",
          .is_table = true,
          .shape = {kDim},
          .rule = Rule::From(Adagrad{}),
          .init = {0.01}};
}

void BlockStep(benchmark::State& state, const Optimizer& optimizer) {
  const Spec spec = {
      .name = "w", .shape = {kBlockBytes / sizeof(float)}, .rule = Rule::From(optimizer)};
  MemoryPool pool;
  TensorBlocks blocks(spec, ShardId{0}, 1, pool);
  const std::vector<float> gradients(spec.elements(), 0.01F);
  while (state.KeepRunning()) blocks.Push(0, spec.rule, std::as_bytes(std::span(gradients)));
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kBlockBytes));
}
BENCHMARK_CAPTURE(BlockStep, Sgd, SGD{});
BENCHMARK_CAPTURE(BlockStep, Adagrad, Adagrad{});
BENCHMARK_CAPTURE(BlockStep, Adam, Adam{});

// Grows one shard from nothing, and reports the longest that any one push took.
void TableGrowth(benchmark::State& state) {
  const Spec spec = TableSpec();
  const std::vector<uint64_t> ids = RandomIds(static_cast<size_t>(state.range(0)));
  const std::vector<float> gradients(kPartRows * kDim, 0.01F);
  Seconds longest{};
  while (state.KeepRunningBatch(state.range(0))) {
    MemoryPool pool;
    TableRows table(spec, pool);
    for (size_t first = 0; first + kPartRows <= ids.size(); first += kPartRows) {
      const Clock::time_point start = Clock::now();
      table.Push(std::span(ids).subspan(first, kPartRows), spec.rule, gradients, true);
      longest = std::max(longest, Since(start));
    }
  }
  state.counters["longest_push_ms"] = longest.count() * 1000;
}
BENCHMARK(TableGrowth)->Arg(2'000'000)->Arg(20'000'000);

// Ids are multiples of the argument, which must not matter.
void TablePullThenPush(benchmark::State& state) {
  const Spec spec = TableSpec();
  MemoryPool pool;
  TableRows table(spec, pool);
  std::vector<uint64_t> ids(8000 * kPartRows);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = i * static_cast<uint64_t>(state.range(0));
  std::vector<float> rows(kPartRows * kDim, 0.01F);
  const auto part = [&](size_t i) {
    return std::span(ids).subspan(i * kPartRows % ids.size(), kPartRows);
  };
  for (size_t i = 0; i < ids.size() / kPartRows; ++i) table.Assign(part(i), rows);
  Random(1).Shuffle(ids);
  for (size_t i = 0; state.KeepRunningBatch(kPartRows); ++i) {
    table.Read(part(i), rows);
    table.Push(part(i), spec.rule, rows, true);
  }
}
BENCHMARK(TablePullThenPush)->Arg(1)->Arg(64)->Arg(int64_t{1} << 32);

void GroupIdsByShard(benchmark::State& state) {
  const std::vector<uint64_t> ids = RandomIds(kDefaultShardCount * kPartRows * 64);
  const size_t count = kDefaultShardCount * kPartRows;
  DistinctIds distinct;
  for (size_t i = 0; state.KeepRunningBatch(count); ++i) {
    distinct.Assign({{{std::span(ids).subspan(i * count % ids.size(), count)}}},
                    kDefaultShardCount);
  }
}
BENCHMARK(GroupIdsByShard);

}  // namespace
}  // namespace gradwell
