#pragma once

#include <functional>
#include <vector>

#include "gradwell/error.h"
#include "spill/disk.h"

namespace gradwell {

// For one thread at a time.
struct MemoryDisk final : SpillDisk {
  void ReadAll(std::span<const Read> reads) override {
    before_call();
    for (const auto& [offset, out] : reads) {
      CopyBytes(Bytes(bytes).subspan(offset, out.size()), out.data());
      after_read(out);
    }
  }
  void Write(uint64_t offset, Bytes written) override {
    before_call();
    CopyBytes(written, &bytes.at(offset + written.size() - 1) + 1 - written.size());
  }
  void Reserve(uint64_t offset, size_t size) override {
    before_call();
    if (offset + size > capacity) throw ResourceExhausted("no space left on device");
    bytes.resize(offset + size);
  }

  std::vector<std::byte> bytes;
  size_t capacity = SIZE_MAX;
  std::function<void()> before_call = [] {};
  std::function<void(MutableBytes)> after_read = [](MutableBytes) {};
};

}  // namespace gradwell
