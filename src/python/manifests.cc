// What Python needs of a manifest to read its rows.
#include "python/bindings.h"

namespace gradwell::python {
namespace {

using Self = const ManifestHandle&;
using StampTuple = std::tuple<uint64_t, int64_t, uint64_t>;

Ranges RangesOf(Self self) {
  Ranges ranges;
  for (const auto& [name, rows] : self.manifest->ranges) ranges.emplace_back(BytesFrom(name), rows);
  return ranges;
}

std::vector<std::tuple<nb::bytes, StampTuple>> StampsOf(Self self) {
  std::vector<std::tuple<nb::bytes, StampTuple>> stamps;
  for (const auto& [path, stamp] : self.manifest->Sources())
    stamps.emplace_back(BytesFrom(path), StampTuple(stamp.size, stamp.time, stamp.sample));
  return stamps;
}

bool MatchesStamp(const nb::bytes& path, const StampTuple& given) {
  const FileStamp stamp = {std::get<0>(given), std::get<1>(given), std::get<2>(given)};
  return WithoutGil([&, text = PathOf(path)] { return stamp.Matches(text); });
}

Files FilesOf(Self self) {
  auto layouts = std::make_shared<std::vector<Layout>>();
  for (const IndexedFile& file : self.manifest->files) layouts->push_back(file.layout);
  return {std::move(layouts)};
}

std::vector<uint64_t> RowsOfFiles(Self self) {
  std::vector<uint64_t> rows;
  for (const IndexedFile& file : self.manifest->files) rows.push_back(file.rows());
  return rows;
}

}  // namespace

void BindManifests(nb::module_& module) {
  nb::class_<ManifestHandle>(module, "Manifest")
      .def("__init__",
           [](ManifestHandle* self, const nb::bytes& encoded) {
             new (self) ManifestHandle{
                 std::make_shared<const Manifest>(Manifest::Decode(std::string(ViewOf(encoded))))};
           })
      .def_prop_ro("round_size",
                   [](Self self) { return self.manifest->batching.pacing.round_size; })
      .def("ranges", RangesOf)
      .def("stamps", StampsOf)
      .def("files", FilesOf)
      .def("rows_of_files", RowsOfFiles);
  module.def("matches_stamp", MatchesStamp);
}

}  // namespace gradwell::python
