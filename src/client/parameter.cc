#include <algorithm>
#include <numeric>

#include "calls/find.h"
#include "calls/id_pages.h"
#include "calls/prepare.h"
#include "gradwell/client.h"

namespace gradwell {
namespace {

void Write(const OpenParameter& parameter, wire::Action action, IdView ids,
           const ArrayView& values) {
  PrepareToWrite(parameter.connection(), std::array{&parameter});
  Call call(parameter.connection());
  call.Write(parameter, action, ids, values);
  call.Run();
}

void Read(const OpenParameter& parameter, IdView ids, const MutableArrayView& out) {
  Call call(parameter.connection());
  call.Read(parameter, ids, out);
  call.Run();
}

}  // namespace

const std::string& Parameter::name() const { return open_->spec().name; }

void Parameter::SetLr(const Schedule& lr) const { SetRates(open_->connection(), {{*this, lr}}); }

Schedule Parameter::GetLr() const { return RateInForce(*open_); }

uint64_t Parameter::CountSteps() const {
  Call call(open_->connection());
  return gradwell::CountSteps(call, *open_);
}

DType Tensor::dtype() const { return open().spec().dtype; }

const Shape& Tensor::shape() const { return open().spec().shape; }

size_t Tensor::size() const { return open().spec().elements(); }

void Tensor::Push(const ArrayView& gradient) const { Write(open(), wire::PUSH, {}, gradient); }

void Tensor::Pull(const MutableArrayView& out) const { Read(open(), {}, out); }

void Tensor::PushPull(const ArrayView& gradient, const MutableArrayView& out) const {
  PrepareToWrite(open().connection(), std::array{&open()});
  Call call(open().connection());
  call.Write(open(), wire::PUSH, {}, gradient);
  call.Read(open(), {}, out);
  call.Run();
}

void Tensor::Assign(const ArrayView& values) const { Write(open(), wire::ASSIGN, {}, values); }

size_t Table::dim() const { return open().spec().elements(); }

Initializer Table::initializer() const { return open().spec().init.ToInitializer(); }

Storage Table::storage() const { return open().spec().storage; }

Retention Table::retention() const {
  const std::vector<Spec> specs =
      open().connection().openings().Get({open().target().key, open().creator()}).specs;
  return (specs.empty() ? open().spec() : specs.back()).retention;
}

void Table::Push(IdView ids, const ArrayView& gradients) const {
  Write(open(), wire::PUSH, ids, gradients);
}

void Table::Pull(IdView ids, const MutableArrayView& out) const { Read(open(), ids, out); }

std::vector<float> Table::Pull(IdView ids) const {
  std::vector<float> rows(ids.span().size() * dim());
  Pull(ids, rows);
  return rows;
}

void Table::Assign(IdView ids, const ArrayView& rows) const {
  Write(open(), wire::ASSIGN, ids, rows);
}

void Table::Erase(IdView ids) const {
  Call call(open().connection());
  call.Erase(open(), ids);
  call.Run();
}

uint64_t Table::CountRows() const {
  Call call(open().connection());
  std::vector<uint64_t> counts(call.plan().shard_count());
  for (uint32_t shard = 0; shard < counts.size(); ++shard) {
    call.plan().Add(
        ShardId{shard},
        {.action = wire::COUNT_ROWS, .target = open().target(), .answer = BytesOf(counts[shard])});
  }
  call.Run();
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

std::vector<int64_t> Table::ListIds() const {
  std::vector<int64_t> ids;
  VisitIds(open(), [&](std::span<const uint64_t> page) {
    ids.insert(ids.end(), page.begin(), page.end());
  });

  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

}  // namespace gradwell
