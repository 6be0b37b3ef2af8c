#include "datasets/segment_cutter.h"

#include <algorithm>
#include <set>

#include "base/file_system.h"
#include "base/wording.h"
#include "streams/arrivals.h"
#include "streams/log_reading.h"

namespace gradwell {
namespace {

class FileCutter final : public Cutter {
 public:
  FileCutter(std::shared_ptr<const StoredDataset> segment, std::vector<std::string> patterns,
             size_t memory_bytes)
      : segment_(std::move(segment)),
        patterns_(std::move(patterns)),
        memory_bytes_(memory_bytes),
        whole_(std::make_unique<BatchCutter>(segment_, memory_bytes)) {}

  std::shared_ptr<BatchData> Cut(uint64_t task, uint64_t number,
                                 const std::function<void()>& still_reading) override {
    try {
      return CutWhatIsLeft(task, number, still_reading);
    } catch (const InvalidArgument&) {
      throw;
    } catch (const PermissionDenied&) {
      throw;
    } catch (const Error& error) {
      throw Timeout(error.what());
    }
  }

 private:
  std::shared_ptr<BatchData> CutWhatIsLeft(uint64_t task, uint64_t number,
                                           const std::function<void()>& still_reading) {
    // The caller reads ranges itself, and would take a missing file for a fault in its rows.
    if (segment_->manifest.files.empty() && checked_task_ != task) FindLost();
    checked_task_ = task;
    while (lost_.empty()) {
      try {
        std::shared_ptr<BatchData> batch = whole_->Cut(task, number, still_reading);
        const uint64_t first_row =
            batch->records.empty() ? segment_->plan.FirstRowOf(batch->range) : 0;
        for (const uint64_t index : batch->indices) batch->rows.push_back(first_row + index);
        return batch;
      } catch (const FileChanged& change) {
        FindLost(change.path());
      } catch (const InvalidArgument&) {
        FindLost();
        if (lost_.empty()) throw;
      }
      if (!FollowRenames()) break;
    }
    return CutWithoutLost(task, number, still_reading);
  }

  void FindLost(const std::string& changed = {}) {
    for (const auto& [path, stamp] : segment_->manifest.Sources()) {
      const std::optional<uint64_t> size = FileSystem::Any().SizeOf(path);
      if (!size) CheckRootsExist(patterns_);
      if (!size || path == changed || FileStamp::OfStart(path, stamp.size).sample != stamp.sample)
        lost_[path] = size ? "was changed" : "was removed";
    }
  }

  // Returns whether any of the lost files has turned up under another name.
  bool FollowRenames() {
    Manifest manifest = segment_->manifest;
    const std::vector<ListedFile> listing = ListArrivals(patterns_);
    const size_t lost = lost_.size();
    for (size_t i = 0; i < manifest.files.size(); ++i) {
      std::string& path = manifest.files[i].layout.path;
      const FileStamp stamp = manifest.Sources().at(i).second;
      if (!lost_.contains(path)) continue;
      const auto found = std::ranges::find_if(listing, [&](const ListedFile& file) {
        return file.size == stamp.size && file.time == stamp.time && !left_.contains(file.path) &&
               file.path != path && FileStamp::Of(file.path).sample == stamp.sample;
      });
      if (found == listing.end()) continue;
      lost_.erase(path);
      left_.insert(std::exchange(path, found->path));
    }
    if (lost_.size() == lost) return false;
    const auto moved = std::make_shared<StoredDataset>(*segment_, manifest);
    moved->first_task = segment_->first_task;
    moved->encoded = manifest.Encode();
    segment_ = moved;
    whole_ = std::make_unique<BatchCutter>(segment_, memory_bytes_);
    return true;
  }

  // Several files share a segment only if they make one batch, so the others can be read alone.
  std::shared_ptr<BatchData> CutWithoutLost(uint64_t task, uint64_t number,
                                            const std::function<void()>& still_reading) const {
    const Manifest& manifest = segment_->manifest;
    auto batch = std::make_shared<BatchData>(BatchData{segment_});
    for (size_t file = 0; file < manifest.files.size(); ++file) {
      const IndexedFile& own = manifest.files[file];
      if (lost_.contains(own.layout.path)) continue;
      const auto alone = std::make_shared<const StoredDataset>(
          *segment_, Manifest{.files = {own},
                              .rows = own.rows(),
                              .batching = manifest.batching,
                              .task_rows = manifest.task_rows});
      const std::shared_ptr<BatchData> part = BatchCutter(alone).Cut(0, 1, still_reading);
      for (size_t i = 0; i < part->indices.size(); ++i) {
        const uint64_t row = segment_->plan.FirstRowOf(file) + part->indices[i];
        batch->AddRow(row, row, file, part->lines[i], part->records[i]);
      }
    }
    batch->FinishRows();
    const uint64_t rows =
        segment_->plan.At(task).rows - (number - 1) * manifest.batching.batch_size;
    const auto& [path, fate] = *lost_.begin();
    batch->unread = {task, 0, rows - batch->rows.size(),
                     fmt::format("{} {} before it was trained", path, fate)};
    return batch;
  }

  std::shared_ptr<const StoredDataset> segment_;
  const std::vector<std::string> patterns_;
  const size_t memory_bytes_;
  std::unique_ptr<BatchCutter> whole_;
  std::set<std::string> left_;  // Names that its files have had.
  std::optional<uint64_t> checked_task_;
  std::map<std::string, const char*> lost_;
};

class LogCutter final : public Cutter {
 public:
  LogCutter(std::shared_ptr<const StoredDataset> segment, MessageLog& log)
      : segment_(std::move(segment)), log_(&log), places_(segment_) {}

  std::shared_ptr<BatchData> Cut(uint64_t task, uint64_t number,
                                 const std::function<void()>& still_reading) override {
    if (loaded_task_ != task) Load(task);
    std::shared_ptr<BatchData> batch = places_.Cut(task, number, still_reading);
    for (const uint64_t row : std::exchange(batch->indices, {})) {
      const auto found = messages_.find(row);
      if (found == messages_.end()) continue;
      const MessageLog::Message& message = found->second;
      batch->AddRow(row, message.offset, message.partition, 0, message.value);
    }
    batch->FinishRows();
    batch->unread = unread_;
    return batch;
  }

 private:
  void Load(uint64_t task) {
    loaded_task_.reset();
    messages_.clear();
    const RowSpan span = segment_->plan.At(task).spans.at(0);
    std::vector<MessageLog::Offsets> ranges;
    std::map<int32_t, uint64_t> row_of_zero;  // It may wrap around.
    uint64_t start = 0;
    for (const auto& [partition, first, end] : segment_->offsets) {
      const uint64_t from = std::max(span.first, start);
      const uint64_t to = std::min(span.first + span.count, start + end - first);
      if (from < to) ranges.push_back({partition, first + from - start, first + to - start});
      row_of_zero[partition] = start - first;
      start += end - first;
    }
    LogReading reading = ReadRanges(*log_, ranges);
    unread_ = {task};
    if (!reading.expired.empty()) unread_.account = AccountOfExpired(*log_, reading.expired);
    for (const MessageLog::Offsets& gone : reading.expired) unread_.rows += gone.end - gone.first;
    for (MessageLog::Message& message : reading.messages) {
      if (message.fault.empty()) {
        const uint64_t row = row_of_zero.at(message.partition) + message.offset;
        messages_[row] = std::move(message);
      } else if (unread_.rows++ == 0) {
        unread_.account = fmt::format("offset {} of partition {}: {}", message.offset,
                                      message.partition, message.fault);
      }
    }
    // Or a decoder that does not fit would set the whole log aside.
    constexpr uint64_t kTooManyForChance = 20;
    if (segment_->first_task + task == 0 && messages_.empty() && reading.expired.empty() &&
        unread_.rows >= kTooManyForChance) {
      Fail("none of the first {} of {} can be read; {}", Counted(unread_.rows, "message"),
           log_->Name(), unread_.account);
    }
    loaded_task_ = task;
  }

  const std::shared_ptr<const StoredDataset> segment_;
  MessageLog* log_;
  BatchCutter places_;
  std::optional<uint64_t> loaded_task_;
  std::unordered_map<uint64_t, MessageLog::Message> messages_;  // By their rows in the segment.
  BatchData::Unread unread_;
};

}  // namespace

std::unique_ptr<Cutter> NewFileCutter(std::shared_ptr<const StoredDataset> segment,
                                      std::vector<std::string> patterns, size_t memory_bytes) {
  return std::make_unique<FileCutter>(std::move(segment), std::move(patterns), memory_bytes);
}

std::unique_ptr<Cutter> NewLogCutter(std::shared_ptr<const StoredDataset> segment,
                                     MessageLog& log) {
  return std::make_unique<LogCutter>(std::move(segment), log);
}

std::string DescribeRow(const BatchData& batch, size_t place) {
  const Manifest& manifest = batch.dataset->manifest;
  if (!manifest.files.empty())
    return Where(manifest.files[batch.files[place]].layout, batch.lines[place]);
  if (!manifest.ranges.empty())
    return fmt::format("row {} of {}", batch.indices[place], manifest.ranges[batch.range].name);
  return fmt::format("offset {} of partition {}", batch.indices[place], batch.files[place]);
}

}  // namespace gradwell
