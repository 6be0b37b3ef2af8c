// Brings cold rows into memory ahead of their use, so that no server thread waits for the disk.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "spill/spill_file.h"

namespace gradwell {

class SpilledRows;

// What the fetches of one server thread share.
class Fetcher {
 public:
  // Runs `wait` on a thread that may block, and then `finish` on this one.
  using Runner = std::function<void(std::function<void()> wait, std::function<void()> finish)>;

  explicit Fetcher(Runner run) : run_(std::move(run)) {}

  void Run(std::function<void()> wait, std::function<void()> finish) const {
    run_(std::move(wait), std::move(finish));
  }
  // Whether a fetch that has this ticket still needs its rows.
  bool IsOpen(uint32_t ticket) const { return std::ranges::binary_search(open_, ticket); }

  void NoteSweep() { ++sweeps_; }
  // What scans have brought in and will give up, so that no other rows need go for it.
  size_t scanned_bytes() const { return scanned_bytes_; }

  // Of the rows that updates and pulls have asked for, in tables that have spilled.
  uint64_t hits() const { return hits_; }
  uint64_t misses() const { return misses_; }

 private:
  friend class Fetch;
  friend class SpilledRows;

  // Fresh memory would cost a page fault for every few rows that are read into it.
  Buffer TakeBuffer(size_t size);
  void KeepBuffer(Buffer buffer);

  Runner run_;
  std::vector<Buffer> buffers_;
  size_t compactions_ = 0;  // Under way.
  uint64_t sweeps_ = 0;
  size_t scanned_bytes_ = 0;
  uint32_t last_ticket_ = 0;
  std::vector<uint32_t> open_;  // Ascending.
  uint64_t hits_ = 0;
  uint64_t misses_ = 0;
};

// The rows that one piece of work needs. They stay in memory until Release(). The work names them
// to each store, and calls Start(). If that has begun a read, it names them again afterwards.
class Fetch {
 public:
  // How much the use counts toward keeping a row in memory. A later copy of a shard sees each push
  // and not the pull before it.
  enum Weight : uint8_t { kScan = 0, kRequest = 1, kUpdate = 2 };

  // Without a fetcher, a store reads at once the rows that are named to it.
  explicit Fetch(Fetcher* fetcher = nullptr, Weight weight = kScan)
      : fetcher_(fetcher), weight_(weight) {}

  // Returns whether any row was missing.
  bool Start();
  bool is_waiting() const { return batch_ && !batch_->is_done; }
  // Whether all that was named before the last Start() is sure to be in memory.
  bool is_fulfilled() const {
    return batch_ && batch_->is_whole && fetcher_->sweeps_ == sweeps_at_start_;
  }
  // After a scan, it gives up the rows that the last Start() has brought in.
  void DropScanned() const;
  void Release() {
    ticket_.reset();
    batch_.reset();
    scanned_.reset();
  }

 private:
  friend class SpilledRows;

  struct Wanted {
    uint32_t row;
    uint32_t place;
    SpillFile::Extent extent;  // With the record's own offset.
    bool is_sound = false;
  };
  struct Load {
    std::weak_ptr<SpilledRows> rows;
    size_t stored_bytes;  // Of each.
    std::vector<Wanted> wanted;
  };
  struct Batch {
    SpillFile* file = nullptr;
    std::vector<Load> loads;
    Buffer bytes;
    bool is_done = false;
    bool is_whole = false;

    size_t size() const;
    void Read();
    // Returns whether it has brought in every row.
    bool Install(uint32_t ticket, Weight weight);
  };

  uint32_t Ticket();
  void Count(size_t hits, size_t misses) const;
  // Returns whether the rows are in memory now.
  bool Add(SpillFile& file, Load load);

  Fetcher* fetcher_;
  Weight weight_;
  std::shared_ptr<const uint32_t> ticket_;
  std::shared_ptr<Batch> next_;
  std::shared_ptr<Batch> batch_;
  std::shared_ptr<void> scanned_;  // Its share of the fetcher's scanned_bytes().
  uint64_t sweeps_at_start_ = 0;
};

}  // namespace gradwell
