// The public handles of datasets and batches.
#include "gradwell/dataset.h"

#include <numeric>

#include "base/fail.h"
#include "client/dataset_reader.h"
#include "data/csv.h"
#include "data/indexing.h"

namespace gradwell {
namespace {

constexpr uint64_t kMaxRows = uint64_t{1} << 56;
constexpr size_t kMaxBatchRows = size_t{1} << 24;

LayoutHints HintsOf(const DatasetOptions& options) {
  LayoutHints hints = {.separator = options.separator, .has_header = options.header};
  if (options.separator) CheckSeparator(*options.separator);
  if (options.format) {
    hints.format = FormatNamed(*options.format);
    if (!hints.format) Fail("there is no format {}", Quoted(*options.format));
  }
  return hints;
}

Dataset Open(const Client& client, std::string_view name, Manifest wanted,
             const DatasetOptions& options) {
  ClientCore& core = *ClientCore::Of(client);
  if (options.batch_size == 0 || options.batch_size > kMaxBatchRows || options.passes == 0 ||
      options.prefetch == 0) {
    Fail("dataset {}: batch_size must be from 1 to {}, and passes and prefetch at least 1",
         Quoted(name), kMaxBatchRows);
  }
  if (wanted.patterns.empty() && (wanted.rows == 0 || wanted.rows > kMaxRows)) {
    Fail("dataset {} must have files, or from 1 to {} rows", Quoted(name), kMaxRows);
  }
  wanted.batching = {options.batch_size, options.passes,    options.shuffle,
                     options.seed,       options.drop_last, options.batches_per_task};
  const LayoutHints hints = HintsOf(options);
  const auto index = [&] {
    return IndexFiles(ExpandPatterns(wanted.patterns), hints, core.options().check_interrupt);
  };
  Waiter waiter = core.NewWaiter();
  return DatasetReader::Open(
      client,
      OpenStoredDataset(core.membership("a dataset"), std::string(name), {wanted, index}, waiter),
      options.prefetch);
}

}  // namespace

Dataset Client::OpenDataset(std::string_view name, std::string_view pattern,
                            const DatasetOptions& options) const {
  return Open(*this, name, {.patterns = {std::string(pattern)}}, options);
}

Dataset Client::OpenDataset(std::string_view name, const std::vector<std::string>& patterns,
                            const DatasetOptions& options) const {
  return Open(*this, name, {.patterns = patterns}, options);
}

Dataset Client::OpenDataset(std::string_view name, uint64_t rows,
                            const DatasetOptions& options) const {
  return Open(*this, name, {.rows = rows}, options);
}

Dataset Client::OpenDataset(std::string_view name, const std::vector<RowRange>& ranges,
                            const DatasetOptions& options) const {
  const uint64_t rows = std::accumulate(
      ranges.begin(), ranges.end(), uint64_t{0}, [](uint64_t sum, const RowRange& range) {
        return std::min(sum + std::min(range.rows, kMaxRows + 1), kMaxRows + 1);
      });
  return Open(*this, name, {.ranges = ranges, .rows = rows}, options);
}

void Client::Push(const Gradients& gradients, const Batch& batch) const {
  PushPull(gradients, {}, batch);
}

void Client::PushPull(const Gradients& gradients, const Outputs& outputs,
                      const Batch& batch) const {
  const std::shared_ptr<DatasetReader> reader = DatasetReader::Of(batch);
  if (&reader->core() != core_.get()) Fail("the batch's dataset was opened through another client");
  reader->Push(DatasetReader::DataOf(batch), gradients, outputs);
}

uint64_t Dataset::rows() const { return reader_->dataset().manifest.rows; }

uint32_t Dataset::passes() const { return reader_->dataset().record.passes; }

uint64_t Dataset::tasks() const { return reader_->dataset().record.tasks; }

uint64_t Dataset::batches() const { return reader_->dataset().plan.batches_per_pass(); }

std::optional<Batch> Dataset::Next() { return reader_->Next(std::nullopt); }

std::optional<Batch> Dataset::NextInPass(uint32_t pass) { return reader_->Next(pass); }

bool Dataset::ended() const { return reader_->ended(); }

void Dataset::HandBack() { reader_->HandBack(); }

uint32_t Batch::pass_index() const { return data_->task->rows.pass; }

std::span<const uint64_t> Batch::indices() const { return data_->indices; }

size_t Batch::range() const { return data_->range; }

std::span<const std::string_view> Batch::records() const { return data_->records; }

std::vector<std::string> Batch::Column(std::string_view name) const {
  if (data_->records.empty())
    Fail("dataset {} has no files, and so no columns", Quoted(data_->dataset->name));
  std::vector<std::string> cells;
  CsvSplitter splitter;
  std::map<uint32_t, size_t> column_in_file;
  for (size_t row = 0; row < size(); ++row) {
    const Layout& layout = data_->dataset->manifest.files[data_->files[row]].layout;
    const auto [column, is_new] = column_in_file.try_emplace(data_->files[row]);
    if (is_new) column->second = ResolveColumn(layout, "Column", name);
    cells.emplace_back(
        splitter.Split(layout, {data_->records[row], data_->lines[row]})[column->second]);
  }
  return cells;
}

void Batch::Skip() const { DatasetReader::Of(*this)->Push(*data_, {}, {}); }

}  // namespace gradwell
