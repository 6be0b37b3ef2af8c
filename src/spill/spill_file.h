#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "spill/disk.h"

namespace gradwell {

struct SpillOptions {
  static SpillOptions ForLimit(size_t memory_limit_bytes);

  size_t target_bytes = 0;  // Rows leave memory while the server uses more than this.
  size_t slack_bytes = 0;   // So many more leave, so that this is seldom needed.
  size_t max_unwritten_bytes = 256 * kKiB;
  size_t block_bytes = 32 * kKiB;
  // A shorter record would save little, since a row's place stays in memory.
  size_t min_record_bytes = 32;
};

// Where all of a server's cold rows lie, in blocks that are written once and freed whole. It is
// scratch: nothing is synced, and nothing is read after a restart. Thread-safe.
class SpillFile {
 public:
  struct Extent {
    uint64_t offset = 0;
    uint32_t serial = 0;  // Tells it from those that lay there before.
  };

  // `on_failure` must end the process, whose rows can no longer be trusted.
  SpillFile(std::unique_ptr<SpillDisk> disk, const SpillOptions& options,
            std::function<void(const std::string& why)> on_failure)
      : disk_(std::move(disk)), options_(options), on_failure_(std::move(on_failure)) {}

  // These never wait for the disk. The first gives nothing if the disk is behind or full, but one
  // that takes the place of blocks that were just freed is not refused for being behind.
  std::optional<Extent> Allocate(size_t size, bool replaces = false);
  // Reads see the bytes at once, and Flush() writes them.
  void Put(uint64_t offset, std::vector<std::byte> bytes);
  void Free(uint64_t offset, size_t size);

  // These two wait for the disk. What a read finds of a block that is freed meanwhile is arbitrary.
  void Read(std::vector<SpillDisk::Read> reads);
  // Writes all blocks that wait, and reserves room for more.
  void Flush();

  void Fail(const std::string& why) const { on_failure_(why); }

  bool needs_flush() const;
  // Whether Allocate() has to wait for a Flush().
  bool is_behind() const;
  bool has_room_to_compact() const;
  bool is_full() const { return is_full_; }
  // A number for the call that has been with the disk for longest, or 0.
  uint64_t oldest_call() const;
  uint64_t used_bytes() const;
  uint64_t file_bytes() const;
  // Another number at each call.
  uint64_t NextTurn() { return ++turn_; }
  const SpillOptions& options() const { return options_; }

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Unwritten {
    std::vector<std::byte> bytes;
    size_t freed_size = 0;  // If it was freed before it had been written.
  };

  // Unlocks for as long as the call takes. Returns false if the disk is full.
  bool Call(Lock& lock, const std::function<void()>& call);
  void ReserveMore(Lock& lock);
  void WriteFirst(Lock& lock);

  const std::unique_ptr<SpillDisk> disk_;
  const SpillOptions options_;
  const std::function<void(const std::string&)> on_failure_;

  std::atomic<uint64_t> turn_ = 0;

  mutable std::mutex mutex_;
  uint32_t serial_ = 0;
  uint64_t used_bytes_ = 0;
  uint64_t end_ = 0;  // Of all that was ever allocated.
  // Room is reserved ahead, so that a full disk shows before any row depends on a write.
  uint64_t reserved_end_ = 0;
  size_t wanted_bytes_ = 0;  // Of a block, if the reserved room is running out.
  bool is_reserving_ = false;
  bool cannot_reserve_ = false;
  std::atomic<bool> is_full_ = false;
  std::map<size_t, std::vector<uint64_t>> free_;  // By size.

  std::map<uint64_t, Unwritten> unwritten_;
  std::deque<uint64_t> queue_;  // Those of them that no thread has begun on.
  size_t unwritten_bytes_ = 0;

  uint64_t last_call_ = 0;
  std::set<uint64_t> calls_;
};

}  // namespace gradwell
