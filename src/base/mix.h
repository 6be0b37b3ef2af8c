// Hashes that decide where data lives. Stored state depends on them, so they never change.
#pragma once

#include <cstdint>
#include <string_view>

namespace gradwell {

// SplitMix64's finalizer: a bijection in which every input bit reaches every output bit.
constexpr uint64_t Mix64(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// One hash of two values, whose order matters.
constexpr uint64_t Mix64(uint64_t first, uint64_t second) {
  return Mix64(Mix64(first + 0x9e3779b97f4a7c15) ^ second);
}

constexpr uint32_t Fnv1a32(std::string_view text) {
  uint32_t hash = 0x811c9dc5;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x01000193;
  return hash;
}

}  // namespace gradwell
