#include "gradwell/hash.h"

#include <xxhash.h>

namespace gradwell {

uint64_t Hash(std::string_view value, std::string_view salt) {
  const uint64_t seed = salt.empty() ? 0 : XXH3_64bits(salt.data(), salt.size());
  return XXH3_64bits_withSeed(value.data(), value.size(), seed);
}

}  // namespace gradwell
