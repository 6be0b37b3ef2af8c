#include "cli/describe.h"

#include <algorithm>
#include <map>

#include "cli/output.h"

namespace gradwell {
namespace {

std::string DescribeLabel(const Schema& schema) {
  switch (schema.objective) {
    case Objective::kBinary:
      return fmt::format("classes {}; predicting the probability of {}", ListSome(schema.classes),
                         Quoted(schema.classes[schema.positive_class]));
    case Objective::kMulticlass:
      return fmt::format("{} classes: {}", schema.classes.size(), ListSome(schema.classes));
    default:
      return fmt::format("a quantity, with mean {:.6g} and deviation {:.6g}", schema.label.center,
                         schema.label.scale);
  }
}

std::string Line(std::string_view title, std::string_view text) {
  return fmt::format("  {:<12} {}\n", title, text);
}

}  // namespace

std::string DescribeSchema(const Schema& schema) {
  if (schema.format != Format::kCsv)
    return Line("label", DescribeLabel(schema)) + Line("numeric", "every feature");
  std::map<std::string_view, std::vector<std::string>> names;
  for (const Column& column : schema.columns) {
    names[column.scaling.knee > 0 ? "log-scaled" : RoleName(column.role)].push_back(column.name);
  }
  const auto list = [&](std::string_view kind) {
    const std::string noun = names[kind].size() == 1 ? "column " : "columns ";
    return (schema.has_header ? "" : noun) + ListSome(names[kind]);
  };
  std::string text = Line("label", list("label") + ": " + DescribeLabel(schema));
  for (const std::string_view kind : {"numeric", "log-scaled", "categorical", "ignored"}) {
    if (names.contains(kind)) text += Line(kind, list(kind));
  }
  return text;
}

std::string DescribeSurvey(const Survey& survey) {
  constexpr size_t kMostListed = 10;
  std::string text;
  for (size_t i = 0; i < std::min(survey.files.size(), kMostListed); ++i) {
    text += fmt::format("{}: {}\n", survey.files[i].path, survey.files[i].Describe());
  }
  if (survey.files.size() > kMostListed) {
    text += fmt::format("and {}\n", Counted(survey.files.size() - kMostListed, "more file"));
  }
  std::string rows = WithCommas(survey.training_rows);
  if (survey.held_out_rows > 0)
    rows += fmt::format(", and {} held out", WithCommas(survey.held_out_rows));
  return text + Line("rows", rows) + DescribeSchema(survey.schema);
}

}  // namespace gradwell
