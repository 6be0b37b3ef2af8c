#include "spill/row_log.h"

#include <array>
#include <bit>

#include "base/checksum.h"

namespace gradwell {
namespace {

// The system would read the rest of a page that is only partly written.
constexpr size_t kPageBytes = 4 * kKiB;

using Header = std::array<uint32_t, 2>;

Header HeaderOf(Bytes record, uint32_t row, uint32_t serial) {
  return {row, static_cast<uint32_t>(ChecksumOf(record, uint64_t{serial} << 32 | row))};
}

}  // namespace

bool IsSoundRecord(Bytes stored, uint32_t row, uint32_t serial) {
  const Header header = HeaderOf(stored.subspan(sizeof(Header)), row, serial);
  return std::memcmp(stored.data(), header.data(), sizeof header) == 0;
}

RowLog::RowLog(size_t record_bytes, SpillFile& file)
    : file_(&file),
      stored_bytes_(kHeaderBytes + record_bytes),
      block_bytes_(std::max(file.options().block_bytes, std::bit_ceil(4 * stored_bytes_))),
      per_block_(static_cast<uint32_t>(block_bytes_ / stored_bytes_)) {}

RowLog::~RowLog() {
  for (const Held& block : blocks_) {
    if (block.live > 0) file_->Free(block.offset, SizeFor(block.count));
  }
}

size_t RowLog::SizeFor(size_t count) const {
  return std::min(std::bit_ceil(std::max(count * stored_bytes_, kPageBytes)), block_bytes_);
}

std::optional<uint32_t> RowLog::Append(std::span<const Entry> entries, bool replaces) {
  if (free_.empty() && (blocks_.size() + 1) * per_block_ > kMaxPlaces) return std::nullopt;
  const size_t size = SizeFor(entries.size());
  const std::optional<SpillFile::Extent> extent = file_->Allocate(size, replaces);
  if (!extent) return std::nullopt;
  std::vector<std::byte> bytes(std::min(RoundUp(entries.size() * stored_bytes_, kPageBytes), size));
  std::byte* next = bytes.data();
  for (const auto& [row, start] : entries) {
    const Bytes record(start, stored_bytes_ - kHeaderBytes);
    CopyBytes(record, next + kHeaderBytes);
    std::memcpy(next, HeaderOf(record, row, extent->serial).data(), kHeaderBytes);
    next += stored_bytes_;
  }
  file_->Put(extent->offset, std::move(bytes));

  if (free_.empty()) {
    free_.push_back(static_cast<uint32_t>(blocks_.size()));
    blocks_.emplace_back();
  }
  const uint32_t number = free_.back();
  free_.pop_back();
  const auto count = static_cast<uint16_t>(entries.size());
  blocks_[number] = {extent->offset, extent->serial, count, count};
  live_ += count;
  used_bytes_ += size;
  return number * per_block_;
}

void RowLog::Release(uint32_t place) {
  --live_;
  Held& block = blocks_[place / per_block_];
  if (--block.live > 0) return;
  file_->Free(block.offset, SizeFor(block.count));
  used_bytes_ -= SizeFor(block.count);
  free_.push_back(place / per_block_);
}

SpillFile::Extent RowLog::ExtentOf(uint32_t place) const {
  const Held& block = blocks_[place / per_block_];
  return {block.offset + place % per_block_ * stored_bytes_, block.serial};
}

// It takes the emptiest among the next few hundred, so its time has a bound however large the log.
std::vector<RowLog::Block> RowLog::ChooseSparse() {
  constexpr size_t kMostChecked = 512;
  constexpr size_t kMostChosen = 16;
  if (used_bytes_ <= 2 * live_ * stored_bytes_) return {};
  std::vector<std::pair<uint16_t, uint32_t>> sparse;
  for (size_t left = std::min(kMostChecked, blocks_.size()); left > 0; --left) {
    const auto number = static_cast<uint32_t>(next_to_check_++ % blocks_.size());
    const uint16_t live = blocks_[number].live;
    if (live > 0 && 2U * live <= per_block_) sparse.emplace_back(live, number);
  }
  if (sparse.size() < 2) return {};
  std::ranges::sort(sparse);
  std::vector<Block> chosen;
  for (const auto& [live, number] : std::span(sparse).first(std::min(kMostChosen, sparse.size()))) {
    const Held& block = blocks_[number];
    chosen.push_back({number * per_block_, {block.offset, block.serial}, block.count});
  }
  return chosen;
}

uint32_t RowLog::CountLive(const Block& block) const {
  const Held& held = blocks_[block.first_place / per_block_];
  return held.serial == block.extent.serial ? held.live : 0;
}

}  // namespace gradwell
