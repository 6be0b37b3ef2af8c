#include "calls/overlapped_pull.h"

#include <array>
#include <utility>
#include <vector>

#include "calls/call.h"

namespace gradwell {
namespace {

// A round trip is closed once it has this many ids for each server thread. With fewer, it would
// cost more than the overlap saves.
constexpr size_t kIdsPerRoute = 32768;

// For tables of one client.
class OverlappedPull {
 public:
  OverlappedPull(std::span<const TablePull> pulls, std::array<Buffer, 2>& buffers)
      : pulls_(pulls),
        buffers_(&buffers),
        call_(pulls[0].table->connection()),
        rows_(pulls.size()) {}

  void Run(const UseRows& use) {
    const size_t trip_ids = kIdsPerRoute * call_.cluster().routing()->route_count();
    size_t first = 0;
    size_t end = EndOfTrip(0, trip_ids);
    size_t next_end = 0;
    size_t used = 0;
    const auto use_next = [&] {
      use(used, rows_[used]);
      ++used;
    };
    call_.set_idle_work([&] {
      if (assigned_ == next_end && used == first) return false;
      assigned_ < next_end ? AssignNext() : use_next();
      return true;
    });
    while (first < pulls_.size()) {
      next_end = EndOfTrip(end, trip_ids);
      while (assigned_ < end) AssignNext();
      std::swap(buffers_->front(), buffers_->back());
      AddReads(first, end, buffers_->front());
      call_.Run();
      while (used < first) use_next();
      first = std::exchange(end, next_end);
    }
    while (used < first) use_next();
  }

 private:
  size_t EndOfTrip(size_t first, size_t trip_ids) const {
    size_t end = first;
    for (size_t ids = 0; end < pulls_.size() && ids < trip_ids; ++end)
      ids += CountIds(pulls_[end].lists);
    return end;
  }

  void AssignNext() {
    const TablePull& pull = pulls_[assigned_++];
    pull.lookup->Assign(pull.lists, call_.plan().shard_count());
  }

  void AddReads(size_t first, size_t end, Buffer& buffer) {
    const auto bytes_of = [&](size_t i) {
      const size_t floats = pulls_[i].keeps_rows ? 0 : pulls_[i].lookup->padded_size();
      return RoundUp(floats * sizeof(float), kCacheLineBytes);
    };
    size_t bytes = 0;
    for (size_t i = first; i < end; ++i) bytes += bytes_of(i);
    MutableBytes unused = buffer.Resize(bytes);
    for (size_t i = first; i < end; ++i) {
      Lookup& lookup = *pulls_[i].lookup;
      const std::span<float> rows =
          pulls_[i].keeps_rows ? lookup.AllocateRows() : lookup.LayOutRows(unused);
      unused = unused.subspan(bytes_of(i));
      rows_[i] = rows.data();
      call_.Read(*pulls_[i].table, lookup.ids(), rows);
    }
  }

  std::span<const TablePull> pulls_;
  std::array<Buffer, 2>* buffers_;  // For the rows of this round trip, and of the last.
  Call call_;
  std::vector<const float*> rows_;
  size_t assigned_ = 0;  // Of the pulls, those whose distinct ids are known.
};

}  // namespace

void PullOverlapped(std::span<const TablePull> pulls, const UseRows& use) {
  // They are taken out while in use, since a signal's handler may pull too.
  thread_local std::array<Buffer, 2> kept;
  std::array<Buffer, 2> buffers = std::exchange(kept, {});
  for (size_t first = 0, end = 0; first < pulls.size(); first = end) {
    while (end < pulls.size() &&
           &pulls[end].table->connection() == &pulls[first].table->connection())
      ++end;
    OverlappedPull(pulls.subspan(first, end - first), buffers)
        .Run([&](size_t pull, const float* rows) { use(first + pull, rows); });
  }
  kept = std::move(buffers);
}

}  // namespace gradwell
