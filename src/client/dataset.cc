// The public handles of datasets and batches.
#include "gradwell/dataset.h"

#include "base/fail.h"
#include "client/core.h"
#include "client/open_dataset.h"
#include "data/csv.h"
#include "datasets/dataset_reader.h"

namespace gradwell {
namespace {

const OpenedDataset& WithSize(const DatasetReader& reader) {
  const OpenedDataset& dataset = reader.dataset();
  if (dataset.outline.is_stream)
    Fail("dataset {} is a stream, which has no size", Quoted(dataset.name));
  return dataset;
}

}  // namespace

Dataset Client::OpenDataset(std::string_view name, std::string_view pattern,
                            const DatasetOptions& options) const {
  return OpenDatasetOf(*this, name, {.patterns = {std::string(pattern)}}, options);
}

Dataset Client::OpenDataset(std::string_view name, const std::vector<std::string>& patterns,
                            const DatasetOptions& options) const {
  return OpenDatasetOf(*this, name, {.patterns = patterns}, options);
}

Dataset Client::OpenDataset(std::string_view name, uint64_t rows,
                            const DatasetOptions& options) const {
  return OpenDatasetOf(*this, name, {.rows = rows}, options);
}

Dataset Client::OpenDataset(std::string_view name, const std::vector<RowRange>& ranges,
                            const DatasetOptions& options) const {
  return OpenDatasetOf(*this, name, {.ranges = ranges}, options);
}

Dataset Client::OpenDataset(std::string_view name, std::shared_ptr<MessageLog> log,
                            const DatasetOptions& options) const {
  if (!log) Fail("dataset {}: the log is null", Quoted(name));
  return OpenStream(*this, name, {}, options, {.log = std::move(log)});
}

void Client::Push(const Gradients& gradients, const Batch& batch) const {
  Update(gradients, {}, {}, batch);
}

void Client::PushPull(const Gradients& gradients, const Outputs& outputs,
                      const Batch& batch) const {
  Update(gradients, {}, outputs, batch);
}

void Client::Update(const Gradients& gradients, const Assignments& assignments,
                    const Outputs& outputs, const Batch& batch) const {
  DatasetReader::Push(*ClientCore::ConnectionOf(*this), batch,
                      Operands::Of(gradients, assignments, outputs));
}

bool Dataset::is_stream() const { return reader_->dataset().outline.is_stream; }

uint64_t Dataset::rows() const { return WithSize(*reader_).outline.rows; }

uint32_t Dataset::passes() const { return reader_->dataset().outline.batching.passes; }

uint64_t Dataset::tasks() const { return WithSize(*reader_).newest.tasks(); }

uint64_t Dataset::batches() const { return WithSize(*reader_).newest.batches(); }

uint64_t Dataset::steps() const { return WithSize(*reader_).steps_per_pass(); }

std::optional<Batch> Dataset::Next() { return reader_->Next(std::nullopt); }

std::optional<Batch> Dataset::NextInPass(uint32_t pass) { return reader_->Next(pass); }

bool Dataset::ended() const { return reader_->ended(); }

void Dataset::Stop() { reader_->Stop(); }

bool Dataset::HasPass(uint32_t pass) { return reader_->HasPass(pass); }

void Dataset::HandBack() {
  reader_->connection().CheckProcess();
  reader_->HandBack();
}

uint32_t Batch::pass_index() const { return data_->pass; }

std::optional<uint64_t> Batch::round() const { return data_->round; }

uint32_t Batch::seed() const { return data_->seed; }

std::span<const uint64_t> Batch::indices() const { return data_->indices; }

size_t Batch::range() const { return data_->range; }

std::span<const uint32_t> Batch::partitions() const {
  return std::span(data_->files).first(data_->dataset->offsets.empty() ? 0 : size());
}

std::span<const std::string_view> Batch::records() const { return data_->records; }

std::vector<std::string> Batch::Column(std::string_view name) const {
  if (data_->dataset->manifest.files.empty())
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

void Batch::Skip() const { DatasetReader::Of(*this)->Push(*data_, {}); }

}  // namespace gradwell
