#include "master/checkpoint_draft.h"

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

Checkpoint CheckpointDraft::Commit(Checkpoint checkpoint,
                                   const std::map<DatasetId, std::string>& manifests) {
  for (Checkpoint::Dataset& dataset : checkpoint.datasets) {
    if (manifests.contains(dataset.id))
      dataset.manifest = draft_.AddDataset(dataset.id, manifests.at(dataset.id));
  }
  directory_.Hold(owner_);
  draft_.Commit(checkpoint);
  return checkpoint;
}

}  // namespace gradwell
