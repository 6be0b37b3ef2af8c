// One extension of a dataset, frozen: all that two trainers must agree on to read the same batches.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/pacing.h"
#include "data/file_stamp.h"
#include "data/layout.h"
#include "gradwell/dataset.h"

namespace gradwell {

constexpr uint64_t kMaxRows = uint64_t{1} << 56;
constexpr uint64_t kMostStrips = 64;

// Records that can be read without those before them, and checked.
struct Block {
  Slice slice;
  uint64_t rows = 0;
  uint32_t checksum = 0;
};

uint32_t ExtendChecksum(uint32_t checksum, std::string_view record);

// A file is not as it was when it was indexed.
class FileChanged : public InvalidArgument {
 public:
  explicit FileChanged(const std::string& path);
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

struct IndexedFile {
  Layout layout;
  uint64_t size = 0;
  std::vector<Block> blocks;  // None is empty. A compressed file has at most one.
  // Stored datasets keep none of these.
  uint64_t text_bytes = 0;  // Of its records.
  uint64_t next_line = 0;   // The one after its last.
  bool may_grow = false;    // As a stream's files do.

  uint64_t rows() const {
    return blocks.empty() ? 0 : blocks.back().slice.row + blocks.back().rows;
  }
  // Throws InvalidArgument, naming the file, if it is gone or has another size.
  void CheckSize() const;
  [[noreturn]] void FailAsChanged() const { throw FileChanged(layout.path); }
};

// The user's choices that decide which rows make which batch.
struct Batching {
  uint64_t batch_size = 0;
  uint32_t passes = 0;
  bool shuffle = false;
  uint64_t seed = 0;
  bool drop_last = false;
  uint64_t batches_per_task = 0;
  Pacing pacing;

  // "batch_size 512, passes 3, ...", without the pacing.
  std::string Describe() const;

  bool operator==(const Batching&) const = default;
};

struct Manifest {
  // It has files, or ranges, or neither. Ranges have patterns if they were found by those.
  std::vector<std::string> patterns;
  std::vector<IndexedFile> files;
  std::vector<RowRange> ranges;
  uint64_t rows = 0;

  Batching batching;
  // As ChooseTaskSize() set them. They are stored, so that its rule can change.
  uint64_t task_rows = 0;
  uint32_t strips = 1;
  bool divides_ranges = false;  // Those that are large, as it would a file.
  // Whatever else the dataset's users must agree on, as a hash.
  uint64_t purpose = 0;
  // For each of the sources, unless it is from checkpoint format 1.
  std::vector<FileStamp> stamps;

  // A stream has no rows, but patterns or the name of a log, and the cursor that it starts from.
  bool is_stream = false;
  std::string log;
  std::map<uint32_t, std::string> start;

  // The files that its rows are in, whether it reads them itself or has ranges of them.
  std::vector<std::pair<std::string, FileStamp>> Sources() const;
  std::string Encode() const;
  // Throws Error.
  static Manifest Decode(const std::string& bytes);
};

}  // namespace gradwell
