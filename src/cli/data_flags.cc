#include "cli/data_flags.h"

#include "data/csv.h"

namespace gradwell {

void AddLayoutFlags(Flags& flags, LayoutHints& hints) {
  flags.Choice("--format", hints.format,
               {Format::kCsv, Format::kLibsvm, Format::kLibffm, Format::kIdx, Format::kLines,
                Format::kRecordIo},
               FormatName, "The files' format (default: detected)");
  flags.Value(
      "--separator TEXT",
      [&hints](const std::string& text) {
        CheckSeparator(text);
        hints.separator = text == "tab" || text == "\\t" ? "\t" : text;
      },
      "What separates fields, or \"tab\" (default: detected)");
  flags.Choice("--encoding", hints.encoding,
               {Encoding::kUtf8, Encoding::kUtf16Le, Encoding::kUtf16Be, Encoding::kWindows1252},
               EncodingName, "The files' encoding (default: detected)");
  flags.Value(
      "--decimal MARK", [&hints](const std::string& mark) { hints.decimal = DecimalNamed(mark); },
      "What comes before a fraction, . or , (default: detected)");
  flags.Switch(
      "--header", [&hints] { hints.has_header = true; },
      "The first row names the columns (default: detected)");
  flags.Switch(
      "--no-header", [&hints] { hints.has_header = false; }, "The first row is data");
}

void AddSurveyFlags(Flags& flags, SurveyOptions& options) {
  flags.Choice(
      "--task", options.task, {TaskChoice::kClassify, TaskChoice::kRegress},
      [](TaskChoice task) { return task == TaskChoice::kClassify ? "classify" : "regress"; },
      "What to predict (default: detected from the labels)");
  flags.Text("--label COLUMN", options.label,
             "A name, or a number from 1 (default: \"label\", else the last)");
  flags.Text("--positive VALUE", options.positive,
             "The class whose probability is predicted (default: the larger or later of two)");
  flags.List("--categorical A,B", options.categorical, "Columns to hash as ids, even if numbers");
  flags.List("--numeric A,B", options.numeric, "Columns that must be numbers");
  flags.List("--ignore A,B", options.ignored, "Columns to leave out");
  AddLayoutFlags(flags, options.hints);
}

}  // namespace gradwell
