#include "data/csv.h"

#include <algorithm>

#include "base/parse.h"
#include "data/text.h"

namespace gradwell {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// A space as the separator stands for any run of them, so there it is padding too.
size_t SkipPadding(std::string_view text, size_t at, std::string_view separator) {
  while (at < text.size() && (text[at] == ' ' || (text[at] == '\t' && separator != "\t"))) ++at;
  return at;
}

size_t FindClosingQuote(std::string_view text, size_t at) {
  for (;; at += 2) {
    at = text.find('"', at);
    if (at == kNowhere || !text.substr(at).starts_with("\"\"")) return at;
  }
}

// Appends the text to `out` with each "" made one quote, and returns the copy.
std::string_view Unescape(std::string_view text, std::string& out) {
  const size_t start = out.size();
  for (size_t i = 0; i < text.size(); i += text[i] == '"' ? 2 : 1) out += text[i];
  return std::string_view(out).substr(start);
}

}  // namespace

void CheckSeparator(std::string_view separator) {
  if (separator.empty() || separator.find_first_of("\"\r\n") != kNowhere) {
    Fail("{} cannot separate fields", Quoted(separator));
  }
}

bool EndsInQuotes(std::string_view line, std::string_view separator, bool starts_in_quotes) {
  if (line.find('"') == kNowhere) return starts_in_quotes;
  bool in_quotes = starts_in_quotes;
  for (size_t at = 0;; at += separator.size(), in_quotes = false) {
    if (!in_quotes) {
      at = SkipPadding(line, at, separator);
      in_quotes = line.substr(at).starts_with('"');
      if (in_quotes) ++at;
    }
    if (in_quotes) at = FindClosingQuote(line, at);
    if (at == kNowhere) return true;
    at = line.find(separator, at);
    if (at == kNowhere) return false;
  }
}

bool CsvSplitter::TrySplit(std::string_view text, std::string_view separator) {
  cells_.clear();
  unescaped_.clear();
  unescaped_.reserve(text.size());  // So that earlier cells never move.
  if (separator == " ") text = Trim(text);
  for (size_t at = 0; cells_.size() <= kMaxColumns; at += separator.size()) {
    const size_t start = SkipPadding(text, at, separator);
    if (start < text.size() && text[start] == '"') {
      const size_t close = FindClosingQuote(text, start + 1);
      if (close == kNowhere) return false;
      const std::string_view inside = text.substr(start + 1, close - start - 1);
      cells_.push_back(inside.find('"') == kNowhere ? inside : Unescape(inside, unescaped_));
      at = text.find(separator, close);
      if (!Trim(text.substr(0, at).substr(close + 1)).empty()) return false;
    } else {
      at = text.find(separator, start);
      cells_.push_back(Trim(text.substr(0, at).substr(start)));
    }
    if (at == kNowhere) break;
  }
  return true;
}

std::span<const std::string_view> CsvSplitter::Split(const Layout& layout, const Record& record) {
  if (!TrySplit(record.text, layout.separator)) {
    FailAt(layout, record.line,
           "text follows the closing quote of field {} (is a quote missing, or not doubled?)",
           cells_.size());
  }
  if (cells_.size() != layout.columns.size()) {
    FailAt(layout, record.line, "{} fields, but the {} has {} (is a {} missing?)", cells_.size(),
           layout.has_header ? "header" : "first row", layout.columns.size(),
           cells_.size() > layout.columns.size() ? "pair of quotes" : "separator or a quote");
  }
  return cells_;
}

std::string CsvField(std::string_view text) {
  if (text.find_first_of(",;\t\"\r\n") == kNowhere && Trim(text) == text) return std::string(text);
  std::string field = "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

bool LooksLikeFormula(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start == kNowhere || start + 1 == text.size()) return false;
  return std::string_view("=+-@").find(text[start]) != kNowhere &&
         !ParseNumber(Trim(text), Decimal::kPoint) && !ParseNumber(Trim(text), Decimal::kComma);
}

std::optional<size_t> FindColumnNamed(std::span<const std::string> columns, std::string_view name) {
  auto found = std::find(columns.begin(), columns.end(), name);
  if (found == columns.end()) {
    found = std::find_if(columns.begin(), columns.end(),
                         [&](const std::string& column) { return IsSameName(column, name); });
  }
  if (found == columns.end()) return std::nullopt;
  return static_cast<size_t>(found - columns.begin());
}

size_t ResolveColumn(const Layout& layout, std::string_view flag, std::string_view name) {
  if (layout.format != Format::kCsv) {
    Fail("{} names a column, but {} is {} and has none", flag, layout.path,
         FormatName(layout.format));
  }
  if (const std::optional<size_t> named = FindColumnNamed(layout.columns, name)) return *named;
  const size_t number = ParseWhole<size_t>(name).value_or(0);
  if (number >= 1 && number <= layout.columns.size()) return number - 1;
  if (!layout.has_header) {
    Fail("{} {}: {} has no header, so its columns go by the numbers 1 to {}", flag, Quoted(name),
         layout.path, layout.columns.size());
  }
  Fail("{} {}: {} has no such column; it has {}", flag, Quoted(name), layout.path,
       ListSome(layout.columns));
}

}  // namespace gradwell
