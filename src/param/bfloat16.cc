#include "param/bfloat16.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "param/bfloat16.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradwell::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's own conversion truncates, which would shrink every gradient a little.
template <class D>
size_t NarrowFrom(D d, std::span<const float> values, uint16_t* out, size_t i) {
  const hn::RebindToSigned<D> ints;
  const auto constant = [ints](int32_t value) { return hn::Set(ints, value); };
  constexpr int32_t kLargest = 0x7f7f0000;
  constexpr int32_t kInfinity = 0x7f800000;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto bits = hn::BitCast(ints, hn::LoadU(d, &values[i]));
    const auto magnitude = hn::And(bits, constant(0x7fffffff));
    const auto capped = hn::Min(magnitude, constant(kLargest));
    const auto odd = hn::And(hn::ShiftRight<16>(capped), constant(1));
    auto rounded = hn::Add(hn::Add(capped, odd), constant(0x7fff));
    rounded = hn::IfThenElse(hn::Eq(magnitude, constant(kInfinity)), magnitude, rounded);
    rounded = hn::IfThenElse(hn::Gt(magnitude, constant(kInfinity)), constant(0x7fc00000), rounded);
    const auto half = hn::ShiftRight<16>(hn::Or(rounded, hn::Xor(bits, magnitude)));
    const hn::Rebind<int16_t, D> shorts;
    hn::StoreU(hn::DemoteTo(shorts, half), shorts, reinterpret_cast<int16_t*>(out + i));
  }
  return i;
}

template <class D>
size_t WidenFrom(D d, std::span<const uint16_t> values, float* out, size_t i) {
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto halves = hn::LoadU(hn::Rebind<uint16_t, D>(), &values[i]);
    const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves));
    hn::StoreU(hn::BitCast(d, bits), d, out + i);
  }
  return i;
}

void NarrowAll(std::span<const float> values, uint16_t* out) {
  NarrowFrom(hn::CappedTag<float, 1>(), values, out,
             NarrowFrom(hn::ScalableTag<float>(), values, out, 0));
}

void WidenAll(std::span<const uint16_t> values, float* out) {
  WidenFrom(hn::CappedTag<float, 1>(), values, out,
            WidenFrom(hn::ScalableTag<float>(), values, out, 0));
}

}  // namespace
}  // namespace gradwell::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwell {

HWY_EXPORT(NarrowAll);
HWY_EXPORT(WidenAll);

void Narrow(std::span<const float> values, uint16_t* out) {
  HWY_DYNAMIC_DISPATCH(NarrowAll)(values, out);
}

void Widen(std::span<const uint16_t> values, float* out) {
  HWY_DYNAMIC_DISPATCH(WidenAll)(values, out);
}

}  // namespace gradwell
#endif
