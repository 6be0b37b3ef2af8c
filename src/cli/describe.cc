#include "cli/describe.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "cli/output.h"
#include "param/dtype.h"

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

}  // namespace

std::string DescribeQueue(const std::string& name, const QueueRecord& queue) {
  const char* end = !queue.ended()  ? ", waiting for a checkpoint"
                    : queue.stopped ? ", stopped"
                                    : ", ended";
  const Pacing& pacing = queue.pacing;
  const char* unit = pacing.has_rounds() ? "round" : "task";
  const uint64_t done = queue.DoneIn(queue.pass());
  std::string text =
      queue.is_stream
          ? fmt::format("{}: a stream, {} done", Quoted(name), Counted(done, unit))
          : fmt::format("{}: pass {} of {}, {} of {} done", Quoted(name), queue.pass() + 1,
                        queue.passes, WithCommas(done), Counted(queue.tasks, unit));
  if (queue.set_aside != 0) text += fmt::format(", {} set aside", WithCommas(queue.set_aside));
  if (queue.finished()) text += end;
  if (!pacing.has_rounds() || queue.finished()) return text;
  text += fmt::format("; {}, in round {}", ConsistencyName(pacing.consistency), queue.floor);
  std::vector<std::string> awaited;
  for (const ProcessName& trainer : queue.waiting_for) awaited.push_back(trainer.Describe());
  return awaited.empty() ? text : text + ", waiting for " + ListSome(awaited);
}

std::string Line(std::string_view title, std::string_view text) {
  return fmt::format("  {:<12} {}\n", title, text);
}

std::string DescribeParameter(const Spec& spec, uint64_t rows) {
  const std::string size = spec.is_table
                               ? fmt::format("{} of dim {}", Counted(rows, "row"), spec.elements())
                               : fmt::format("{} {}", DTypeName(spec.dtype), ShapeText(spec.shape));
  const std::string quoted = Quoted(spec.name);
  const bool is_plain = quoted.size() == spec.name.size() + 2;
  return Line(spec.is_table ? "table" : "tensor",
              fmt::format("{}: {}, with {}", is_plain ? spec.name : quoted, size,
                          RuleName(spec.rule.kind)));
}

std::string DescribeSchema(const Schema& schema) {
  if (schema.format != Format::kCsv)
    return Line("label", DescribeLabel(schema)) + Line("numeric", "every feature");
  std::map<std::string_view, std::vector<std::string>> names;
  for (const Column& column : schema.columns) {
    const bool is_both = column.role == Role::kBoth;
    const std::string_view kind = is_both ? "numeric" : RoleName(column.role);
    names[column.scaling.knee > 0 ? "log-scaled" : kind].push_back(column.name);
    if (is_both) names["categorical"].push_back(column.name);
  }
  const auto list = [&](std::string_view kind) {
    const std::string noun = names[kind].size() == 1 ? "column " : "columns ";
    return (schema.has_header ? "" : noun) + ListSome(names[kind]);
  };
  std::string text = Line("label", list("label") + ": " + DescribeLabel(schema));
  for (const std::string_view kind :
       {"weight", "numeric", "log-scaled", "categorical", "list", "ignored"}) {
    if (names.contains(kind)) text += Line(kind, list(kind));
  }
  return text;
}

std::string DescribeFiles(const std::vector<Layout>& files) {
  constexpr size_t kMostListed = 10;
  std::string text;
  for (size_t i = 0; i < std::min(files.size(), kMostListed); ++i)
    text += fmt::format("{}: {}\n", files[i].path, files[i].Describe());
  if (files.size() > kMostListed)
    text += fmt::format("and {}\n", Counted(files.size() - kMostListed, "more file"));
  return text;
}

std::string DescribeSurvey(const Survey& survey) {
  std::string text = DescribeFiles(survey.files);
  std::string rows = WithCommas(survey.training_rows);
  if (survey.held_out_rows > 0)
    rows += fmt::format(", and {} held out", WithCommas(survey.held_out_rows));
  text += Line("rows", rows) + DescribeSchema(survey.schema);
  if (survey.useless_columns.empty()) return text;
  return text + Line("useless", ListSome(survey.useless_columns) +
                                    ": the values hardly repeat (name such a column in --ignore, "
                                    "or in --list if a cell holds several)");
}

}  // namespace gradwell
