#include "models/serialize.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json_library.h"
#include "param/spec.h"

namespace gradwell {

using Json = nlohmann::json;

namespace {

// Enums are stored by name. nlohmann's own macro would read an unknown name as the first value.
template <class Enum>
Enum EnumNamed(const Json& json, std::string_view (*name_of)(Enum), Enum last) {
  const auto name = json.get<std::string>();
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name == name_of(static_cast<Enum>(i))) return static_cast<Enum>(i);
  }
  Fail("this release does not know {}", Quoted(name));
}

}  // namespace

void to_json(Json& json, ModelKind value) { json = ModelName(value); }
void to_json(Json& json, Objective value) { json = ObjectiveName(value); }
void to_json(Json& json, Role value) { json = RoleName(value); }
void to_json(Json& json, Format value) { json = FormatName(value); }
void from_json(const Json& json, ModelKind& value) {
  value = EnumNamed(json, ModelName, ModelKind::kFm);
}
void from_json(const Json& json, Objective& value) {
  value = EnumNamed(json, ObjectiveName, Objective::kRegression);
}
void from_json(const Json& json, Role& value) { value = EnumNamed(json, RoleName, Role::kWeight); }
void from_json(const Json& json, Format& value) {
  value = EnumNamed(json, FormatName, Format::kIdx);
}

// These names are keys in saved models: keep them. Checkpoints have a hash of the job's text, so a
// key that format 1 lacks is written only where it has something to say.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, center, scale, knee)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Penalties, weights, factors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeatureScaling, id, scaling)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Holdout, fraction, seed)

void to_json(Json& json, const Column& column) {
  json = {{"name", column.name}, {"role", column.role}, {"scaling", column.scaling}};
  if (column.role == Role::kBoth) json["range"] = {column.lowest, column.highest};
  if (!column.booleans.empty()) json["booleans"] = column.booleans;
  if (column.is_partition) json["partition"] = true;
}

void from_json(const Json& json, Column& column) {
  column = {.name = json.at("name"),
            .role = json.at("role"),
            .scaling = json.at("scaling"),
            .booleans = json.value("booleans", std::vector<std::string>()),
            .is_partition = json.value("partition", false)};
  if (column.role != Role::kBoth) return;
  column.lowest = json.at("range").at(0);
  column.highest = json.at("range").at(1);
}

void to_json(Json& json, const Schema& schema) {
  json = {{"model", schema.model},
          {"rank", schema.rank},
          {"objective", schema.objective},
          {"classes", schema.classes},
          {"positive_class", schema.positive_class},
          {"label", schema.label},
          {"format", schema.format},
          {"has_header", schema.has_header},
          {"columns", schema.columns},
          {"features", schema.features},
          {"default_scale", schema.default_scale}};
  if (schema.list_separator != Schema().list_separator)
    json["list_separator"] = schema.list_separator;
  if (schema.mean_weight) json["mean_weight"] = *schema.mean_weight;
  if (schema.penalties) json["penalties"] = *schema.penalties;
}

void from_json(const Json& json, Schema& schema) {
  schema = {.model = json.at("model"),
            .rank = json.at("rank"),
            .objective = json.at("objective"),
            .classes = json.at("classes"),
            .positive_class = json.at("positive_class"),
            .label = json.at("label"),
            .format = json.at("format"),
            .has_header = json.at("has_header"),
            .columns = json.at("columns"),
            .list_separator = json.value("list_separator", Schema().list_separator),
            .features = json.at("features"),
            .default_scale = json.at("default_scale")};
  if (json.contains("mean_weight")) schema.mean_weight = json["mean_weight"].get<double>();
  if (json.contains("penalties")) schema.penalties = json["penalties"].get<Penalties>();
}

void to_json(Json& json, const Recipe& recipe) {
  json = {{"passes", recipe.passes},
          {"batch_size", recipe.batch_size},
          {"lr", recipe.lr},
          {"factor_std", recipe.factor_std},
          {"weight_l2", recipe.penalties.weights},
          {"factor_l2", recipe.penalties.factors}};
}

void from_json(const Json& json, Recipe& recipe) {
  recipe = {json.at("passes"), json.at("batch_size"), json.at("lr"), json.at("factor_std"),
            Penalties{json.at("weight_l2"), json.at("factor_l2")}};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainingJob, schema, recipe, holdout, seed)

namespace {

// Calls `visit` with the name and the place of each part that may be absent.
template <class Followed, class Visit>
void VisitOptions(Followed& files, const Visit& visit) {
  visit("format", files.hints.format);
  visit("separator", files.hints.separator);
  visit("header", files.hints.has_header);
  visit("encoding", files.hints.encoding);
  visit("quote", files.hints.quote);
  visit("decimal", files.hints.decimal);
  visit("settle", files.settle);
}

// A path need not be UTF-8, so it goes as its bytes.
Json EncodeFollowed(const FollowedFiles& files) {
  Json json = {
      {"pacing", {files.pacing.consistency, files.pacing.round_size, files.pacing.staleness}},
      {"max_wait", files.max_wait}};
  for (const std::string& pattern : files.patterns)
    json["patterns"].push_back(std::vector<uint8_t>(pattern.begin(), pattern.end()));
  VisitOptions(files, [&](const char* name, const auto& option) {
    if (option) json[name] = *option;
  });
  return json;
}

FollowedFiles DecodeFollowed(const Json& json) {
  const Json& pacing = json.at("pacing");
  FollowedFiles files = {.pacing = {pacing.at(0), pacing.at(1), pacing.at(2)},
                         .max_wait = json.at("max_wait")};
  for (const auto& bytes : json.at("patterns").get<std::vector<std::vector<uint8_t>>>())
    files.patterns.emplace_back(bytes.begin(), bytes.end());
  VisitOptions(files, [&](const char* name, auto& option) {
    if (json.contains(name)) json[name].get_to(option.emplace());
  });
  return files;
}

bool IsConsistent(const Schema& schema) {
  const auto scales = [](const auto& scaled) { return scaled.scaling.scale > 0; };
  const auto labels =
      std::count_if(schema.columns.begin(), schema.columns.end(),
                    [](const Column& column) { return column.role == Role::kLabel; });
  const auto has_range = [](const Column& column) { return column.lowest <= column.highest; };
  const bool has_classes = schema.classes.size() >= 2 && schema.classes.size() <= kMaxClasses &&
                           schema.positive_class < schema.classes.size();
  return (schema.objective == Objective::kRegression || has_classes) &&
         (schema.model == ModelKind::kFm) == (schema.rank > 0) && schema.rank <= kMaxDim &&
         labels == (schema.format == Format::kCsv ? 1 : 0) && schema.default_scale > 0 &&
         !schema.list_separator.empty() && schema.mean_weight.value_or(1) > 0 &&
         std::all_of(schema.columns.begin(), schema.columns.end(), has_range) &&
         std::all_of(schema.columns.begin(), schema.columns.end(), scales) &&
         std::all_of(schema.features.begin(), schema.features.end(), scales);
}

}  // namespace

// Only `predict` reads this key, and a model that lacks it had none.
constexpr const char* kDecimalCommasKey = "decimal_commas";

std::string SchemaToJson(const Schema& schema) {
  Json json = schema;
  if (schema.decimal_commas) json[kDecimalCommasKey] = true;
  return json.dump();
}

Schema SchemaFromJson(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    auto schema = json.get<Schema>();
    schema.decimal_commas = json.value(kDecimalCommasKey, false);
    if (!IsConsistent(schema)) Fail("it contradicts itself");
    return schema;
  } catch (const Json::exception& error) {
    throw InvalidArgument(error.what());
  }
}

std::string EncodeJob(const TrainingJob& job) {
  Json json = job;
  if (job.followed) json["followed"] = EncodeFollowed(*job.followed);
  return json.dump();
}

TrainingJob DecodeJob(std::string_view bytes) {
  try {
    const Json json = Json::parse(bytes);
    auto job = json.get<TrainingJob>();
    if (json.contains("followed")) job.followed = DecodeFollowed(json["followed"]);
    return job;
  } catch (const Json::exception&) {
    Fail("standard input does not hold a job: only `gradwell train` runs this command");
  }
}

}  // namespace gradwell
