#include "models/binding.h"

#include <algorithm>

#include "data/csv.h"

namespace gradwell {
namespace {

std::vector<size_t> BindByName(const Schema& schema, const Layout& layout, Labels labels) {
  std::vector<size_t> places;
  for (const Column& column : schema.columns) {
    const size_t same = places.size();
    const bool unmoved = same < layout.columns.size() && layout.columns[same] == column.name;
    places.push_back(unmoved ? same
                             : FindColumnNamed(layout.columns, column.name).value_or(kNoColumn));
    const bool needed =
        column.role == Role::kLabel ? labels == Labels::kRequired : column.role != Role::kIgnored;
    // Another letter case will not do when that is a column of the model too.
    if (!unmoved && places.back() != kNoColumn) {
      const std::string& found = layout.columns[places.back()];
      const auto is_twin = [&](const Column& other) { return other.name == found; };
      if (found != column.name &&
          std::any_of(schema.columns.begin(), schema.columns.end(), is_twin))
        places.back() = kNoColumn;
    }
    if (needed && places.back() == kNoColumn) {
      FailAt(layout, layout.body.line - 1, "the header has no column {}, which the model needs",
             Quoted(column.name));
    }
  }
  return places;
}

std::vector<size_t> BindByPosition(const Schema& schema, const Layout& layout, Labels labels) {
  const bool lacks_label =
      labels == Labels::kUnused && layout.columns.size() + 1 == schema.columns.size();
  if (layout.columns.size() != schema.columns.size() && !lacks_label) {
    FailAt(layout, layout.body.line, "{} fields, but the training data has {}, the label included",
           layout.columns.size(), schema.columns.size());
  }
  std::vector<size_t> places;
  size_t next = 0;
  for (const Column& column : schema.columns) {
    places.push_back(lacks_label && column.role == Role::kLabel ? kNoColumn : next++);
  }
  return places;
}

}  // namespace

LayoutHints HintsFor(const Schema& schema, LayoutHints hints) {
  for (const Column& column : schema.columns) hints.column_names.push_back(column.name);
  hints.guess_text_header = false;
  hints.suspect_decimal_commas = schema.decimal_commas;
  return hints;
}

std::vector<size_t> BindColumns(const Schema& schema, const Layout& layout, Labels labels) {
  if (layout.format != schema.format) {
    Fail("{} reads as {}, but the training data is {} (--format overrides the detection)",
         layout.path, FormatName(layout.format), FormatName(schema.format));
  }
  if (layout.format != Format::kCsv) return {};
  return schema.has_header && layout.has_header ? BindByName(schema, layout, labels)
                                                : BindByPosition(schema, layout, labels);
}

}  // namespace gradwell
