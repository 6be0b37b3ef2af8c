#include "spill/spill_file.h"

#include <algorithm>
#include <utility>

#include "gradwell/error.h"

namespace gradwell {

SpillOptions SpillOptions::ForLimit(size_t memory_limit_bytes) {
  // One share is for free frames, and one for the rows on their way to and from the disk.
  const size_t share = memory_limit_bytes / 16;
  return {.target_bytes = memory_limit_bytes - share - std::min(share, 32 * kMiB),
          .slack_bytes = std::min(memory_limit_bytes / 128, 2 * kMiB),
          .max_unwritten_bytes = std::clamp(memory_limit_bytes / 32, kMiB, 16 * kMiB)};
}

std::optional<SpillFile::Extent> SpillFile::Allocate(size_t size, bool replaces) {
  const Lock lock(mutex_);
  if (unwritten_bytes_ >= options_.max_unwritten_bytes && !replaces) return std::nullopt;
  uint64_t offset = end_;
  if (std::vector<uint64_t>& free = free_[size]; !free.empty()) {
    offset = free.back();
    free.pop_back();
  } else {
    if (end_ + size + options_.max_unwritten_bytes > reserved_end_) wanted_bytes_ = size;
    if (end_ + size > reserved_end_) {
      is_full_ = cannot_reserve_;
      return std::nullopt;
    }
    end_ += size;
  }
  is_full_ = false;
  used_bytes_ += size;
  return Extent{offset, ++serial_};
}

void SpillFile::Put(uint64_t offset, std::vector<std::byte> bytes) {
  const Lock lock(mutex_);
  unwritten_bytes_ += bytes.size();
  unwritten_[offset] = {std::move(bytes)};
  queue_.push_back(offset);
}

void SpillFile::Free(uint64_t offset, size_t size) {
  const Lock lock(mutex_);
  used_bytes_ -= size;
  is_full_ = false;
  if (const auto waiting = unwritten_.find(offset); waiting != unwritten_.end()) {
    waiting->second.freed_size = size;
  } else {
    free_[size].push_back(offset);
  }
}

bool SpillFile::Call(Lock& lock, const std::function<void()>& call) {
  const auto own = calls_.insert(++last_call_).first;
  lock.unlock();
  bool has_room = true;
  try {
    call();
  } catch (const ResourceExhausted&) {
    has_room = false;
  } catch (const Error& error) {
    Fail(error.what());
  }
  lock.lock();
  calls_.erase(own);
  return has_room;
}

void SpillFile::Read(std::vector<SpillDisk::Read> reads) {
  // Enough to keep any disk busy, and few enough that a slow one does not look stuck.
  constexpr size_t kReadsInCall = 1024;
  Lock lock(mutex_);
  std::erase_if(reads, [this](const SpillDisk::Read& read) {
    const auto after = unwritten_.upper_bound(read.offset);
    if (after == unwritten_.begin()) return false;
    const auto& [start, block] = *std::prev(after);
    if (read.offset + read.out.size() > start + block.bytes.size()) return false;
    CopyBytes(Bytes(block.bytes).subspan(read.offset - start, read.out.size()), read.out.data());
    return true;
  });
  for (size_t first = 0; first < reads.size(); first += kReadsInCall) {
    const auto some = std::span(reads).subspan(first, std::min(kReadsInCall, reads.size() - first));
    if (!Call(lock, [&] { disk_->ReadAll(some); })) Fail("the system had no room for a read");
  }
}

void SpillFile::Flush() {
  Lock lock(mutex_);
  if (wanted_bytes_ != 0 && !is_reserving_) ReserveMore(lock);
  while (!queue_.empty()) WriteFirst(lock);
}

void SpillFile::ReserveMore(Lock& lock) {
  is_reserving_ = true;
  const uint64_t start = reserved_end_;
  const size_t least = wanted_bytes_;
  size_t size = RoundUp(2 * options_.max_unwritten_bytes, least);
  while (size > 0 && !Call(lock, [&] { disk_->Reserve(start, size); }))
    size = size / least / 2 * least;
  reserved_end_ += size;
  cannot_reserve_ = size == 0;
  is_full_ = is_full_ && cannot_reserve_;
  wanted_bytes_ = 0;
  is_reserving_ = false;
}

void SpillFile::WriteFirst(Lock& lock) {
  const uint64_t offset = queue_.front();
  queue_.pop_front();
  const Unwritten& block = unwritten_.at(offset);
  if (block.freed_size == 0 && !Call(lock, [&] { disk_->Write(offset, block.bytes); }))
    Fail("the disk ran out of room that it had reserved");
  if (block.freed_size != 0) free_[block.freed_size].push_back(offset);
  unwritten_bytes_ -= block.bytes.size();
  unwritten_.erase(offset);
}

bool SpillFile::needs_flush() const {
  const Lock lock(mutex_);
  return !queue_.empty() || (wanted_bytes_ != 0 && !is_reserving_);
}

bool SpillFile::is_behind() const {
  const Lock lock(mutex_);
  return unwritten_bytes_ >= options_.max_unwritten_bytes ||
         (wanted_bytes_ != 0 && end_ + wanted_bytes_ > reserved_end_ && !cannot_reserve_);
}

bool SpillFile::has_room_to_compact() const {
  const Lock lock(mutex_);
  return unwritten_bytes_ < options_.max_unwritten_bytes * 3 / 2;
}

uint64_t SpillFile::oldest_call() const {
  const Lock lock(mutex_);
  return calls_.empty() ? 0 : *calls_.begin();
}

uint64_t SpillFile::used_bytes() const {
  const Lock lock(mutex_);
  return used_bytes_;
}

uint64_t SpillFile::file_bytes() const {
  const Lock lock(mutex_);
  return reserved_end_;
}

}  // namespace gradwell
