// Gradwell's log of cold rows beside RocksDB, on what a server asks of either: it reads batches of
// rows, and later writes each back changed. It is built only where RocksDB is installed.
//
// gradwell_cold_tierbench DIRECTORY
#include <fmt/format.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "base/check.h"
#include "base/random.h"
#include "base/system.h"
#include "spill/spilled_rows.h"

namespace gradwell {
namespace {

constexpr uint32_t kRows = 2'000'000;
constexpr size_t kRowFloats = 128;
constexpr size_t kRowBytes = kRowFloats * sizeof(float);
constexpr size_t kBatchRows = 2000;
// Enough to rewrite every row twice, so that both pay for their compaction.
constexpr size_t kBatches = 2 * kRows / kBatchRows;

class OwnLog {
 public:
  explicit OwnLog(const std::string& directory)
      : file_(SpillDisk::In(directory), {.max_unwritten_bytes = 16 * kMiB},
              [](const std::string& why) { throw Error(why); }) {}

  void Create(std::span<const uint32_t> rows) {
    rows_->MakeRoomFor(rows.back());
    for (const uint32_t row : rows) std::fill_n(rows_->Create(row), kRowFloats, 0.0F);
    WriteBack();
  }

  void Change(std::span<const uint32_t> rows) {
    std::vector<float*> records(rows.size());
    rows_->Locate(rows, records.data());
    for (size_t i = 0; i < rows.size(); ++i) {
      rows_->BeforeWrite(rows[i]);
      ++records[i][0];
    }
    WriteBack();
  }

 private:
  void WriteBack() {
    rows_->Sweep(SIZE_MAX, nullptr);
    rows_->Compact(fetcher_);
    file_.Flush();
  }

  SpillFile file_;
  MemoryPool pool_{PhysicalMemoryBytes(), &file_};
  SlabArray none_{kRowFloats, pool_, MemoryPool::Use::kCache};
  std::shared_ptr<SpilledRows> rows_ =
      std::make_shared<SpilledRows>(none_, 0, std::span<uint32_t>(), kRowFloats, pool_);
  Fetcher fetcher_{[](const std::function<void()>& wait, const std::function<void()>& finish) {
    wait();
    finish();
  }};
};

// As scratch: no log ahead of writes, and no compression, which floats defeat.
class Rocks {
 public:
  explicit Rocks(const std::string& path) {
    rocksdb::Options options;
    options.create_if_missing = options.error_if_exists = true;
    options.compression = rocksdb::kNoCompression;
    options.compaction_style = rocksdb::kCompactionStyleUniversal;
    rocksdb::BlockBasedTableOptions table;
    table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
    table.no_block_cache = true;
    options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
    rocksdb::DB* opened = nullptr;
    if (const rocksdb::Status status = rocksdb::DB::Open(options, path, &opened); !status.ok())
      throw Error(status.ToString());
    db_.reset(opened);
    unlogged_.disableWAL = true;
  }

  void Create(std::span<const uint32_t> rows) {
    rocksdb::WriteBatch batch;
    for (const uint32_t& row : rows) batch.Put(KeyOf(row), std::string(kRowBytes, 0));
    GRADWELL_CHECK(db_->Write(unlogged_, &batch).ok());
  }

  void Change(std::span<const uint32_t> rows) {
    std::vector<rocksdb::Slice> keys;
    for (const uint32_t& row : rows) keys.push_back(KeyOf(row));
    std::vector<rocksdb::PinnableSlice> values(rows.size());
    std::vector<rocksdb::Status> statuses(rows.size());
    db_->MultiGet({}, db_->DefaultColumnFamily(), keys.size(), keys.data(), values.data(),
                  statuses.data());
    rocksdb::WriteBatch batch;
    for (size_t i = 0; i < rows.size(); ++i) {
      GRADWELL_CHECK(statuses[i].ok());
      std::string value = values[i].ToString();
      ++value[0];
      batch.Put(keys[i], value);
    }
    GRADWELL_CHECK(db_->Write(unlogged_, &batch).ok());
  }

 private:
  static rocksdb::Slice KeyOf(const uint32_t& row) {
    return {reinterpret_cast<const char*>(&row), sizeof row};
  }

  std::unique_ptr<rocksdb::DB> db_;
  rocksdb::WriteOptions unlogged_;
};

template <class Tier>
double Measure(const char* name, Tier tier) {
  std::vector<uint32_t> rows(kBatchRows);
  for (uint32_t first = 0; first < kRows; first += kBatchRows) {
    std::iota(rows.begin(), rows.end(), first);
    tier.Create(rows);
  }
  Random random(0);
  const Clock::time_point start = Clock::now();
  const Seconds busy = ProcessTime();
  for (size_t batch = 0; batch < kBatches; ++batch) {
    for (uint32_t& row : rows) row = static_cast<uint32_t>(random.Below(kRows));
    tier.Change(rows);
  }
  constexpr double kChanged = kBatches * kBatchRows;
  const double rate = kChanged / Since(start).count();
  fmt::print("{:<10}{:9.0f} rows a second, {:.1f} µs of processor time each\n", name, rate,
             1e6 * (ProcessTime() - busy).count() / kChanged);
  return rate;
}

}  // namespace
}  // namespace gradwell

int main(int count, char** arguments) {
  using namespace gradwell;
  if (count != 2) return 2;
  try {
    const std::string database = std::string(arguments[1]) + "/rocksdb";
    const double own = Measure("Gradwell", OwnLog(arguments[1]));
    const double rocks = Measure("RocksDB", Rocks(database));
    std::filesystem::remove_all(database);
    fmt::print("ratio {:.1f}\n", own / rocks);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
