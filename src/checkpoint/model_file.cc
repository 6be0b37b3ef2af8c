#include "checkpoint/model_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>

#include "base/fail.h"

namespace gradwell {
namespace {

using Json = nlohmann::json;

constexpr const char* kVersionKey = "gradwell.version";
constexpr const char* kTablesKey = "gradwell.tables";

}  // namespace

void AddModelMetadata(const std::map<std::string, RowInit>& tables, Metadata& metadata) {
  Json described = Json::object();
  for (const auto& [name, init] : tables) {
    described[name] = {
        {"init", init.std == 0 ? "zeros" : "normal"}, {"std", init.std}, {"seed", init.seed}};
  }
  metadata[kVersionKey] = std::to_string(kModelFormatVersion);
  metadata[kTablesKey] = described.dump();
}

void SavedTable::Read(std::span<const uint64_t> ids, std::span<float> out) const {
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::span<float> row = out.subspan(i * dim_, dim_);
    const auto id = static_cast<int64_t>(ids[i]);
    const auto found = std::lower_bound(ids_.begin(), ids_.end(), id);
    if (found != ids_.end() && *found == id) {
      std::copy_n(&values_[static_cast<size_t>(found - ids_.begin()) * dim_], dim_, row.begin());
    } else {
      initial_.Fill(ids[i], row);
    }
  }
}

ModelFile::ModelFile(const std::string& path) : path_(path), file_(path) {
  const Metadata& metadata = file_.metadata();
  if (!metadata.contains(kVersionKey) || !metadata.contains(kTablesKey)) {
    Fail("{} is a safetensors file, but not a model that Gradwell saved", path);
  }
  if (metadata.at(kVersionKey) != std::to_string(kModelFormatVersion)) {
    Fail("{} has model format version {}, and this release reads version {} (upgrade Gradwell)",
         path, Quoted(metadata.at(kVersionKey)), kModelFormatVersion);
  }
  try {
    const Json described = Json::parse(metadata.at(kTablesKey));
    for (const auto& table : described.items()) {
      const RowInit init = {table.value().at("std"), table.value().at("seed")};
      tables_.emplace(table.key(), OpenTable(table.key(), init));
    }
  } catch (const Json::exception& error) {
    Fail("{} is damaged: its list of tables cannot be read ({})", path, error.what());
  }
}

const SafetensorsFile::Array& ModelFile::Entry(const std::string& name, DType dtype) const {
  const auto found = file_.arrays().find(name);
  if (found == file_.arrays().end() || found->second.dtype != dtype) {
    Fail("{} is damaged: it has no {} entry {}", path_, DTypeName(dtype), Quoted(name));
  }
  return found->second;
}

SavedTable ModelFile::OpenTable(const std::string& name, const RowInit& init) const {
  const std::span<const int64_t> ids = As<int64_t>(Entry(IdsEntry(name), DType::kInt64).bytes);
  const SafetensorsFile::Array& values = Entry(ValuesEntry(name), DType::kFloat32);
  if (values.shape.size() != 2 || values.shape[0] != static_cast<int64_t>(ids.size()) ||
      std::adjacent_find(ids.begin(), ids.end(), std::greater_equal()) != ids.end()) {
    Fail("{} is damaged: table {} does not have ascending ids, one for each row", path_,
         Quoted(name));
  }
  return {ids, As<float>(values.bytes), static_cast<size_t>(values.shape[1]),
          InitialRows(init, name)};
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
