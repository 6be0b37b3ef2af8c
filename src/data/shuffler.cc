#include "data/shuffler.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace gradwell {
namespace {

constexpr size_t kTransferBytes = 64 * kKiB;

struct Header {
  uint64_t line;
  uint32_t file;
  uint32_t size;
};

Header HeaderAt(std::string_view bytes) {
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

void VisitAt(std::string_view bytes, const Shuffler::Visit& visit) {
  const Header header = HeaderAt(bytes);
  visit(header.file, {bytes.substr(sizeof header, header.size), header.line});
}

}  // namespace

void Shuffler::Add(uint32_t file, const Record& record) {
  const Header header = {record.line, file, static_cast<uint32_t>(record.text.size())};
  const size_t needed =
      held_.size() + sizeof header + header.size + starts_.size() * sizeof(size_t);
  if (needed > memory_bytes_) Spill();
  held_.reserve(memory_bytes_);  // Untouched pages cost nothing, and growing would copy.
  starts_.push_back(held_.size());
  held_.append(AsText(std::as_bytes(std::span(&header, 1)))).append(record.text);
}

void Shuffler::Drain(const Visit& visit) {
  if (!runs_.empty()) return DrainRuns(visit);
  random_.Shuffle(starts_);
  for (const size_t start : starts_) VisitAt(std::string_view(held_).substr(start), visit);
  held_.clear();
  starts_.clear();
}

void Shuffler::Spill() {
  if (!file_) file_ = File::Temporary();
  runs_.push_back({file_->Size(), starts_.size()});
  random_.Shuffle(starts_);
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

void Shuffler::DrainRuns(const Visit& visit) {
  Spill();
  uint64_t left = 0;
  for (const Run& run : runs_) left += run.records;
  for (; left > 0; --left) {
    auto run = runs_.begin();
    for (uint64_t pick = random_.Below(left); pick >= run->records; ++run) pick -= run->records;
    const size_t size = sizeof(Header) + HeaderAt(Peek(*run, sizeof(Header))).size;
    VisitAt(Peek(*run, size), visit);
    run->consumed += size;
    --run->records;
  }
  runs_.clear();
  file_.reset();
}

}  // namespace gradwell
