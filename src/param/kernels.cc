#include "param/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/check.h"
#include "base/prefetch.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "param/kernels.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradwell::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
HWY_INLINE void PrefetchAhead(const Records<T>& records, T* const& start) {
  if (records.prefetched_size != 0)
    PrefetchRecord((&start)[kRecordsAhead], records.prefetched_size);
}

// Where one vector's worth of a record lies.
template <class T>
struct Cells {
  const T* gradient;
  T* weight;
  T* first;  // The rule's state, for the rules that have it.
  T* second;
};

// The gradient after clipping and weight decay.
template <class D, class T>
HWY_INLINE hn::Vec<D> Gradient(D d, const Step<T>& step, const T* gradient, hn::Vec<D> weight) {
  auto g = hn::LoadU(d, gradient);
  if (step.clip_value > 0) {
    // Min and Max treat NaN differently on each instruction set; comparisons do not.
    const auto high = hn::Set(d, step.clip_value);
    g = hn::IfThenElse(hn::Gt(g, high), high, g);
    g = hn::IfThenElse(hn::Lt(g, hn::Neg(high)), hn::Neg(high), g);
  }
  if (step.weight_decay != 0) g = hn::Add(g, hn::Mul(hn::Set(d, step.weight_decay), weight));
  return g;
}

// Stores and returns decay * *average + gain * value.
template <class D, class T>
HWY_INLINE hn::Vec<D> Blend(D d, T* average, T decay, T gain, hn::Vec<D> value) {
  const auto blended =
      hn::Add(hn::Mul(hn::Set(d, decay), hn::LoadU(d, average)), hn::Mul(hn::Set(d, gain), value));
  hn::StoreU(blended, d, average);
  return blended;
}

template <class D, class T>
HWY_INLINE hn::Vec<D> Descend(D d, const Step<T>& step, hn::Vec<D> w, hn::Vec<D> direction) {
  return hn::Sub(w, hn::Mul(hn::Set(d, step.rate), direction));
}

// Each formula updates the state and returns the new weights.

struct SgdFormula {
  template <class D, class T, class V>
  static HWY_INLINE V Apply(D d, const Step<T>& step, Cells<T> cells, V w, V g) {
    if (step.decay1 == 0) return Descend(d, step, w, g);
    const V velocity = Blend(d, cells.first, step.decay1, step.gain1, g);
    if (!step.nesterov) return Descend(d, step, w, velocity);
    return Descend(d, step, w, hn::Add(g, hn::Mul(hn::Set(d, step.decay1), velocity)));
  }
};

struct AdagradFormula {
  template <class D, class T, class V>
  static HWY_INLINE V Apply(D d, const Step<T>& step, Cells<T> cells, V w, V g) {
    const V sum = hn::Add(hn::LoadU(d, cells.first), hn::Mul(g, g));
    hn::StoreU(sum, d, cells.first);
    return Descend(d, step, w, hn::Div(g, hn::Add(hn::Sqrt(sum), hn::Set(d, step.eps))));
  }
};

struct AdadeltaFormula {
  template <class D, class T, class V>
  static HWY_INLINE V Apply(D d, const Step<T>& step, Cells<T> cells, V w, V g) {
    const V eps = hn::Set(d, step.eps);
    const V squares = Blend(d, cells.first, step.decay2, step.gain2, hn::Mul(g, g));
    const V ratio = hn::Div(hn::Sqrt(hn::Add(hn::LoadU(d, cells.second), eps)),
                            hn::Sqrt(hn::Add(squares, eps)));
    const V delta = hn::Mul(ratio, g);
    Blend(d, cells.second, step.decay2, step.gain2, hn::Mul(delta, delta));
    return Descend(d, step, w, delta);
  }
};

struct AdamFormula {
  template <class D, class T, class V>
  static HWY_INLINE V Apply(D d, const Step<T>& step, Cells<T> cells, V w, V g) {
    const V mean = Blend(d, cells.first, step.decay1, step.gain1, g);
    const V squares = Blend(d, cells.second, step.decay2, step.gain2, hn::Mul(g, g));
    const V scale =
        hn::Add(hn::Div(hn::Sqrt(squares), hn::Set(d, step.correction2)), hn::Set(d, step.eps));
    return Descend(d, step, hn::Mul(w, hn::Set(d, step.shrink)), hn::Div(mean, scale));
  }
};

// The paper's z is kept multiplied by the rate, so that nothing is divided by a rate of zero.
struct FtrlFormula {
  template <class D, class T, class V>
  static HWY_INLINE V Apply(D d, const Step<T>& step, Cells<T> cells, V w, V g) {
    const V old_squares = hn::LoadU(d, cells.first);
    const V squares = hn::Add(old_squares, hn::Mul(g, g));
    const V root = hn::Sqrt(squares);
    const V growth = hn::Sub(root, hn::Sqrt(old_squares));
    const V z = hn::Add(hn::LoadU(d, cells.second),
                        hn::Sub(hn::Mul(hn::Set(d, step.rate), g), hn::Mul(growth, w)));
    hn::StoreU(squares, d, cells.first);
    hn::StoreU(z, d, cells.second);
    const V l1 = hn::Set(d, step.l1);
    const V scale = hn::Add(root, hn::Set(d, step.eps + step.l2));
    return hn::IfThenZeroElse(hn::Le(hn::Abs(z), l1),
                              hn::Div(hn::Sub(hn::CopySign(l1, z), z), scale));
  }
};

// Updates whole vectors of d from element i on, and returns where it stopped.
template <class Formula, bool kPlain, class D, class T>
HWY_INLINE size_t Sweep(D d, const Step<T>& step, T* record, const T* gradients, size_t size,
                        size_t i) {
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    const Cells<T> cells = {gradients + i, record + i, record + size + i, record + 2 * size + i};
    const auto w = hn::LoadU(d, cells.weight);
    const auto g = kPlain ? hn::LoadU(d, cells.gradient) : Gradient(d, step, cells.gradient, w);
    hn::StoreU(Formula::Apply(d, step, cells, w, g), d, cells.weight);
  }
  return i;
}

// Takes copies, which no store can alias, so that the coefficients stay in registers.
template <class Formula, class T>
void ApplyFormula(const Step<T> step, const Records<T> records) {
  const hn::ScalableTag<T> d;
  const T* gradients = records.gradients;
  const size_t size = records.weights;
  // The usual case gets a loop with no remainders and no tests of options.
  if (size % hn::Lanes(d) == 0 && step.clip_value == 0 && step.weight_decay == 0) {
    for (T* const& record : records.starts) {
      PrefetchAhead(records, record);
      gradients += Sweep<Formula, true>(d, step, record, gradients, size, 0);
    }
    return;
  }
  for (T* const& record : records.starts) {
    PrefetchAhead(records, record);
    size_t i = Sweep<Formula, false>(d, step, record, gradients, size, 0);
    i = Sweep<Formula, false>(hn::CappedTag<T, 16 / sizeof(T)>(), step, record, gradients, size, i);
    Sweep<Formula, false>(hn::CappedTag<T, 1>(), step, record, gradients, size, i);
    gradients += size;
  }
}

template <class D, class T>
HWY_INLINE size_t SweepRow(D d, const Step<T>& step, T scale, T* row, const T* gradients,
                           size_t width, size_t i) {
  for (; i + hn::Lanes(d) <= width; i += hn::Lanes(d)) {
    const auto w = hn::LoadU(d, row + i);
    const auto g = Gradient(d, step, gradients + i, w);
    hn::StoreU(Descend(d, step, w, hn::Div(g, hn::Set(d, scale))), d, row + i);
  }
  return i;
}

// Returns what the row's gradients are divided by.
template <class T>
HWY_INLINE T Accumulate(const Step<T>& step, T squares, size_t width, T& accumulator) {
  accumulator += squares / static_cast<T>(width);
  return std::sqrt(accumulator) + step.eps;
}

template <class T>
HWY_INLINE void StepRow(const Step<T>& step, T scale, T* row, const T* gradients, size_t width) {
  size_t i = SweepRow(hn::ScalableTag<T>(), step, scale, row, gradients, width, 0);
  i = SweepRow(hn::CappedTag<T, 16 / sizeof(T)>(), step, scale, row, gradients, width, i);
  SweepRow(hn::CappedTag<T, 1>(), step, scale, row, gradients, width, i);
}

constexpr size_t kRowsAtOnce = 4;

// Sums the squares of the rows' first columns, and returns how many columns it took.
template <class T>
HWY_INLINE size_t SumSquares(const std::array<const T*, kRowsAtOnce>& /*rows*/, size_t /*width*/,
                             std::array<T, kRowsAtOnce>& /*sums*/) {
  return 0;
}

#if HWY_TARGET != HWY_SCALAR
// A sum along a vector would have an order that depends on the vector's width. So this transposes
// four columns at a time, and each lane adds one row's squares from left to right.
HWY_INLINE size_t SumSquares(const std::array<const float*, kRowsAtOnce>& rows, size_t width,
                             std::array<float, kRowsAtOnce>& sums) {
  const hn::FixedTag<float, kRowsAtOnce> d;
  auto total = hn::Zero(d);
  size_t column = 0;
  for (; column + kRowsAtOnce <= width; column += kRowsAtOnce) {
    const auto r0 = hn::LoadU(d, rows[0] + column);
    const auto r1 = hn::LoadU(d, rows[1] + column);
    const auto r2 = hn::LoadU(d, rows[2] + column);
    const auto r3 = hn::LoadU(d, rows[3] + column);
    const auto left02 = hn::InterleaveLower(d, r0, r2);
    const auto left13 = hn::InterleaveLower(d, r1, r3);
    const auto right02 = hn::InterleaveUpper(d, r0, r2);
    const auto right13 = hn::InterleaveUpper(d, r1, r3);
    const auto c0 = hn::InterleaveLower(d, left02, left13);
    const auto c1 = hn::InterleaveUpper(d, left02, left13);
    const auto c2 = hn::InterleaveLower(d, right02, right13);
    const auto c3 = hn::InterleaveUpper(d, right02, right13);
    total = hn::Add(hn::Add(total, hn::Mul(c0, c0)), hn::Mul(c1, c1));
    total = hn::Add(hn::Add(total, hn::Mul(c2, c2)), hn::Mul(c3, c3));
  }
  hn::StoreU(total, d, sums.data());
  return column;
}
#endif

// The usual case: a table's rows, with plain gradients.
template <class T>
void ApplyRowwiseAdagradToTable(const Step<T> step, const Records<T> records) {
  const size_t width = records.weights;
  for (size_t first = 0; first < records.starts.size(); first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, records.starts.size() - first);
    T* const* const starts = &records.starts[first];
    std::array<const T*, kRowsAtOnce> gradients{};
    for (size_t row = 0; row < kRowsAtOnce; ++row)
      gradients[row] = records.gradients + (first + std::min(row, count - 1)) * width;
    std::array<T, kRowsAtOnce> squares{};
    const size_t summed = SumSquares(gradients, width, squares);
    for (size_t row = 0; row < count; ++row) {
      PrefetchAhead(records, starts[row]);
      T sum = squares[row];
      for (size_t i = summed; i < width; ++i) sum += gradients[row][i] * gradients[row][i];
      const T scale = Accumulate(step, sum, width, starts[row][width]);
      StepRow(step, scale, starts[row], gradients[row], width);
    }
  }
}

template <class T>
void ApplyRowwiseAdagrad(const Step<T> step, const Records<T> records) {
  const hn::CappedTag<T, 1> one;
  if (records.row_width == records.weights && step.clip_value == 0 && step.weight_decay == 0)
    return ApplyRowwiseAdagradToTable(step, records);
  const T* gradients = records.gradients;
  const size_t width = records.row_width;
  for (T* const& record : records.starts) {
    PrefetchAhead(records, record);
    T* accumulator = record + records.weights;
    for (T* row = record; row < record + records.weights; row += width) {
      T squares = 0;
      for (size_t i = 0; i < width; ++i) {
        const T g = hn::GetLane(Gradient(one, step, gradients + i, hn::LoadU(one, row + i)));
        squares += g * g;
      }
      StepRow(step, Accumulate(step, squares, width, *accumulator++), row, gradients, width);
      gradients += width;
    }
  }
}

template <class T>
void Apply(const Step<T>& step, const Records<T>& records) {
  GRADWELL_CHECK(step.kind != RuleKind::kNone);
  switch (step.kind) {
    case RuleKind::kNone: return;
    case RuleKind::kSgd: return ApplyFormula<SgdFormula>(step, records);
    case RuleKind::kAdagrad: return ApplyFormula<AdagradFormula>(step, records);
    case RuleKind::kAdadelta: return ApplyFormula<AdadeltaFormula>(step, records);
    case RuleKind::kAdam:
    case RuleKind::kAdamW: return ApplyFormula<AdamFormula>(step, records);
    case RuleKind::kRowwiseAdagrad: return ApplyRowwiseAdagrad(step, records);
    case RuleKind::kFtrl: return ApplyFormula<FtrlFormula>(step, records);
  }
}

template <class T>
bool Within(std::span<const T> values, T limit) {
  const hn::ScalableTag<T> d;
  auto good = hn::FirstN(d, hn::Lanes(d));
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    good = hn::And(good, hn::Le(hn::Abs(hn::LoadU(d, &values[i])), hn::Set(d, limit)));
  }
  bool within = hn::AllTrue(d, good);
  for (; i < values.size(); ++i) within = within && std::abs(values[i]) <= limit;
  return within;
}

// Highway exports functions, not templates.
void ApplyF32(const Step<float>& step, const Records<float>& records) { Apply(step, records); }
void ApplyF64(const Step<double>& step, const Records<double>& records) { Apply(step, records); }
bool WithinF32(std::span<const float> values, float limit) { return Within(values, limit); }
bool WithinF64(std::span<const double> values, double limit) { return Within(values, limit); }

}  // namespace
}  // namespace gradwell::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwell {

HWY_EXPORT(ApplyF32);
HWY_EXPORT(ApplyF64);
HWY_EXPORT(WithinF32);
HWY_EXPORT(WithinF64);

void ApplyStep(const Step<float>& step, const Records<float>& records) {
  HWY_DYNAMIC_DISPATCH(ApplyF32)(step, records);
}

void ApplyStep(const Step<double>& step, const Records<double>& records) {
  HWY_DYNAMIC_DISPATCH(ApplyF64)(step, records);
}

bool AllWithin(std::span<const float> values, float limit) {
  return HWY_DYNAMIC_DISPATCH(WithinF32)(values, limit);
}

bool AllWithin(std::span<const double> values, double limit) {
  return HWY_DYNAMIC_DISPATCH(WithinF64)(values, limit);
}

}  // namespace gradwell
#endif
