#include "models/encoder.h"

#include <algorithm>

#include "data/text.h"
#include "gradwell/hash.h"
#include "models/tally.h"

namespace gradwell {
namespace {

// No cell that is present has either text, so these ids are a column's own.
constexpr std::string_view kNumberText;
constexpr std::string_view kMissingText = "?";

// The limit keeps a wild value in new data from overflowing the factors' products.
float Scaled(double value, const Scaling& scaling) {
  constexpr double kLimit = 1e6;
  return static_cast<float>(std::clamp(scaling.Apply(value), -kLimit, kLimit));
}

// pandas writes id 3 as 3.0 as soon as its column has a missing value.
std::string_view WithoutPointZero(std::string_view cell) {
  if (!cell.ends_with(".0")) return cell;
  const std::string_view whole = cell.substr(0, cell.size() - 2);
  const bool is_integer = whole.find_first_not_of("-0123456789") == std::string_view::npos;
  return is_integer && ParseNumber(whole) ? whole : cell;
}

std::string_view AdviceOnNumber(std::string_view cell) {
  const bool could_be = ParseNumber(cell, Decimal::kPoint) || ParseNumber(cell, Decimal::kComma);
  return could_be ? " (pass --decimal . or --decimal , to say how numbers are written)" : "";
}

// "2,5" is "2.5" whatever the file's decimal mark, since a few rows may not show which that is.
uint64_t CategoryId(std::string_view cell, const Column& column) {
  const bool may_differ = cell.find(',') != std::string_view::npos;
  const std::optional<std::string> plain =
      may_differ ? PlainNumber(cell, Decimal::kComma) : std::nullopt;
  return Hash(WithoutPointZero(plain ? *plain : cell), column.name);
}

}  // namespace

Encoder::Encoder(const Schema& schema, std::vector<Layout> files, Labels labels)
    : schema_(&schema), files_(std::move(files)), labels_(labels) {
  for (const Layout& layout : files_) places_.push_back(BindColumns(schema, layout, labels));
  for (const Column& column : schema.columns)
    numeric_ids_.push_back(Hash(kNumberText, column.name));
  for (size_t i = 0; i < schema.classes.size(); ++i) class_of_key_[ClassKey(schema.classes[i])] = i;
  for (const FeatureScaling& feature : schema.features) {
    const bool centered = feature.scaling.center != 0;
    sparse_scalings_[feature.id] = {feature.scaling,
                                    centered ? centered_features_.size() : kNoColumn};
    if (centered) centered_features_.push_back(feature);
  }
}

void Encoder::Encode(size_t file, const Record& record, FeatureBatch& batch) {
  const Layout& layout = files_[file];
  const std::string_view label = layout.format == Format::kCsv
                                     ? EncodeCells(file, record, batch)
                                     : EncodeSparse(layout, record, batch);
  batch.EndRow(labels_ == Labels::kRequired ? EncodeLabel(label, layout, record.line) : 0);
}

std::string_view Encoder::EncodeCells(size_t file, const Record& record, FeatureBatch& batch) {
  const std::span<const std::string_view> cells = splitter_.Split(files_[file], record);
  std::string_view label;
  for (size_t i = 0; i < schema_->columns.size(); ++i) {
    const Column& column = schema_->columns[i];
    if (column.role == Role::kIgnored || places_[file][i] == kNoColumn) continue;
    const std::string_view cell = cells[places_[file][i]];
    const std::optional<double> number =
        column.role == Role::kNumeric ? ParseNumber(cell, files_[file].decimal) : std::nullopt;
    if (number) {
      batch.AddFeature(numeric_ids_[i], Scaled(*number, column.scaling));
    } else if (column.role == Role::kLabel) {
      label = cell;
    } else if (IsMissing(cell)) {
      batch.AddFeature(Hash(kMissingText, column.name), 1);
    } else if (column.role == Role::kCategorical) {
      batch.AddFeature(CategoryId(cell, column), 1);
    } else {
      FailAt(files_[file], record.line, "column {} is {}, but the model takes it for a number{}",
             Quoted(column.name), Quoted(cell), AdviceOnNumber(cell));
    }
  }
  return label;
}

std::string_view Encoder::EncodeSparse(const Layout& layout, const Record& record,
                                       FeatureBatch& batch) {
  ParseSparse(layout, record, row_);
  centered_seen_.assign(centered_features_.size(), false);
  const SparseScaling usual = {{0, schema_->default_scale}, kNoColumn};
  for (const SparseEntry& entry : row_.entries) {
    if (entry.value == 0) continue;
    const auto found = sparse_scalings_.find(entry.id);
    const SparseScaling& own = found == sparse_scalings_.end() ? usual : found->second;
    if (own.centered_index != kNoColumn) centered_seen_[own.centered_index] = true;
    batch.AddFeature(entry.id, Scaled(entry.value, own.scaling));
  }
  // A feature that is left out is zero, which centring moves.
  for (size_t i = 0; i < centered_features_.size(); ++i) {
    const auto& [id, scaling] = centered_features_[i];
    if (!centered_seen_[i]) batch.AddFeature(id, Scaled(0, scaling));
  }
  return row_.label;
}

double Encoder::EncodeLabel(std::string_view text, const Layout& layout, uint64_t line) const {
  RequireLabel(text, layout, line);
  if (schema_->objective == Objective::kRegression) {
    const std::optional<double> value = ParseNumber(text, layout.decimal);
    if (!value)
      FailAt(layout, line, "the label {} is not a number{}", Quoted(text), AdviceOnNumber(text));
    return schema_->label.Apply(*value);
  }
  const auto found =
      class_of_key_.find(ClassKey(PlainNumber(text, layout.decimal).value_or(std::string(text))));
  if (found == class_of_key_.end()) {
    FailAt(layout, line, "the label {} was never seen in training, where the labels are {}",
           Quoted(text), ListSome(schema_->classes));
  }
  if (schema_->objective == Objective::kMulticlass) return static_cast<double>(found->second);
  return found->second == schema_->positive_class ? 1 : 0;
}

}  // namespace gradwell
