#include "param/rule.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/fail.h"

namespace gradwell {
namespace {

template <class T, class... Any>
concept OneOf = (std::is_same_v<T, Any> || ...);

Rule SettingsOf(const SGD& sgd) {
  return {.weight_decay = sgd.weight_decay,
          .decay1 = sgd.momentum,
          .dampening = sgd.dampening,
          .nesterov = sgd.nesterov};
}

Rule SettingsOf(const OneOf<Adagrad, RowwiseAdagrad> auto& adagrad) {
  return {.lr_decay = adagrad.lr_decay,
          .weight_decay = adagrad.weight_decay,
          .eps = adagrad.eps,
          .initial_accumulator = adagrad.initial_accumulator_value};
}

Rule SettingsOf(const Adadelta& adadelta) {
  return {.weight_decay = adadelta.weight_decay, .eps = adadelta.eps, .decay2 = adadelta.rho};
}

Rule SettingsOf(const OneOf<Adam, AdamW> auto& adam) {
  return {.weight_decay = adam.weight_decay,
          .eps = adam.eps,
          .decay1 = adam.betas[0],
          .decay2 = adam.betas[1]};
}

Rule SettingsOf(const Ftrl& ftrl) { return {.eps = ftrl.beta, .l1 = ftrl.l1, .l2 = ftrl.l2}; }

bool IsAdam(RuleKind kind) { return kind == RuleKind::kAdam || kind == RuleKind::kAdamW; }

// std::pow's last bit depends on the C library; repeated squaring's does not.
double Power(double base, uint64_t exponent) {
  double result = 1;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 == 1) result *= base;
    base *= base;
  }
  return result;
}

}  // namespace

std::string_view RuleName(RuleKind kind) {
  constexpr std::array kNames = {"no optimizer", "SGD",   "Adagrad",        "Adadelta",
                                 "Adam",         "AdamW", "RowwiseAdagrad", "Ftrl"};
  static_assert(kNames.size() == kRuleKindCount);
  return kNames.at(static_cast<size_t>(kind));
}

Rule Rule::From(const Optimizer& optimizer) {
  return std::visit(
      [&]<class Settings>(const Settings& settings) {
        Rule rule;
        if constexpr (!std::is_same_v<Settings, NoOptimizer>) {
          rule = SettingsOf(settings);
          rule.kind = static_cast<RuleKind>(optimizer.index());
          rule.lr = settings.lr;
          rule.clip_value = settings.clip_value;
        }
        return rule;
      },
      optimizer);
}

void Rule::Validate() const {
  const auto require = [&](bool holds, std::string_view name, std::string_view range,
                           double value) {
    if (!holds) Fail("{}'s {} must be {}, not {}", RuleName(kind), name, range, value);
  };
  const auto not_negative = [&](std::string_view name, double value) {
    require(value >= 0 && value <= std::numeric_limits<float>::max(), name,
            "finite and not negative", value);
  };
  for (const Schedule::Point& point : lr.points()) not_negative("lr", point.rate);
  not_negative("lr_decay", lr_decay);
  not_negative("weight_decay", weight_decay);
  not_negative("clip_value", clip_value);
  not_negative(kind == RuleKind::kFtrl ? "beta" : "eps", eps);
  not_negative("dampening", dampening);
  not_negative("initial_accumulator_value", initial_accumulator);
  not_negative("l1", l1);
  not_negative("l2", l2);
  if (IsAdam(kind)) {
    for (const double beta : {decay1, decay2}) {
      require(beta >= 0 && beta < 1, "betas", "at least 0 and below 1", beta);
    }
  } else {
    not_negative("momentum", decay1);
    require(decay2 >= 0 && decay2 <= 1, "rho", "between 0 and 1", decay2);
  }
  if (nesterov && (decay1 == 0 || dampening != 0)) {
    Fail("SGD's nesterov needs a positive momentum and no dampening");
  }
}

size_t Rule::StateSize(size_t weights, size_t row_width) const {
  switch (kind) {
    case RuleKind::kNone: return 0;
    case RuleKind::kSgd: return decay1 == 0 ? 0 : weights;
    case RuleKind::kAdagrad: return weights;
    case RuleKind::kRowwiseAdagrad: return weights / row_width;
    default: return 2 * weights;
  }
}

uint64_t DatasetSteps::PositionIn(const Schedule& lr, uint64_t completed) const {
  if (!lr.per_dataset()) return completed;
  if (!share || !(*share >= 0 && *share < 1)) return taken.value_or(completed);
  return static_cast<uint64_t>(*share * static_cast<double>(lr.points().back().step));
}

template <class T>
Step<T>::Step(const Rule& rule, uint64_t completed, DatasetSteps dataset_steps)
    : kind(rule.kind),
      nesterov(rule.nesterov),
      weight_decay(static_cast<T>(rule.weight_decay)),
      clip_value(static_cast<T>(rule.clip_value)),
      eps(static_cast<T>(rule.eps)),
      decay1(static_cast<T>(rule.decay1)),
      gain1(static_cast<T>(1 - rule.decay1)),
      decay2(static_cast<T>(rule.decay2)),
      gain2(static_cast<T>(1 - rule.decay2)) {
  const uint64_t position = dataset_steps.PositionIn(rule.lr, completed);
  double lr = rule.lr.At(position) / (1 + static_cast<double>(completed) * rule.lr_decay);
  l1 = static_cast<T>(rule.l1 * lr);
  l2 = static_cast<T>(rule.l2 * lr);
  // Momentum starts as the first gradient itself, undamped.
  if (kind == RuleKind::kSgd) gain1 = static_cast<T>(completed == 0 ? 1 : 1 - rule.dampening);
  if (kind == RuleKind::kAdamW) {
    shrink = static_cast<T>(1 - lr * rule.weight_decay);
    weight_decay = 0;
  }
  if (IsAdam(kind)) {
    lr /= 1 - Power(rule.decay1, completed + 1);
    correction2 = static_cast<T>(std::sqrt(1 - Power(rule.decay2, completed + 1)));
  }
  rate = static_cast<T>(lr);
}

template struct Step<float>;
template struct Step<double>;

}  // namespace gradwell
