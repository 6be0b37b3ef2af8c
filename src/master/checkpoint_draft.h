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

  // What the master writes besides the manifest. Any of it may be empty.
  struct Contents {
    std::map<DatasetId, std::string> manifests;  // Of the datasets that have no file yet.
    std::map<DatasetId, std::string> journals;
    std::string history;
    std::string name;
  };
  // Adds those to the checkpoint, and makes it complete. Returns it so.
  Checkpoint Commit(Checkpoint checkpoint, const Contents& contents);

 private:
  CheckpointDraft(CheckpointDirectory directory, uint64_t owner, Checkpoint base);

  const CheckpointDirectory directory_;
  const uint64_t owner_;
  const Checkpoint base_;
  CheckpointDirectory::Draft draft_;
};

}  // namespace gradwell
