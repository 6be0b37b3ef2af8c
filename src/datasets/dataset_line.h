#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "history/history.h"

namespace gradwell {

// The master has folded an extension since the line was read, so read that again.
struct FoldedMeanwhile {};

struct KnownFile {
  uint64_t key;
  FileStamp stamp;
};

// All that the store has of one dataset: the extensions that it lists, and the history before them.
// It reads manifests and pages as they are needed, so any call may throw FoldedMeanwhile.
class DatasetLine {
 public:
  // The store and the waiter must outlive this.
  DatasetLine(Store& store, std::string name, Waiter& waiter);

  bool exists() const { return !listed_.empty() || folded_; }
  // The oldest first.
  const std::vector<Extension>& listed() const { return listed_; }
  // These are for one that exists, and are about its last extension.
  bool has_ended() const { return listed_.empty() || listed_.back().queue.ended(); }
  bool WasOpenedBy(RunId run) const;
  wire::DatasetSummary Summary();

  const Manifest& ManifestOf(const Extension& extension);
  // Nothing unless some extension has the file.
  std::optional<KnownFile> FindFile(const std::string& path);

 private:
  std::optional<KnownFile> FindKey(uint64_t key);

  Store* store_;
  const std::string name_;
  Waiter* waiter_;
  const std::vector<Extension> listed_;
  std::optional<wire::DatasetSummary> folded_;
  std::map<DatasetId, Manifest> manifests_;
  std::map<uint64_t, FileStamp> files_;
  std::vector<bool> has_read_page_;  // Empty until the listed extensions' files are added.
};

}  // namespace gradwell
