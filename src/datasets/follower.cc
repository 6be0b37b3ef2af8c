#include "datasets/follower.h"

#include "base/log.h"
#include "base/mix.h"
#include "datasets/segment_cutter.h"
#include "streams/file_watcher.h"
#include "streams/log_reading.h"
#include "streams/log_watcher.h"
#include "wire/frame.h"

namespace gradwell {

Follower::Follower(std::shared_ptr<const StoredDataset> stream, std::optional<Following> following)
    : stream_(std::move(stream)), following_(std::move(following)) {
  if (!following_) return;
  const Manifest& manifest = stream_->manifest;
  const auto& [log, files, max_wait, settle] = *following_;
  if (log) {
    watcher_ = std::make_unique<LogWatcher>(log, manifest.batching, max_wait);
  } else {
    watcher_ = std::make_unique<FileWatcher>(manifest.patterns, manifest.batching, files, max_wait,
                                             settle);
  }
}

void Follower::Prepare(wire::TaskAsk& ask, Generation generation) const {
  ask.set_can_look(watcher_ != nullptr);
  ask.clear_known_segment();
  if (segment_ && segment_generation_ == generation) ask.set_known_segment(segment_->first_task);
}

std::optional<wire::Findings> Follower::Look(const wire::Look& look,
                                             const std::function<void()>& still_looking) {
  constexpr double kSecondsAfterTrouble = 1;
  if (look.is_first()) cursor_ = stream_->manifest.start;
  for (const wire::CursorPage& page : look.cursor()) cursor_[page.number()] = page.contents();
  if (look.has_more_pages()) return std::nullopt;
  wire::Findings findings;
  try {
    findings = watcher_->Look(look, cursor_, still_looking);
  } catch (const Timeout& trouble) {
    WarnOfTrouble(trouble.what());
    findings.set_trouble(trouble.what());
    findings.set_pause(kSecondsAfterTrouble);
  }
  findings.set_version(look.version());
  return findings;
}

void Follower::WarnOfTrouble(const std::string& trouble) {
  if (warned_at_ && Since(*warned_at_) < Seconds(30)) return;
  warned_at_ = Clock::now();
  Log(LogLevel::kWarning, "dataset {} waits for its source: {}", Quoted(stream_->name), trouble);
}

void Follower::NoteTrained(const std::string& position) {
  if (!following_ || !following_->log || position.empty() || position == noted_position_) return;
  try {
    following_->log->NoteTrained(DecodePosition(position));
    noted_position_ = position;
  } catch (const Timeout& trouble) {
    WarnOfTrouble(trouble.what());
  }
}

std::shared_ptr<const StoredDataset> Follower::SegmentOf(const wire::TaskAnswer& grant) {
  const wire::Segment& given = grant.segment();
  if (given.manifest().empty()) {
    if (!segment_) throw wire::ProtocolError("the master has granted a task of no segment");
    return segment_;
  }
  Manifest manifest = Manifest::Decode(given.manifest());
  manifest.batching.seed = Mix64(manifest.batching.seed, given.first());
  for (IndexedFile& file : manifest.files) file.may_grow = true;
  auto segment = std::make_shared<StoredDataset>(*stream_, std::move(manifest));
  segment->first_task = given.first();
  segment->encoded = given.manifest();
  for (const wire::OffsetRange& range : given.offsets())
    segment->offsets.push_back({range.partition(), range.first(), range.end()});
  segment_generation_ = Generation{grant.generation()};
  return segment_ = std::move(segment);
}

std::unique_ptr<Cutter> Follower::NewCutter(std::shared_ptr<const StoredDataset> segment,
                                            size_t memory_bytes) const {
  if (!following_) Fail<DataLoss>("dataset {} went back to a checkpoint", Quoted(stream_->name));
  if (following_->log) return NewLogCutter(std::move(segment), *following_->log);
  return NewFileCutter(std::move(segment), stream_->manifest.patterns, memory_bytes);
}

}  // namespace gradwell
