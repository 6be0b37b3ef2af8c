#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "gradwell/optimizer.h"

namespace gradwell {

// In the order of the Optimizer variant. The numbers are stored and sent, so they never change.
enum class RuleKind { kNone, kSgd, kAdagrad, kAdadelta, kAdam, kAdamW, kRowwiseAdagrad, kFtrl };
constexpr int kRuleKindCount = std::variant_size_v<Optimizer>;

// The optimizer's public name.
std::string_view RuleName(RuleKind kind);

// Any Optimizer as one flat record. Settings that its kind does not have are zero.
struct Rule {
  RuleKind kind = RuleKind::kNone;
  Schedule lr = 0.0;
  double lr_decay = 0;
  double weight_decay = 0;
  double clip_value = 0;
  double eps = 0;     // FTRL's beta, too.
  double decay1 = 0;  // SGD's momentum, Adam's first beta.
  double decay2 = 0;  // Adadelta's rho, Adam's second beta.
  double dampening = 0;
  bool nesterov = false;
  double initial_accumulator = 0;
  double l1 = 0;
  double l2 = 0;

  static Rule From(const Optimizer& optimizer);

  // Throws InvalidArgument for a setting that is out of range.
  void Validate() const;

  // How many values of state accompany `weights` weights that form rows of `row_width`.
  size_t StateSize(size_t weights, size_t row_width) const;

  bool operator==(const Rule&) const = default;
};

// How far the current dataset has got, if there has been one.
struct DatasetSteps {
  std::optional<uint64_t> taken;
  // For a batch that comes back, when the schedule may be another day's: its place, from 0 to 1.
  std::optional<double> share;

  // For a parameter that has taken `completed` in all.
  uint64_t PositionIn(const Schedule& lr, uint64_t completed) const;
};

// A rule at one point of training. The rule must outlive it.
struct RuleAt {
  RuleAt(const Rule& settings, DatasetSteps steps = {}) : rule(&settings), dataset_steps(steps) {}

  const Rule* rule;
  DatasetSteps dataset_steps;
};

// The coefficients of one update: everything that does not vary from element to element.
template <class T>
struct Step {
  // For the update that follows `completed` others.
  Step(const Rule& rule, uint64_t completed, DatasetSteps dataset_steps = {});
  Step(const RuleAt& at, uint64_t completed) : Step(*at.rule, completed, at.dataset_steps) {}

  RuleKind kind;
  bool nesterov;
  T rate;          // With Adagrad's decay or Adam's first bias correction folded in.
  T weight_decay;  // Added to the gradient.
  T shrink = 1;    // AdamW's factor on the weights.
  T clip_value;
  T eps;
  T decay1;  // A moving average is decay * itself + gain * the new value.
  T gain1;
  T decay2;
  T gain2;
  T correction2 = 1;  // The square root of Adam's second bias correction.
  T l1;               // Both multiplied by the rate.
  T l2;
};

}  // namespace gradwell
