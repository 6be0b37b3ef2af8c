#include "spill/spilled_rows.h"

#include <algorithm>
#include <utility>

namespace gradwell {
namespace {

// A pull and its push count for this much, so a row that comes only once goes in its first lap.
constexpr uint8_t kUsesPerLap = 2;
constexpr uint8_t kMostUses = 16;

SlabArray WithRoomFor(SlabArray array, size_t items) {
  array.GrowTo(items);
  return array;
}

}  // namespace

SpilledRows::SpilledRows(SlabArray& records, uint32_t count, std::span<const uint32_t> free,
                         size_t record_size, MemoryPool& pool)
    : where_(WithRoomFor(SlabArray::Of<uint32_t>(pool), count)),
      frames_(WithRoomFor(SlabArray::Of<Frame>(pool, MemoryPool::Use::kCache), count)),
      records_(std::exchange(records, SlabArray(records.stride(), pool))),
      log_(record_size * sizeof(float), *pool.spill_file()),
      frame_count_(count) {
  for (uint32_t row = 0; row < count; ++row) FrameAt(WhereIs(row) = row) = {row};
  for (const uint32_t row : free) Erase(row);
}

bool SpilledRows::Want(std::span<const uint32_t> rows, Fetch& fetch) {
  const uint32_t ticket = fetch.Ticket();
  thread_local std::vector<uint32_t> wheres;
  wheres.resize(rows.size());
  // Each pass starts to load what the next reads.
  for (const uint32_t row : rows) {
    if (row != kNone) Prefetch(&WhereIs(row));
  }
  size_t cold = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const uint32_t where = wheres[i] = rows[i] == kNone ? kNowhere : WhereIs(rows[i]);
    if (where < kNowhere) Prefetch(&FrameAt(where));
    if (where > kNowhere) log_.PrefetchBlockOf(where & ~kCold);
    cold += where >> 31;
  }
  std::vector<Fetch::Wanted> wanted;
  wanted.reserve(cold);
  size_t hits = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (wheres[i] > kNowhere) {
      const uint32_t place = wheres[i] & ~kCold;
      wanted.push_back({rows[i], place, log_.ExtentOf(place)});
    } else if (wheres[i] < kNowhere && ticket != 0 && FrameAt(wheres[i]).ticket != ticket) {
      Frame& frame = FrameAt(wheres[i]);
      frame.ticket = ticket;
      frame.uses = std::min<uint8_t>(frame.uses + fetch.weight_, kMostUses);
      ++hits;
    }
  }
  fetch.Count(hits, wanted.size());
  return wanted.empty() ||
         fetch.Add(log_.file(), {weak_from_this(), log_.stored_bytes(), std::move(wanted)});
}

void SpilledRows::Locate(std::span<const uint32_t> rows, float** records) {
  if (std::ranges::any_of(rows, [this](uint32_t row) { return row != kNone && IsCold(row); })) {
    Fetch at_once;
    Want(rows, at_once);
  }
  for (const uint32_t row : rows) *records++ = row == kNone ? nullptr : records_.At(WhereIs(row));
}

float* SpilledRows::At(uint32_t row) {
  float* record = nullptr;
  Locate({&row, 1}, &record);
  return record;
}

// A row that has moved since its read began is left for the fetch to want again.
bool SpilledRows::Install(std::span<const Fetch::Wanted> rows, const std::byte* stored,
                          uint32_t ticket, Fetch::Weight weight) {
  bool has_all = true;
  for (const auto& [row, place, extent, is_sound] : rows) {
    const Bytes record = Bytes(stored, log_.stored_bytes()).subspan(RowLog::kHeaderBytes);
    stored += log_.stored_bytes();
    if (WhereIs(row) != (kCold | place) || log_.ExtentOf(place).serial != extent.serial) {
      has_all = false;
      continue;
    }
    if (!is_sound) FailAsDamaged();
    CopyBytes(record, reinterpret_cast<std::byte*>(Occupy({row, place, ticket, weight})));
  }
  return has_all;
}

void SpilledRows::FailAsDamaged() const { log_.file().Fail("a block has the wrong checksum"); }

float* SpilledRows::Occupy(const Frame& contents) {
  uint32_t frame = frame_count_;
  if (free_.empty()) {
    records_.GrowTo(size_t{frame} + 1);
    frames_.GrowTo(size_t{frame} + 1);
    ++frame_count_;
  } else {
    frame = free_.back();
    free_.pop_back();
  }
  FrameAt(frame) = contents;
  return records_.At(WhereIs(contents.row) = frame);
}

void SpilledRows::Vacate(uint32_t frame) {
  const Frame contents = std::exchange(FrameAt(frame), {});
  WhereIs(contents.row) = contents.place == kNone ? kNowhere : kCold | contents.place;
  if (contents.is_leaving) std::erase(leaving_, contents.row);
  free_.push_back(frame);
}

void SpilledRows::BeforeWrite(uint32_t row) {
  Frame& frame = FrameAt(WhereIs(row));
  if (frame.place != kNone) log_.Release(std::exchange(frame.place, kNone));
}

float* SpilledRows::Create(uint32_t row) { return Occupy({row}); }

void SpilledRows::Erase(uint32_t row) {
  if (IsCold(row)) return log_.Release(std::exchange(WhereIs(row), kNowhere) & ~kCold);
  BeforeWrite(row);
  Vacate(WhereIs(row));
}

void SpilledRows::Sweep(size_t frames, const Fetcher* fetcher) {
  const auto is_needed = [&](const Frame& frame) {
    return fetcher != nullptr && fetcher->IsOpen(frame.ticket);
  };
  const auto write = [&](size_t fewest) {
    std::erase_if(leaving_, [&](uint32_t row) {
      Frame& frame = FrameAt(WhereIs(row));
      frame.is_leaving = frame.uses == 0 && !is_needed(frame);
      return !frame.is_leaving;
    });
    return WriteLeaving(fewest);
  };
  bool has_room = leaving_.size() < per_block() || write(per_block());
  for (size_t left = std::min<size_t>(frames, frame_count_); left > 0; --left) {
    if (hand_ >= frame_count_) {
      hand_ = 0;
      // Its rows would never fill a block.
      if (!std::exchange(has_written_in_lap_, false) && has_room) has_room = write(1);
    }
    const uint32_t number = hand_++;
    Frame& frame = FrameAt(number);
    if (frame.row == kNone || is_needed(frame)) continue;
    frame.uses -= std::min(frame.uses, kUsesPerLap);
    if (frame.uses > 0 || frame.is_leaving) continue;
    if (frame.place != kNone) {
      Vacate(number);
    } else if (has_room) {
      frame.is_leaving = true;
      leaving_.push_back(frame.row);
      if (leaving_.size() == per_block()) has_room = write(per_block());
    }
  }
}

bool SpilledRows::WriteLeaving(size_t fewest) {
  if (leaving_.size() < fewest) return true;
  std::vector<RowLog::Entry> entries;
  entries.reserve(leaving_.size());
  for (const uint32_t row : leaving_)
    entries.push_back({row, reinterpret_cast<const std::byte*>(records_.At(WhereIs(row)))});
  const std::optional<uint32_t> first = log_.Append(entries);
  if (!first) return false;
  for (uint32_t place = *first; const uint32_t row : leaving_) {
    FrameAt(WhereIs(row)) = {row, place++};
    Vacate(WhereIs(row));
  }
  leaving_.clear();
  has_written_in_lap_ = true;
  return true;
}

void SpilledRows::DropUnused(std::span<const uint32_t> rows) {
  for (const uint32_t row : rows) {
    if (row == kNone || WhereIs(row) >= kNowhere) continue;
    if (const Frame& frame = FrameAt(WhereIs(row)); frame.uses == 0 && frame.place != kNone)
      Vacate(WhereIs(row));
  }
}

// It keeps some for the rows that come next, since a slab that goes back costs a move for each of
// its rows, and page faults when it returns.
void SpilledRows::Tidy() {
  const size_t kept = (frame_count_ - free_.size()) / 16;
  if (free_.size() <= kept) return;
  const auto count = static_cast<uint32_t>(frame_count_ - (free_.size() - kept * 3 / 4));
  std::erase_if(free_, [count](uint32_t frame) { return frame >= count; });
  for (uint32_t frame = count; frame < frame_count_; ++frame) {
    if (FrameAt(frame).row != kNone)
      std::copy_n(records_.At(frame), records_.stride(), Occupy(FrameAt(frame)));
  }
  frame_count_ = count;
  records_.ShrinkTo(count);
  frames_.ShrinkTo(count);
  if (free_.capacity() > 4 * free_.size() + kKiB) free_.shrink_to_fit();
}

void SpilledRows::Compact(Fetcher& fetcher) {
  constexpr size_t kMostAtOnce = 2;
  if (is_compacting_ || fetcher.compactions_ == kMostAtOnce) return;
  const std::vector<RowLog::Block> blocks = log_.ChooseSparse();
  if (blocks.empty() || !log_.file().has_room_to_compact()) return;
  is_compacting_ = true;
  ++fetcher.compactions_;
  const size_t block_bytes = per_block() * log_.stored_bytes();
  const auto stored = std::make_shared<Buffer>(fetcher.TakeBuffer(blocks.size() * block_bytes));
  MutableBytes rest = stored->bytes();
  std::vector<SpillDisk::Read> reads;
  for (const RowLog::Block& block : blocks) {
    reads.push_back({block.extent.offset, rest.first(block.count * log_.stored_bytes())});
    rest = rest.subspan(block_bytes);
  }
  fetcher.Run([file = &log_.file(), reads, stored] { file->Read(reads); },
              [weak = weak_from_this(), blocks, stored, &fetcher] {
                --fetcher.compactions_;
                const std::shared_ptr<SpilledRows> self = weak.lock();
                if (!self) return;
                self->Repack(blocks, stored->bytes());
                fetcher.KeepBuffer(std::move(*stored));
                self->Compact(fetcher);
              });
}

uint32_t* SpilledRows::FindLinkTo(uint32_t row, uint32_t place) const {
  if (row >= where_.capacity()) return nullptr;
  uint32_t& where = WhereIs(row);
  if (where == (kCold | place)) return &where;
  if (where >= frame_count_) return nullptr;
  Frame& frame = FrameAt(where);
  return frame.row == row && frame.place == place ? &frame.place : nullptr;
}

// Each new block is written before the old ones are released. With no room for it, the records wait
// in memory, which frees the old blocks all the same.
void SpilledRows::Repack(std::span<const RowLog::Block> blocks, Bytes stored) {
  is_compacting_ = false;
  std::vector<RowLog::Entry> entries;
  std::vector<uint32_t*> links;
  for (const RowLog::Block& block : blocks) {
    for (uint32_t i = 0; i < block.count; ++i) {
      const uint32_t row = As<uint32_t>(stored.subspan(i * log_.stored_bytes()))[0];
      if (row < where_.capacity()) Prefetch(&WhereIs(row));
    }
    const size_t expected = entries.size() + log_.CountLive(block);
    for (uint32_t i = 0; i < block.count && entries.size() < expected; ++i) {
      const Bytes one = stored.subspan(i * log_.stored_bytes(), log_.stored_bytes());
      const uint32_t row = As<uint32_t>(one)[0];
      uint32_t* const link = FindLinkTo(row, block.first_place + i);
      if (link == nullptr || !IsSoundRecord(one, row, block.extent.serial)) continue;
      entries.push_back({row, &one[RowLog::kHeaderBytes]});
      links.push_back(link);
    }
    if (entries.size() < expected) return FailAsDamaged();
    stored = stored.subspan(per_block() * log_.stored_bytes());
  }
  for (size_t first = 0; first < entries.size(); first += per_block()) {
    const size_t count = std::min(per_block(), entries.size() - first);
    const std::optional<uint32_t> place =
        log_.Append(std::span(entries).subspan(first, count), /*replaces=*/true);
    for (uint32_t i = 0; i < count; ++i) {
      uint32_t& link = *links[first + i];
      const auto& [row, record] = entries[first + i];
      log_.Release(link & ~kCold);
      if (place) {
        link = (link & kCold) | (*place + i);
      } else if (IsCold(row)) {
        std::memcpy(Create(row), record, log_.stored_bytes() - RowLog::kHeaderBytes);
      } else {
        link = kNone;
      }
    }
  }
}

}  // namespace gradwell
