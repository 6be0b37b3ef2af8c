#include "data/sniff.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "data/byte_source.h"
#include "data/csv.h"
#include "data/idx.h"
#include "data/record_reader.h"
#include "data/recordio.h"
#include "data/sample.h"
#include "data/sparse.h"
#include "data/text.h"

namespace gradwell {
namespace {

constexpr size_t kSampleRecords = 500;
constexpr size_t kSampleBytes = kMiB;

using Sample = std::vector<SampleRow>;

void RefuseOtherFormats(const std::string& path, std::string_view start) {
  constexpr std::string_view kUnpack = "unpack it, or compress it with gzip";
  constexpr std::string_view kConvert = "convert it, as with iconv -f UTF-32 -t UTF-8";
  constexpr std::array<std::array<std::string_view, 3>, 8> kKnown = {{
      {std::string_view("\xff\xfe\0\0", 4), "UTF-32 text", kConvert},
      {std::string_view("\0\0\xfe\xff", 4), "UTF-32 text", kConvert},
      {"PK\x03\x04", "a ZIP archive or a spreadsheet", "unpack it, or save it as CSV"},
      {"PAR1\x15", "Parquet", "convert it to CSV, or read it from Python"},
      {"BZh91AY", "compressed with bzip2", kUnpack},
      {"\xfd\x37zXZ", "compressed with xz", kUnpack},
      {"\x28\xb5\x2f\xfd", "compressed with zstd", kUnpack},
      {"\x1f\x8b", "compressed twice", "unpack it once"},
  }};
  for (const auto& [magic, what, advice] : kKnown) {
    if (start.starts_with(magic)) Fail("{} is {}: {}", path, what, advice);
  }
}

// Calls `visit` on the first records. A fault is left for the full reading to report, in its turn,
// unless it is in the very first.
template <class Visit>
void VisitFirstRecords(const Layout& layout, const Visit& visit) {
  RecordReader reader(layout);
  try {
    while (reader.rest().row < kSampleRecords &&
           (reader.rest().offset < kSampleBytes || reader.rest().row < 3)) {
      const std::optional<Record> record = reader.Next();
      if (!record) break;
      visit(*record, reader.rest());
    }
  } catch (const InvalidArgument&) {
    if (reader.rest().row == 0) throw;
  }
}

Format DetectTextFormat(Layout layout) {
  layout.format = Format::kLibsvm;
  std::map<Format, size_t> votes;
  bool all_json = true;
  VisitFirstRecords(layout, [&](const Record& record, const Slice& /*rest*/) {
    const bool is_bare_label = ParseNumber(Trim(record.text)).has_value();
    if (!is_bare_label) ++votes[GuessSparseFormat(record.text).value_or(Format::kCsv)];
    all_json &= record.text.starts_with("{\"") && record.text.ends_with('}');
  });
  if (all_json && !votes.empty()) return Format::kLines;
  const Format sparse =
      votes[Format::kLibffm] > votes[Format::kLibsvm] ? Format::kLibffm : Format::kLibsvm;
  return votes[sparse] > 0 && votes[sparse] >= votes[Format::kCsv] ? sparse : Format::kCsv;
}

Sample TakeSample(const Layout& layout) {
  Sample sample;
  CsvSplitter splitter;
  VisitFirstRecords(layout, [&](const Record& record, const Slice& rest) {
    SampleRow& row = sample.emplace_back(SampleRow{{}, record.line, rest});
    if (splitter.TrySplit(record.text, layout.separator)) {
      row.cells.assign(splitter.cells().begin(), splitter.cells().end());
    }
  });
  return sample;
}

// How many rows have the most common number of fields, if that is more than one.
size_t CountAgreeingRows(const Sample& sample) {
  std::map<size_t, size_t> rows_of_width;
  size_t most = 0;
  for (const SampleRow& row : sample) {
    if (row.cells.size() > 1) most = std::max(most, ++rows_of_width[row.cells.size()]);
  }
  return 3 * most >= sample.size() ? most : 0;
}

// "1,5;2,5" splits evenly at either, and only one way leaves numbers.
bool HasCommasOnlyInNumbers(Layout layout, const std::string& separator) {
  layout.separator = separator;
  for (const SampleRow& row : TakeSample(layout)) {
    for (const std::string& cell : row.cells) {
      if (cell.find(',') != std::string::npos && !ParseNumber(cell, Decimal::kComma)) return false;
    }
  }
  return true;
}

std::string DetectSeparator(Layout layout) {
  std::string best = ",";
  std::string rival;
  size_t best_rows = 0;
  for (const char* candidate : {"\t", ",", ";", "::", "|"}) {
    layout.separator = candidate;
    size_t rows = 0;
    try {
      rows = CountAgreeingRows(TakeSample(layout));
    } catch (const InvalidArgument&) {
      continue;  // With this separator, a quote in the first row never closes.
    }
    if (rows > best_rows) {
      best = candidate;
      best_rows = rows;
      rival.clear();
    } else if (rows == best_rows && rows > 0 && best != "\t") {
      rival = candidate;
    }
  }
  if (best == "," && !rival.empty() && HasCommasOnlyInNumbers(layout, rival)) return rival;
  if (!rival.empty()) {
    Fail("{}: both {} and {} split the rows evenly; choose one with --separator", layout.path,
         Quoted(best), Quoted(rival));
  }
  return best;
}

// Rows of a single text above the table, which a spreadsheet pads with empty cells.
size_t CountTitleRows(const Sample& sample) {
  constexpr size_t kMaxTitleRows = 10;
  const auto is_title = [](const SampleRow& row) {
    const auto is_empty = [](const std::string& cell) { return cell.empty(); };
    return !row.cells.empty() && !ParseNumber(row.cells[0]) &&
           std::all_of(row.cells.begin() + 1, row.cells.end(), is_empty);
  };
  const auto body = std::find_if_not(sample.begin(), sample.end(), is_title);
  const auto count = static_cast<size_t>(body - sample.begin());
  if (body == sample.end() || body->cells.size() < 2 || count > kMaxTitleRows) return 0;
  return count;
}

void NameColumns(const SampleRow& first, Layout& layout) {
  if (first.cells.empty()) FailAt(layout, first.line, "text follows a closing quote");
  if (first.cells.size() > kMaxColumns) {
    FailAt(layout, first.line, "there are more than {} columns", kMaxColumns);
  }
  std::set<std::string> seen;
  for (const std::string& cell : first.cells) {
    const bool named = layout.has_header && !cell.empty();
    if (layout.has_header && !named) layout.unnamed_columns.push_back(layout.columns.size());
    layout.columns.push_back(named ? cell : std::to_string(layout.columns.size() + 1));
    if (!seen.insert(layout.columns.back()).second) {
      FailAt(layout, first.line,
             "two columns are named {} (if this is no header, pass --no-header)",
             Quoted(layout.columns.back()));
    }
  }
}

void SniffCsv(const LayoutHints& hints, Layout& layout) {
  layout.separator = hints.separator ? *hints.separator : DetectSeparator(layout);
  const Sample sample = TakeSample(layout);
  if (sample.empty()) Fail("{} has no rows", layout.path);
  size_t title_rows = hints.has_header == false ? 0 : CountTitleRows(sample);
  layout.decimal = hints.decimal
                       ? *hints.decimal
                       : DetectDecimal(std::span(sample).subspan(title_rows), layout, hints);
  const auto starts_with_header = [&](size_t row) {
    if (hints.has_header) return *hints.has_header;
    return !sample[row].cells.empty() &&
           StartsWithHeader(std::span(sample).subspan(row), layout.decimal, hints);
  };
  // With no header below it, a row as wide as the table is data that is mostly missing.
  if (!starts_with_header(title_rows)) {
    while (title_rows > 0 && sample[title_rows - 1].cells.size() > 1) --title_rows;
  }
  const std::span<const SampleRow> rows = std::span(sample).subspan(title_rows);
  if (title_rows > 0) {
    layout.body = sample[title_rows - 1].after;
    layout.title_lines = layout.body.line - 1;
  }
  layout.has_header = starts_with_header(title_rows);
  NameColumns(rows[0], layout);
  if (layout.has_header) layout.body = rows[0].after;
  layout.body.row = 0;
}

}  // namespace

LayoutHints LayoutHints::After(const Layout& first) const {
  LayoutHints later = *this;
  later.column_names = first.columns;
  later.guess_text_header = false;
  later.suspect_decimal_commas = first.decimal == Decimal::kComma;
  return later;
}

Layout Sniff(const std::string& path, const LayoutHints& hints) {
  ByteSource source(path);
  std::string start(
      source.compressed() ? kSampleBytes : std::min<uint64_t>(kSampleBytes, source.stored_bytes()),
      '\0');
  start.resize(source.Read(std::as_writable_bytes(std::span(start))));
  if (start.empty()) Fail("{} is empty", path);
  RefuseOtherFormats(path, start);

  Layout layout = {.path = path, .compressed = source.compressed()};
  if (hints.format ? *hints.format == Format::kIdx : LooksLikeIdx(start)) {
    layout.format = Format::kIdx;
    ReadIdxHeader(start, layout);
    return layout;
  }
  if (hints.format ? *hints.format == Format::kRecordIo : LooksLikeRecordIo(start)) {
    layout.format = Format::kRecordIo;
    return layout;
  }
  layout.encoding = hints.encoding.value_or(DetectEncoding(start, start.size() < kSampleBytes));
  layout.body.offset = ByteOrderMarkBytes(start, layout.encoding);
  if (layout.encoding != Encoding::kUtf8)
    Decoder(layout.encoding).Append(std::exchange(start, {}), start);
  if (start.find('\n') == std::string::npos && start.find('\r') != std::string::npos) {
    layout.newline = '\r';
  }
  const bool surely_csv = hints.separator || hints.has_header;
  layout.format = hints.format ? *hints.format
                  : surely_csv ? Format::kCsv
                               : DetectTextFormat(layout);
  if (layout.format == Format::kCsv) SniffCsv(hints, layout);
  return layout;
}

}  // namespace gradwell
