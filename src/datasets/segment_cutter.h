// Cutting batches from a stream's segments, whose data may be gone or unfit by now.
#pragma once

#include <memory>
#include <optional>

#include "datasets/batch_cutter.h"
#include "gradwell/message_log.h"

namespace gradwell {

// A batch of these has only the rows that could be read, so it may be empty. Each throws Timeout if
// the source cannot be read for now.

// Reads files with the patterns' stream. Those that are gone or changed count as unread.
std::unique_ptr<Cutter> NewFileCutter(std::shared_ptr<const StoredDataset> segment,
                                      std::vector<std::string> patterns, size_t memory_bytes);
// The log must outlive it. It throws DataLoss for offsets that have expired.
std::unique_ptr<Cutter> NewLogCutter(std::shared_ptr<const StoredDataset> segment, MessageLog& log);

// "clicks.csv line 17" or "offset 5 of partition 0".
std::string DescribeRow(const BatchData& batch, size_t place);

}  // namespace gradwell
