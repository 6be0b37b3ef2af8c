#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <unordered_map>

#include "base/ids.h"
#include "wire/chain.pb.h"

namespace gradwell {

// A point in a stream. It names a part by what it writes and not by its index, so it means the same
// to two senders whose versions of an update do not hold the same parameters.
struct Position {
  uint64_t number = 1;
  ParameterKey parameter{};
  uint64_t block = 0;

  Position AfterPart() const { return {number, parameter, block + 1}; }
  // Beyond any piece that a table's update could have.
  Position AfterWholePart() const { return {number, parameter, uint64_t{1} << 32}; }
  Position NextUpdate() const { return {number + 1}; }

  std::strong_ordering operator<=>(const Position&) const = default;
};

// How far one shard has got in one stream: everything before the mark is applied, and nothing
// from it on.
class Mark {
 public:
  // Whether the sender, continuing at `from`, would skip something that is not applied.
  bool LeavesGap(const Position& from) const { return from > next_; }
  // Whether some of a whole part that starts there is applied, but not all.
  bool IsInside(const Position& part) const {
    return part < next_ && next_ < part.AfterWholePart();
  }
  const Position& next() const { return next_; }
  uint64_t whole_updates() const { return next_.number - 1; }

  // Never moves back.
  void AdvanceTo(const Position& position) {
    if (position > next_) next_ = position;
  }

 private:
  Position next_;
};

// One shard's marks, in bounded memory. Floors stand in for those that it has dropped.
class Marks {
 public:
  static constexpr size_t kMaxClientStreams = 16384;

  explicit Marks(size_t max_client_streams = kMaxClientStreams)
      : max_client_streams_(max_client_streams) {}

  // The mark against which the request's update `number` is to be checked. It is valid until the
  // next call. Throws wire::Refused if the stream has expired.
  Mark& ForWrite(const wire::Request& request, uint64_t number);
  // How many of the task's batches are applied whole. Below the floor, more than any task has.
  uint64_t AppliedBatches(const wire::TaskStream& task) const;

  // The same for a client's stream. None if its mark was dropped.
  uint64_t AppliedUpdates(StreamId stream) const;

  size_t size() const;

  // In an order that depends only on the marks.
  void Save(wire::ShardHead& head) const;
  void Load(const wire::ShardHead& head);

 private:
  static constexpr uint64_t kBeyondAll = std::numeric_limits<uint64_t>::max();

  struct ClientMark {
    Mark mark;
    uint64_t stamp = 0;  // The latest that it has come with.
  };
  struct DatasetMarks {
    uint64_t floor = 0;
    std::map<uint64_t, Mark> tasks;
  };

  Mark& ForClient(StreamId stream, uint64_t stamp, uint64_t number);
  Mark& ForTask(const wire::TaskStream& task);
  void ExpireOldestClients();

  size_t max_client_streams_;
  std::unordered_map<StreamId, ClientMark> clients_;
  uint64_t stamp_floor_ = 0;  // Above the stamp of every update whose mark was dropped.
  std::map<DatasetId, DatasetMarks> datasets_;
  Mark finished_;
};

}  // namespace gradwell
