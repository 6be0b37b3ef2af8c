#include "base/atomic_file.h"

#include "base/log.h"
#include "base/random.h"

namespace gradwell {

AtomicFile::AtomicFile(std::string path, FileSystem& files)
    : files_(&files),
      path_(std::move(path)),
      draft_path_(fmt::format("{}.{:08x}.tmp", path_, UniqueNumber() >> 32)) {
  files.CheckReplaceable(path_);
  draft_ = files.Create(draft_path_);
}

// After Commit() the draft's name is gone, and this does nothing.
AtomicFile::~AtomicFile() {
  try {
    files_->Remove(draft_path_);
  } catch (const std::exception& error) {
    Log(LogLevel::kDebug, "leaving a draft behind: {}", error.what());
  }
}

void AtomicFile::Commit() {
  draft_->Sync();
  files_->Rename(draft_path_, path_);
  files_->SyncDirectory(DirectoryOf(path_));
}

}  // namespace gradwell
