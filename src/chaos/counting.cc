#include "chaos/counting.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/random.h"

namespace gradwell {
namespace {

constexpr uint64_t kDatasetRows = 50'000;
constexpr size_t kDatasetDim = 64;  // Enough state that repairs take a while, and can be hit.
constexpr uint64_t kPusherRows = 20'000;
constexpr size_t kPusherBatchRows = 256;
constexpr size_t kTensorElements = 40'000;  // More than one block.
// Leaves the machine some time for repairs, however fast the pushes are.
constexpr std::chrono::milliseconds kPause{2};

class Counter {
 public:
  explicit Counter(const Client& client)
      : client_(&client),
        table_(client.OpenTable("batches", kDatasetDim, SGD{.lr = 1.0})),
        data_(client.OpenDataset("chaos", kDatasetRows, {.batch_size = 100, .passes = 1'000'000})) {
  }

  // Returns whether anything was left of it.
  bool CountPass(uint32_t pass) {
    bool any = false;
    for (; const std::optional<Batch> batch = data_.NextInPass(pass); any = true) {
      const std::vector<float> minus_ones(batch->size() * kDatasetDim, -1);
      client_->Push({{table_, batch->indices(), minus_ones}}, *batch);
      std::this_thread::sleep_for(kPause);
    }
    return any;
  }

  const Table& table() const { return table_; }
  uint64_t batches() const { return data_.batches(); }

 private:
  const Client* client_;
  Table table_;
  Dataset data_;
};

std::vector<float> PullAll(const Table& table, uint64_t rows) {
  std::vector<uint64_t> ids(rows);
  std::iota(ids.begin(), ids.end(), 0);
  return table.Pull(ids);
}

template <class T>
void Compare(T found, int64_t expected, Audit& audit) {
  const int64_t excess = static_cast<int64_t>(found) - expected;
  (excess > 0 ? audit.doubled : audit.lost) += std::abs(excess);
}

}  // namespace

void CountForEver(const Client& client) {
  Counter counter(client);
  for (uint32_t pass = 0;; ++pass) counter.CountPass(pass);
}

// With a barrier after each pass, none has begun beyond the first that is unfinished.
Audit FinishCounting(const Client& client) {
  Counter counter(client);
  uint32_t passes = 0;
  while (!counter.CountPass(passes++)) {
  }
  Audit audit = {.updates = passes * counter.batches()};
  for (const float count : PullAll(counter.table(), kDatasetRows)) Compare(count, passes, audit);
  return audit;
}

TimedPusher::TimedPusher(const Client& client)
    : client_(client),
      table_(client.OpenTable("pushes", 1, SGD{.lr = 1.0})),
      tensor_(client.OpenTensor("total", std::vector<int64_t>(kTensorElements))),
      expected_(kPusherRows),
      thread_(std::async(std::launch::async, [this] { Push(); })) {}

TimedPusher::~TimedPusher() {
  stopping_ = true;
  thread_.wait();
}

void TimedPusher::Push() {
  Random random(1);
  std::vector<uint64_t> ids(kPusherBatchRows);
  const std::vector<float> minus_ones(ids.size(), -1);
  const std::vector<int64_t> ones(kTensorElements, 1);
  for (; !stopping_; ++pushes_) {
    for (uint64_t& id : ids) ++expected_[id = random.Below(kPusherRows)];
    const Clock::time_point start = Clock::now();
    client_.Push({{table_, ids, minus_ones}, {tensor_, ones}});
    times_.push_back(Since(start));
    std::this_thread::sleep_for(kPause);
  }
}

uint64_t TimedPusher::pushes() {
  if (thread_.wait_for(Seconds(0)) == std::future_status::ready) thread_.get();
  return pushes_;
}

Audit TimedPusher::Finish() {
  stopping_ = true;
  thread_.get();
  std::sort(times_.begin(), times_.end());
  Audit audit = {.updates = pushes_};
  const std::vector<float> counts = PullAll(table_, kPusherRows);
  for (size_t row = 0; row < kPusherRows; ++row) Compare(counts[row], expected_[row], audit);
  for (const int64_t count : tensor_.Pull<int64_t>())
    Compare(count, static_cast<int64_t>(pushes_), audit);
  return audit;
}

}  // namespace gradwell
