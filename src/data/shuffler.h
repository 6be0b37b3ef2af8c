#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/random.h"
#include "data/layout.h"

namespace gradwell {

// One of a dataset's rows. A dataset without files has only indexes.
struct Row {
  uint64_t index = 0;
  uint32_t file = 0;
  Record record;
};

// Puts any number of rows in a uniformly random order, in bounded memory. When memory is full it
// writes a shuffled run to a temporary file; at the end it draws from all runs at random.
class Shuffler {
 public:
  static constexpr size_t kMemoryBytes = 64 * kMiB;

  explicit Shuffler(size_t memory_bytes = kMemoryBytes) : memory_bytes_(memory_bytes) {}

  // Forgets all rows. With no seed, the next ones keep their order.
  void Reset(std::optional<uint64_t> seed);
  void Add(const Row& row);
  // Must follow the last Add(), once for each row at most. The row is valid until the next call.
  Row Take();
  // Has Take() go on from the row at that place in the order. Returns false, and does nothing, if
  // that has been taken and was not kept in memory.
  bool Seek(uint64_t place);

 private:
  struct Run {
    uint64_t offset;  // In the file, of the first byte that is not yet buffered.
    uint64_t rows;
    std::string buffer;
    size_t consumed = 0;
  };

  void ShuffleHeld();
  void Spill();
  std::string_view Peek(Run& run, size_t size) const;
  Row TakeFromRuns();

  size_t memory_bytes_;
  std::optional<Random> random_;
  uint64_t added_ = 0;
  uint64_t taken_ = 0;
  bool is_shuffled_ = false;
  std::string held_;  // Rows, each after a header.
  std::vector<size_t> starts_;
  std::optional<File> file_;
  std::vector<Run> runs_;
};

}  // namespace gradwell
