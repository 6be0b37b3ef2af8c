#include "param/row_codec.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "param/bfloat16.h"
#include "param/kernels.h"

namespace gradwell {
namespace {

constexpr uint32_t kDroppedBits = 13;            // Of float32's fraction.
constexpr uint32_t kBiasDifference = 112 << 23;  // Between the two exponents.
constexpr uint32_t kFloat16NaN = 0x7e00;
constexpr int32_t kInfinityBits = 0x7f800000;
constexpr float kInt8Steps = 255;

uint16_t ToFloat16(float value) {
  const float magnitude = std::abs(value);
  // Floats near a half are as far apart as the subnormal float16s, so this addition rounds to one.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - kBiasDifference;
  const uint32_t normal = (bits + 0xfff + ((bits >> kDroppedBits) & 1)) >> kDroppedBits;
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
  const uint32_t finite = magnitude < 0x1p-14F ? subnormal : normal;
  return static_cast<uint16_t>(sign | (std::isnan(value) ? kFloat16NaN : finite));
}

// The upper bits are the better ones. Trained rows depend on this, so it never changes.
uint32_t DrawFor(uint64_t key, uint32_t column) {
  uint32_t bits = static_cast<uint32_t>(key) + column * 0x9e3779b9U;
  bits = (bits ^ (bits >> 16) ^ static_cast<uint32_t>(key >> 32)) * 0x7feb352dU;
  return (bits ^ (bits >> 15)) * 0x846ca68bU;
}

// Both add the draw to the bits that are then cut off. They have masks in place of branches, so
// that a loop of them is vectorised.
uint16_t ToFloat16AtRandom(float value, uint32_t draw) {
  constexpr int32_t kSmallestNormal = 0x38800000;
  const int32_t magnitude = std::bit_cast<int32_t>(value) & 0x7fffffff;
  const int32_t is_subnormal = magnitude < kSmallestNormal ? -1 : 0;
  const uint32_t is_nan = magnitude > kInfinityBits ? ~0U : 0U;
  const auto subnormal =
      static_cast<int32_t>(std::bit_cast<float>(magnitude & is_subnormal) * 0x1p37F);
  const auto exact = static_cast<uint32_t>(
      subnormal | ((magnitude - static_cast<int32_t>(kBiasDifference)) & ~is_subnormal));
  const uint32_t rounded = (exact + (draw >> (32 - kDroppedBits))) >> kDroppedBits;
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
  return static_cast<uint16_t>(((sign | rounded) & ~is_nan) | (kFloat16NaN & is_nan));
}

uint16_t ToBFloat16AtRandom(float value, uint32_t draw) {
  constexpr int32_t kLargest = 0x7f7f0000;
  const int32_t magnitude = std::bit_cast<int32_t>(value) & 0x7fffffff;
  const uint32_t is_last = magnitude >= kLargest ? ~0U : 0U;
  const uint32_t is_nan = magnitude > kInfinityBits ? ~0U : 0U;
  const uint32_t rounded = (std::bit_cast<uint32_t>(value) + ((draw >> 16) & ~is_last)) >> 16;
  return static_cast<uint16_t>((rounded & ~is_nan) | (0x7fc0 & is_nan));
}

template <auto Round>
void EncodeHalves(std::span<const float> row, uint64_t key, std::byte* __restrict out) {
  const auto dim = static_cast<int32_t>(row.size());
  for (int32_t i = 0; i < dim; ++i) {
    const uint16_t half = Round(row.data()[i], DrawFor(key, i));
    std::memcpy(out + i * sizeof half, &half, sizeof half);
  }
}

void EncodeInt8(std::span<const float> row, std::byte* out) {
  const auto [lowest, highest] = std::ranges::minmax(row);
  const float scale = (highest - lowest) / kInt8Steps;
  const float divisor = scale > 0 ? scale : 1;
  for (const float weight : row) {
    const float steps = std::min((weight - lowest) / divisor, kInt8Steps);
    // Floats near 2^23 are whole, so the addition leaves the nearest number in the low bits.
    *out++ = static_cast<std::byte>(std::bit_cast<uint32_t>(steps + 0x1p23F));
  }
  const std::array trailer = {scale, lowest};
  std::memcpy(out, trailer.data(), sizeof trailer);
}

void DecodeInt8(const std::byte* encoded, std::span<float> out) {
  std::array<float, 2> trailer{};
  std::memcpy(trailer.data(), encoded + out.size(), sizeof trailer);
  const auto [scale, offset] = trailer;
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = static_cast<float>(std::to_integer<uint8_t>(encoded[i])) * scale + offset;
}

}  // namespace

std::string_view StorageName(Storage storage) {
  constexpr std::array<std::string_view, 4> kNames = {"float32", "float16", "int8", "bfloat16"};
  return kNames.at(static_cast<size_t>(storage));
}

Storage TrainedStorageNamed(std::string_view name) {
  for (const Storage storage : {Storage::kFloat32, Storage::kFloat16, Storage::kBFloat16}) {
    if (name == StorageName(storage)) return storage;
  }
  Fail("a table's storage is float32, float16 or bfloat16, not {}", Quoted(name));
}

// It has masks in place of branches, so that a loop of it is vectorised.
float FromFloat16(uint16_t bits) {
  const int32_t magnitude = bits & 0x7fff;
  const uint32_t is_subnormal = magnitude < 0x400 ? ~0U : 0U;
  const uint32_t is_not_finite = magnitude >= 0x7c00 ? ~0U : 0U;
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t normal = (static_cast<uint32_t>(magnitude) << kDroppedBits) + kBiasDifference +
                          (kBiasDifference & is_not_finite);
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (subnormal & is_subnormal) |
                              (normal & ~is_subnormal));
}

RowCodec RowCodec::IfSmaller(Storage storage, size_t dim) {
  const RowCodec narrow(storage, dim);
  const RowCodec wide(Storage::kFloat32, dim);
  return narrow.row_bytes() + sizeof(float) <= wide.row_bytes() ? narrow : wide;
}

size_t RowCodec::row_bytes() const {
  if (storage_ == Storage::kInt8) return dim_ + kInt8TrailerBytes;
  return dim_ * (storage_ == Storage::kFloat32 ? sizeof(float) : sizeof(uint16_t));
}

bool RowCodec::CanHold(std::span<const float> row) const {
  return storage_ == Storage::kFloat32 ||
         AllWithin(row, storage_ == Storage::kFloat16 ? kLargestFloat16 : FLT_MAX / 4);
}

void RowCodec::Encode(std::span<const float> row, std::byte* out) const {
  if (storage_ == Storage::kInt8) return EncodeInt8(row, out);
  if (storage_ == Storage::kBFloat16) return Narrow(row, reinterpret_cast<uint16_t*>(out));
  if (storage_ == Storage::kFloat32) {
    std::memcpy(out, row.data(), row.size_bytes());
    return;
  }
  for (size_t i = 0; i < row.size(); ++i) {
    const uint16_t half = ToFloat16(row[i]);
    std::memcpy(out + i * sizeof half, &half, sizeof half);
  }
}

void RowCodec::Decode(const std::byte* encoded, std::span<float> out) const {
  if (storage_ == Storage::kInt8) return DecodeInt8(encoded, out);
  if (storage_ == Storage::kBFloat16)
    return Widen({reinterpret_cast<const uint16_t*>(encoded), out.size()}, out.data());
  if (storage_ == Storage::kFloat32) {
    std::memcpy(out.data(), encoded, out.size_bytes());
    return;
  }
  for (size_t i = 0; i < out.size(); ++i) {
    uint16_t half = 0;
    std::memcpy(&half, encoded + i * sizeof half, sizeof half);
    out[i] = FromFloat16(half);
  }
}

size_t RowCodec::Clamp(std::span<float> row) const {
  if (storage_ != Storage::kFloat16 || CanHold(row)) return 0;
  size_t count = 0;
  for (float& weight : row) {
    if (!(std::abs(weight) > kLargestFloat16)) continue;
    weight = std::copysign(kLargestFloat16, weight);
    ++count;
  }
  return count;
}

void RowCodec::EncodeAtRandom(std::span<const float> row, uint64_t key, std::byte* out) const {
  storage_ == Storage::kFloat16 ? EncodeHalves<ToFloat16AtRandom>(row, key, out)
                                : EncodeHalves<ToBFloat16AtRandom>(row, key, out);
}

}  // namespace gradwell
