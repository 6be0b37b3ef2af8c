#include "spill/fetch.h"

#include <utility>

#include "spill/spilled_rows.h"

namespace gradwell {

namespace {

constexpr size_t kKeptBufferBytes = 512 * kKiB;
constexpr size_t kMostKeptBuffers = 12;

}  // namespace

Buffer Fetcher::TakeBuffer(size_t size) {
  Buffer buffer;
  if (!buffers_.empty() && size <= kKeptBufferBytes) {
    buffer = std::move(buffers_.back());
    buffers_.pop_back();
  }
  buffer.Resize(std::max(size, kKeptBufferBytes));
  return buffer;
}

void Fetcher::KeepBuffer(Buffer buffer) {
  if (buffers_.size() < kMostKeptBuffers && buffer.bytes().size() == kKeptBufferBytes)
    buffers_.push_back(std::move(buffer));
}

uint32_t Fetch::Ticket() {
  if (fetcher_ == nullptr) return 0;
  if (!ticket_) {
    const uint32_t number = fetcher_->last_ticket_ = std::max(fetcher_->last_ticket_ + 1, 1U);
    std::vector<uint32_t>& open = fetcher_->open_;
    open.insert(std::ranges::upper_bound(open, number), number);
    ticket_ = {new uint32_t(number), [&open](const uint32_t* ticket) {
                 std::erase(open, *ticket);
                 delete ticket;
               }};
  }
  return *ticket_;
}

void Fetch::Count(size_t hits, size_t misses) const {
  if (fetcher_ == nullptr || weight_ == kScan) return;
  fetcher_->hits_ += hits;
  fetcher_->misses_ += misses;
}

bool Fetch::Add(SpillFile& file, Load load) {
  if (!next_) next_ = std::make_shared<Batch>(Batch{&file});
  next_->loads.push_back(std::move(load));
  if (fetcher_ != nullptr) return false;
  const std::shared_ptr<Batch> batch = std::exchange(next_, nullptr);
  batch->bytes.Resize(batch->size());
  batch->Read();
  batch->Install(0, weight_);
  return true;
}

bool Fetch::Start() {
  if (!next_) return false;
  batch_ = std::exchange(next_, nullptr);
  batch_->bytes = fetcher_->TakeBuffer(batch_->size());
  sweeps_at_start_ = fetcher_->sweeps_;
  if (weight_ == kScan) {
    const size_t size = batch_->size();
    fetcher_->scanned_bytes_ += size;
    scanned_ = {nullptr, [fetcher = fetcher_, size](void*) { fetcher->scanned_bytes_ -= size; }};
  }
  fetcher_->Run([batch = batch_] { batch->Read(); },
                [batch = batch_, ticket = Ticket(), weight = weight_, fetcher = fetcher_] {
                  batch->is_whole = batch->Install(ticket, weight);
                  batch->is_done = true;
                  fetcher->KeepBuffer(std::exchange(batch->bytes, {}));
                });
  return true;
}

void Fetch::DropScanned() const {
  if (weight_ != kScan || !batch_) return;
  for (const Load& load : batch_->loads) {
    const std::shared_ptr<SpilledRows> rows = load.rows.lock();
    if (!rows) continue;
    for (const Wanted& wanted : load.wanted) rows->DropUnused({&wanted.row, 1});
  }
}

size_t Fetch::Batch::size() const {
  size_t sum = 0;
  for (const Load& load : loads) sum += load.wanted.size() * load.stored_bytes;
  return sum;
}

void Fetch::Batch::Read() {
  std::vector<SpillDisk::Read> reads;
  std::byte* next = bytes.bytes().data();
  for (const Load& load : loads) {
    for (const Wanted& wanted : load.wanted) {
      reads.push_back({wanted.extent.offset, {next, load.stored_bytes}});
      next += load.stored_bytes;
    }
  }
  file->Read(std::move(reads));
  next = bytes.bytes().data();
  for (Load& load : loads) {
    for (Wanted& wanted : load.wanted) {
      wanted.is_sound = IsSoundRecord({next, load.stored_bytes}, wanted.row, wanted.extent.serial);
      next += load.stored_bytes;
    }
  }
}

bool Fetch::Batch::Install(uint32_t ticket, Weight weight) {
  bool has_all = true;
  const std::byte* next = bytes.bytes().data();
  for (const Load& load : loads) {
    const std::shared_ptr<SpilledRows> rows = load.rows.lock();
    has_all &= rows && rows->Install(load.wanted, next, ticket, weight);
    next += load.wanted.size() * load.stored_bytes;
  }
  return has_all;
}

}  // namespace gradwell
