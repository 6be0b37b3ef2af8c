#include "data/manifest.h"

#include <array>

#include "base/input_file.h"
#include "base/mix.h"
#include "base/parse.h"
#include "gradwell/hash.h"
#include "wire/manifest.pb.h"

namespace gradwell {
namespace {

[[noreturn]] void FailAsDamaged() {
  throw Error("the dataset's manifest in the store is damaged, or from a later release");
}

void EncodeFile(const IndexedFile& file, const Layout* previous, wire::ManifestFile& out) {
  const Layout& layout = file.layout;
  out.set_path(layout.path);
  out.set_size(file.size);
  out.set_format(static_cast<uint32_t>(layout.format));
  out.set_compressed(layout.compressed);
  out.set_newline(static_cast<uint8_t>(layout.newline));
  out.set_separator(layout.separator);
  if (layout.encoding != kUtf8) out.set_encoding_name(layout.encoding);
  out.set_quote(static_cast<uint32_t>(layout.quote));
  out.set_same_header(previous != nullptr && previous->header == layout.header);
  if (!out.same_header()) out.set_header(layout.header);
  out.mutable_partition_cells()->Add(layout.partition_cells.begin(), layout.partition_cells.end());
  out.mutable_row_groups()->Add(layout.row_groups.begin(), layout.row_groups.end());
  out.set_has_weights(layout.has_weights);
  out.set_decimal(static_cast<uint32_t>(layout.decimal));
  out.set_has_header(layout.has_header);
  out.set_same_columns(previous != nullptr && previous->columns == layout.columns);
  if (!out.same_columns()) out.mutable_columns()->Add(layout.columns.begin(), layout.columns.end());
  out.set_labels_path(layout.labels_path);
  out.set_image_bytes(layout.image_bytes);
  out.set_image_count(layout.image_count);
  out.set_body_offset(layout.body.offset);
  out.set_body_line(layout.body.line);
  uint64_t line = layout.body.line;
  for (const Block& block : file.blocks) {
    out.add_block_bytes(block.slice.end - block.slice.offset);
    out.add_block_lines(block.slice.line - std::exchange(line, block.slice.line));
    out.add_block_rows(block.rows);
    out.add_block_checksums(block.checksum);
  }
}

IndexedFile DecodeFile(const wire::ManifestFile& in, const Layout* previous) {
  constexpr std::array kEncodings = {kUtf8, "utf-16le", "utf-16be", "windows-1252"};
  const int blocks = in.block_rows_size();
  if (in.format() > static_cast<uint32_t>(Format::kRecordIo) || in.block_bytes_size() != blocks ||
      in.block_lines_size() != blocks || in.block_checksums_size() != blocks ||
      in.encoding() >= kEncodings.size() || in.quote() > static_cast<uint32_t>(Quote::kUnstated) ||
      in.decimal() > static_cast<uint32_t>(Decimal::kInDoubt)) {
    FailAsDamaged();
  }
  IndexedFile file = {
      {.path = in.path(),
       .format = static_cast<Format>(in.format()),
       .compressed = in.compressed(),
       .encoding = in.encoding_name().empty() ? kEncodings[in.encoding()] : in.encoding_name(),
       .newline = static_cast<char>(in.newline()),
       .body = {.offset = in.body_offset(), .line = in.body_line()},
       .separator = in.separator(),
       .quote = static_cast<Quote>(in.quote()),
       .decimal = static_cast<Decimal>(in.decimal()),
       .has_header = in.has_header(),
       .header = in.same_header() && previous != nullptr ? previous->header : in.header(),
       .columns = {in.columns().begin(), in.columns().end()},
       .partition_cells = {in.partition_cells().begin(), in.partition_cells().end()},
       .row_groups = {in.row_groups().begin(), in.row_groups().end()},
       .has_weights = in.has_weights(),
       .labels_path = in.labels_path(),
       .image_bytes = in.image_bytes(),
       .image_count = in.image_count()},
      in.size()};
  if (in.same_columns() && previous != nullptr) file.layout.columns = previous->columns;
  if (file.layout.partition_cells.size() > file.layout.columns.size()) FailAsDamaged();
  Slice slice = {.end = in.body_offset(), .line = in.body_line()};
  for (int i = 0; i < blocks; ++i) {
    slice = {slice.end, slice.end + in.block_bytes(i), slice.line + in.block_lines(i), file.rows()};
    file.blocks.push_back({slice, in.block_rows(i), in.block_checksums(i)});
  }
  uint64_t rows_left = file.layout.is_parquet() ? file.rows() : 0;
  for (const uint64_t rows : file.layout.row_groups) {
    if (rows > rows_left) FailAsDamaged();
    rows_left -= rows;
  }
  if (rows_left != 0) FailAsDamaged();
  return file;
}

// Tasks are planned by arithmetic on these.
void CheckRows(const Manifest& manifest) {
  uint64_t left = manifest.rows;
  const auto take = [&](uint64_t rows, uint64_t fewest) {
    if (rows < fewest || rows > left) FailAsDamaged();
    left -= rows;
  };
  for (const IndexedFile& file : manifest.files) {
    for (const Block& block : file.blocks) take(block.rows, 1);
  }
  for (const RowRange& range : manifest.ranges) take(range.rows, 0);
  const int kinds = (manifest.files.empty() ? 0 : 1) + (manifest.ranges.empty() ? 0 : 1);
  if ((manifest.rows == 0) != manifest.is_stream || manifest.rows > kMaxRows ||
      manifest.strips > kMostStrips || kinds > 1 || (kinds == 1 && left != 0)) {
    FailAsDamaged();
  }
}

}  // namespace

uint32_t ExtendChecksum(uint32_t checksum, std::string_view record) {
  return static_cast<uint32_t>(Mix64(checksum, Hash(record)));
}

void IndexedFile::CheckSize() const {
  const uint64_t now = InputFile::Open(layout.path).size();
  if (now < size || (now > size && !may_grow)) FailAsChanged();
}

FileChanged::FileChanged(const std::string& path)
    : InvalidArgument(path +
                      " has changed since the dataset was made (put it back, or use a new name for "
                      "the dataset)"),
      path_(path) {}

std::string Batching::Describe() const {
  return fmt::format(
      "batch_size {}, passes {}, shuffle {}, seed {}, drop_last {}, batches_per_task {}",
      batch_size, passes, shuffle, seed, drop_last, batches_per_task);
}

// A range of a file is named "row group 3 of PATH (SIZE bytes)".
std::vector<std::pair<std::string, FileStamp>> Manifest::Sources() const {
  std::vector<std::pair<std::string, FileStamp>> sources;
  for (const IndexedFile& file : files) {
    if (file.rows() > 0) sources.push_back({file.layout.path, {file.size}});
  }
  for (const auto& [name, count] : patterns.empty() ? std::span<const RowRange>() : ranges) {
    constexpr std::string_view kBeforePath = " of ";
    const size_t start = name.find(kBeforePath);
    const size_t end = name.rfind(" (");
    if (end == std::string::npos || start > end || !name.ends_with(" bytes)")) FailAsDamaged();
    const std::string path = name.substr(0, end).substr(std::min(start + kBeforePath.size(), end));
    const std::string size = name.substr(end + 2, name.rfind(' ') - end - 2);
    if (sources.empty() || sources.back().first != path)
      sources.push_back({path, {ParseWhole<uint64_t>(size).value_or(0)}});
  }
  for (size_t i = 0; i < std::min(stamps.size(), sources.size()); ++i)
    sources[i].second = {sources[i].second.size, stamps[i].time, stamps[i].sample};
  return sources;
}

std::string Manifest::Encode() const {
  wire::Manifest out;
  out.mutable_patterns()->Add(patterns.begin(), patterns.end());
  const Layout* previous = nullptr;
  for (const IndexedFile& file : files) {
    EncodeFile(file, std::exchange(previous, &file.layout), *out.add_files());
  }
  for (const RowRange& range : ranges) {
    out.add_range_names(range.name);
    out.add_range_rows(range.rows);
  }
  out.set_rows(rows);
  out.set_batch_size(batching.batch_size);
  out.set_passes(batching.passes);
  out.set_shuffle(batching.shuffle);
  out.set_seed(batching.seed);
  out.set_drop_last(batching.drop_last);
  out.set_batches_per_task(batching.batches_per_task);
  out.set_consistency(static_cast<uint32_t>(batching.pacing.consistency));
  out.set_round_size(batching.pacing.round_size);
  out.set_staleness(batching.pacing.staleness);
  out.set_task_rows(task_rows);
  out.set_strips(strips);
  out.set_divides_ranges(divides_ranges);
  out.set_purpose(purpose);
  for (const FileStamp& stamp : stamps) {
    out.add_file_times(stamp.time);
    out.add_file_samples(stamp.sample);
  }
  out.set_is_stream(is_stream);
  out.set_log(log);
  for (const auto& [number, contents] : start) {
    wire::CursorPage& page = *out.add_start();
    page.set_number(number);
    page.set_contents(contents);
  }
  return out.SerializeAsString();
}

Manifest Manifest::Decode(const std::string& bytes) {
  wire::Manifest in;
  if (!in.ParseFromString(bytes) || in.range_names_size() != in.range_rows_size() ||
      in.file_times_size() != in.file_samples_size() || in.batch_size() == 0 ||
      in.task_rows() == 0 || in.strips() == 0 ||
      in.consistency() > static_cast<uint32_t>(Consistency::kSync)) {
    FailAsDamaged();
  }
  const Pacing pacing =
      Pacing::Of(static_cast<Consistency>(in.consistency()), in.round_size(), in.staleness());
  Manifest manifest = {.patterns = {in.patterns().begin(), in.patterns().end()},
                       .rows = in.rows(),
                       .batching = {in.batch_size(), in.passes(), in.shuffle(), in.seed(),
                                    in.drop_last(), in.batches_per_task(), pacing},
                       .task_rows = in.task_rows(),
                       .strips = in.strips(),
                       .divides_ranges = in.divides_ranges(),
                       .purpose = in.purpose(),
                       .is_stream = in.is_stream(),
                       .log = in.log()};
  for (const wire::CursorPage& page : in.start()) manifest.start[page.number()] = page.contents();
  for (const wire::ManifestFile& file : in.files()) {
    manifest.files.push_back(
        DecodeFile(file, manifest.files.empty() ? nullptr : &manifest.files.back().layout));
  }
  for (int i = 0; i < in.range_rows_size(); ++i) {
    manifest.ranges.push_back({in.range_names(i), in.range_rows(i)});
  }
  for (int i = 0; i < in.file_times_size(); ++i)
    manifest.stamps.push_back({.time = in.file_times(i), .sample = in.file_samples(i)});
  CheckRows(manifest);
  return manifest;
}

}  // namespace gradwell
