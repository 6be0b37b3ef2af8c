// A checkpoint's manifest. docs/checkpoint-format.md defines it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "gradwell/error.h"
#include "records/records.h"

namespace gradwell {

constexpr int kCheckpointFormatVersion = 2;
constexpr const char* kManifestName = "manifest.json";
// The rest of each name is the file's id, and for a shard its number before that.
constexpr std::string_view kShardFilePrefix = "shard-";
constexpr std::string_view kDatasetFilePrefix = "dataset-";
constexpr std::string_view kHistoryFilePrefix = "history-";
constexpr std::string_view kJournalFilePrefix = "journal-";

// One of a checkpoint's files is missing, cut short or altered. The message names it.
class Damaged : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

// A file in a checkpoint's own directory, or in that of an earlier one beside it.
struct StoredFile {
  std::string path;
  FileId id{};
  uint64_t bytes = 0;
  uint64_t checksum = 0;

  // Both throw Damaged.
  void CheckSize(FileSystem& files) const;
  std::string Read(FileSystem& files) const;
};

struct Checkpoint {
  struct Dataset {
    std::string name;
    ExtensionRecord record;
    QueueRecord queue;
    StoredFile manifest;
    std::optional<StoredFile> journal;  // Of a stream, unless nothing has been taken from it.
  };

  std::string path;  // Of its directory.
  Generation generation{};
  int64_t time = 0;  // In seconds since 1970.
  // For each shard, a whole snapshot and then the changes since.
  std::vector<std::vector<StoredFile>> shards;
  std::vector<Dataset> datasets;      // The extensions that are not folded into the history.
  std::optional<StoredFile> history;  // Unless none is.
  uint64_t last_serial = 0;
  std::string finished_run;
  // The extension that had just ended, if no later one had begun.
  std::optional<DatasetId> ends;
  // The finished blocks, in format 1. Shard 0 has them in later ones.
  std::vector<std::string> once;
  ModelNotes model;
  int version = kCheckpointFormatVersion;  // Of the format that it was read in.

  // Throws Damaged, or InvalidArgument if it is from a later release.
  static Checkpoint Read(FileSystem& files, const std::string& path);
  std::string Encode() const;

  // All that it needs, but its manifest.
  std::vector<StoredFile> Files() const;
  uint64_t bytes() const;
  // Of the files in its own directory.
  uint64_t own_bytes() const;
  // Whether all files of its shards are in its own directory. It is then to depend on no other.
  bool HasWholeShards() const;
  // Whether one more layer of changes would make restoring too slow.
  bool HasLongHistory() const;
  // Throws Damaged unless all files are there, at their sizes. It reads none.
  void CheckSizes(FileSystem& files) const;
};

}  // namespace gradwell
