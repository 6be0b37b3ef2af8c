#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "base/slab_array.h"
#include "spill/fetch.h"
#include "spill/row_log.h"

namespace gradwell {

// The numbered records of a store that has outgrown memory. Each lies in a frame in memory, in the
// log, or in both. Which it is changes no result: whatever needs a cold row and has not fetched it
// waits for the disk.
//
// A record stays where it is until the next Sweep(), DropUnused() or Tidy().
class SpilledRows : public std::enable_shared_from_this<SpilledRows> {
 public:
  // In a list of rows, it is passed over.
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();
  static constexpr uint32_t kMaxRows = RowLog::kMaxPlaces;

  // Takes over the first `count` records, but for the free ones. If it throws ResourceExhausted,
  // they stay where they were.
  SpilledRows(SlabArray& records, uint32_t count, std::span<const uint32_t> free,
              size_t record_size, MemoryPool& pool);

  // Returns whether all are in memory. Otherwise the fetch has those that are not.
  bool Want(std::span<const uint32_t> rows, Fetch& fetch);
  void Locate(std::span<const uint32_t> rows, float** records);
  float* At(uint32_t row);
  bool IsCold(uint32_t row) const { return (WhereIs(row) & kCold) != 0; }

  // The row must be in memory.
  void BeforeWrite(uint32_t row);
  // Must precede the first Create() of a row. Throws ResourceExhausted.
  void MakeRoomFor(uint32_t row) { where_.GrowTo(size_t{row} + 1); }
  // The record is left unset.
  float* Create(uint32_t row);
  void Erase(uint32_t row);

  // Looks at the next so many frames, and gives up those that have been used least, unless an open
  // fetch needs them.
  void Sweep(size_t frames, const Fetcher* fetcher);
  // Gives up those of the rows that only a scan has brought in.
  void DropUnused(std::span<const uint32_t> rows);
  // Returns most of the free frames to the pool.
  void Tidy();
  // Moves what is left in sparse blocks together, if that is due and not under way.
  void Compact(Fetcher& fetcher);

  size_t per_block() const { return log_.per_block(); }
  size_t cached_bytes() const { return records_.bytes() + frames_.bytes() - idle_bytes(); }
  size_t idle_bytes() const { return free_.size() * frame_bytes(); }
  // What stays in memory whatever happens.
  size_t fixed_bytes() const { return where_.bytes(); }

 private:
  friend class Fetch;

  // A row is in the frame of this number, or with this bit at this place in the log, or nowhere.
  static constexpr uint32_t kCold = uint32_t{1} << 31;
  static constexpr uint32_t kNowhere = kCold - 1;

  struct Frame {
    uint32_t row = kNone;
    uint32_t place = kNone;  // Where the log has the same record.
    uint32_t ticket = 0;     // Of the last fetch that wanted it.
    uint8_t uses = 0;
    bool is_leaving = false;  // Then its row is in `leaving_`.
  };

  uint32_t& WhereIs(uint32_t row) const { return where_.As<uint32_t>(row); }
  Frame& FrameAt(uint32_t frame) const { return frames_.As<Frame>(frame); }
  size_t frame_bytes() const { return records_.stride() * sizeof(float) + sizeof(Frame); }
  float* Occupy(const Frame& contents);
  void Vacate(uint32_t frame);
  // Returns whether it has brought in every row.
  bool Install(std::span<const Fetch::Wanted> rows, const std::byte* stored, uint32_t ticket,
               Fetch::Weight weight);
  // Returns false if the log had no room.
  bool WriteLeaving(size_t fewest);
  // Null unless the row's record is at that place.
  uint32_t* FindLinkTo(uint32_t row, uint32_t place) const;
  void Repack(std::span<const RowLog::Block> blocks, Bytes stored);
  void FailAsDamaged() const;

  SlabArray where_;   // By row.
  SlabArray frames_;  // By frame, as are the records.
  SlabArray records_;
  RowLog log_;
  uint32_t frame_count_;
  std::vector<uint32_t> free_;
  uint32_t hand_ = 0;
  // Rows that have been written to since they were last in the log, until they fill a block.
  std::vector<uint32_t> leaving_;
  bool has_written_in_lap_ = false;
  bool is_compacting_ = false;
};

}  // namespace gradwell
