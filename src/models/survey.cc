#include "models/survey.h"

#include <boost/unordered/unordered_flat_map.hpp>

#include <algorithm>
#include <memory>

#include "data/csv.h"
#include "data/record_reader.h"
#include "data/sparse.h"
#include "data/text.h"
#include "models/binding.h"

namespace gradwell {
namespace {

// Learns the features of one family of formats.
class FeatureSurvey {
 public:
  virtual ~FeatureSurvey() = default;

  virtual void StartFile(const Layout& layout) = 0;
  // Returns the row's label.
  virtual std::string_view Add(const Layout& layout, const Record& record, bool held_out) = 0;
  // Returns how many features the average row has.
  virtual double Finish(uint64_t training_rows, bool compress_tails, Schema& schema) = 0;
};

// "id", "user_id", "movieId" or "ItemID", but not "paid".
bool IsNameOfId(std::string_view name) {
  if (name.size() < 2 || !EqualIgnoringCase(name.substr(name.size() - 2), "id")) return false;
  if (name.size() == 2) return true;
  const auto before = static_cast<unsigned char>(name[name.size() - 3]);
  return std::isalpha(before) == 0 || (std::islower(before) != 0 && name[name.size() - 2] == 'I');
}

class ColumnSurvey : public FeatureSurvey {
 public:
  ColumnSurvey(const Layout& first, const SurveyOptions& options)
      : chosen_by_(first.columns.size()), tallies_(first.columns.size()) {
    constexpr size_t kMostSampledValues = 8'000'000;
    for (ValueTally& tally : tallies_)
      tally.sample_limit = std::min(tally.sample_limit, kMostSampledValues / tallies_.size());
    draft_.has_header = first.has_header;
    draft_.decimal_commas = first.decimal == Decimal::kComma;
    for (const std::string& name : first.columns) draft_.columns.push_back({name, Role::kNumeric});
    if (first.columns.size() < 2) {
      Fail("{} has only one column (if it has more, name what separates them with --separator)",
           first.path);
    }
    // A blank name marks a row index, or what follows a trailing separator.
    for (const size_t column : first.unnamed_columns) draft_.columns[column].role = Role::kIgnored;
    size_t last = first.columns.size() - 1;
    while (last > 0 && draft_.columns[last].role == Role::kIgnored) --last;
    label_ = options.label ? ResolveColumn(first, "--label", *options.label)
                           : FindColumnNamed(first.columns, "label").value_or(last);
    draft_.columns[label_].role = Role::kLabel;
    chosen_by_[label_] = "the label (--label chooses another)";
    Choose(first, "--categorical", options.categorical, Role::kCategorical);
    Choose(first, "--numeric", options.numeric, Role::kNumeric);
    Choose(first, "--ignore", options.ignored, Role::kIgnored);
  }

  void StartFile(const Layout& layout) override {
    places_ = BindColumns(draft_, layout, Labels::kRequired);
  }

  std::string_view Add(const Layout& layout, const Record& record, bool held_out) override {
    const std::span<const std::string_view> cells = splitter_.Split(layout, record);
    for (size_t i = 0; i < places_.size(); ++i) {
      if (draft_.columns[i].role != Role::kNumeric || IsMissing(cells[places_[i]])) continue;
      tallies_[i].Add(cells[places_[i]], layout, record.line, held_out);
    }
    return cells[places_[label_]];
  }

  double Finish(uint64_t /*training_rows*/, bool compress_tails, Schema& schema) override {
    double features = 0;
    for (size_t i = 0; i < draft_.columns.size(); ++i) {
      Column& column = draft_.columns[i];
      if (column.role == Role::kNumeric) Settle(column, tallies_[i], !chosen_by_[i].empty());
      if (column.role == Role::kNumeric && compress_tails)
        column.scaling = tallies_[i].TailScaling().value_or(column.scaling);
      if (column.role == Role::kNumeric || column.role == Role::kCategorical) ++features;
    }
    if (features == 0)
      Fail("every column is ignored or is the label, so there is nothing to learn from");
    schema.has_header = draft_.has_header;
    schema.decimal_commas = draft_.decimal_commas;
    schema.columns = draft_.columns;
    return features;
  }

 private:
  void Choose(const Layout& layout, const std::string& flag, const std::vector<std::string>& names,
              Role role) {
    for (const std::string& name : names) {
      const size_t column = ResolveColumn(layout, flag, name);
      if (!chosen_by_[column].empty() && draft_.columns[column].role != role) {
        Fail("{} {}: that column is already {}", flag, Quoted(name), chosen_by_[column]);
      }
      draft_.columns[column].role = role;
      chosen_by_[column] = "in " + flag;
    }
  }

  static void Settle(Column& column, const ValueTally& tally, bool must_be_numeric) {
    const std::string subject = "column " + Quoted(column.name);
    if (must_be_numeric && tally.texts > 0)
      tally.FailAtText(subject, "--numeric names this column");
    const bool holds_ids = tally.all_whole && (tally.zero_padded || IsNameOfId(column.name));
    if ((tally.HasStrayText() || tally.HasOtherNumbers()) && !holds_ids) {
      tally.FailAtText(subject, "correct it, or name the column in --categorical or --ignore");
    }
    if (!must_be_numeric && (tally.texts > 0 || tally.numbers == 0 || holds_ids)) {
      column.role = Role::kCategorical;
    } else {
      column.scaling = tally.moments.Standardized();
    }
  }

  Schema draft_;  // A column that is still to be detected is numeric here.
  std::vector<std::string> chosen_by_;
  std::vector<ValueTally> tallies_;
  size_t label_ = 0;
  std::vector<size_t> places_;
  CsvSplitter splitter_;
};

class SparseSurvey : public FeatureSurvey {
 public:
  SparseSurvey(const Layout& first, const SurveyOptions& options) {
    draft_.format = first.format;
    // Each of these fails, saying that the format has no columns.
    if (options.label) ResolveColumn(first, "--label", *options.label);
    for (const std::string& name : options.categorical) ResolveColumn(first, "--categorical", name);
    for (const std::string& name : options.numeric) ResolveColumn(first, "--numeric", name);
    for (const std::string& name : options.ignored) ResolveColumn(first, "--ignore", name);
  }

  void StartFile(const Layout& layout) override { BindColumns(draft_, layout, Labels::kRequired); }

  std::string_view Add(const Layout& layout, const Record& record, bool held_out) override {
    ParseSparse(layout, record, row_);
    if (held_out) return row_.label;
    for (const SparseEntry& entry : row_.entries) {
      if (entry.value == 0) continue;
      ++entries_;
      MomentsOf(entry.id).Add(entry.value);
    }
    return row_.label;
  }

  double Finish(uint64_t training_rows, bool /*compress_tails*/, Schema& schema) override {
    schema.default_scale = others_.Uncentered().scale;
    for (const auto& [id, moments] : tracked_) {
      // Centring would make a sparse feature dense, so it is only for those that every row has.
      const bool is_dense = moments.count() == training_rows && moments.variance() > 0;
      const Scaling scaling = is_dense ? moments.Standardized() : moments.Uncentered();
      if (is_dense || scaling.scale != schema.default_scale)
        schema.features.push_back({id, scaling});
    }
    std::sort(schema.features.begin(), schema.features.end(),
              [](const FeatureScaling& a, const FeatureScaling& b) { return a.id < b.id; });
    return static_cast<double>(entries_) / static_cast<double>(training_rows);
  }

 private:
  // Features past this many share one scale. Frequent ones come early, and so get their own.
  static constexpr size_t kMaxTracked = 65536;

  Moments& MomentsOf(uint64_t id) {
    // Pixels are in one unit, and a dim one should stay dim.
    if (draft_.format == Format::kIdx) return others_;
    if (tracked_.size() < kMaxTracked) return tracked_[id];
    const auto found = tracked_.find(id);
    return found == tracked_.end() ? others_ : found->second;
  }

  Schema draft_;
  boost::unordered_flat_map<uint64_t, Moments> tracked_;
  Moments others_;
  uint64_t entries_ = 0;
  SparseRow row_;
};

std::vector<Layout> SniffAll(const std::vector<std::string>& paths, const SurveyOptions& options) {
  const LayoutHints hints = options.AllHints();
  std::vector<Layout> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) {
    files.push_back(Sniff(path, files.empty() ? hints : hints.After(files[0])));
  }
  // With no header in the first file, columns go by position, which the others must agree on.
  const Layout* headed = nullptr;
  for (const Layout& layout : files) {
    if (files[0].has_header || !layout.has_header) continue;
    if (headed != nullptr && headed->columns != layout.columns) {
      Fail("{} and {} have different headers, and {} has none (list a file with a header first)",
           headed->path, layout.path, paths[0]);
    }
    headed = &layout;
  }
  return files;
}

}  // namespace

LayoutHints SurveyOptions::AllHints() const {
  LayoutHints all = hints;
  for (const auto* names : {&categorical, &numeric, &ignored}) {
    all.column_names.insert(all.column_names.end(), names->begin(), names->end());
  }
  if (label) all.column_names.push_back(*label);
  return all;
}

Survey SurveyFiles(const std::vector<std::string>& paths, const SurveyOptions& options) {
  return SurveyLayouts(SniffAll(paths, options), options);
}

Survey SurveyLayouts(std::vector<Layout> files, const SurveyOptions& options) {
  Survey survey = {.files = std::move(files)};
  const Layout& first = survey.files.at(0);
  if (IsOpaque(first.format)) {
    Fail("{} reads as {}, whose records only your own trainer can interpret (see `gradwell run`)",
         first.path, FormatName(first.format));
  }
  survey.schema.format = first.format;
  std::unique_ptr<FeatureSurvey> features;
  if (first.format == Format::kCsv) {
    features = std::make_unique<ColumnSurvey>(first, options);
  } else {
    features = std::make_unique<SparseSurvey>(first, options);
  }

  LabelTally labels;
  for (const Layout& layout : survey.files) {
    features->StartFile(layout);
    RecordReader reader(layout);
    while (const std::optional<Record> record = reader.Next()) {
      const bool held_out = options.holdout.Contains(reader.rest().row - 1);
      ++(held_out ? survey.held_out_rows : survey.training_rows);
      labels.Add(features->Add(layout, *record, held_out), layout, record->line, held_out);
    }
  }
  if (survey.training_rows == 0) Fail("{} has no rows to train on", first.path);
  survey.prior_scores = labels.Decide(options.task, options.positive, survey.schema);
  // A label with a long tail may well be proportional to a column with one.
  const bool compress_tails =
      survey.schema.objective != Objective::kRegression || !labels.has_long_tail();
  survey.features_per_row = features->Finish(survey.training_rows, compress_tails, survey.schema);
  return survey;
}

}  // namespace gradwell
