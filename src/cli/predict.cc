#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cli/output.h"
#include "data/record_reader.h"
#include "models/predictor.h"

namespace gradwell {
namespace {

// Writes users' text so that a spreadsheet shows it, and never runs it.
class FieldWriter {
 public:
  explicit FieldWriter(bool verbatim) : verbatim_(verbatim) {}

  std::string Write(std::string_view text) {
    if (verbatim_ || !LooksLikeFormula(text)) return CsvField(text);
    if (!std::exchange(has_told_, true)) {
      Say(
          fmt::format("{} and other text that a spreadsheet would compute gets a leading ' "
                      "(--verbatim leaves it as it is)\n",
                      Quoted(text)));
    }
    return CsvField(fmt::format("'{}", text));
  }

 private:
  bool verbatim_;
  bool has_told_ = false;
};

}  // namespace

void PredictCommand(Flags& flags) {
  std::string model_path;
  std::vector<std::string> paths;
  std::vector<std::string> kept_names;
  LayoutHints hints;
  bool verbatim = false;
  flags.Positional("MODEL", model_path, "A file that `gradwell train` wrote");
  flags.Positional("FILE", paths, "Rows like those it was trained on; labels are optional");
  flags.List("--keep COLUMN", kept_names, "Print these columns before each prediction, as CSV");
  flags.Switch("--verbatim", verbatim, "Put no ' before text that a spreadsheet would compute");
  AddLayoutFlags(flags, hints);
  flags.Parse();

  // Every file is looked at before the first line is printed.
  Predictor predictor(model_path);
  hints = HintsFor(predictor.schema(), hints);
  std::vector<Layout> files;
  std::vector<std::vector<size_t>> kept_columns;
  for (const std::string& path : paths) {
    const Layout& layout = files.emplace_back(Sniff(path, hints));
    std::vector<size_t>& kept = kept_columns.emplace_back();
    for (const std::string& name : kept_names)
      kept.push_back(ResolveColumn(layout, "--keep", name));
    if (layout.is_unusual() || layout.has_header != predictor.schema().has_header) {
      Say(fmt::format("{}: {}\n", path, layout.Describe()));
    }
  }
  Encoder encoder(predictor.schema(), files, Labels::kUnused);

  FieldWriter fields(verbatim);
  FeatureBatch batch;
  std::vector<std::string> prefixes;
  const auto print_batch = [&] {
    predictor.Score(batch, [&](size_t row, std::span<const float> scores) {
      Print("{}{}\n", prefixes[row], fields.Write(predictor.Prediction(scores)));
    });
    batch.Clear();
    prefixes.clear();
  };
  for (size_t file = 0; file < files.size(); ++file) {
    RecordReader reader(files[file]);
    while (const std::optional<Record> record = reader.Next()) {
      encoder.Encode(file, *record, batch);
      std::string& prefix = prefixes.emplace_back();
      for (const size_t column : kept_columns[file])
        prefix += fields.Write(encoder.cells()[column]) + ',';
      if (batch.size() == kPredictionBatchRows) print_batch();
    }
  }
  print_batch();
}

}  // namespace gradwell
