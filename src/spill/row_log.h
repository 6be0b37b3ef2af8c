#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/prefetch.h"
#include "spill/spill_file.h"

namespace gradwell {

// On disk, a record follows its row's number and a checksum. That covers the number and the block's
// serial too, so a record that is stale or misplaced fails it.
bool IsSoundRecord(Bytes stored, uint32_t row, uint32_t serial);

// One store's records in a SpillFile. A record is never changed where it lies: its place is
// released, and a block is freed with its last record.
class RowLog {
 public:
  static constexpr size_t kHeaderBytes = 2 * sizeof(uint32_t);
  static constexpr uint32_t kMaxPlaces = (uint32_t{1} << 31) - 1;

  struct Entry {
    uint32_t row;
    const std::byte* record;
  };
  struct Block {
    uint32_t first_place;
    SpillFile::Extent extent;
    uint32_t count;
  };

  RowLog(size_t record_bytes, SpillFile& file);
  RowLog(const RowLog&) = delete;
  RowLog& operator=(const RowLog&) = delete;
  ~RowLog();

  // Writes up to a block of records to consecutive places, and returns the first. Returns nothing
  // if the file has no room now; see SpillFile::Allocate().
  std::optional<uint32_t> Append(std::span<const Entry> entries, bool replaces = false);
  void Release(uint32_t place);
  // With the record's own offset.
  SpillFile::Extent ExtentOf(uint32_t place) const;
  void PrefetchBlockOf(uint32_t place) const { Prefetch(&blocks_[place / per_block_]); }

  // While over half of its room is wasted: some blocks that are at most half full.
  std::vector<Block> ChooseSparse();
  // How many of the block's records are not released. Zero if it has been freed.
  uint32_t CountLive(const Block& block) const;

  uint32_t per_block() const { return per_block_; }
  size_t stored_bytes() const { return stored_bytes_; }  // Of a record with its header.
  SpillFile& file() const { return *file_; }

 private:
  struct Held {
    uint64_t offset;
    uint32_t serial;
    uint16_t count;
    uint16_t live;
  };

  // A block with few records is smaller, or a model of many small tables would waste most of the
  // file.
  size_t SizeFor(size_t count) const;

  SpillFile* file_;
  size_t stored_bytes_;
  size_t block_bytes_;
  uint32_t per_block_;
  std::vector<Held> blocks_;
  std::vector<uint32_t> free_;  // Their numbers.
  size_t live_ = 0;
  size_t used_bytes_ = 0;
  size_t next_to_check_ = 0;
};

}  // namespace gradwell
