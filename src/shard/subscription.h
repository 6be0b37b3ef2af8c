// What a shard sends to a serving replica: the weights of its sealed parameters, and then those
// that change. Only ids are queued. Each row is read when it is sent, so the last that a subscriber
// gets of it is always the latest.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "shard/shard.h"
#include "wire/serving.pb.h"

namespace gradwell {

// The share of every table's rows that one replica holds.
struct ModelShare {
  uint32_t part = 0;
  uint32_t parts = 1;

  bool Has(uint64_t id) const { return Number(ShardOfRow(id, parts)) == part; }
};

// One reply to a subscriber, as it is filled.
class ChangesFrame {
 public:
  // It takes more only while it has less than this.
  explicit ChangesFrame(size_t usual_bytes = kBlockBytes) : usual_bytes_(usual_bytes) {}

  void Clear();
  wire::Change& Add(wire::Change::Kind kind, ShardId shard, ParameterKey parameter = {});
  // Room for the last change's payload.
  MutableBytes Append(size_t size);
  // For work that may add nothing, so that the time to fill a frame has a bound too.
  void Charge(size_t bytes) { weight_ += bytes; }

  size_t usual_bytes() const { return usual_bytes_; }
  bool IsPast(double share) const {
    return static_cast<double>(weight_) >= share * static_cast<double>(usual_bytes_);
  }
  wire::Changes& message() { return message_; }
  Bytes payload() const { return buffer_.bytes().first(used_); }

 private:
  size_t usual_bytes_;
  wire::Changes message_;
  Buffer buffer_;
  size_t used_ = 0;
  size_t weight_ = 0;
};

// What has changed in a shard since the last publication. All its subscribers share it.
struct Publication {
  struct Changed {
    ParameterKey parameter;
    ChangedList list;  // A tensor's ids are its blocks.
  };

  // The first has the shard note its changes, until Stop().
  static Publication Take(Shard& shard);
  static void Stop(Shard& shard);

  std::vector<ParameterKey> sealed;  // Ascending.
  std::vector<ParameterKey> fresh;   // Those of them that are new, or were replaced.
  std::vector<std::shared_ptr<const Changed>> changed;
  size_t rows = 0;  // In the whole shard.
};

// How far one subscriber has got with one shard. It has no I/O or clock.
class Subscription {
 public:
  // It may queue this many ids more than the shard has rows. Past that it sends everything again.
  static constexpr size_t kSpareBacklog = 16384;

  // Without a fetcher, it waits for the rows that are on disk.
  Subscription(ShardId shard, ModelShare share, Fetcher* fetcher = nullptr)
      : shard_(shard), share_(share), fetch_(fetcher) {}

  // It must get each of the shard's publications, from any one on.
  void OnPublication(const Publication& publication);

  // Each adds a little to the frame, or returns false if it has nothing more.
  bool AddChange(const Shard& shard, ChangesFrame& frame);
  bool AddLoad(const Shard& shard, ChangesFrame& frame);
  // Then it has nothing more until the fetcher has news.
  bool is_waiting() const { return fetch_.is_waiting(); }
  bool is_caught_up() const {
    return stage_ == Stage::kLoaded && backlog_.empty() && dropped_.empty() && !loading_ &&
           unsent_.empty() && !is_behind_;
  }

 private:
  enum class Stage { kUnpublished, kPublished, kStarted, kLoaded };
  struct Load {
    ParameterKey parameter;
    size_t next = 0;   // Of the blocks here, or of the index's segments.
    ChangedList list;  // Of the one before.
    size_t sent = 0;
  };

  void Forget(ParameterKey parameter);
  void ContinueLoad(const HeldParameter& parameter, Load& load, ChangesFrame& frame);
  // Goes on from `first` in the list, and returns where it has stopped.
  size_t AddValues(ParameterKey key, const HeldParameter& parameter, const ChangedList& list,
                   size_t first, ChangesFrame& frame);

  ShardId shard_;
  ModelShare share_;
  Fetch fetch_;
  Stage stage_ = Stage::kUnpublished;
  std::vector<ParameterKey> sealed_;
  std::vector<ParameterKey> dropped_;
  std::set<ParameterKey> unsent_;
  std::optional<Load> loading_;
  std::deque<std::shared_ptr<const Publication::Changed>> backlog_;
  size_t backlog_ids_ = 0;
  size_t sent_of_first_ = 0;
  // It has let changes go. It finishes the loads under way before it starts them all again, so even
  // a subscriber that is always too slow gets newer weights.
  bool is_behind_ = false;
};

}  // namespace gradwell
