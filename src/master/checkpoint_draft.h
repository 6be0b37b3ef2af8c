#pragma once

#include <map>
#include <optional>
#include <string>

#include "checkpoint/directory.h"

namespace gradwell {

// The master's own files of one checkpoint. Each step is a job on the disk, and so is closing them.
class CheckpointDraft {
 public:
  // It builds on the checkpoint at `base`, if there is one and that is fit for it.
  static std::shared_ptr<CheckpointDraft> Begin(FileSystem& files,
                                                const CheckpointSettings& settings,
                                                const std::string& base);

  const std::string& path() const { return draft_.path(); }
  // Empty for a full checkpoint.
  const Checkpoint& base() const { return base_; }

  // Adds the manifests to their datasets, and makes the checkpoint complete. Returns it so.
  Checkpoint Commit(Checkpoint checkpoint, const std::map<DatasetId, std::string>& manifests);

 private:
  CheckpointDraft(CheckpointDirectory directory, uint64_t owner, Checkpoint base);

  const CheckpointDirectory directory_;
  const uint64_t owner_;
  const Checkpoint base_;
  CheckpointDirectory::Draft draft_;
};

}  // namespace gradwell
