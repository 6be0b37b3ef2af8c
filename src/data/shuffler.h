#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/random.h"
#include "data/layout.h"

namespace gradwell {

// Puts any number of records in a uniformly random order, in bounded memory. When memory is full it
// writes a shuffled run to a temporary file; at the end it draws from all runs at random.
class Shuffler {
 public:
  using Visit = std::function<void(uint32_t file, const Record& record)>;

  explicit Shuffler(uint64_t seed, size_t memory_bytes = 64 * kMiB)
      : random_(seed), memory_bytes_(memory_bytes) {}

  void Add(uint32_t file, const Record& record);
  // Hands over every record that was added, and forgets them.
  void Drain(const Visit& visit);

 private:
  struct Run {
    uint64_t offset;  // In the file, of the first byte that is not yet buffered.
    uint64_t records;
    std::string buffer;
    size_t consumed = 0;
  };

  void Spill();
  std::string_view Peek(Run& run, size_t size) const;
  void DrainRuns(const Visit& visit);

  Random random_;
  size_t memory_bytes_;
  std::string held_;  // Records, each after a header.
  std::vector<size_t> starts_;
  std::optional<File> file_;
  std::vector<Run> runs_;
};

}  // namespace gradwell
