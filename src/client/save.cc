#include "client/save.h"

#include <algorithm>
#include <functional>

#include "base/interrupt.h"
#include "checkpoint/model_file.h"

namespace gradwell {
namespace {

struct Entry {
  ArrayInfo info;
  std::function<void(AtomicFile&)> write;
};

void WriteTensor(const Tensor& tensor, AtomicFile& file) {
  Buffer values;
  tensor.Pull({tensor.dtype(), values.Resize(tensor.size() * DTypeSize(tensor.dtype()))});
  file.Append(values.bytes());
}

void WriteRows(const Table& table, std::span<const int64_t> ids, AtomicFile& file) {
  const size_t row_bytes = table.dim() * sizeof(float);
  const size_t rows_at_once = 8 * kMiB / (row_bytes + sizeof(int64_t));
  Buffer rows;
  while (!ids.empty()) {
    ThrowIfInterrupted();
    const size_t count = std::min(rows_at_once, ids.size());
    table.Pull(ids.first(count), {DType::kFloat32, rows.Resize(count * row_bytes)});
    file.Append(rows.bytes());
    ids = ids.subspan(count);
  }
}

}  // namespace

void SaveModel(const std::string& path, const std::vector<Tensor>& tensors,
               const std::vector<Table>& tables, Metadata metadata) {
  std::vector<Entry> entries;
  entries.reserve(tensors.size() + 2 * tables.size());
  for (const Tensor& tensor : tensors) {
    entries.push_back({{tensor.name(), tensor.dtype(), tensor.shape()},
                       [&](AtomicFile& file) { WriteTensor(tensor, file); }});
  }
  std::map<std::string, RowInit> inits;
  std::map<std::string, std::vector<int64_t>> ids_of;
  for (const Table& table : tables) {
    inits[table.name()] = RowInit::From(table.initializer());
    const std::span<const int64_t> ids = ids_of[table.name()] = table.ListIds();
    const auto rows = static_cast<int64_t>(ids.size());
    entries.push_back({{IdsEntry(table.name()), DType::kInt64, {rows}},
                       [ids](AtomicFile& file) { file.Append(std::as_bytes(ids)); }});
    entries.push_back(
        {{ValuesEntry(table.name()), DType::kFloat32, {rows, static_cast<int64_t>(table.dim())}},
         [&table, ids](AtomicFile& file) { WriteRows(table, ids, file); }});
  }
  std::stable_partition(entries.begin(), entries.end(),
                        [](const Entry& entry) { return DTypeSize(entry.info.dtype) == 8; });

  std::vector<ArrayInfo> infos;
  infos.reserve(entries.size());
  for (const Entry& entry : entries) infos.push_back(entry.info);
  AddModelMetadata(inits, metadata);
  AtomicFile file(path);
  file.Append(AsBytes(EncodeSafetensorsHeader(infos, metadata)));
  for (const Entry& entry : entries) entry.write(file);
  file.Commit();
}

}  // namespace gradwell
