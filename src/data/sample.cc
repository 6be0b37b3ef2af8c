#include "data/sample.h"

#include <algorithm>

#include "data/csv.h"

namespace gradwell {
namespace {

// Even one whose value is in doubt.
bool IsNumber(std::string_view cell, Decimal decimal) {
  if (decimal != Decimal::kUnknown) return ParseNumber(cell, decimal).has_value();
  return ParseNumber(cell, Decimal::kPoint) || ParseNumber(cell, Decimal::kComma);
}

// What one column says of its first cell.
struct ColumnEvidence {
  bool numbers_below = false;
  bool repeats_below = false;
};

ColumnEvidence Weigh(std::span<const SampleRow> rows, size_t column, Decimal decimal) {
  size_t numbers = 0;
  size_t texts = 0;
  ColumnEvidence evidence;
  for (const SampleRow& row : rows.subspan(1)) {
    if (column >= row.cells.size() || IsMissing(row.cells[column])) continue;
    ++(IsNumber(row.cells[column], decimal) ? numbers : texts);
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

// What numbers show of how they are written.
struct MarkEvidence {
  bool point = false;
  bool comma = false;
  bool groups = false;  // Beside a point, or of more than one comma.
  // The first number with a point, whose value depends on the mark.
  const std::string* doubt = nullptr;
  uint64_t doubt_line = 0;

  void Add(const std::string& cell, uint64_t line) {
    const bool is_plain = ParseNumber(cell).has_value();
    const std::optional<double> with_point = ParseNumber(cell, Decimal::kPoint);
    const std::optional<double> with_comma = ParseNumber(cell, Decimal::kComma);
    point |= with_point && !with_comma;
    groups |= with_point && !with_comma && !is_plain;
    // Points alone may be those of an address or a version.
    comma |= with_comma && !with_point && cell.find(',') != std::string::npos;
    if (is_plain && with_comma && with_point != with_comma && doubt == nullptr) {
      doubt = &cell;
      doubt_line = line;
    }
  }
};

// Of all the columns that hold numbers.
MarkEvidence WeighMarks(std::span<const SampleRow> rows) {
  MarkEvidence file;
  for (size_t place = 0; place < rows[0].cells.size(); ++place) {
    if (rows.size() > 1 && !Weigh(rows, place, Decimal::kUnknown).numbers_below) continue;
    MarkEvidence column;
    for (const SampleRow& row : rows) {
      if (place < row.cells.size()) column.Add(row.cells[place], row.line);
    }
    const MarkEvidence& doubter = file.doubt != nullptr || column.comma ? file : column;
    file = {file.point || column.point, file.comma || column.comma, file.groups || column.groups,
            doubter.doubt, doubter.doubt_line};
  }
  return file;
}

}  // namespace

Decimal DetectDecimal(std::span<const SampleRow> rows, const Layout& layout,
                      const LayoutHints& hints) {
  const MarkEvidence file = WeighMarks(rows);
  if (file.point) return file.groups && !file.comma ? Decimal::kPoint : Decimal::kUnknown;
  // Spreadsheets write semicolons where the comma is the decimal mark. In other files "1,3" may be
  // a list, and says nothing of the next column.
  const bool expects_commas =
      layout.separator == ";" || (hints.suspect_decimal_commas && layout.separator != ",");
  if (file.comma && (expects_commas || file.doubt == nullptr)) return Decimal::kComma;
  if (file.doubt != nullptr && (expects_commas || file.comma)) {
    FailAt(layout, file.doubt_line,
           "the point in {} may mark a fraction or thousands (pass --decimal . or --decimal ,)",
           Quoted(*file.doubt));
  }
  return expects_commas ? Decimal::kInDoubt : Decimal::kUnknown;
}

bool StartsWithHeader(std::span<const SampleRow> rows, Decimal decimal, const LayoutHints& hints) {
  const std::vector<std::string>& first = rows[0].cells;
  const auto is_named = [&](const std::string& name) {
    return !ParseNumber(name) && FindColumnNamed(first, name);
  };
  if (std::any_of(hints.column_names.begin(), hints.column_names.end(), is_named)) return true;

  size_t names_over_numbers = 0;
  size_t numbers = 0;
  bool text_repeats = false;
  for (size_t column = 0; column < first.size(); ++column) {
    const ColumnEvidence evidence = Weigh(rows, column, decimal);
    if (IsNumber(first[column], decimal)) {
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

}  // namespace gradwell
