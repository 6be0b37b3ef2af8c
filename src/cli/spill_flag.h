#pragma once

#include "base/fail.h"
#include "base/local_path.h"
#include "checkpoint/choice.h"
#include "cli/flags.h"
#include "spill/disk.h"

namespace gradwell {

// The directory is tried at once, so that a launcher does not restart servers that cannot use it.
inline void AddSpillFlag(Flags& flags, std::string& directory) {
  flags.Value(
      "--spill-dir DIR",
      [&](const std::string& path) {
        if (path.empty()) Fail("the path is empty");
        CheckLocalPath(path);
        SpillDisk::In(directory = AbsolutePath(path));
      },
      "On a local SSD, for the rows that do not fit in --memory-limit (default: those are "
      "refused)");
}

}  // namespace gradwell
