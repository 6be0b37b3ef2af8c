#include "param/row_changes.h"

#include <algorithm>
#include <bit>

#include "base/bytes.h"

namespace gradwell {
namespace {

size_t RowsInPage(size_t record_size) {
  return std::max<size_t>(256 * kKiB / sizeof(float) / record_size, 1);
}

}  // namespace

size_t RowChanges::CountChanged(uint32_t rows) const {
  size_t count = rows - tracked_rows_;
  for (const uint64_t word : changed_) count += std::popcount(word);
  return count;
}

void RowChanges::Freeze(uint32_t rows, bool only_changed) {
  Thaw();
  const size_t words = DivideUp(rows, kWordBits);
  const size_t count = only_changed ? CountChanged(rows) : rows;
  const uint32_t first_new = only_changed ? tracked_rows_ : 0;
  std::vector<uint64_t> unchanged(words);
  if (only_changed) frozen_ = changed_;
  // Bits past the last row are never looked at.
  frozen_.resize(words, ~uint64_t{0});
  if (first_new % kWordBits != 0) frozen_[first_new / kWordBits] |= ~(BitOf(first_new) - 1);
  frozen_count_ = count;
  changed_ = std::move(unchanged);
  tracked_rows_ = rows;
  tracking_ = true;
}

void RowChanges::Thaw() {
  frozen_ = std::vector<uint64_t>();
  kept_.clear();
  frozen_count_ = kept_count_ = 0;
}

void RowChanges::Keep(uint64_t id, uint32_t row, const float* record) {
  const size_t rows = RowsInPage(record_size_);
  if (kept_count_ / rows == kept_.size()) {
    kept_.push_back({std::vector<uint64_t>(rows), std::vector<float>(rows * record_size_)});
  }
  Page& page = kept_[kept_count_ / rows];
  page.ids[kept_count_ % rows] = id;
  std::copy_n(record, record_size_, &page.records[kept_count_ % rows * record_size_]);
  ++kept_count_;
  Release(row);
}

void RowChanges::TakeKept(size_t max_rows, std::vector<FrozenRow>& out) {
  const size_t rows = RowsInPage(record_size_);
  while (kept_count_ > 0 && out.size() < max_rows) {
    const Page& page = kept_[--kept_count_ / rows];
    out.push_back({page.ids[kept_count_ % rows], &page.records[kept_count_ % rows * record_size_]});
  }
}

}  // namespace gradwell
