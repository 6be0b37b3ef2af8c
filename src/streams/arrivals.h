#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "data/finding.h"

namespace gradwell {

// The files that the patterns match now, oldest first, without those that are empty or have a
// draft's name. Throws Timeout if a directory cannot be listed or is missing.
std::vector<ListedFile> ListArrivals(const std::vector<std::string>& patterns);
// Throws that Timeout if the place where any pattern starts is missing.
void CheckRootsExist(const std::vector<std::string>& patterns);

// What stays the same when a file is renamed or appended to, and differs for a copy. Zero for an
// object in a bucket, or a file that is gone.
uint64_t IdentityOf(const std::string& path);
// Whether the directory of that path holds the file, under any name.
bool IsBeside(const std::string& path, uint64_t identity);

// Tells when a file is whole. An object in a bucket always is. Any other must be open to no writer
// on this machine, and must have stayed the same for a while.
class Settling {
 public:
  explicit Settling(std::optional<Seconds> time) : time_(time) {}

  bool IsWhole(const ListedFile& file);
  // Of a file that is not whole: its time when it was first asked about.
  int64_t FirstTimeOf(const ListedFile& file) const { return seen_.at(file.path).first_time; }
  // Forgets the files that have not been asked about since the last call.
  void EndLook() { earlier_ = std::exchange(seen_, {}); }

 private:
  struct Sighting {
    uint64_t size;
    int64_t time;
    Clock::time_point since;
    int64_t first_time;
  };

  std::optional<Seconds> time_;
  std::map<std::string, Sighting> earlier_;
  std::map<std::string, Sighting> seen_;
};

}  // namespace gradwell
