// Lookups of a table's distinct rows.
#include "base/fail.h"
#include "calls/lookup.h"
#include "param/sharding.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

using GivenLists = std::vector<std::pair<nb::object, std::optional<uint64_t>>>;

std::vector<IdList> Borrow(const GivenLists& given, Loans& loans) {
  std::vector<IdList> lists;
  lists.reserve(given.size());
  for (const auto& [ids, padding] : given) lists.push_back({loans.Ids(ids).span(), padding});
  return lists;
}

void MakeLookup(Lookup* self, const GivenLists& given, size_t dim, uint32_t shard_count) {
  if (dim == 0 || dim > kMaxDim || shard_count == 0 || shard_count > kMaxShardCount)
    Fail("no table has the dim {} and {} shards", dim, shard_count);
  Loans loans;
  Lookup lookup(dim);
  WithoutGil([&, lists = Borrow(given, loans)] {
    lookup.Assign(lists, shard_count);
    lookup.AllocateRows();
  });
  new (self) Lookup(std::move(lookup));
}

bool Matches(const Lookup& self, const GivenLists& given) {
  Loans loans;
  return self.ids().Matches(Borrow(given, loans));
}

NumpyArray RowsOf(const Lookup& self) {
  return {self.rows().data(),
          {self.ids().size() + 1, self.dim()},
          nb::find(self),
          {},
          nb::dtype<float>()};
}

ReadOnlyArray IdsOf(const Lookup& self) {
  const auto count = static_cast<int64_t>(self.ids().size());
  return ViewOf(self.ids().ids().data(), DType::kInt64, {count}, nb::find(self));
}

NumpyArray PlacesOf(const Lookup& self) {
  return ArrayOf(std::vector<int64_t>(self.ids().places().begin(), self.ids().places().end()));
}

}  // namespace

void BindLookups(nb::module_& module) {
  nb::class_<Lookup>(module, "Lookup")
      .def("__init__", MakeLookup)
      .def("__len__", [](const Lookup& self) { return self.ids().size(); })
      .def("matches", Matches)
      .def("ids", IdsOf)
      .def("places", PlacesOf)
      .def("rows", RowsOf)
      .def("copy_rows_from", [](Lookup& self, const std::vector<Lookup*>& others) {
        return self.CopyRowsFrom(others);
      });
}

}  // namespace gradwell::python
