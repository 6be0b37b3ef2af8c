// Tensors and tables, and the one call that moves their values.
#include "calls/lookup.h"
#include "calls/prepare.h"
#include "client/settings.h"
#include "datasets/dataset_reader.h"
#include "python/bindings.h"

namespace gradwell::python {
namespace {

using TensorOrTable = std::variant<Tensor, Table>;
using ParameterHandle = Held<TensorOrTable>;
// A tensor's ids are ignored. A table's may be a Lookup, whose values have a row for each distinct
// id.
using GivenOperands = std::vector<std::tuple<ParameterHandle&, nb::object, nb::object>>;

const Parameter& BaseOf(const ParameterHandle& handle) {
  return std::visit([](const Parameter& base) -> const Parameter& { return base; }, *handle);
}

const Spec& SpecOf(const ParameterHandle& handle) {
  return OpenParameter::Of(BaseOf(handle)).spec();
}

ParameterHandle OpenTensor(const ClientHandle& client, const std::string& name, nb::handle initial,
                           const SettingList& optimizer) {
  Loans loans;
  return ParameterHandle([&, values = loans.Read(initial)] {
    return client->OpenTensor(name, values, ReadOptimizer(optimizer));
  });
}

ParameterHandle OpenTable(const ClientHandle& client, const std::string& name, size_t dim,
                          const SettingList& optimizer, const SettingList& init,
                          const SettingList& keeping) {
  return ParameterHandle([&] {
    const auto [retention, storage] = ReadRowKeeping(keeping);
    return client->OpenTable(name, dim, ReadOptimizer(optimizer), ReadInitializer(init), retention,
                             storage);
  });
}

ParameterHandle GetParameter(const ClientHandle& client, const std::string& name, bool is_table) {
  return ParameterHandle(
      [&] { return is_table ? TensorOrTable(client->GetTable(name)) : client->GetTensor(name); });
}

template <class View>
std::vector<OpenOperand<View>> Borrow(const GivenOperands& operands, Loans& loans,
                                      View (Loans::*view_of)(nb::handle)) {
  std::vector<OpenOperand<View>> borrowed;
  borrowed.reserve(operands.size());
  for (const auto& [handle, ids, values] : operands) {
    RowIds row_ids;
    if (nb::isinstance<Lookup>(ids)) {
      row_ids = &nb::cast<const Lookup&>(ids).ids();
    } else if (SpecOf(handle).is_table) {
      row_ids = loans.Ids(ids).span();
    }
    borrowed.push_back({&OpenParameter::Of(BaseOf(handle)), row_ids, (loans.*view_of)(values)});
  }
  return borrowed;
}

void Update(const ClientHandle& client, const GivenOperands& to_push,
            const GivenOperands& to_assign, const GivenOperands& to_pull,
            const BatchHandle* batch) {
  Loans loans;
  const Operands operands = {Borrow(to_push, loans, &Loans::Read),
                             Borrow(to_assign, loans, &Loans::Read),
                             Borrow(to_pull, loans, &Loans::Write)};
  ClusterConnection& connection = *ClientCore::ConnectionOf(*client);
  if (batch == nullptr) return WithoutGil([&] { RunUpdate(connection, operands); });
  WithoutGil([&, &shared = batch->shared()] {
    shared.Use([&](Dataset&) { DatasetReader::Push(connection, batch->batch, operands); });
  });
}

uint32_t CountShards(const ParameterHandle& handle) {
  ClusterConnection& connection = OpenParameter::Of(BaseOf(handle)).connection();
  return WithoutGil([&] {
    connection.CheckProcess();
    return connection.cluster().routing()->shard_count();
  });
}

// Whether the initialization that is under way has created it.
bool IsNew(const ParameterHandle& handle) {
  return OpenParameter::Of(BaseOf(handle)).target().term != Term::kNone;
}

void SetRates(const ClientHandle& client,
              const std::vector<std::tuple<ParameterHandle&, std::string>>& given,
              std::optional<uint64_t> scheduler_step) {
  Rates rates;
  for (const auto& [handle, lr] : given) rates.emplace_back(BaseOf(handle), ReadSchedule(lr));
  WithoutGil(
      [&] { gradwell::SetRates(*ClientCore::ConnectionOf(*client), rates, scheduler_step); });
}

// Its points, and whether they are for each dataset.
std::tuple<std::vector<std::tuple<uint64_t, double>>, bool> GetRate(const ParameterHandle& handle) {
  const Schedule lr = WithoutGil([&] { return BaseOf(handle).GetLr(); });
  std::vector<std::tuple<uint64_t, double>> points;
  for (const auto& [step, rate] : lr.points()) points.emplace_back(step, rate);
  return {points, lr.per_dataset()};
}

uint64_t CountSteps(const ParameterHandle& handle) {
  return WithoutGil([&] { return BaseOf(handle).CountSteps(); });
}

uint64_t CountRows(const ParameterHandle& table) {
  return WithoutGil([&] { return std::get<Table>(*table).CountRows(); });
}

void Erase(const ParameterHandle& table, nb::handle ids) {
  Loans loans;
  WithoutGil([&, view = loans.Ids(ids)] { std::get<Table>(*table).Erase(view); });
}

NumpyArray ListIds(const ParameterHandle& table) {
  return ArrayOf(WithoutGil([&] { return std::get<Table>(*table).ListIds(); }));
}

}  // namespace

const OpenParameter& ParameterOf(nb::handle handle) {
  return OpenParameter::Of(BaseOf(nb::cast<const ParameterHandle&>(handle)));
}

void BindParameters(nb::module_& module) {
  using Self = const ParameterHandle&;
  nb::class_<ParameterHandle>(module, "Parameter")
      .def_prop_ro("name", [](Self self) { return SpecOf(self).name; })
      .def_prop_ro("dtype", [](Self self) { return std::string(DTypeName(SpecOf(self).dtype)); })
      .def_prop_ro("shape", [](Self self) { return SpecOf(self).shape; })
      .def_prop_ro("storage",
                   [](Self self) { return std::string(StorageName(SpecOf(self).storage)); })
      .def("count_shards", CountShards)
      .def("is_new", IsNew)
      .def("count_steps", CountSteps)
      .def("get_rate", GetRate)
      .def("count_rows", CountRows)
      .def("erase", Erase)
      .def("pull_exactly", [](Self self) { OpenParameter::Of(BaseOf(self)).PullExactly(); })
      .def("list_ids", ListIds);
  module.def("open_tensor", OpenTensor);
  module.def("open_table", OpenTable);
  module.def("get_parameter", GetParameter);
  module.def("update", Update, nb::arg("client"), nb::arg("gradients"), nb::arg("assignments"),
             nb::arg("outputs"), nb::arg("batch").none());
  module.def("set_rates", SetRates, nb::arg("client"), nb::arg("rates"),
             nb::arg("scheduler_step").none() = nb::none());
}

}  // namespace gradwell::python
