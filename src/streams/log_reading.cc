#include "streams/log_reading.h"

#include <algorithm>

#include "base/fail.h"
#include "data/manifest.h"
#include "wire/stream.pb.h"

namespace gradwell {
namespace {

using Message = MessageLog::Message;
using Offsets = MessageLog::Offsets;

constexpr size_t kMostPartitions = 2000;

std::pair<int32_t, uint64_t> PlaceOf(const Message& message) {
  return {message.partition, message.offset};
}

std::span<const Message> Within(const std::vector<Message>& sorted, const Offsets& range) {
  const auto from = [&](uint64_t offset) {
    return std::ranges::lower_bound(sorted, std::pair(range.partition, offset), {}, PlaceOf);
  };
  return {from(range.first), from(range.end)};
}

}  // namespace

std::string EncodePosition(const MessageLog::Position& position) {
  wire::LogPosition out;
  for (const auto& [partition, offset] : position) {
    wire::OffsetRange& each = *out.add_partitions();
    each.set_partition(partition);
    each.set_first(offset);
  }
  return out.SerializeAsString();
}

MessageLog::Position DecodePosition(const std::string& bytes) {
  wire::LogPosition in;
  if (!in.ParseFromString(bytes)) throw Error("a stream's position in its log is damaged");
  MessageLog::Position position;
  for (const wire::OffsetRange& each : in.partitions()) position[each.partition()] = each.first();
  return position;
}

std::vector<Offsets> HeldBy(MessageLog& log) {
  std::vector<Offsets> held = log.Held();
  std::ranges::sort(held, {}, &Offsets::partition);
  if (held.size() > kMostPartitions)
    Fail("{} has {} partitions, and the limit is {}", log.Name(), held.size(), kMostPartitions);
  if (std::ranges::adjacent_find(held, {}, &Offsets::partition) != held.end())
    Fail("{} lists a partition twice", log.Name());
  for (const auto& [partition, first, end] : held) {
    if (partition < 0 || first > end || end > INT64_MAX || end - first > kMaxRows / kMostPartitions)
      Fail("{} cannot hold offsets {} to {} of partition {}", log.Name(), first, end, partition);
  }
  return held;
}

// What the log holds is asked second, so that it covers whatever expired during the read.
LogReading ReadRanges(MessageLog& log, std::span<const Offsets> ranges) {
  std::vector<Message> all = log.Read(ranges);
  std::ranges::stable_sort(all, {}, PlaceOf);
  if (const auto twice = std::ranges::adjacent_find(all, {}, PlaceOf); twice != all.end())
    Fail("{} gave offset {} of partition {} twice", log.Name(), twice->offset, twice->partition);
  LogReading reading;
  std::vector<Offsets> held;
  size_t inside = 0;
  for (const Offsets& range : ranges) {
    const std::span<const Message> own = Within(all, range);
    inside += own.size();
    if (own.size() == range.end - range.first) continue;
    if (held.empty()) held = HeldBy(log);
    const auto partition = std::ranges::find(held, range.partition, &Offsets::partition);
    if (partition == held.end())
      Fail<Timeout>("{} does not list partition {}", log.Name(), range.partition);
    CheckReaches(log, *partition, range.end);
    const uint64_t gone_to = std::min(partition->first, range.end);
    uint64_t next = range.first;
    for (const Message& message : Within(all, {range.partition, next, std::max(next, gone_to)})) {
      if (next < message.offset) reading.expired.push_back({range.partition, next, message.offset});
      next = message.offset + 1;
    }
    if (next < gone_to) reading.expired.push_back({range.partition, next, gone_to});
  }
  if (inside != all.size())
    Fail("{} was asked for {}, and gave others too", log.Name(), DescribeOffsets(ranges));
  reading.messages = std::move(all);
  return reading;
}

std::string DescribeOffsets(std::span<const Offsets> ranges) {
  std::vector<std::string> texts;
  for (const auto& [partition, first, end] : ranges) {
    texts.push_back(first + 1 == end ? fmt::format("offset {} of partition {}", first, partition)
                                     : fmt::format("offsets {} to {} of partition {}", first,
                                                   end - 1, partition));
  }
  return ListSome(texts);
}

std::string AccountOfExpired(MessageLog& log, std::span<const Offsets> expired) {
  std::string account =
      fmt::format("{} of {} expired before training", DescribeOffsets(expired), log.Name());
  if (!log.SkipsExpired()) Fail<DataLoss>("{} (to go on without them, set skip_expired)", account);
  return account;
}

void CheckReaches(MessageLog& log, const Offsets& held, uint64_t offset) {
  if (held.end >= offset) return;
  Fail<DataLoss>(
      "partition {} of {} ends at offset {}, but the stream has got to {} (if the log was made "
      "anew, use a new name for the dataset)",
      held.partition, log.Name(), held.end, offset);
}

}  // namespace gradwell
