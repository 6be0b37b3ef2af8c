#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "base/descriptor.h"

namespace gradwell {

// The directory in which an agent keeps uploads, and its jobs' logs and working directories. It is
// locked, so whoever has it knows that the last agent that did is dead. Thread-safe.
class Home {
 public:
  // Takes the first under `root` that is this host's and this cluster's, and is free.
  Home(const std::string& root, const std::string& cluster);

  uint64_t id() const { return id_; }

  std::string JobDirectory(uint64_t run) const;
  std::string LogPath(uint64_t run) const { return JobDirectory(run) + "/log"; }
  std::string UploadPath(const std::string& hash) const { return path_ + "/uploads/" + hash; }

  // Removes what is `deleted` at once. Whatever else is not `wanted` goes when it is old, since it
  // may be about to be wanted, or be the results of a job whose store has gone.
  void Sweep(const std::set<std::string>& wanted, const std::set<std::string>& deleted) const;

 private:
  std::string path_;
  Descriptor lock_;
  uint64_t id_ = 0;
};

}  // namespace gradwell
