#include "param/recency.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

namespace gradwell {
namespace {

// Records are aligned only for floats.
struct Links {
  std::array<uint32_t, 2> id;
  uint32_t older;
  uint32_t newer;
};
static_assert(sizeof(Links) == Recency::kSpareFloats * sizeof(float));

Links& LinksOf(const RowStore& store, uint32_t row) {
  return *reinterpret_cast<Links*>(store.TailOf(row) + RowAge::kFloats);
}

}  // namespace

void Recency::Touch(const RowStore& store, uint64_t id, const RowAge& age) {
  const uint32_t row = store.index().Find(id);
  Unlink(store, row);
  age.StoreAt(store.At(row) + store.record_size() - RowAge::kFloats);
  store.UpdateTail(row);
  if (is_linked_) Append(store, id, row);
}

void Recency::Remove(const RowStore& store, uint64_t id) { Unlink(store, store.index().Find(id)); }

std::optional<Recency::Entry> Recency::Oldest(const RowStore& store) {
  if (!is_linked_) Relink(store);
  if (oldest_ == kNone) return std::nullopt;
  return Entry{std::bit_cast<uint64_t>(LinksOf(store, oldest_).id), AgeOf(store, oldest_)};
}

void Recency::Append(const RowStore& store, uint64_t id, uint32_t row) {
  LinksOf(store, row) = {std::bit_cast<std::array<uint32_t, 2>>(id), newest_, kNone};
  (newest_ == kNone ? oldest_ : LinksOf(store, newest_).newer) = row;
  newest_ = row;
}

void Recency::Unlink(const RowStore& store, uint32_t row) {
  if (!is_linked_ || AgeOf(store, row).tick == 0) return;
  const Links links = LinksOf(store, row);
  (links.older == kNone ? oldest_ : LinksOf(store, links.older).newer) = links.newer;
  (links.newer == kNone ? newest_ : LinksOf(store, links.newer).older) = links.older;
}

void Recency::Relink(const RowStore& store) {
  std::vector<std::tuple<uint64_t, uint64_t, uint32_t>> entries;
  entries.reserve(store.size());
  for (size_t segment = 0; segment < store.index().segment_count(); ++segment) {
    store.index().VisitSegment(segment, [&](uint64_t id, uint32_t row) {
      const uint64_t tick = AgeOf(store, row).tick;
      if (tick != 0) entries.emplace_back(tick, id, row);
    });
  }
  std::sort(entries.begin(), entries.end());
  *this = {};
  for (const auto& [tick, id, row] : entries) Append(store, id, row);
}

}  // namespace gradwell
