// A saved model. The first line of the input is its header, which gets a right size.
#include "fuzz/target.h"
#include "modelfile/model_file.h"

namespace gradwell::fuzz {
namespace {

void ParseModel(std::string_view input) {
  std::string bytes(input);
  if (const size_t end = input.find('\n');
      input.starts_with('{') && end != std::string_view::npos) {
    uint64_t size = RoundUp(end, sizeof(uint64_t));
    bytes = AsText(BytesOf(size));
    (bytes += input.substr(0, end)).resize(sizeof size + size, ' ');
    bytes += input.substr(end + 1);
  }
  const InputFile file(bytes);
  const ModelFile model(file.path());
  for (const auto& [name, table] : model.tables()) {
    std::vector<float> rows(2 * table.dim());
    table.Read(std::array<uint64_t, 2>{0, 7}, rows);
  }
}

std::vector<std::string> ModelSeeds() {
  Metadata metadata;
  AddModelMetadata({{.name = "t",
                     .is_table = true,
                     .shape = {2},
                     .rule = Rule::From(Adam{}),
                     .init = {0.1, 1},
                     .retention = {2, 3, 64}},
                    {.name = "w", .shape = {2}, .rule = Rule::From(SGD{})}},
                   metadata);
  metadata.erase("gradwell.checksum");
  const std::string header = EncodeSafetensorsHeader({{"t.ids", DType::kInt64, {1}},
                                                      {"t.values", DType::kFloat32, {1, 2}},
                                                      {"w", DType::kFloat32, {2}}},
                                                     metadata);
  const std::string data(24, '\0');
  return {header + data, header.substr(sizeof(uint64_t)) + '\n' + data};
}

}  // namespace

Target Safetensors() { return {ParseModel, ModelSeeds}; }

}  // namespace gradwell::fuzz
