#include "chaos/counting.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/fail.h"
#include "base/random.h"
#include "client/core.h"
#include "client/open_dataset.h"
#include "datasets/dataset_reader.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

constexpr uint64_t kDatasetRows = 50'000;
constexpr size_t kDatasetDim = 64;  // Enough state that repairs take a while, and can be hit.
// Ever-new ids go through a table with this, so that every fault finds rows being evicted.
constexpr Retention kChurn = {.min_count = 2, .expire_after = 400, .max_rows = 8192};
// Every batch adds 1 to the first rows of a wide table, among negatives that each trainer draws for
// itself. All are on one shard, so that they are more than one frame would usually hold.
constexpr size_t kWideDim = 4096;
constexpr size_t kPositives = 12;
constexpr size_t kNegatives = 32;
constexpr uint64_t kPusherRows = 20'000;
constexpr size_t kPusherBatchRows = 256;
constexpr size_t kTensorElements = 40'000;  // More than one block.
// Leaves the machine some time for repairs, however fast the pushes are.
constexpr std::chrono::milliseconds kPause{2};

constexpr const char* kDataset = "chaos";

// The positives, and then the ids that negatives are drawn from.
std::vector<uint64_t> WideIds() {
  std::vector<uint64_t> ids;
  for (uint64_t id = 0; ids.size() < kPositives + kNegatives; ++id) {
    if (ShardOfRow(id, kDefaultShardCount) == ShardId{1}) ids.push_back(id);
  }
  return ids;
}

class Counter {
 public:
  explicit Counter(const Client& client)
      : client_(&client),
        table_(client.OpenTable("batches", kDatasetDim, SGD{.lr = 1.0})),
        churn_(client.OpenTable("churn", kDatasetDim, Adam{}, Normal{}, kChurn)),
        wide_(client.OpenTable("negatives", kWideDim, SGD{.lr = 1.0})),
        clock_(client.OpenTensor("clock", std::vector<double>(kTensorElements), SGD{.lr = 1.0})),
        out_of_step_(client.OpenTensor("out of step", std::vector<int64_t>(1))),
        data_(OpenAsItIs(client)) {}

  // Returns whether anything was left of it.
  bool CountPass(uint32_t pass) {
    bool any = false;
    for (; const std::optional<Batch> batch = data_.NextInPass(pass); any = true) {
      Count(*batch);
      std::this_thread::sleep_for(kPause);
    }
    return any;
  }

  const Table& table() const { return table_; }
  const Table& churn() const { return churn_; }
  std::vector<float> PullPositives() const {
    return wide_.Pull(std::span(wide_ids_).first(kPositives));
  }
  uint64_t batches() const { return data_.batches(); }
  uint64_t out_of_step() const { return out_of_step_.Pull<int64_t>()[0]; }

 private:
  static Dataset OpenAsItIs(const Client& client) {
    const auto stored = FindDataset(*ClientCore::ConnectionOf(client), kDataset);
    if (!stored) Fail("the cluster has no dataset from `gradwell chaos`");
    return ReadDataset(client, stored, /*prefetch=*/1);
  }

  std::vector<uint64_t> DrawNegatives() {
    std::vector<uint64_t> ids(wide_ids_.begin(), wide_ids_.begin() + kPositives);
    for (uint64_t count = random_.Below(kNegatives); count > 0; --count) {
      ids.insert(ids.begin() + static_cast<ptrdiff_t>(random_.Below(ids.size() + 1)),
                 wide_ids_[kPositives + random_.Below(kNegatives)]);
    }
    return ids;
  }

  // Under sync, every round adds 1 to the clock, so a batch can tell which weights it has pulled.
  void Count(const Batch& batch) {
    const uint32_t slots = DatasetReader::DataOf(batch).averaged_over();
    const std::vector<float> rows(batch.size() * kDatasetDim, -static_cast<float>(slots));
    std::vector<uint64_t> passing;
    for (const uint64_t row : batch.indices())
      passing.push_back(batch.pass_index() * kDatasetRows + row / 4);
    const std::vector<uint64_t> drawn = DrawNegatives();
    const std::vector<float> wide_rows(drawn.size() * kWideDim, -static_cast<float>(slots));
    if (!DatasetReader::DataOf(batch).dataset->record.pacing.is_sync()) {
      return client_->Push(
          {{table_, batch.indices(), rows}, {churn_, passing, rows}, {wide_, drawn, wide_rows}},
          batch);
    }
    const std::vector<double> expected(kTensorElements, static_cast<double>(batch.round().value()));
    const std::vector<int64_t> wrong = {clock_.Pull<double>() == expected ? 0 : 1};
    const std::vector<double> tick(kTensorElements, -1);
    client_->Push({{table_, batch.indices(), rows},
                   {churn_, passing, rows},
                   {wide_, drawn, wide_rows},
                   {clock_, tick},
                   {out_of_step_, wrong}},
                  batch);
  }

  const Client* client_;
  Table table_;
  Table churn_;
  Table wide_;
  const std::vector<uint64_t> wide_ids_ = WideIds();
  Random random_{UniqueNumber()};
  Tensor clock_;
  Tensor out_of_step_;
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

void PrepareCounting(const Client& client, const Pacing& pacing) {
  client.OpenDataset(kDataset, kDatasetRows,
                     {.batch_size = 100,
                      .passes = 1'000'000,
                      .consistency = pacing.consistency,
                      .round_size = pacing.round_size,
                      .staleness = pacing.staleness});
  const Counter counter(client);
}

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
  if (const uint64_t rows = counter.churn().CountRows(); rows == 0 || rows > kChurn.max_rows)
    Fail<Error>("a table with max_rows {} has {} rows", kChurn.max_rows, rows);
  Audit audit = {.updates = passes * counter.batches(), .out_of_step = counter.out_of_step()};
  for (const float count : PullAll(counter.table(), kDatasetRows)) Compare(count, passes, audit);
  const std::vector<float> positives = counter.PullPositives();
  for (size_t row = 0; row < kPositives; ++row)
    Compare(positives[row * kWideDim], static_cast<int64_t>(audit.updates), audit);
  return audit;
}

TimedPusher::Handles::Handles(Client connected)
    : client(std::move(connected)),
      table(client.OpenTable("pushes", 1, SGD{.lr = 1.0})),
      tensor(client.OpenTensor("total", std::vector<int64_t>(kTensorElements))) {}

TimedPusher::TimedPusher(std::function<Client()> connect, Rewinds rewinds)
    : connect_(std::move(connect)),
      rewinds_(rewinds),
      handles_(connect_()),
      expected_(Pull()),
      checkpointed_(expected_),
      thread_(std::async(std::launch::async, [this] { KeepPushing(); })) {}

TimedPusher::~TimedPusher() {
  stopping_ = true;
  thread_.wait();
}

void TimedPusher::KeepPushing() {
  constexpr uint64_t kPushesPerCheckpoint = 100;
  while (!stopping_) {
    try {
      if (rewinds_ == Rewinds::kExpected && random_.Below(kPushesPerCheckpoint) == 0) Checkpoint();
      Push();
    } catch (const DataLoss&) {
      if (rewinds_ == Rewinds::kNone) throw;
      Recover();
    }
    std::this_thread::sleep_for(kPause);
  }
}

void TimedPusher::Push() {
  static const std::vector<float> minus_ones(kPusherBatchRows, -1);
  static const std::vector<int64_t> ones(kTensorElements, 1);
  std::vector<uint64_t> ids(kPusherBatchRows);
  for (uint64_t& id : ids) ++expected_[id = random_.Below(kPusherRows)];
  for (int64_t& count : std::span(expected_).subspan(kPusherRows)) ++count;
  const Clock::time_point start = Clock::now();
  handles_.client.Push({{handles_.table, ids, minus_ones}, {handles_.tensor, ones}});
  times_.push_back(Since(start));
  ++pushes_;
}

void TimedPusher::Checkpoint() {
  handles_.client.Checkpoint();
  checkpointed_ = expected_;
}

void TimedPusher::Recover() {
  ++losses_;
  handles_ = Handles(connect_());
  const Counts found = Pull();
  for (size_t i = 0; i < found.size(); ++i)
    Compare(found[i], std::clamp(found[i], checkpointed_[i], expected_[i]), audit_);
  expected_ = checkpointed_ = found;
}

TimedPusher::Counts TimedPusher::Pull() const {
  const std::vector<float> rows = PullAll(handles_.table, kPusherRows);
  Counts counts = handles_.tensor.Pull<int64_t>();
  counts.insert(counts.begin(), rows.begin(), rows.end());
  return counts;
}

uint64_t TimedPusher::pushes() {
  if (thread_.wait_for(Seconds(0)) == std::future_status::ready) thread_.get();
  return pushes_;
}

Audit TimedPusher::Finish() {
  stopping_ = true;
  thread_.get();
  std::sort(times_.begin(), times_.end());
  audit_.updates = pushes_;
  const Counts found = Pull();
  for (size_t i = 0; i < found.size(); ++i) Compare(found[i], expected_[i], audit_);
  return audit_;
}

}  // namespace gradwell
