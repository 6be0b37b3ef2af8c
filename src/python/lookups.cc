// Lookups of a table's distinct rows, and the pooling of those into bags.
#include <algorithm>

#include "base/fail.h"
#include "client/lookup.h"
#include "param/pooling.h"
#include "param/sharding.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

using GivenLists = std::vector<std::pair<nb::object, std::optional<uint64_t>>>;
template <class T, size_t kAxes>
using CpuArray = nb::ndarray<T, nb::ndim<kAxes>, nb::device::cpu, nb::c_contig>;

// Its rows may lie apart, as those of a slice of columns do.
template <class T>
using CpuMatrix = nb::ndarray<T, nb::ndim<2>, nb::device::cpu>;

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
  WithoutGil([&, lists = Borrow(given, loans)] { new (self) Lookup(lists, dim, shard_count); });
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

// One of a lookup's lists of ids, cut into bags. It copies what it is given, which the caller may
// change before the gradients come.
class BagsHandle {
 public:
  BagsHandle(const Lookup& lookup, size_t first_id, const CpuArray<const int64_t, 1>& bounds,
             const std::optional<CpuArray<const float, 1>>& weights, bool takes_mean)
      : owner_(nb::find(lookup)), lookup_(&lookup), takes_mean_(takes_mean) {
    const std::span<const int64_t> given(bounds.data(), bounds.size());
    const std::span<const uint32_t> places = lookup.ids().places();
    if (given.empty() || given[0] != 0 || !std::ranges::is_sorted(given) ||
        first_id > places.size() || static_cast<size_t>(given.back()) > places.size() - first_id) {
      Fail("the bounds of the bags do not fit their ids");
    }
    bounds_.assign(given.begin(), given.end());
    places_ = places.subspan(first_id, bounds_.back());
    if (!weights) return;
    if (weights->size() != places_.size()) Fail("the bags do not have a weight for each id");
    weights_.assign(weights->data(), weights->data() + weights->size());
  }

  void Pool(const CpuMatrix<float>& out, size_t column) const {
    WithoutGil([&, columns = ColumnsOf(out, column)] {
      gradwell::Pool(bags(), lookup_->rows().data(), columns);
    });
  }

  // `sums` has a row for each of the lookup's, padding too, from `first` on.
  void AddGradients(const CpuMatrix<const float>& gradients, size_t column,
                    const CpuArray<float, 1>& sums, size_t first, bool starts_sums) const {
    const size_t size = lookup_->rows().size() + lookup_->dim();
    if (first > sums.size() || size > sums.size() - first) Fail("the sums do not fit the rows");
    WithoutGil([&, columns = ColumnsOf(gradients, column)] {
      if (starts_sums) std::fill_n(sums.data() + first, size, 0.0F);
      gradwell::AddGradients(bags(), columns, sums.data() + first);
    });
  }

 private:
  Bags bags() const {
    return {places_, bounds_, weights_, takes_mean_, static_cast<uint32_t>(lookup_->ids().size())};
  }

  template <class T>
  Columns<T> ColumnsOf(const CpuMatrix<T>& matrix, size_t column) const {
    const size_t width = matrix.shape(1);
    if (matrix.shape(0) != bounds_.size() - 1 || column > width || lookup_->dim() > width - column)
      Fail("the matrix does not fit the bags");
    if (matrix.size() == 0) return {nullptr, 0, lookup_->dim()};
    if (matrix.stride(0) < 0 || (width > 1 && matrix.stride(1) != 1))
      Fail("the matrix's rows are not contiguous");
    return {matrix.data() + column, static_cast<size_t>(matrix.stride(0)), lookup_->dim()};
  }

  nb::object owner_;
  const Lookup* lookup_;
  std::span<const uint32_t> places_;
  std::vector<uint32_t> bounds_;
  std::vector<float> weights_;
  bool takes_mean_;
};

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
  nb::class_<BagsHandle>(module, "Bags")
      .def(nb::init<const Lookup&, size_t, const CpuArray<const int64_t, 1>&,
                    const std::optional<CpuArray<const float, 1>>&, bool>(),
           nb::arg("lookup"), nb::arg("first_id"), nb::arg("bounds"), nb::arg("weights").none(),
           nb::arg("takes_mean"))
      .def("pool", &BagsHandle::Pool, nb::arg("out").noconvert(), nb::arg("column"))
      .def("add_gradients", &BagsHandle::AddGradients, nb::arg("gradients"), nb::arg("column"),
           nb::arg("sums").noconvert(), nb::arg("first"), nb::arg("starts_sums"));
}

}  // namespace gradwell::python
