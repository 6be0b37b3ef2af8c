#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace gradwell {

// A directory of checkpoints, each in a numbered directory of its own. One file in that says what
// it is, and it changes state only by the renaming of that file. So a crash leaves it in some
// state, and of two masters that race to finish and to discard it, one wins.
class CheckpointDirectory {
 public:
  enum class State {
    kUnfinished,
    kComplete,
    kRetired,  // It is there only for the files that later checkpoints need.
    kNoManifest,
  };
  struct Entry {
    std::string path;
    uint64_t number;
    State state;
  };

  // A checkpoint that is being written.
  class Draft {
   public:
    const std::string& path() const { return path_; }
    // Writes one of its small files.
    StoredFile Add(std::string_view kind, FileId id, const std::string& contents) const;
    // Makes it complete. Its files must be synced.
    void Commit(const Checkpoint& checkpoint);

   private:
    friend class CheckpointDirectory;
    Draft(FileSystem& files, std::string path);

    FileSystem* files_;
    std::string path_;
    std::unique_ptr<FileSystem::Writer> manifest_;
  };

  CheckpointDirectory(FileSystem& files, std::string path)
      : files_(&files), path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  // The newest first.
  std::vector<Entry> List() const;

  // Makes the directory if need be, and takes it from any other cluster. Servers look for the claim
  // to learn that they see the same directory.
  void Claim(uint64_t owner) const;
  bool IsClaimedBy(uint64_t owner) const;
  // Throws if another cluster has claimed it since, which could delete what this one builds on.
  void RenewClaim(uint64_t owner) const;

  // `nonce` keeps its name from ever being used twice.
  Draft Begin(uint32_t nonce) const;
  void DiscardUnfinished() const;
  // Deletes what is older than `recorded` and not needed. Needed are the newest `keep` that can be
  // read and are not `distrusted`, and the files that those build on. With `keep` above 1, so is
  // one that shares no file with the newest, or a single damaged file could ruin them all.
  void Prune(const Checkpoint& recorded, uint32_t keep,
             const std::set<std::string>& distrusted) const;

 private:
  std::string ClaimPath(uint64_t owner) const;
  void Retire(const Entry& entry) const;
  void RemoveUnneeded(const std::string& directory, const std::set<std::string>& needed) const;

  FileSystem* files_;
  std::string path_;
};

// Zero unless the path ends in a checkpoint's name.
uint64_t CheckpointNumber(const std::string& path);

}  // namespace gradwell
