// Pools the rows of any number of features into matrices, and sums their gradients back into rows.
#include "param/pooling.h"

#include <algorithm>

#include "base/fail.h"
#include "calls/overlapped_pull.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

// Its rows may lie apart, as those of a slice of columns do.
using GradientMatrix = nb::ndarray<const float, nb::ndim<2>, nb::device::cpu>;

// A feature has the index of its table, its ids, their padding, the bounds of its bags, their
// weights or None, and whether a bag gives its mean.
using GivenFeature =
    std::tuple<size_t, nb::object, std::optional<uint64_t>, nb::object, nb::object, bool>;
// An output has its matrix, its tables and its features. A table is a Lookup that has its rows, or
// the Parameter to pull them from.
using GivenOutput = std::tuple<nb::object, std::vector<nb::object>, std::vector<GivenFeature>>;

using Bounds = std::shared_ptr<const std::vector<uint32_t>>;

Bounds CopyBounds(std::span<const uint64_t> given) {
  if (given.empty() || given[0] != 0 || given.back() > kMaxIds || !std::ranges::is_sorted(given))
    Fail("the bounds of the bags do not rise from 0 to at most {}", kMaxIds);
  return std::make_shared<std::vector<uint32_t>>(given.begin(), given.end());
}

template <class View>
const View& CheckFloats(const View& view) {
  if (view.dtype() != DType::kFloat32) Fail("pooling needs float32");
  return view;
}

// Padding gets a weight of zero, since its row of zeros would not cancel a NaN or an infinity.
std::vector<float> CopyWeights(nb::handle given, const IdList& list, Loans& loans) {
  if (given.is_none()) return {};
  const std::span<const float> values = As<float>(CheckFloats(loans.Read(given)).bytes());
  if (values.size() != list.ids.size()) Fail("the bags do not have a weight for each id");
  std::vector<float> weights(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    weights[i] = list.ids[i] == list.padding ? 0 : values[i];
  return weights;
}

// Features whose bags lie side by side in one matrix. It copies their bounds and weights, which the
// caller may change before the gradients come.
class Pooling {
 public:
  // Returns the lookup's index.
  size_t AddTable(nb::object lookup) {
    tables_.push_back({nb::cast<Lookup*>(lookup), std::move(lookup)});
    return tables_.size() - 1;
  }

  // Its ids follow those of the table's earlier features.
  void AddFeature(size_t index, Bounds bounds, std::vector<float> weights, bool takes_mean) {
    Table& table = tables_.at(index);
    if (width_ != 0 && bounds->size() - 1 != bag_count_) Fail("the features differ in their bags");
    bag_count_ = bounds->size() - 1;
    const size_t first_id = std::exchange(table.id_count, table.id_count + bounds->back());
    table.features.push_back({first_id, width_, std::move(bounds), std::move(weights), takes_mean});
    width_ += table.lookup->dim();
  }

  Lookup& lookup(size_t table) const { return *tables_[table].lookup; }
  size_t matrix_size() const { return bag_count_ * width_; }

  // Fills the columns of the table's features.
  void Pool(size_t index, const float* rows, float* matrix) const {
    const Table& table = tables_[index];
    if (table.id_count != table.lookup->ids().places().size()) Fail("the bags do not fit the ids");
    if (bag_count_ == 0) return;
    for (const Feature& feature : table.features) {
      gradwell::Pool(BagsOf(table, feature), rows,
                     {matrix + feature.column, width_, table.lookup->dim()});
    }
  }

  // Whether both pool the same rows into the same matrix.
  bool operator==(const Pooling& other) const { return tables_ == other.tables_; }

  std::vector<Lookup*> lookups() const {
    std::vector<Lookup*> lookups;
    for (const Table& table : tables_) lookups.push_back(table.lookup);
    return lookups;
  }

  // Each table that has a start gets its rows there in `sums`, the one of padding too.
  void SumGradients(const GradientMatrix& matrix, nb::handle sums,
                    const std::vector<std::optional<size_t>>& starts) const {
    Loans loans;
    const std::span<float> all = AsMutable<float>(CheckFloats(loans.Write(sums)).bytes());
    if (matrix.shape(0) != bag_count_ || matrix.shape(1) != width_ ||
        starts.size() != tables_.size()) {
      Fail("the gradients do not fit the bags");
    }
    if (bag_count_ > 0 && (matrix.stride(0) < 0 || (width_ > 1 && matrix.stride(1) != 1)))
      Fail("the matrix's rows are not contiguous");
    WithoutGil([&] {
      for (size_t i = 0; i < tables_.size(); ++i) {
        if (const std::optional<size_t> start = starts[i]) Sum(tables_[i], matrix, all, *start);
      }
    });
  }

 private:
  struct Feature {
    size_t first_id;  // Among its table's.
    size_t column;
    Bounds bounds;
    std::vector<float> weights;
    bool takes_mean;

    bool operator==(const Feature& other) const {
      return std::tie(column, *bounds, weights, takes_mean) ==
             std::tie(other.column, *other.bounds, other.weights, other.takes_mean);
    }
  };
  struct Table {
    Lookup* lookup;
    nb::object owner;
    std::vector<Feature> features;
    size_t id_count = 0;

    bool operator==(const Table& other) const {
      return lookup == other.lookup && features == other.features;
    }
  };

  static Bags BagsOf(const Table& table, const Feature& feature) {
    const DistinctIds& ids = table.lookup->ids();
    return {ids.places().subspan(feature.first_id, feature.bounds->back()), *feature.bounds,
            feature.weights, feature.takes_mean, static_cast<uint32_t>(ids.size())};
  }

  void Sum(const Table& table, const GradientMatrix& matrix, std::span<float> all,
           size_t start) const {
    const size_t size = table.lookup->padded_size();
    if (start > all.size() || size > all.size() - start) Fail("the sums do not fit the rows");
    std::fill_n(&all[start], size, 0.0F);
    if (bag_count_ == 0) return;
    const auto stride = static_cast<size_t>(matrix.stride(0));
    for (const Feature& feature : table.features) {
      AddGradients(BagsOf(table, feature),
                   {matrix.data() + feature.column, stride, table.lookup->dim()}, &all[start]);
    }
  }

  std::vector<Table> tables_;
  size_t bag_count_ = 0;
  size_t width_ = 0;
};

// One table of one output, for as long as it is being pooled.
struct Source {
  const Pooling* pooling;
  size_t index;
  const OpenParameter* table;  // Null if its lookup has the rows.
  std::vector<IdList> lists;
  float* matrix = nullptr;

  void Pool(const float* rows) const { pooling->Pool(index, rows, matrix); }
};

// Adds a source for each of the output's tables.
void Describe(const GivenOutput& output, Pooling& pooling, Loans& loans,
              std::vector<Source>& all_sources) {
  const auto& [matrix, tables, features] = output;
  for (const nb::object& given : tables) {
    const OpenParameter* table = nb::isinstance<Lookup>(given) ? nullptr : &ParameterOf(given);
    const nb::object lookup = table != nullptr ? nb::cast(Lookup(table->spec().elements())) : given;
    all_sources.push_back({&pooling, pooling.AddTable(lookup), table});
  }
  const std::span<Source> sources = std::span(all_sources).last(tables.size());

  nb::handle last_bounds;  // Bags of one size all have the same array.
  Bounds copy;
  for (const auto& [table, ids, padding, bounds, weights, takes_mean] : features) {
    if (!std::exchange(last_bounds, bounds).is(bounds)) copy = CopyBounds(loans.Ids(bounds).span());
    const IdList list = {loans.Ids(ids).span(), padding};
    if (list.ids.size() != copy->back()) Fail("the bags do not fit their ids");
    pooling.AddFeature(table, copy, CopyWeights(weights, list, loans), takes_mean);
    sources[table].lists.push_back(list);
  }

  const std::span<float> pooled = AsMutable<float>(CheckFloats(loans.Write(matrix)).bytes());
  if (pooled.size() != pooling.matrix_size()) Fail("the matrix does not fit the bags");
  for (Source& source : sources) source.matrix = pooled.data();
}

bool MatchesOutput(const Pooling& self, const GivenOutput& output) {
  Loans loans;
  Pooling other;
  std::vector<Source> sources;
  Describe(output, other, loans, sources);
  return self == other;
}

std::vector<Pooling> PoolOutputs(const std::vector<GivenOutput>& outputs, bool keeps_rows) {
  Loans loans;
  std::vector<Pooling> poolings(outputs.size());
  std::vector<Source> sources;
  for (size_t i = 0; i < outputs.size(); ++i) Describe(outputs[i], poolings[i], loans, sources);
  WithoutGil([&] {
    std::vector<TablePull> pulls;
    std::vector<const Source*> pulled;
    for (const Source& source : sources) {
      Lookup& lookup = source.pooling->lookup(source.index);
      if (source.table == nullptr) {
        source.Pool(lookup.rows().data());
        continue;
      }
      pulls.push_back({source.table, source.lists, &lookup, keeps_rows});
      pulled.push_back(&source);
    }
    PullOverlapped(pulls, [&](size_t pull, const float* rows) { pulled[pull]->Pool(rows); });
  });
  return poolings;
}

}  // namespace

void BindPooling(nb::module_& module) {
  nb::class_<Pooling>(module, "Pooling")
      .def("lookups", &Pooling::lookups, nb::rv_policy::none)
      .def("matches", MatchesOutput)
      .def("sum_gradients", &Pooling::SumGradients);
  module.def("pool", PoolOutputs);
}

}  // namespace gradwell::python
