#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/bytes.h"

struct XXH3_state_s;

namespace gradwell {

// XXH3-64 of all the bytes added so far, however they were cut up.
class Checksum {
 public:
  Checksum();

  Checksum& Add(Bytes bytes);
  uint64_t value() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };

  std::unique_ptr<XXH3_state_s, Free> state_;
};

// XXH3-64 with a seed.
uint64_t ChecksumOf(Bytes bytes, uint64_t seed);

// A file can hold its own checksum as text: that of the file with these digits in its place.
constexpr std::string_view kBlankChecksum = "0000000000000000";

std::string ChecksumText(uint64_t checksum);
// Replaces the digits at `offset` with such a checksum.
void WriteOwnChecksum(std::string& file, size_t offset);
// Whether the digits at `offset` are such a checksum.
bool HoldsOwnChecksum(Bytes file, size_t offset);

}  // namespace gradwell
