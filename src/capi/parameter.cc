// The C functions of tensors and tables.
#include "capi/boundary.h"
#include "client/core.h"
#include "param/dtype.h"

using namespace gradwell;
using namespace gradwell::capi;

namespace {

static_assert(GW_FLOAT32 == int(DType::kFloat32) && GW_FLOAT64 == int(DType::kFloat64) &&
              GW_INT32 == int(DType::kInt32) && GW_UINT32 == int(DType::kUInt32) &&
              GW_INT64 == int(DType::kInt64) && GW_UINT64 == int(DType::kUInt64));

const Parameter& BaseOf(const gw_parameter* handle) {
  return std::visit([](const Parameter& base) -> const Parameter& { return base; },
                    Required(handle, "parameter").parameter);
}

const Spec& SpecOf(const gw_parameter* handle) { return OpenParameter::Of(BaseOf(handle)).spec(); }

template <class Byte, class Void>
std::span<Byte> ElementsAt(Void* values, uint64_t count, DType dtype, const char* argument) {
  if (count > kMaxTensorBytes) Fail("{} cannot have {} elements", argument, count);
  return SpanOf(static_cast<Byte*>(values), count * DTypeSize(dtype), argument);
}

template <class Byte, class Given>
std::vector<Operand<BasicArrayView<Byte>>> OperandsOf(const Given* list, size_t size) {
  std::vector<Operand<BasicArrayView<Byte>>> operands;
  for (const auto& [handle, values, count, ids, id_count] : SpanOf(list, size, "the operands")) {
    const Spec& spec = SpecOf(handle);
    const BasicArrayView<Byte> view(spec.dtype,
                                    ElementsAt<Byte>(values, count, spec.dtype, "values"));
    if (spec.is_table) {
      operands.emplace_back(std::get<Table>(handle->parameter), SpanOf(ids, id_count, "ids"), view);
    } else if (id_count == 0) {
      operands.emplace_back(std::get<Tensor>(handle->parameter), view);
    } else {
      Fail("{} is a tensor, and takes no ids", Quoted(spec.name));
    }
  }
  return operands;
}

}  // namespace

gw_status gw_open_tensor(const gw_client* client, const char* name, gw_dtype dtype,
                         const int64_t* shape, size_t rank, const void* initial,
                         gw_options optimizer, gw_parameter** tensor) {
  return Guarded([&] {
    gw_parameter*& result = ResultAt(tensor, "tensor");
    if (dtype < 0 || dtype >= kDTypeCount) Fail("there is no dtype {}", dtype);
    if (rank > kMaxRank) Fail("a tensor has at most {} axes, not {}", kMaxRank, rank);
    const std::span<const int64_t> given = SpanOf(shape, rank, "shape");
    const Shape extents(given.begin(), given.end());
    const std::optional<uint64_t> count = CountElements(extents);
    if (!count) Fail("no tensor has the shape {}", ShapeText(extents));
    const auto type = static_cast<DType>(dtype);
    const ArrayView values(type, ElementsAt<const std::byte>(initial, *count, type, "initial"),
                           extents);
    result = new gw_parameter{ClientOf(client).OpenTensor(TextOf(name, "name"), values,
                                                          ReadOptimizer(ListOf(optimizer)))};
  });
}

gw_status gw_open_table(const gw_client* client, const char* name, size_t dim, gw_options optimizer,
                        gw_options initializer, gw_parameter** table) {
  return gw_open_bounded_table(client, name, dim, optimizer, initializer, nullptr, table);
}

gw_status gw_open_bounded_table(const gw_client* client, const char* name, size_t dim,
                                gw_options optimizer, gw_options initializer, gw_options retention,
                                gw_parameter** table) {
  return Guarded([&] {
    gw_parameter*& result = ResultAt(table, "table");
    const RowKeeping keeping = ReadRowKeeping(ListOf(retention));
    result = new gw_parameter{ClientOf(client).OpenTable(
        TextOf(name, "name"), dim, ReadOptimizer(ListOf(optimizer)),
        ReadInitializer(ListOf(initializer)), keeping.retention, keeping.storage)};
  });
}

gw_status gw_get_tensor(const gw_client* client, const char* name, gw_parameter** tensor) {
  return Guarded([&] {
    gw_parameter*& result = ResultAt(tensor, "tensor");
    result = new gw_parameter{ClientOf(client).GetTensor(TextOf(name, "name"))};
  });
}

gw_status gw_get_table(const gw_client* client, const char* name, gw_parameter** table) {
  return Guarded([&] {
    gw_parameter*& result = ResultAt(table, "table");
    result = new gw_parameter{ClientOf(client).GetTable(TextOf(name, "name"))};
  });
}

void gw_parameter_free(gw_parameter* parameter) { delete parameter; }

gw_status gw_describe(const gw_parameter* parameter, gw_dtype* dtype, const int64_t** shape,
                      size_t* rank) {
  return Guarded([&] {
    const Spec& spec = SpecOf(parameter);
    Required(dtype, "dtype") = static_cast<gw_dtype>(spec.dtype);
    Required(shape, "shape") = spec.shape.data();
    Required(rank, "rank") = spec.shape.size();
  });
}

gw_status gw_count_rows(const gw_parameter* table, uint64_t* rows) {
  return Guarded([&] {
    const Spec& spec = SpecOf(table);
    if (!spec.is_table) Fail("{} is a tensor, and has no rows to count", Quoted(spec.name));
    Required(rows, "rows") = std::get<Table>(table->parameter).CountRows();
  });
}

gw_status gw_count_steps(const gw_parameter* parameter, uint64_t* steps) {
  return Guarded([&] { Required(steps, "steps") = BaseOf(parameter).CountSteps(); });
}

gw_status gw_erase(const gw_parameter* table, const uint64_t* ids, size_t id_count) {
  return Guarded([&] {
    const Spec& spec = SpecOf(table);
    if (!spec.is_table) Fail("{} is a tensor, and has no rows to erase", Quoted(spec.name));
    std::get<Table>(table->parameter).Erase(SpanOf(ids, id_count, "ids"));
  });
}

gw_status gw_set_lr(const gw_parameter* parameter, double lr) {
  return Guarded([&] { BaseOf(parameter).SetLr(lr); });
}

gw_status gw_push(const gw_client* client, const gw_input* gradients, size_t count,
                  const gw_batch* batch) {
  return gw_push_pull(client, gradients, count, nullptr, 0, batch);
}

gw_status gw_pull(const gw_client* client, const gw_output* outputs, size_t count) {
  return gw_push_pull(client, nullptr, 0, outputs, count, nullptr);
}

gw_status gw_push_pull(const gw_client* client, const gw_input* gradients, size_t gradient_count,
                       const gw_output* outputs, size_t output_count, const gw_batch* batch) {
  return Guarded([&] {
    const Gradients in = OperandsOf<const std::byte>(gradients, gradient_count);
    const Outputs out = OperandsOf<std::byte>(outputs, output_count);
    if (batch == nullptr) return ClientOf(client).PushPull(in, out);
    ClientOf(client).PushPull(in, out, batch->batch);
  });
}

gw_status gw_assign(const gw_client* client, const gw_input* values, size_t count) {
  return Guarded(
      [&] { ClientOf(client).Update({}, OperandsOf<const std::byte>(values, count), {}); });
}
