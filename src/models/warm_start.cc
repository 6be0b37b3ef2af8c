#include "models/warm_start.h"

#include <algorithm>

#include "data/record_reader.h"
#include "models/encoder.h"

namespace gradwell {
namespace {

[[noreturn]] void FailAsOtherwise(std::string_view flag, std::string_view value) {
  Fail(
      "{} {}: the model that training goes on from was not trained so (leave the flag out to "
      "follow the model)",
      flag, value);
}

// A pattern may have met columns that were chosen otherwise, so one with its role is enough.
void CheckRole(const Schema& schema, const Layout& layout, const SurveyOptions::Choice& choice) {
  const std::vector<size_t> places = BindColumns(schema, layout, Labels::kRequired);
  const auto has_role = [&](size_t column) {
    const auto place = std::ranges::find(places, column);
    return choice.role ==
           (place == places.end() ? Role::kIgnored : schema.columns[place - places.begin()].role);
  };
  if (std::ranges::none_of(ResolveColumns(layout, choice.flag, choice.column), has_role))
    FailAsOtherwise(choice.flag, Quoted(choice.column));
}

}  // namespace

void CheckOptions(const Schema& schema, const Layout& layout, const SurveyOptions& options) {
  const bool regresses = schema.objective == Objective::kRegression;
  if (options.task == (regresses ? TaskChoice::kClassify : TaskChoice::kRegress))
    FailAsOtherwise("--task", regresses ? "classify" : "regress");
  if (options.positive &&
      (schema.objective != Objective::kBinary ||
       ClassKey(*options.positive) != ClassKey(schema.classes[schema.positive_class]))) {
    FailAsOtherwise("--positive", Quoted(*options.positive));
  }
  if (options.list_separator.value_or(schema.list_separator) != schema.list_separator)
    FailAsOtherwise("--list-separator", Quoted(*options.list_separator));
  for (const SurveyOptions::Choice& choice : options.Choices()) CheckRole(schema, layout, choice);
}

Survey SurveyForModel(const Schema& schema, const std::vector<std::string>& paths,
                      const SurveyOptions& options) {
  Survey survey = {.schema = schema, .prior_scores = std::vector<float>(schema.outputs())};
  survey.files = SniffForModel(schema, paths, options.hints);
  CheckOptions(schema, survey.files.at(0), options);
  Encoder encoder(schema, survey.files, Labels::kRequired);
  FeatureBatch row;
  uint64_t features = 0;
  for (size_t file = 0; file < paths.size(); ++file) {
    RecordReader reader(survey.files[file]);
    for (; const std::optional<Record> record = reader.Next(); row.Clear()) {
      encoder.Encode(file, *record, row);
      const bool held_out = options.holdout.Contains(reader.rest().row - 1);
      ++(held_out ? survey.held_out_rows : survey.training_rows);
      if (!held_out) features += row.features(0).size();
    }
  }
  if (survey.training_rows == 0) Fail("{} has no rows to train on", paths[0]);
  survey.features_per_row =
      schema.format == Format::kCsv
          ? schema.CountColumnFeatures()
          : static_cast<double>(features) / static_cast<double>(survey.training_rows);
  return survey;
}

}  // namespace gradwell
