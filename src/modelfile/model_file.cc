#include "modelfile/model_file.h"

#include <algorithm>
#include <functional>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/json_library.h"
#include "base/parse.h"

namespace gradwell {

// These member names are keys in saved models: keep them.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Retention, min_count, expire_after, max_rows)

namespace {

using SortedJson = nlohmann::json;

constexpr const char* kVersionKey = "gradwell.version";
constexpr const char* kTablesKey = "gradwell.tables";
constexpr const char* kOptimizersKey = "gradwell.optimizers";
constexpr const char* kChecksumKey = "gradwell.checksum";

// These names are keys in saved models: keep them.
constexpr std::array<std::pair<const char*, double Rule::*>, 10> kSettings = {{
    {"lr_decay", &Rule::lr_decay},
    {"weight_decay", &Rule::weight_decay},
    {"clip_value", &Rule::clip_value},
    {"eps", &Rule::eps},
    {"decay1", &Rule::decay1},
    {"decay2", &Rule::decay2},
    {"dampening", &Rule::dampening},
    {"initial_accumulator", &Rule::initial_accumulator},
    {"l1", &Rule::l1},
    {"l2", &Rule::l2},
}};

SortedJson EncodeRule(const Rule& rule) {
  SortedJson json = {{"kind", RuleName(rule.kind)}};
  for (const auto& [step, rate] : rule.lr.points()) json["lr"].push_back({step, rate});
  for (const auto& [name, setting] : kSettings) {
    if (rule.*setting != 0) json[name] = rule.*setting;
  }
  if (rule.nesterov) json["nesterov"] = true;
  if (rule.lr.per_dataset()) json["per_dataset"] = true;
  return json;
}

Rule DecodeRule(const SortedJson& json) {
  std::vector<Schedule::Point> points;
  for (const SortedJson& point : json.at("lr")) points.push_back({point.at(0), point.at(1)});
  Rule rule = {
      .lr = json.value("per_dataset", false) ? Schedule::PerDataset(points) : Schedule(points),
      .nesterov = json.value("nesterov", false)};
  for (const auto& [name, setting] : kSettings) rule.*setting = json.value(name, 0.0);
  const auto name = json.at("kind").get<std::string>();
  for (int kind = 0; kind < kRuleKindCount; ++kind) {
    rule.kind = static_cast<RuleKind>(kind);
    if (RuleName(rule.kind) == name) return rule;
  }
  Fail("this release has no optimizer {}", Quoted(name));
}

SortedJson EncodeInit(const RowInit& init) {
  if (init.is_uniform())
    return {{"init", "uniform"}, {"low", init.low}, {"high", init.high}, {"seed", init.seed}};
  return {{"init", init.std == 0 ? "zeros" : "normal"}, {"std", init.std}, {"seed", init.seed}};
}

RowInit DecodeInit(const SortedJson& table) {
  if (table.value("init", "") == "uniform")
    return {.seed = table.at("seed"), .low = table.at("low"), .high = table.at("high")};
  return {table.at("std"), table.at("seed")};
}

bool HoldsRows(const Metadata& metadata, const std::string& name) {
  return metadata.contains(kTablesKey) && name.ends_with(ValuesEntry(""));
}

}  // namespace

void AddModelMetadata(const std::vector<Spec>& specs, Metadata& metadata) {
  SortedJson tables = SortedJson::object();
  SortedJson optimizers = SortedJson::object();
  for (const Spec& spec : specs) {
    if (spec.rule.kind != RuleKind::kNone) optimizers[spec.name] = EncodeRule(spec.rule);
    if (!spec.is_table) continue;
    tables[spec.name] = EncodeInit(spec.init);
    if (spec.has_ages()) tables[spec.name]["retention"] = spec.retention;
    if (spec.storage != Storage::kFloat32) tables[spec.name]["storage"] = StorageName(spec.storage);
  }
  metadata[kVersionKey] = std::to_string(kModelFormatVersion);
  metadata[kTablesKey] = tables.dump();
  metadata[kOptimizersKey] = optimizers.dump();
  metadata[kChecksumKey] = kBlankChecksum;
}

// Inside a string its quotes would be escaped, and an entry of that name has no string for a value.
size_t FindModelChecksum(std::string_view model) {
  for (const char before : {'{', ','}) {
    const std::string key = fmt::format(R"({}"{}":")", before, kChecksumKey);
    if (const size_t found = model.find(key); found != std::string::npos) return found + key.size();
  }
  return std::string::npos;
}

void SavedTable::ReadRange(size_t first, std::span<float> out) const {
  for (size_t row = first; !out.empty(); ++row, out = out.subspan(dim()))
    codec_.Decode(&values_[row * codec_.row_bytes()], out.first(dim()));
}

void SavedTable::Read(std::span<const uint64_t> ids, std::span<float> out) const {
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::span<float> row = out.subspan(i * dim(), dim());
    const auto id = static_cast<int64_t>(ids[i]);
    const auto found = std::lower_bound(ids_.begin(), ids_.end(), id);
    if (found != ids_.end() && *found == id) {
      ReadRange(static_cast<size_t>(found - ids_.begin()), row);
    } else {
      initial_.Fill(ids[i], row);
    }
  }
}

ModelFile::ModelFile(const std::string& path, MappedFile::Access access)
    : path_(path), file_(path, access, HoldsRows) {
  is_foreign() ? CheckHasNoTables() : CheckVersionAndChecksum();
  try {
    ReadSpecs();
  } catch (const SortedJson::exception& error) {
    Fail("{} is damaged: its metadata cannot be read ({})", path, error.what());
  }
}

bool ModelFile::is_foreign() const {
  return std::ranges::none_of(file_.metadata(),
                              [](const auto& each) { return each.first.starts_with("gradwell."); });
}

void ModelFile::CheckHasNoTables() const {
  for (const auto& [name, array] : file_.arrays()) {
    const std::string table = name.substr(0, name.rfind('.'));
    if (name == IdsEntry(table) && array.dtype == DType::kInt64 &&
        file_.arrays().contains(ValuesEntry(table))) {
      Fail("{} has the table {}, but not Gradwell's metadata (save it with the original's)", path_,
           Quoted(table));
    }
  }
}

// The checksum comes first, or damage to the version would look like a later release.
void ModelFile::CheckVersionAndChecksum() const {
  const Metadata& metadata = file_.metadata();
  if (has_checksum() &&
      !HoldsOwnChecksum(file_.bytes(), FindModelChecksum(AsText(file_.header())))) {
    Fail(
        "{} is damaged: its checksum is wrong (if it was changed on purpose, save it without the "
        "metadata key {})",
        path_, kChecksumKey);
  }
  for (const char* key : {kVersionKey, kTablesKey}) {
    if (!metadata.contains(key)) Fail("{} is damaged: its metadata has no {}", path_, key);
  }
  if (const std::optional<int> number = ParseWhole<int>(version());
      !number || *number < 1 || *number > kModelFormatVersion) {
    Fail(
        "{} has model format version {}, and this release reads up to version {} (upgrade "
        "Gradwell)",
        path_, Quoted(version()), kModelFormatVersion);
  }
}

const std::string& ModelFile::version() const { return file_.metadata().at(kVersionKey); }

bool ModelFile::has_checksum() const { return file_.metadata().contains(kChecksumKey); }

std::string ModelFile::checksum() const {
  return has_checksum() ? file_.metadata().at(kChecksumKey)
                        : ChecksumText(Checksum().Add(file_.bytes()).value());
}

void ModelFile::ReadSpecs() {
  const Metadata& metadata = file_.metadata();
  for (const auto& [name, array] : file_.arrays())
    specs_[name] = {.name = name, .dtype = array.dtype, .shape = array.shape};
  const SortedJson tables = SortedJson::parse(is_foreign() ? "{}" : metadata.at(kTablesKey));
  for (const auto& table : tables.items()) {
    specs_.erase(IdsEntry(table.key()));
    specs_.erase(ValuesEntry(table.key()));
  }
  for (const auto& table : tables.items()) {
    const std::string& name = table.key();
    const RowInit init = DecodeInit(table.value());
    const Retention retention = table.value().value("retention", Retention());
    const Storage storage = TrainedStorageNamed(table.value().value("storage", "float32"));
    const auto dim = static_cast<int64_t>(
        tables_.emplace(name, OpenTable(name, {init, name, storage})).first->second.dim());
    specs_[name] = {.name = name,
                    .is_table = true,
                    .shape = {dim},
                    .init = init,
                    .retention = retention,
                    .storage = storage};
  }
  const SortedJson optimizers =
      SortedJson::parse(metadata.contains(kOptimizersKey) ? metadata.at(kOptimizersKey) : "{}");
  for (auto& [name, spec] : specs_) {
    try {
      if (optimizers.contains(name)) spec.rule = DecodeRule(optimizers.at(name));
      spec.Validate();
      if (!spec.is_table && file_.arrays().at(name).storage != Storage::kFloat32)
        Fail("it is stored as a table's rows, but is no table");
    } catch (const InvalidArgument& error) {
      Fail("{} cannot be used for {}: {}", path_, Quoted(name), error.what());
    }
  }
}

const SafetensorsFile::Array& ModelFile::Entry(const std::string& name, DType dtype) const {
  const auto found = file_.arrays().find(name);
  if (found == file_.arrays().end() || found->second.dtype != dtype) {
    Fail("{} is damaged: it has no {} entry {}", path_, DTypeName(dtype), Quoted(name));
  }
  return found->second;
}

SavedTable ModelFile::OpenTable(const std::string& name, const InitialRows& initial) const {
  const std::span<const int64_t> ids = As<int64_t>(Entry(IdsEntry(name), DType::kInt64).bytes);
  const SafetensorsFile::Array& values = Entry(ValuesEntry(name), DType::kFloat32);
  if (values.shape.size() != 2 || values.shape[0] != static_cast<int64_t>(ids.size()) ||
      std::adjacent_find(ids.begin(), ids.end(), std::greater_equal()) != ids.end()) {
    Fail("{} is damaged: table {} does not have ascending ids, one for each row", path_,
         Quoted(name));
  }
  const auto width = static_cast<size_t>(values.shape[1]);
  const size_t trailer = values.storage == Storage::kInt8 ? RowCodec::kInt8TrailerBytes : 0;
  return {ids, values.bytes, RowCodec(values.storage, width - std::min(trailer, width)), initial};
}

const SavedTable& ModelFile::table(const std::string& name, size_t dim) const {
  const auto found = tables_.find(name);
  if (found == tables_.end() || found->second.dim() != dim) {
    Fail("{} has no table {} of dim {}", path_, Quoted(name), dim);
  }
  return found->second;
}

std::span<const float> ModelFile::tensor(const std::string& name, size_t size) const {
  const std::span<const float> values = As<float>(Entry(name, DType::kFloat32).bytes);
  if (values.size() != size) Fail("{} has no tensor {} of {} elements", path_, Quoted(name), size);
  return values;
}

}  // namespace gradwell
