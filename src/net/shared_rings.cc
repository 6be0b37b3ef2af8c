#include "net/shared_rings.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "wire/frame.h"

namespace gradwell {
namespace {

// Room for a frame, in little enough memory to stay in the cache.
constexpr size_t kRingBytes = kMiB;
constexpr size_t kStretchBytes = 64 * kKiB;
constexpr size_t kPageBytes = 4 * kKiB;

size_t Checked(uint64_t unread_bytes) {
  if (unread_bytes > kRingBytes) throw wire::ProtocolError("the shared memory is corrupt");
  return unread_bytes;
}

size_t StretchAt(uint64_t count, size_t available, const wire::Pieces& pieces) {
  return std::min({available, pieces.size(), kStretchBytes, kRingBytes - count % kRingBytes});
}

}  // namespace

// What one side writes. The counts are of all bytes so far.
struct SharedRings::Half {
  alignas(2 * kCacheLineBytes) std::atomic<uint64_t> written;
  alignas(2 * kCacheLineBytes) std::atomic<uint64_t> read;  // Of the other's ring.
  alignas(2 * kCacheLineBytes) std::atomic<uint32_t> awaited;
  alignas(kPageBytes) std::array<std::byte, kRingBytes> ring;
};

struct SharedRings::Layout {
  static_assert(std::atomic<uint64_t>::is_always_lock_free);
  Half server;
  Half client;
};

Descriptor SharedRings::NewMemory() {
  Descriptor memory(memfd_create("gradwell", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const bool is_made =
      memory && ftruncate(memory.get(), sizeof(Layout)) == 0 &&
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
  return is_made ? std::move(memory) : Descriptor();
}

std::unique_ptr<SharedRings> SharedRings::Map(const Descriptor& memory, Side side) {
  struct stat status {};
  if (fstat(memory.get(), &status) != 0 || status.st_size != sizeof(Layout)) return nullptr;
  void* const start =
      mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  return std::unique_ptr<SharedRings>(new SharedRings(static_cast<Layout*>(start), side));
}

SharedRings::SharedRings(Layout* layout, Side side)
    : layout_(layout),
      own_(side == Side::kServer ? &layout->server : &layout->client),
      peer_(side == Side::kServer ? &layout->client : &layout->server) {}

SharedRings::~SharedRings() { munmap(layout_, sizeof(Layout)); }

bool SharedRings::Write(wire::Pieces& pieces) {
  const size_t size = StretchAt(written_, kRingBytes - Checked(written_ - peer_->read), pieces);
  if (size == 0) return false;
  pieces.CopyTo(std::span(own_->ring).subspan(written_ % kRingBytes, size));
  own_->written = written_ += size;
  return true;
}

bool SharedRings::Read(wire::Pieces& pieces) {
  const size_t size = StretchAt(read_, Checked(peer_->written - read_), pieces);
  if (size == 0) return false;
  pieces.CopyFrom(std::span(peer_->ring).subspan(read_ % kRingBytes, size));
  own_->read = read_ += size;
  return true;
}

short SharedRings::Ready(short events) const {
  const bool readable = (events & POLLIN) != 0 && peer_->written != read_;
  const bool writable = (events & POLLOUT) != 0 && written_ - peer_->read != kRingBytes;
  return static_cast<short>((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
}

// Every access is sequentially consistent. So either the sleeper sees the new count, or the peer
// sees the sleeper.
void SharedRings::Await(short events) { own_->awaited |= static_cast<uint32_t>(events); }

void SharedRings::StopAwaiting(short events) { own_->awaited &= ~static_cast<uint32_t>(events); }

bool SharedRings::TakeSleeper(short event) {
  return (peer_->awaited & static_cast<uint32_t>(event)) != 0 && peer_->awaited.exchange(0) != 0;
}

}  // namespace gradwell
