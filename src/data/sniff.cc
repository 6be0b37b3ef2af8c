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
#include "data/sparse.h"
#include "data/text.h"

namespace gradwell {
namespace {

constexpr size_t kSampleRecords = 500;
constexpr size_t kSampleBytes = kMiB;

struct SampleRow {
  std::vector<std::string> cells;  // None if it cannot be split.
  uint64_t line;
  Slice after;
};
using Sample = std::vector<SampleRow>;

void RefuseOtherFormats(const std::string& path, std::string_view start) {
  constexpr std::string_view kUnpack = "unpack it, or compress it with gzip";
  constexpr std::string_view kConvert = "convert it, as with iconv -f UTF-16 -t UTF-8";
  constexpr std::array<std::array<std::string_view, 3>, 8> kKnown = {{
      {"\xff\xfe", "UTF-16 text", kConvert},
      {"\xfe\xff", "UTF-16 text", kConvert},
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

// What one column says of its first cell.
struct ColumnEvidence {
  bool numbers_below = false;
  bool repeats_below = false;
};

ColumnEvidence Weigh(std::span<const SampleRow> rows, size_t column) {
  size_t numbers = 0;
  size_t texts = 0;
  ColumnEvidence evidence;
  for (const SampleRow& row : rows.subspan(1)) {
    if (column >= row.cells.size() || IsMissing(row.cells[column])) continue;
    ++(ParseNumber(row.cells[column]) ? numbers : texts);
    evidence.repeats_below |= row.cells[column] == rows[0].cells[column];
  }
  evidence.numbers_below = numbers > 0 && numbers >= 9 * texts;
  return evidence;
}

// Whether its numbers are three or more years in a row, or 0, 1, 2, 3 and on, which is how pandas
// names columns that have no names.
bool HasNumberedNames(const SampleRow& row) {
  std::vector<double> numbers;
  for (const std::string& cell : row.cells) {
    const std::optional<double> number = ParseNumber(cell);
    if (!number) continue;
    if (!numbers.empty() && *number != numbers.back() + 1) return false;
    numbers.push_back(*number);
  }
  if (numbers.size() < 3) return false;
  return numbers[0] == 0 ? row.cells.size() > 3 : numbers[0] >= 1900 && numbers[0] <= 2100;
}

bool StartsWithHeader(std::span<const SampleRow> rows, const LayoutHints& hints) {
  const std::vector<std::string>& first = rows[0].cells;
  const auto is_named = [&](const std::string& name) {
    return !ParseNumber(name) && FindColumnNamed(first, name);
  };
  if (std::any_of(hints.column_names.begin(), hints.column_names.end(), is_named)) return true;

  size_t names_over_numbers = 0;
  size_t numbers = 0;
  bool text_repeats = false;
  for (size_t column = 0; column < first.size(); ++column) {
    const ColumnEvidence evidence = Weigh(rows, column);
    if (ParseNumber(first[column])) {
      ++numbers;
    } else if (!IsMissing(first[column])) {
      names_over_numbers += evidence.numbers_below ? 1 : 0;
      text_repeats |= evidence.repeats_below;
    }
  }
  if (std::count_if(rows.begin(), rows.end(), HasNumberedNames) == 1 && HasNumberedNames(rows[0]))
    return true;
  if (names_over_numbers > 0) return names_over_numbers > numbers;
  const auto missing = std::count_if(first.begin() + 1, first.end(), IsMissing);
  return hints.guess_text_header && numbers == 0 && missing == 0 && !text_repeats;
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
  const auto starts_with_header = [&](size_t row) {
    if (hints.has_header) return *hints.has_header;
    return !sample[row].cells.empty() && StartsWithHeader(std::span(sample).subspan(row), hints);
  };
  size_t title_rows = hints.has_header == false ? 0 : CountTitleRows(sample);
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
  return later;
}

Layout Sniff(const std::string& path, const LayoutHints& hints) {
  ByteSource source(path);
  std::string start(kSampleBytes, '\0');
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
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (start.starts_with(kByteOrderMark)) layout.body.offset = kByteOrderMark.size();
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
