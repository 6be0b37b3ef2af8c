#include "master/checkpoint_draft.h"

#include "base/checksum.h"
#include "base/log.h"
#include "base/random.h"
#include "base/system.h"

namespace gradwell {
namespace {

Checkpoint ReadBase(FileSystem& files, const std::string& directory, const std::string& path) {
  if (DirectoryOf(path) != directory || CheckpointNumber(path) == 0) return {};
  try {
    Checkpoint base = Checkpoint::Read(files, path);
    base.CheckSizes(files);
    if (!base.HasLongHistory()) return base;
  } catch (const Damaged& damage) {
    Log(LogLevel::kWarning, "taking a full checkpoint, since {}", damage.what());
  }
  return {};
}

}  // namespace

std::shared_ptr<CheckpointDraft> CheckpointDraft::Begin(FileSystem& files,
                                                        const CheckpointSettings& settings,
                                                        const std::string& base) {
  const CheckpointDirectory directory(files, settings.directory);
  directory.Hold(settings.owner);
  directory.DiscardUnfinished();
  return {new CheckpointDraft(directory, settings.owner, ReadBase(files, directory.path(), base)),
          [](CheckpointDraft* draft) { Thread::StartDetached([draft] { delete draft; }); }};
}

CheckpointDraft::CheckpointDraft(CheckpointDirectory directory, uint64_t owner, Checkpoint base)
    : directory_(std::move(directory)),
      owner_(owner),
      base_(std::move(base)),
      draft_(directory_.Begin(static_cast<uint32_t>(UniqueNumber()))) {}

Checkpoint CheckpointDraft::Commit(Checkpoint checkpoint, const Contents& contents) {
  const bool is_whole = checkpoint.HasWholeShards();
  for (Checkpoint::Dataset& dataset : checkpoint.datasets) {
    const DatasetId id = dataset.queue.id;
    if (contents.manifests.contains(id)) {
      dataset.manifest =
          draft_.AddFile(kDatasetFilePrefix, FileId{Number(id)}, contents.manifests.at(id));
    }
    if (contents.journals.contains(id)) {
      dataset.journal =
          draft_.AddFile(kJournalFilePrefix, FileId{Number(id)}, contents.journals.at(id));
    }
  }
  if (!contents.history.empty()) {
    const FileId id{Checksum().Add(AsBytes(contents.history)).value()};
    checkpoint.history = !is_whole && base_.history && base_.history->id == id
                             ? *base_.history
                             : draft_.AddFile(kHistoryFilePrefix, id, contents.history);
  }
  if (!contents.name.empty()) draft_.SetName(contents.name);
  directory_.Hold(owner_);
  draft_.Commit(checkpoint);
  return checkpoint;
}

}  // namespace gradwell
