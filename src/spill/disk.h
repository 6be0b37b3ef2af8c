#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/bytes.h"

namespace gradwell {

// The bytes under a SpillFile. Every call may block, and may come from any thread. All throw Error.
class SpillDisk {
 public:
  struct Read {
    uint64_t offset;
    MutableBytes out;
  };

  // A nameless file in the directory, which is made if it is missing. The system frees the file
  // when the process ends, however that happens.
  static std::unique_ptr<SpillDisk> In(const std::string& directory);

  virtual ~SpillDisk() = default;

  // The disk works on all of them at once.
  virtual void ReadAll(std::span<const Read> reads) = 0;
  // Only where room has been reserved.
  virtual void Write(uint64_t offset, Bytes bytes) = 0;
  // Throws ResourceExhausted if the disk is full.
  virtual void Reserve(uint64_t offset, size_t size) = 0;
};

}  // namespace gradwell
