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
void from_json(const Json& json, Role& value) { value = EnumNamed(json, RoleName, Role::kIgnored); }
void from_json(const Json& json, Format& value) {
  value = EnumNamed(json, FormatName, Format::kIdx);
}

// These member names are keys in saved models: keep them.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, center, scale, knee)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Column, name, role, scaling)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeatureScaling, id, scaling)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Schema, model, rank, objective, classes, positive_class, label,
                                   format, has_header, columns, features, default_scale)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Holdout, fraction, seed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, passes, batch_size, lr, factor_std, weight_l2, factor_l2)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainingJob, schema, recipe, holdout, seed)

namespace {

bool IsConsistent(const Schema& schema) {
  const auto scales = [](const auto& scaled) { return scaled.scaling.scale > 0; };
  const auto labels =
      std::count_if(schema.columns.begin(), schema.columns.end(),
                    [](const Column& column) { return column.role == Role::kLabel; });
  const bool has_classes = schema.classes.size() >= 2 && schema.classes.size() <= kMaxClasses &&
                           schema.positive_class < schema.classes.size();
  return (schema.objective == Objective::kRegression || has_classes) &&
         (schema.model == ModelKind::kFm) == (schema.rank > 0) && schema.rank <= kMaxDim &&
         labels == (schema.format == Format::kCsv ? 1 : 0) && schema.default_scale > 0 &&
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

std::string EncodeJob(const TrainingJob& job) { return Json(job).dump(); }

TrainingJob DecodeJob(std::string_view bytes) {
  try {
    return Json::parse(bytes).get<TrainingJob>();
  } catch (const Json::exception&) {
    Fail("standard input does not hold a job: only `gradwell train` runs this command");
  }
}

}  // namespace gradwell
