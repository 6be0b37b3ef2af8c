#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "gradwell/storage.h"

namespace gradwell {

constexpr float kLargestFloat16 = 65504;

// As users spell it. The second takes those that can be trained, and throws InvalidArgument.
std::string_view StorageName(Storage storage);
Storage TrainedStorageNamed(std::string_view name);

float FromFloat16(uint16_t bits);

// A row's weights as bytes. Checkpoints and saved models hold these, so the layouts never change,
// and the arithmetic gives the same bits on every machine.
//
// The 16-bit kinds round to the nearest value. An int8 row is a byte for each weight, and then a
// float32 scale and offset: a weight is byte × scale + offset, which covers the row's range in 255
// steps.
class RowCodec {
 public:
  static constexpr size_t kInt8TrailerBytes = 2 * sizeof(float);

  RowCodec(Storage storage, size_t dim) : storage_(storage), dim_(dim) {}
  // With float32 in place of a storage that would save nothing at this dim.
  static RowCodec IfSmaller(Storage storage, size_t dim);

  Storage storage() const { return storage_; }
  size_t dim() const { return dim_; }
  size_t row_bytes() const;

  // False for a row that has a NaN, an infinity or a weight past the storage's range. Float32 holds
  // every row.
  bool CanHold(std::span<const float> row) const;
  void Encode(std::span<const float> row, std::byte* out) const;
  void Decode(const std::byte* encoded, std::span<float> out) const;

  // These are for the 16-bit kinds.
  //
  // Moves each weight that float16 cannot hold to the nearest that it can, and returns how many
  // there were. A NaN stays one. It must precede either way of encoding a row that may have any.
  size_t Clamp(std::span<float> row) const;
  // Rounds each weight up or down with the odds that leave it right on average. The draws depend on
  // nothing but the key and the column.
  void EncodeAtRandom(std::span<const float> row, uint64_t key, std::byte* out) const;

 private:
  Storage storage_;
  size_t dim_;
};

}  // namespace gradwell
