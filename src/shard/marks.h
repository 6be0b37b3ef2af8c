#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "param/rule.h"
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
  // next call. Throws wire::Refused if the stream has expired, or its dataset is stopped.
  Mark& ForWrite(const wire::Request& request, uint64_t number);
  // For a batch that has just become whole here.
  void CountBatch(const wire::TaskStream& task);
  // How many of the task's batches are applied whole. Below the floor, more than any task has.
  uint64_t AppliedBatches(const wire::TaskStream& task) const;

  // The same for a client's stream. None if its mark was dropped.
  uint64_t AppliedUpdates(StreamId stream) const;

  // For BEGIN_DATASET. Returns the datasets that it forgets, for being behind the horizon.
  std::vector<DatasetId> Begin(DatasetId dataset, const wire::Details& details);
  void Stop(DatasetId dataset, uint64_t serial);
  const wire::Horizon& horizon() const { return horizon_; }
  uint64_t SerialOf(DatasetId dataset) const;
  // Of the task's dataset, or for an update that has none, of the one that began last.
  DatasetSteps StepsFor(const wire::TaskStream& task) const;
  // With those that are not whole yet.
  uint64_t CountBegunSteps(DatasetId dataset) const;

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
    uint64_t serial = 0;
    uint64_t floor = 0;
    uint64_t steps = 0;  // Its whole batches, or under sync the latest round that has had one.
    bool stopped = false;
    std::map<uint64_t, Mark> tasks;
    // By the task and the first batch. With none, this shard had all of them.
    std::map<std::pair<uint64_t, uint64_t>, Mark> given_up;
  };

  Mark& ForClient(StreamId stream, uint64_t stamp, uint64_t number);
  Mark& ForTask(const wire::TaskStream& task, uint64_t number);
  DatasetMarks& MarksOf(DatasetId dataset, uint64_t serial);
  void ExpireOldestClients();

  size_t max_client_streams_;
  std::unordered_map<StreamId, ClientMark> clients_;
  uint64_t stamp_floor_ = 0;  // Above the stamp of every update whose mark was dropped.
  std::map<DatasetId, DatasetMarks> datasets_;
  wire::Horizon horizon_;  // It has no marks of what is behind this.
  DatasetId current_{};
  Mark finished_;
};

}  // namespace gradwell
