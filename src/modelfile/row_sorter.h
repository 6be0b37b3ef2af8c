#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/file.h"

namespace gradwell {

// Puts a table's rows in the order of their signed ids, in bounded memory: sorted runs go to a
// temporary file, and are merged. Of two rows with one id, the later wins.
class RowSorter {
 public:
  // What its owner should let all sorters hold together.
  static constexpr size_t kMemoryBytes = 128 * kMiB;

  using Visit = std::function<void(std::span<const int64_t> ids, std::span<const float> rows)>;

  // With a `dim` of 0 it sorts ids alone.
  explicit RowSorter(size_t dim) : dim_(dim) {}

  void Add(uint64_t id, const float* row);
  size_t held_bytes() const { return held_.size() * sizeof(Held) + rows_.size() * sizeof(float); }
  // Moves what it holds to the file.
  void Spill();

  // Each goes through all rows, a few at a time, and may be called again.
  void VisitRows(const Visit& visit) { Merge(dim_, visit); }
  void VisitIds(const Visit& visit) { Merge(0, visit); }
  uint64_t CountRows();

 private:
  struct Held {
    int64_t id;
    size_t place;

    auto operator<=>(const Held&) const = default;
  };
  // Its ids, and then their rows.
  struct Run {
    uint64_t offset;
    uint64_t rows;
  };
  class RunReader;

  // Both give `dim` values for each id.
  void VisitHeld(size_t dim, const Visit& visit);
  void Merge(size_t dim, const Visit& visit);

  size_t dim_;
  std::vector<Held> held_;
  std::vector<float> rows_;
  std::optional<File> file_;
  std::vector<Run> runs_;
};

}  // namespace gradwell
