#include "base/checksum.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <new>

namespace gradwell {

void Checksum::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

Checksum::Checksum() : state_(XXH3_createState()) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

Checksum& Checksum::Add(Bytes bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

uint64_t ChecksumOf(Bytes bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string ChecksumText(uint64_t checksum) { return fmt::format("{:016x}", checksum); }

void WriteOwnChecksum(std::string& file, size_t offset) {
  const size_t digits = kBlankChecksum.size();
  file.replace(offset, digits, kBlankChecksum);
  file.replace(offset, digits, ChecksumText(Checksum().Add(AsBytes(file)).value()));
}

bool HoldsOwnChecksum(Bytes file, size_t offset) {
  const size_t digits = kBlankChecksum.size();
  if (offset > file.size() || file.size() - offset < digits) return false;
  Checksum checksum;
  checksum.Add(file.first(offset)).Add(AsBytes(kBlankChecksum)).Add(file.subspan(offset + digits));
  return ChecksumText(checksum.value()) == AsText(file.subspan(offset, digits));
}

}  // namespace gradwell
