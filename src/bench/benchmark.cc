#include "bench/benchmark.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/machine_memory.h"
#include "base/random.h"
#include "bench/bare_tcp.h"
#include "gradwell/client.h"
#include "launch/local_cluster.h"
#include "launch/local_servers.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

using Iteration = std::function<void()>;

constexpr size_t kDim = 16;

// One way for a user to call Gradwell.
struct Variant {
  Client client;
  size_t offset_bytes;
};

// Floats at a chosen distance from the start of a page.
class Floats {
 public:
  Floats(size_t count, size_t offset_bytes)
      : values_(AsMutable<float>(
            buffer_.Resize(offset_bytes + count * sizeof(float)).subspan(offset_bytes))) {
    std::fill(values_.begin(), values_.end(), 0.001F);
  }

  std::span<float> span() const { return values_; }

 private:
  Buffer buffer_;
  std::span<float> values_;
};

// Pushes gradients to `count` tensors, has SGD applied, and pulls them, in one call.
Iteration TensorIteration(const Variant& variant, const std::string& name, size_t count,
                          size_t bytes) {
  const size_t size = bytes / sizeof(float);
  const auto in = std::make_shared<Floats>(count * size, variant.offset_bytes);
  const auto out = std::make_shared<Floats>(count * size, variant.offset_bytes);
  Gradients gradients;
  Outputs outputs;
  for (size_t i = 0; i < count; ++i) {
    const std::span<float> gradient = in->span().subspan(i * size, size);
    const Tensor tensor = variant.client.OpenTensor(fmt::format("{}-{}", name, i), gradient, SGD{});
    gradients.emplace_back(tensor, gradient);
    outputs.emplace_back(tensor, out->span().subspan(i * size, size));
  }
  return [client = variant.client, in, out, gradients, outputs] {
    client.PushPull(gradients, outputs);
  };
}

Table OpenRows(const Client& client) { return client.OpenTable("rows", kDim, Adagrad{}, Normal{}); }

// Pulls a batch of ids, then pushes to them. All variants share `next`, so none finds its rows in
// the cache from another's turn.
Iteration SparseIteration(const Variant& variant, std::span<const uint64_t> ids, size_t& next) {
  const auto in = std::make_shared<Floats>(kSparseBatchRows * kDim, variant.offset_bytes);
  const auto out = std::make_shared<Floats>(kSparseBatchRows * kDim, variant.offset_bytes);
  return [table = OpenRows(variant.client), in, out, ids, &next] {
    if (next + kSparseBatchRows > ids.size()) next = 0;
    const std::span<const uint64_t> batch = ids.subspan(next, kSparseBatchRows);
    next += kSparseBatchRows;
    table.Pull(batch, out->span());
    table.Push(batch, in->span());
  };
}

// As many draws as there are ids, in which the one of rank r comes about 1/r as often as the first.
std::vector<uint64_t> DrawByZipf(const std::vector<uint64_t>& ids) {
  Random random(2);
  std::vector<uint64_t> drawn(ids.size());
  for (uint64_t& id : drawn)
    id = ids[static_cast<size_t>(std::pow(static_cast<double>(ids.size()), random.Unit())) - 1];
  return drawn;
}

// The contenders take short turns in a changing order, so that a change in the machine's speed, or
// what one leaves in the cache, falls on all alike.
template <size_t N>
std::array<Seconds, N> Race(const std::array<Iteration, N>& contenders, Seconds total) {
  // A turn is two iterations at the least, so a short run can only keep to its time with few turns.
  const int rounds = static_cast<int>(std::clamp(total / Seconds(0.05), 2.0, 20.0));
  std::array<std::vector<Seconds>, N> samples;
  std::vector<size_t> order(N);
  std::iota(order.begin(), order.end(), 0);
  Random random(1);
  for (int round = 0; round < rounds; ++round) {
    random.Shuffle(order);
    for (const size_t i : order) {
      ThrowIfInterrupted();
      contenders[i]();  // To warm up.
      const Clock::time_point turn_start = Clock::now();
      do {
        const Clock::time_point start = Clock::now();
        contenders[i]();
        samples[i].push_back(Since(start));
      } while (Since(turn_start) < total / (rounds * N));
    }
  }
  std::array<Seconds, N> medians{};
  for (size_t i = 0; i < N; ++i) {
    std::sort(samples[i].begin(), samples[i].end());
    medians[i] = samples[i][samples[i].size() / 2];
  }
  return medians;
}

class Bench {
 public:
  explicit Bench(const BenchOptions& options)
      : options_(&options),
        servers_(StartServers()),
        unchecked_(Connect({.check_finite = false, .transport = Transport::kTcp})),
        checked_(Connect({.transport = Transport::kTcp})),
        narrow_(Connect(
            {.check_finite = false, .transport = Transport::kTcp, .wire = WireType::kBFloat16})),
        shared_(Connect({.check_finite = false})) {}

  void Tensors(const std::string& name, size_t count, size_t bytes) {
    // A large tensor streams in pieces; anything less is one buffer out and one back.
    const size_t piece = bytes > kMiB ? kMiB : count * bytes;
    BareTcp bare(std::vector<BareTcp::RoundTrip>(count * bytes / piece, {piece, piece}),
                 bytes > kMiB ? BareTcp::Flow::kFullDuplex : BareTcp::Flow::kInTurn);
    Measure({name, name == "small" ? "" : "GB", 2e-9 * static_cast<double>(count * bytes)}, bare,
            [&](const Variant& variant) { return TensorIteration(variant, name, count, bytes); });
  }

  void Sparse(const std::string& name) {
    if (ids_.empty()) FillTable();
    const std::vector<uint64_t> ids = name == "zipf" ? DrawByZipf(ids_) : ids_;
    constexpr size_t kIdBytes = kSparseBatchRows * sizeof(uint64_t);
    constexpr size_t kRowBytes = kSparseBatchRows * kDim * sizeof(float);
    BareTcp bare({{kIdBytes, kRowBytes}, {kIdBytes + kRowBytes, 0}}, BareTcp::Flow::kInTurn);
    size_t next = 0;
    Measure({name, "M rows", 2e-6 * kSparseBatchRows}, bare,
            [&](const Variant& variant) { return SparseIteration(variant, ids, next); });
  }

  const BenchResults& results() const { return results_; }

 private:
  LocalServers StartServers() {
    if (!options_->with_dashboard && options_->replicas == 1)
      return StartLocalServers(supervisor_, options_->executable, 1, kDefaultShardCount);
    LocalClusterOptions cluster = {.servers = options_->replicas, .masters = 1};
    cluster.master.replicas = options_->replicas;
    cluster_.emplace(options_->executable, cluster);
    if (options_->with_dashboard) cluster_->AnnounceDashboard();
    return {cluster_->address(), cluster_->PidsOf(roles::kServer)};
  }

  double ServerBytes() const { return static_cast<double>(ResidentBytes(servers_.pids[0])); }

  Client Connect(ClientOptions options) {
    options.check_interrupt = [this] {
      cluster_ ? cluster_->Poll(Seconds(0)) : supervisor_.Poll(Seconds(0));
    };
    return Client::Connect(servers_.address, options);
  }

  void FillTable() {
    ids_.resize(options_->table_rows);
    Random random(1);
    for (uint64_t& id : ids_) id = random.Next();
    const std::span<const uint64_t> ids = ids_;
    const double before = ServerBytes();
    const Table table = OpenRows(unchecked_);
    const Floats gradients(kSparseBatchRows * kDim, 0);
    for (size_t first = 0; first < ids.size(); first += kSparseBatchRows) {
      ThrowIfInterrupted();
      const size_t count = std::min(kSparseBatchRows, ids.size() - first);
      table.Push(ids.subspan(first, count), gradients.span().first(count * kDim));
    }
    results_.bytes_per_row = (ServerBytes() - before) / static_cast<double>(table.CountRows());
    random.Shuffle(ids_);  // So that a batch's rows are not neighbours in memory.
  }

  void Measure(WorkloadResult result, BareTcp& bare,
               const std::function<Iteration(const Variant&)>& make) {
    constexpr size_t kMallocOffset = 16;
    const auto medians =
        Race<6>({[&] { bare.Run(); }, make({unchecked_, 0}), make({checked_, 0}),
                 make({unchecked_, kMallocOffset}), make({narrow_, 0}), make({shared_, 0})},
                options_->time_per_workload);
    result.bare = medians[0];
    result.gradwell = medians[1];
    result.checked = medians[2];
    result.unaligned = medians[3];
    result.bfloat16 = medians[4];
    result.shared = medians[5];
    results_.workloads.push_back(std::move(result));
  }

  const BenchOptions* options_;
  Supervisor supervisor_;
  std::optional<LocalCluster> cluster_;
  LocalServers servers_;
  Client unchecked_;
  Client checked_;
  Client narrow_;
  Client shared_;
  std::vector<uint64_t> ids_;  // Of the table's rows.
  BenchResults results_;
};

}  // namespace

BenchResults RunBenchmarks(const BenchOptions& options) {
  const std::vector<std::string> all = {"dense", "many", "small", "sparse", "zipf"};
  for (const std::string& name : options.only) {
    if (std::find(all.begin(), all.end(), name) == all.end()) {
      Fail("there is no workload {}; there are {}", Quoted(name), ListSome(all));
    }
  }
  Bench bench(options);
  for (const std::string& name : options.only.empty() ? all : options.only) {
    if (name == "dense") bench.Tensors(name, 1, 64 * kMiB);
    if (name == "many") bench.Tensors(name, 200, 16 * kKiB);
    if (name == "small") bench.Tensors(name, 1, kKiB);
    if (name == "sparse" || name == "zipf") bench.Sparse(name);
  }
  return bench.results();
}

}  // namespace gradwell
