// A saved model: tensors and tables in one safetensors file. docs/model-format.md defines it.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "modelfile/safetensors.h"
#include "param/spec.h"

namespace gradwell {

constexpr int kModelFormatVersion = 2;

inline std::string IdsEntry(const std::string& table) { return table + ".ids"; }
inline std::string ValuesEntry(const std::string& table) { return table + ".values"; }

// Adds what every model records: the format's version, each parameter's optimizer, each table's
// initializer, and a blank checksum.
void AddModelMetadata(const std::vector<Spec>& specs, Metadata& metadata);
// Where its digits are in a model's bytes, or npos.
size_t FindModelChecksum(std::string_view model);

class SavedTable {
 public:
  SavedTable(std::span<const int64_t> ids, Bytes values, RowCodec codec, InitialRows initial)
      : ids_(ids), values_(values), codec_(codec), initial_(initial) {}

  size_t dim() const { return codec_.dim(); }
  Storage storage() const { return codec_.storage(); }
  size_t size() const { return ids_.size(); }
  std::span<const int64_t> ids() const { return ids_; }

  // As many rows as `out` takes, from the one at that place among the ids.
  void ReadRange(size_t first, std::span<float> out) const;
  // As a pull from the live table would: an id that has no row reads as its initial value.
  void Read(std::span<const uint64_t> ids, std::span<float> out) const;

 private:
  std::span<const int64_t> ids_;
  Bytes values_;
  RowCodec codec_;
  InitialRows initial_;
};

// It is read through once to be checked, and then paged in as it is used, so it need not fit in
// memory.
class ModelFile {
 public:
  // Throws InvalidArgument, naming the file, if it is damaged or from a later release.
  explicit ModelFile(const std::string& path, MappedFile::Access access = MappedFile::Access::kMap);

  const std::string& path() const { return path_; }
  const SafetensorsFile& file() const { return file_; }
  // Another tool's safetensors file is a model of tensors that have no optimizers.
  bool is_foreign() const;
  // Of the format that it was saved in, unless it is foreign.
  const std::string& version() const;
  const std::map<std::string, SavedTable>& tables() const { return tables_; }
  // Of the tables and the tensors, by name.
  const std::map<std::string, Spec>& specs() const { return specs_; }
  // Another program may have saved it without one.
  bool has_checksum() const;
  // That one, or else one that it computes.
  std::string checksum() const;

  // Each throws InvalidArgument if the model has no float32 parameter of that name and size.
  const SavedTable& table(const std::string& name, size_t dim) const;
  std::span<const float> tensor(const std::string& name, size_t size) const;

 private:
  const SafetensorsFile::Array& Entry(const std::string& name, DType dtype) const;
  SavedTable OpenTable(const std::string& name, const InitialRows& initial) const;
  void CheckHasNoTables() const;
  void CheckVersionAndChecksum() const;
  void ReadSpecs();

  std::string path_;
  SafetensorsFile file_;
  std::map<std::string, SavedTable> tables_;
  std::map<std::string, Spec> specs_;
};

}  // namespace gradwell
