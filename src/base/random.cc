#include "base/random.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

namespace gradwell {
namespace {

// The natural logarithm of a positive normal number, to about 1e-11. libm's last bit differs
// between versions and CPUs; this uses only operations that IEEE 754 defines exactly.
double PortableLog(double x) {
  // x = m * 2^e with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh((m - 1) / (m + 1)).
  const auto bits = std::bit_cast<int64_t>(x);
  const int64_t e = (bits - std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)) >> 52;
  const auto m = std::bit_cast<double>(bits - e * (int64_t{1} << 52));
  const double t = (m - 1) / (m + 1);
  constexpr std::array kSeries = {1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0};
  double sum = 0;
  for (const double coefficient : kSeries) sum = sum * (t * t) + coefficient;
  return 2 * t * sum + static_cast<double>(e) * std::numbers::ln2;
}

}  // namespace

// Marsaglia's polar method.
std::pair<double, double> Random::NormalPair() {
  for (;;) {
    const double u = 2 * Unit() - 1;
    const double v = 2 * Unit() - 1;
    const double s = u * u + v * v;
    if (s >= 1 || s == 0) continue;
    const double scale = std::sqrt(-2 * PortableLog(s) / s);
    return {u * scale, v * scale};
  }
}

}  // namespace gradwell
