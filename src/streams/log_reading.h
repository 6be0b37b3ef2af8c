// Reading a MessageLog, without mistaking offsets that have expired for gaps.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "gradwell/message_log.h"

namespace gradwell {

std::string EncodePosition(const MessageLog::Position& position);
MessageLog::Position DecodePosition(const std::string& bytes);

// In the order of the partitions. Throws InvalidArgument if the log's answer makes no sense.
std::vector<MessageLog::Offsets> HeldBy(MessageLog& log);

struct LogReading {
  std::vector<MessageLog::Message> messages;  // By partition and offset, and each once.
  std::vector<MessageLog::Offsets> expired;
};
// Throws DataLoss if the log has gone back to before the end of a range.
LogReading ReadRanges(MessageLog& log, std::span<const MessageLog::Offsets> ranges);

// "offsets 10 to 99 of partition 0, offset 7 of partition 3".
std::string DescribeOffsets(std::span<const MessageLog::Offsets> ranges);
// Says that those have expired. Throws that as DataLoss, unless the log skips them.
std::string AccountOfExpired(MessageLog& log, std::span<const MessageLog::Offsets> expired);
// Throws DataLoss if the partition now ends before that offset.
void CheckReaches(MessageLog& log, const MessageLog::Offsets& held, uint64_t offset);

}  // namespace gradwell
