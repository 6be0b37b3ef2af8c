#include "serving/served_rows.h"

#include <numeric>
#include <vector>

#include "param/copy_row.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

void EraseIfPresent(RowStore& store, uint64_t id) {
  if (store.Contains(id)) store.Erase(id, RowStore::Removal::kNews);
}

// Ids in the order of their shards, as RowStore::Locate() takes them.
struct IdsByShard {
  void Sort(std::span<const uint64_t> given, uint32_t shard_count) {
    ends.assign(shard_count, 0);
    for (const uint64_t id : given) ++ends[Number(ShardOfRow(id, shard_count))];
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), size_t{0});
    ids.resize(given.size());
    places.resize(given.size());
    for (size_t place = 0; place < given.size(); ++place) {
      const size_t sorted = ends[Number(ShardOfRow(given[place], shard_count))]++;
      ids[sorted] = given[place];
      places[sorted] = place;
    }
  }

  std::vector<uint64_t> ids;
  std::vector<size_t> places;  // Among those that were given.
  std::vector<size_t> ends;    // Of each shard's.
};

}  // namespace

ServedRows::ServedRows(const Spec& spec, Storage storage, MemoryPool& pool)
    : codec_(RowCodec::IfSmaller(storage, spec.elements())),
      encoded_({DivideUp(codec_.row_bytes(), sizeof(float))}, pool),
      wide_({codec_.dim()}, pool),
      initial_(spec.init, spec.name, spec.storage) {}

void ServedRows::Write(std::span<const uint64_t> ids, std::span<const float> weights) {
  const size_t dim = codec_.dim();
  const Located located = encoded_.Locate(ids);
  bool has_moved = false;  // Then what was located may be another row's by now.
  for (size_t i = 0; i < ids.size(); ++i) {
    PrefetchRecord(located.AheadOf(i), encoded_.stride());
    const std::span<const float> row = weights.subspan(i * dim, dim);
    if (!codec_.CanHold(row)) {
      CopyRow(row.data(), dim, wide_.Overwrite(ids[i]));
      EraseIfPresent(encoded_, ids[i]);
      has_moved = true;
      continue;
    }
    float* record = located.records[i];
    if (record == nullptr || has_moved) {
      record = encoded_.Overwrite(ids[i]);
      EraseIfPresent(wide_, ids[i]);
    }
    codec_.Encode(row, reinterpret_cast<std::byte*>(record));
  }
}

void ServedRows::Erase(std::span<const uint64_t> ids) {
  for (const uint64_t id : ids) {
    EraseIfPresent(encoded_, id);
    EraseIfPresent(wide_, id);
  }
}

void ServedRows::Read(std::span<const ServedRows* const> shards, std::span<const uint64_t> ids,
                      std::span<float> out) {
  thread_local IdsByShard sorted;
  thread_local std::vector<RowStore::Share> shares;
  sorted.Sort(ids, static_cast<uint32_t>(shards.size()));
  shares.clear();
  for (size_t shard = 0, first = 0; shard < shards.size(); first = sorted.ends[shard++]) {
    if (sorted.ends[shard] != first)
      shares.push_back({&shards[shard]->encoded_, sorted.ends[shard] - first});
  }
  const Located located = RowStore::Locate(sorted.ids, shares);
  const RowCodec codec = shards.front()->codec_;
  const size_t stride = shards.front()->encoded_.stride();
  for (size_t shard = 0, i = 0; shard < shards.size(); ++shard) {
    for (; i < sorted.ends[shard]; ++i) {
      PrefetchRecord(located.AheadOf(i), stride);
      const std::span<float> row = out.subspan(sorted.places[i] * codec.dim(), codec.dim());
      if (located.records[i] != nullptr) {
        codec.Decode(reinterpret_cast<const std::byte*>(located.records[i]), row);
      } else {
        shards[shard]->ReadUnencoded(sorted.ids[i], row);
      }
    }
  }
}

void ServedRows::ReadUnencoded(uint64_t id, std::span<float> out) const {
  const uint32_t row = wide_.index().Find(id);
  row == RowIndex::kAbsent ? initial_.Fill(id, out)
                           : CopyRow(wide_.At(row), out.size(), out.data());
}

}  // namespace gradwell
