#include "param/pooling.h"

#include <algorithm>
#include <type_traits>

#include "base/bytes.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "param/pooling.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradwell::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// What a mean divides the sum of the ids from `first` up to `end` by.
HWY_INLINE float DivisorOf(const Bags& bags, size_t first, size_t end) {
  size_t count = 0;
  for (size_t i = first; i < end; ++i) count += bags.rows[i] != bags.padding_row ? 1 : 0;
  return static_cast<float>(std::max<size_t>(count, 1));
}

// A table's columns lie far apart in a matrix of many tables, where the hardware would not look.
template <class T>
HWY_INLINE void PrefetchAhead(const Columns<T>& matrix, size_t bag, size_t bags, size_t column,
                              size_t width) {
  constexpr size_t kAhead = 16;
  const float* const start = matrix.first + std::min(bag + kAhead, bags - 1) * matrix.stride;
  for (size_t i = 0; i < width; i += kCacheLineBytes / sizeof(float))
    __builtin_prefetch(start + column + i, /*rw=*/std::is_const_v<T> ? 0 : 1);
}

// The stripe of the row that a later id has.
HWY_INLINE void PrefetchRow(const Bags& bags, size_t id, const float* stripe, size_t dim,
                            size_t width) {
  constexpr size_t kAhead = 32;
  const float* const row = stripe + bags.rows[std::min(id + kAhead, bags.rows.size() - 1)] * dim;
  __builtin_prefetch(row);
  if (width > kCacheLineBytes / sizeof(float)) __builtin_prefetch(row + width - 1);
}

template <bool kWeighted, class D>
HWY_INLINE hn::Vec<D> Weighted(D d, const Bags& bags, size_t id, hn::Vec<D> values) {
  return kWeighted ? hn::Mul(values, hn::Set(d, bags.weights[id])) : values;
}

template <class D>
HWY_INLINE void AddTo(D d, float* sums, hn::Vec<D> values) {
  hn::StoreU(hn::Add(hn::LoadU(d, sums), values), d, sums);
}

// Each of these two takes a stripe of kVectors vectors, which stay in registers through a bag.
// Its arguments are copies, which no store can alias.

struct Pooling {
  Columns<float> out;
  const float* table;

  template <size_t kVectors, bool kWeighted, class D>
  static void Run(D d, const Bags bags, const Pooling self, size_t column) {
    const size_t lanes = hn::Lanes(d);
    const size_t count = bags.bounds.size() - 1;
    for (size_t bag = 0; bag < count; ++bag) {
      PrefetchAhead(self.out, bag, count, column, kVectors * lanes);
      const size_t first = bags.bounds[bag];
      const size_t end = bags.bounds[bag + 1];
      auto a = hn::Zero(d);
      auto b = hn::Zero(d);
      for (size_t i = first; i < end; ++i) {
        PrefetchRow(bags, i, self.table + column, self.out.dim, kVectors * lanes);
        const float* const row = self.table + bags.rows[i] * self.out.dim + column;
        a = hn::Add(a, Weighted<kWeighted>(d, bags, i, hn::LoadU(d, row)));
        if (kVectors == 2)
          b = hn::Add(b, Weighted<kWeighted>(d, bags, i, hn::LoadU(d, row + lanes)));
      }
      if (bags.takes_mean) {
        const auto divisor = hn::Set(d, DivisorOf(bags, first, end));
        a = hn::Div(a, divisor);
        b = hn::Div(b, divisor);
      }
      float* const pooled = self.out.first + bag * self.out.stride + column;
      hn::StoreU(a, d, pooled);
      if (kVectors == 2) hn::StoreU(b, d, pooled + lanes);
    }
  }
};

struct Summing {
  Columns<const float> gradients;
  float* table;

  template <size_t kVectors, bool kWeighted, class D>
  static void Run(D d, const Bags bags, const Summing self, size_t column) {
    const size_t lanes = hn::Lanes(d);
    const size_t count = bags.bounds.size() - 1;
    for (size_t bag = 0; bag < count; ++bag) {
      PrefetchAhead(self.gradients, bag, count, column, kVectors * lanes);
      const size_t first = bags.bounds[bag];
      const size_t end = bags.bounds[bag + 1];
      const float* const gradient = self.gradients.first + bag * self.gradients.stride + column;
      auto a = hn::LoadU(d, gradient);
      auto b = hn::LoadU(d, gradient + (kVectors - 1) * lanes);
      if (bags.takes_mean) {
        const auto share = hn::Set(d, 1 / DivisorOf(bags, first, end));
        a = hn::Mul(a, share);
        b = hn::Mul(b, share);
      }
      for (size_t i = first; i < end; ++i) {
        PrefetchRow(bags, i, self.table + column, self.gradients.dim, kVectors * lanes);
        float* const row = self.table + bags.rows[i] * self.gradients.dim + column;
        AddTo(d, row, Weighted<kWeighted>(d, bags, i, a));
        if (kVectors == 2) AddTo(d, row + lanes, Weighted<kWeighted>(d, bags, i, b));
      }
    }
  }
};

// Takes whole stripes from the column on, and returns where it stopped.
template <size_t kVectors, class D, class Kernel>
size_t Stripes(D d, const Bags& bags, const Kernel& kernel, size_t column, size_t dim) {
  for (; column + kVectors * hn::Lanes(d) <= dim; column += kVectors * hn::Lanes(d)) {
    if (bags.weights.empty()) {
      Kernel::template Run<kVectors, false>(d, bags, kernel, column);
    } else {
      Kernel::template Run<kVectors, true>(d, bags, kernel, column);
    }
  }
  return column;
}

template <class Kernel>
void EachStripe(const Bags& bags, const Kernel& kernel, size_t dim) {
  size_t column = Stripes<2>(hn::ScalableTag<float>(), bags, kernel, 0, dim);
  column = Stripes<1>(hn::ScalableTag<float>(), bags, kernel, column, dim);
  column = Stripes<2>(hn::CappedTag<float, 4>(), bags, kernel, column, dim);
  column = Stripes<1>(hn::CappedTag<float, 4>(), bags, kernel, column, dim);
  Stripes<1>(hn::CappedTag<float, 1>(), bags, kernel, column, dim);
}

void PoolBags(const Bags& bags, const float* table, const Columns<float>& out) {
  EachStripe(bags, Pooling{out, table}, out.dim);
}

void SumBags(const Bags& bags, const Columns<const float>& gradients, float* table) {
  EachStripe(bags, Summing{gradients, table}, gradients.dim);
}

}  // namespace
}  // namespace gradwell::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwell {

HWY_EXPORT(PoolBags);
HWY_EXPORT(SumBags);

void Pool(const Bags& bags, const float* table, const Columns<float>& out) {
  HWY_DYNAMIC_DISPATCH(PoolBags)(bags, table, out);
}

void AddGradients(const Bags& bags, const Columns<const float>& gradients, float* table) {
  HWY_DYNAMIC_DISPATCH(SumBags)(bags, gradients, table);
}

}  // namespace gradwell
#endif
