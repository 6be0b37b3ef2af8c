#include "data/shuffler.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace gradwell {
namespace {

constexpr size_t kTransferBytes = 64 * kKiB;

struct Header {
  uint64_t index;
  uint64_t line;
  uint32_t file;
  uint32_t size;
};

Header HeaderAt(std::string_view bytes) {
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

Row RowAt(std::string_view bytes) {
  const Header header = HeaderAt(bytes);
  return {header.index, header.file, {bytes.substr(sizeof header, header.size), header.line}};
}

}  // namespace

void Shuffler::Reset(std::optional<uint64_t> seed) {
  random_.reset();
  if (seed) random_.emplace(*seed);
  added_ = taken_ = 0;
  is_shuffled_ = false;
  held_.clear();
  starts_.clear();
  file_.reset();
  runs_.clear();
}

void Shuffler::Add(const Row& row) {
  const Header header = {row.index, row.record.line, row.file,
                         static_cast<uint32_t>(row.record.text.size())};
  const size_t needed =
      held_.size() + sizeof header + header.size + starts_.size() * sizeof(size_t);
  if (needed > memory_bytes_) Spill();
  held_.reserve(memory_bytes_);  // Untouched pages cost nothing, and growing would copy.
  starts_.push_back(held_.size());
  held_.append(AsText(std::as_bytes(std::span(&header, 1)))).append(row.record.text);
  ++added_;
}

Row Shuffler::Take() {
  GRADWELL_CHECK(taken_ < added_);
  if (!std::exchange(is_shuffled_, true)) runs_.empty() ? ShuffleHeld() : Spill();
  const Row row =
      runs_.empty() ? RowAt(std::string_view(held_).substr(starts_[taken_])) : TakeFromRuns();
  ++taken_;
  return row;
}

bool Shuffler::Seek(uint64_t place) {
  if (runs_.empty()) taken_ = place;
  while (taken_ < place) Take();
  return taken_ == place;
}

void Shuffler::ShuffleHeld() {
  if (random_) random_->Shuffle(starts_);
}

void Shuffler::Spill() {
  if (!file_) file_ = File::Temporary();
  runs_.push_back({file_->Size(), starts_.size()});
  ShuffleHeld();
  std::string out;
  for (const size_t start : starts_) {
    out.append(held_, start, sizeof(Header) + HeaderAt(std::string_view(held_).substr(start)).size);
    if (out.size() < kTransferBytes) continue;
    file_->Append(AsBytes(out));
    out.clear();
  }
  file_->Append(AsBytes(out));
  held_.clear();
  starts_.clear();
}

// The run's next `size` bytes, and perhaps more.
std::string_view Shuffler::Peek(Run& run, size_t size) const {
  if (run.buffer.size() - run.consumed < size) {
    run.buffer.erase(0, std::exchange(run.consumed, 0));
    const size_t kept = run.buffer.size();
    run.buffer.resize(std::max(size, kTransferBytes));
    const size_t got = file_.value().ReadAt(
        run.offset, std::as_writable_bytes(std::span(run.buffer).subspan(kept)));
    run.offset += got;
    run.buffer.resize(kept + got);
    GRADWELL_CHECK(run.buffer.size() >= size);
  }
  return std::string_view(run.buffer).substr(run.consumed);
}

Row Shuffler::TakeFromRuns() {
  auto run = runs_.begin();
  for (uint64_t pick = random_ ? random_->Below(added_ - taken_) : 0; pick >= run->rows; ++run) {
    pick -= run->rows;
  }
  const size_t size = sizeof(Header) + HeaderAt(Peek(*run, sizeof(Header))).size;
  const Row row = RowAt(Peek(*run, size));
  run->consumed += size;
  --run->rows;
  return row;
}

}  // namespace gradwell
