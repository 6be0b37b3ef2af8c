#include "client/open_dataset.h"

#include <cmath>

#include "base/fail.h"
#include "client/core.h"
#include "data/csv.h"
#include "data/finding.h"
#include "data/indexing.h"
#include "datasets/dataset_reader.h"
#include "streams/log_watcher.h"

namespace gradwell {
namespace {

constexpr size_t kMaxBatchRows = size_t{1} << 24;

template <class T>
bool Agrees(const std::optional<T>& hint, const T& stored) {
  return !hint || *hint == stored;
}

// A byte-order mark may have overridden the encoding.
bool Agrees(const LayoutHints& hints, const Layout& layout) {
  const Quote quote = layout.quote == Quote::kUnstated ? Quote::kDouble : layout.quote;
  const bool is_same_csv = Agrees(hints.separator, layout.separator) &&
                           Agrees(hints.decimal, layout.decimal) && Agrees(hints.quote, quote) &&
                           Agrees(hints.has_header, layout.has_header);
  return Agrees(hints.format, layout.format) && (layout.format != Format::kCsv || is_same_csv) &&
         (Agrees(hints.encoding, layout.encoding) || HasByteOrderMark(layout.path));
}

// A correction of what was detected must not pass unheeded because the dataset exists.
void CheckHints(const StoredDataset& dataset, const LayoutHints& hints) {
  for (const IndexedFile& file : dataset.manifest.files) {
    if (file.rows() == 0 || Agrees(hints, file.layout)) continue;
    Fail("dataset {} exists, and reads {} as {} (use a new name to read it otherwise)",
         Quoted(dataset.name), file.layout.path, file.layout.Describe());
  }
}

Batching BatchingOf(std::string_view name, const DatasetOptions& options) {
  if (options.batch_size == 0 || options.batch_size > kMaxBatchRows || options.passes == 0 ||
      options.prefetch == 0) {
    Fail("dataset {}: batch_size must be from 1 to {}, and passes and prefetch at least 1",
         Quoted(name), kMaxBatchRows);
  }
  return {options.batch_size, options.passes,           options.shuffle,    options.seed,
          options.drop_last,  options.batches_per_task, Pacing::Of(options)};
}

Seconds WaitOf(std::string_view name, const char* option, double seconds) {
  constexpr double kLongest = 86400;
  if (std::isnan(seconds) || seconds < 0 || seconds > kLongest)
    Fail("dataset {}: {} must be from 0 to {} seconds", Quoted(name), option, kLongest);
  return Seconds(seconds);
}

// A source that is down is waited for, as a server would be.
Cursor AwaitStartOfLog(MessageLog& log, Waiter waiter) {
  for (;;) {
    try {
      return StartOfLog(log);
    } catch (const Timeout& trouble) {
      waiter.Pause(Seconds(0.5), [&] { return log.Name() + ": " + trouble.what(); });
    }
  }
}

}  // namespace

LayoutHints HintsOf(const DatasetOptions& options) {
  LayoutHints hints = {.separator = options.separator, .has_header = options.header};
  if (options.separator) CheckSeparator(*options.separator);
  if (options.encoding) hints.encoding = EncodingNamed(*options.encoding);
  if (options.quote) hints.quote = QuoteNamed(*options.quote);
  if (options.decimal) hints.decimal = DecimalNamed(*options.decimal);
  if (options.format) {
    hints.format = FormatNamed(*options.format);
    if (!hints.format) Fail("there is no format {}", Quoted(*options.format));
  }
  return hints;
}

Dataset ReadDataset(const Client& client, std::shared_ptr<const OpenedDataset> dataset,
                    size_t prefetch, const std::optional<Following>& following) {
  const std::shared_ptr<ClusterConnection> connection = ClientCore::ConnectionOf(client);
  Waiter waiter = connection->NewWaiter();
  connection->cluster().RelyOnState(waiter);
  const auto reader = std::make_shared<DatasetReader>(connection, ClientCore::ReporterOf(client),
                                                      std::move(dataset), prefetch, following);
  ClientCore::Adopt(client, reader);
  return DatasetReader::HandleOf(reader);
}

Dataset OpenDatasetOf(const Client& client, std::string_view name, Manifest wanted,
                      const DatasetOptions& options, FileReading reading) {
  if (options.follow)
    return OpenStream(client, name, wanted, options, {.files = std::move(reading)});
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  wanted.batching = BatchingOf(name, options);
  for (const RowRange& range : wanted.ranges) {
    wanted.rows = std::min(wanted.rows + std::min(range.rows, kMaxRows + 1), kMaxRows + 1);
  }
  if ((wanted.patterns.empty() && wanted.rows == 0) || wanted.rows > kMaxRows) {
    Fail("dataset {} must have files, or from 1 to {} rows", Quoted(name), kMaxRows);
  }
  const LayoutHints hints = HintsOf(options);
  const auto read = [&](const std::vector<std::string>& paths, Manifest& manifest) {
    if (auto ranges = reading.find_ranges ? reading.find_ranges(paths) : std::nullopt) {
      manifest.ranges = std::move(*ranges);
    } else {
      manifest.files = IndexFiles(paths, hints, connection.options().check_interrupt);
    }
  };
  const std::shared_ptr<const OpenedDataset> opened =
      OpenStoredDataset(connection, std::string(name), {wanted, read});
  if (!opened->parts.empty() && opened->parts.back()->record.serial == opened->newest.serial())
    CheckHints(*opened->parts.back(), hints);
  return ReadDataset(client, opened, options.prefetch);
}

Dataset OpenStream(const Client& client, std::string_view name, Manifest wanted,
                   const DatasetOptions& options, Following following) {
  ClusterConnection& connection = *ClientCore::ConnectionOf(client);
  if (wanted.patterns.empty() && !following.log)
    Fail("dataset {}: only files and logs can be followed", Quoted(name));
  if (options.passes != 1 || options.drop_last) {
    Fail("dataset {}: a stream trains each row once, so it takes no passes or drop_last",
         Quoted(name));
  }
  wanted.is_stream = true;
  wanted.batching = BatchingOf(name, options);
  wanted.task_rows = options.batch_size;
  if (following.log) wanted.log = following.log->Name();
  if (following.log && wanted.log.empty()) Fail("dataset {}: its log has no name", Quoted(name));
  following.files.hints = HintsOf(options);
  following.max_wait = WaitOf(name, "max_wait", options.max_wait);
  if (options.settle) following.settle = WaitOf(name, "settle", *options.settle);
  const auto start = [&](const std::vector<std::pair<std::string, KnownFile>>& trained) {
    if (following.log) return AwaitStartOfLog(*following.log, connection.NewWaiter());
    // Whatever is wrong with the patterns shows now, and not as a source that is down.
    ListFiles(wanted.patterns);
    std::vector<KnownFiles::File> files;
    files.reserve(trained.size());
    for (const auto& [path, file] : trained)
      files.push_back(KnownFiles::Describe(path, file.stamp));
    return KnownFiles::CursorOf(files);
  };
  const DatasetRequest request = {.manifest = wanted, .start = start};
  return ReadDataset(client, OpenStoredDataset(connection, std::string(name), request),
                     options.prefetch, following);
}

}  // namespace gradwell
