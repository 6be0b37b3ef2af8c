#include "calls/lookup.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/mix.h"
#include "param/copy_row.h"

namespace gradwell {

void Lookup::Assign(std::span<const IdList> lists, uint32_t shard_count) {
  if (const size_t count = CountIds(lists); count > kMaxIds)
    Fail("{} ids are more than the {} of one lookup", count, kMaxIds);
  ids_.Assign(lists, shard_count);
}

std::span<float> Lookup::LayOutRows(MutableBytes memory) const {
  const std::span<float> padded = AsMutable<float>(memory).first(padded_size());
  std::ranges::fill(padded.last(dim_), 0.0F);
  return padded.first(padded.size() - dim_);
}

std::span<float> Lookup::rows() const {
  if (rows_.bytes().empty()) Fail("the lookup has not kept its rows");
  return AsMutable<float>(rows_.bytes()).first(ids_.size() * dim_);
}

bool Lookup::CopyRowsFrom(std::span<Lookup* const> others) {
  float* to = rows().data();
  for (const uint64_t id : ids_.ids()) {
    const float* from = nullptr;
    for (size_t i = 0; i < others.size() && from == nullptr; ++i)
      from = others[i]->dim_ == dim_ ? others[i]->Find(id) : nullptr;
    if (from == nullptr) return false;
    CopyRow(from, dim_, to);
    to += dim_;
  }
  return true;
}

const float* Lookup::Find(uint64_t id) {
  const std::span<const uint64_t> ids = ids_.ids();
  const auto slot_of = [&](uint64_t wanted) -> uint32_t& {
    const size_t mask = slots_.size() - 1;
    size_t slot = Mix64(wanted) & mask;
    while (slots_[slot] != 0 && ids[slots_[slot] - 1] != wanted) slot = (slot + 1) & mask;
    return slots_[slot];
  };
  if (slots_.empty()) {
    slots_.resize(std::bit_ceil(4 * ids.size() + 1));
    for (uint32_t place = 0; place < ids.size(); ++place) slot_of(ids[place]) = place + 1;
  }
  const uint32_t found = slot_of(id);
  return found == 0 ? nullptr : &rows()[(found - 1) * dim_];
}

}  // namespace gradwell
