#include "shard/round_step.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <vector>

#include "base/mix.h"
#include "param/dtype.h"

namespace gradwell {
namespace {

struct Scratch {
  std::vector<double> sums;
  std::vector<uint64_t> ids;
  std::vector<uint32_t> places;  // A hash table of indexes into `ids`.
  Buffer input;
};

// One for each thread and not for each shard, so that it stays in the cache.
Scratch& OwnScratch() {
  thread_local Scratch scratch;
  return scratch;
}

template <class T>
void AddTo(double* sums, std::span<const T> values) {
  for (size_t i = 0; i < values.size(); ++i) sums[i] += values[i];
}

template <class T>
void Divide(const double* sums, uint32_t slots, std::span<T> means) {
  for (size_t i = 0; i < means.size(); ++i) means[i] = static_cast<T>(sums[i] / slots);
}

template <class T>
void StepBlock(std::span<const StagedWrite> pushes, uint64_t round, uint32_t slots,
               HeldParameter& tensor) {
  Scratch& scratch = OwnScratch();
  const MutableBytes mean = scratch.input.Resize(pushes[0].input.size());
  scratch.sums.assign(mean.size() / sizeof(T), 0);
  for (const StagedWrite& push : pushes) AddTo(scratch.sums.data(), As<T>(push.input));
  Divide(scratch.sums.data(), slots, AsMutable<T>(mean));
  tensor.Write(pushes[0].ToPart(), mean, {.taken = round});
}

void StepTensor(std::span<const StagedWrite> pushes, uint64_t round, uint32_t slots,
                HeldParameter& tensor) {
  const auto step = tensor.spec().dtype == DType::kFloat32 ? StepBlock<float> : StepBlock<double>;
  for (size_t end = 0; !pushes.empty(); pushes = pushes.subspan(std::exchange(end, 0))) {
    while (end < pushes.size() && pushes[end].block == pushes[0].block) ++end;
    step(pushes.first(end), round, slots, tensor);
  }
}

// Leaves the distinct ids in the scratch, and the sums of their rows.
void SumRows(std::span<const StagedWrite> pushes, size_t dim, Scratch& scratch) {
  constexpr uint32_t kFree = UINT32_MAX;
  size_t most = 0;
  for (const StagedWrite& push : pushes) most += push.rows;
  std::vector<uint64_t>& ids = scratch.ids;
  std::vector<uint32_t>& places = scratch.places;
  ids.clear();
  scratch.sums.assign(most * dim, 0);
  places.assign(std::bit_ceil(2 * most + 1), kFree);
  const size_t mask = places.size() - 1;
  for (const StagedWrite& push : pushes) {
    std::span<const float> rows = As<float>(push.input).last(push.rows * dim);
    for (const uint64_t id : As<uint64_t>(push.input).first(push.rows)) {
      size_t bucket = Mix64(id) & mask;
      while (places[bucket] != kFree && ids[places[bucket]] != id) bucket = (bucket + 1) & mask;
      if (places[bucket] == kFree) {
        places[bucket] = static_cast<uint32_t>(ids.size());
        ids.push_back(id);
      }
      AddTo(&scratch.sums[places[bucket] * dim], rows.first(dim));
      rows = rows.subspan(dim);
    }
  }
}

void StepTable(std::span<const StagedWrite> pushes, uint64_t round, uint32_t slots,
               HeldParameter& table) {
  Scratch& scratch = OwnScratch();
  SumRows(pushes, table.spec().elements(), scratch);
  const size_t rows = scratch.ids.size();
  const size_t id_bytes = wire::Padded(rows * sizeof(uint64_t));
  const MutableBytes input = scratch.input.Resize(id_bytes + rows * table.spec().bytes());
  CopyBytes(std::as_bytes(std::span(scratch.ids)), input.data());
  Divide(scratch.sums.data(), slots, AsMutable<float>(input.subspan(id_bytes)));
  wire::Part whole;
  whole.set_action(wire::PUSH);
  whole.set_rows(static_cast<uint32_t>(rows));
  table.Write(whole, input, {.taken = round});
}

}  // namespace

wire::Part StagedWrite::ToPart() const {
  wire::Part part;
  part.set_action(action);
  part.set_parameter(Number(parameter));
  part.set_block(block);
  part.set_rows(rows);
  return part;
}

void ApplyRound(std::span<StagedWrite> writes, uint64_t round, uint32_t slots,
                HeldParameter& parameter) {
  const Spec& spec = parameter.spec();
  const auto order = [&](const StagedWrite& write) {
    return std::tuple(write.action == wire::PUSH, spec.is_table ? 0 : write.block, write.slot,
                      write.block);
  };
  std::sort(writes.begin(), writes.end(),
            [&](const StagedWrite& a, const StagedWrite& b) { return order(a) < order(b); });
  for (; !writes.empty() && (writes[0].action != wire::PUSH || !IsFloat(spec.dtype));
       writes = writes.subspan(1)) {
    parameter.Write(writes[0].ToPart(), writes[0].input, {.taken = round});
  }
  if (!writes.empty()) (spec.is_table ? StepTable : StepTensor)(writes, round, slots, parameter);
}

}  // namespace gradwell
