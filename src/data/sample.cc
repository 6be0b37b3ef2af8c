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

// What columns of numbers show of the decimal mark.
struct MarkEvidence {
  bool point = false;
  bool comma = false;
  std::string doubt;  // A number with a point, whose value depends on the mark.
  uint64_t doubt_line = 0;

  void Add(const std::string& cell, uint64_t line) {
    const std::optional<double> with_point = ParseNumber(cell, Decimal::kPoint);
    const std::optional<double> with_comma = ParseNumber(cell, Decimal::kComma);
    point |= with_point && !with_comma;
    // Points alone may be those of an address or a version.
    comma |= with_comma && !with_point && cell.find(',') != std::string::npos;
    if (with_comma && with_point != with_comma && ParseNumber(cell) && doubt.empty()) {
      doubt = cell;
      doubt_line = line;
    }
  }
};

}  // namespace

Decimal DetectDecimal(std::span<const SampleRow> rows, const Layout& layout,
                      const LayoutHints& hints) {
  MarkEvidence evidence;
  for (size_t column = 0; column < rows[0].cells.size(); ++column) {
    if (rows.size() > 1 && !Weigh(rows, column, Decimal::kUnknown).numbers_below) continue;
    for (const SampleRow& row : rows) {
      if (column < row.cells.size()) evidence.Add(row.cells[column], row.line);
    }
  }
  if (evidence.point != evidence.comma) return evidence.point ? Decimal::kPoint : Decimal::kComma;
  // Semicolons are what spreadsheets write where the comma is the decimal mark.
  const bool is_suspect =
      layout.separator == ";" || (hints.suspect_decimal_commas && layout.separator != ",");
  if (!evidence.point && !evidence.doubt.empty() && is_suspect) {
    FailAt(layout, evidence.doubt_line,
           "the point in {} may mark a fraction or thousands (pass --decimal . or --decimal ,)",
           Quoted(evidence.doubt));
  }
  return Decimal::kUnknown;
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
