// Separated text. A quote opens a field only at its start, padding aside, and "" inside is one
// quote. Spaces and tabs around a field are dropped, unless they are inside its quotes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/layout.h"

namespace gradwell {

// Throws InvalidArgument unless the text can separate fields.
void CheckSeparator(std::string_view separator);

// Whether a quoted field is still open at the end of this line.
bool EndsInQuotes(std::string_view line, std::string_view separator, bool starts_in_quotes);

// Splits records into cells, which are valid until the next record or the end of its text.
class CsvSplitter {
 public:
  // Returns false if a quote is unclosed, or text follows a closing one.
  bool TrySplit(std::string_view text, std::string_view separator);
  // Throws InvalidArgument unless the record has exactly the layout's columns.
  std::span<const std::string_view> Split(const Layout& layout, const Record& record);

  std::span<const std::string_view> cells() const { return cells_; }

 private:
  std::vector<std::string_view> cells_;
  std::string unescaped_;
};

// The text as one comma-separated field, which stays one where ';' or a tab separates.
std::string CsvField(std::string_view text);
// Whether a spreadsheet would try to compute it, quoted or not.
bool LooksLikeFormula(std::string_view text);

// Finds a column by its exact name, or else by its name in another letter case.
std::optional<size_t> FindColumnNamed(std::span<const std::string> columns, std::string_view name);
// Takes a number from 1 too. Throws InvalidArgument that names the flag and lists the columns.
size_t ResolveColumn(const Layout& layout, std::string_view flag, std::string_view name);

}  // namespace gradwell
