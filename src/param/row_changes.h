#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gradwell {

// A row as it was when it was frozen.
struct FrozenRow {
  uint64_t id;
  const float* record;
};

// What checkpoints need to know of a table's rows, at two bits a row: which have changed since they
// were last frozen, and which are frozen still. A frozen row's record is copied before its first
// write, so a checkpoint sees one moment while updates go on.
class RowChanges {
 public:
  explicit RowChanges(size_t record_size) : record_size_(record_size) {}

  // Until the first Freeze(), every row counts as changed and writes cost nothing.
  bool tracking() const { return tracking_; }
  // Both take the number of rows that there are now.
  size_t CountChanged(uint32_t rows) const;
  void Freeze(uint32_t rows, bool only_changed);
  void Thaw();

  void BeforeWrite(uint64_t id, uint32_t row, const float* record) {
    if (row >= tracked_rows_) return;
    changed_[row / kWordBits] |= BitOf(row);
    if (IsFrozen(row)) Keep(id, row, record);
  }

  // Those that are frozen where they lie.
  size_t frozen_count() const { return frozen_count_; }
  bool IsFrozen(uint32_t row) const {
    return frozen_count_ > 0 && row < tracked_rows_ && (frozen_[row / kWordBits] & BitOf(row)) != 0;
  }
  void Release(uint32_t row) {
    frozen_[row / kWordBits] &= ~BitOf(row);
    --frozen_count_;
  }

  size_t kept_bytes() const {
    return kept_count_ * (sizeof(uint64_t) + record_size_ * sizeof(float));
  }
  // Gives up some of the copies. They stay readable until the next write.
  void TakeKept(size_t max_rows, std::vector<FrozenRow>& out);

 private:
  static constexpr uint32_t kWordBits = 64;
  static constexpr uint64_t BitOf(uint32_t row) { return uint64_t{1} << (row % kWordBits); }

  void Keep(uint64_t id, uint32_t row, const float* record);

  size_t record_size_;
  bool tracking_ = false;
  uint32_t tracked_rows_ = 0;  // Those from this on are new.
  std::vector<uint64_t> changed_;
  std::vector<uint64_t> frozen_;
  size_t frozen_count_ = 0;

  // The copies lie in pages, so that more of them never moves the rest.
  struct Page {
    std::vector<uint64_t> ids;
    std::vector<float> records;
  };
  std::vector<Page> kept_;
  size_t kept_count_ = 0;
};

}  // namespace gradwell
