#include "support/reference_optimizer.h"

#include <algorithm>
#include <cmath>

namespace gradwell {

ReferenceRow::ReferenceRow(Optimizer optimizer, std::vector<double> weights)
    : optimizer_(std::move(optimizer)),
      w_(std::move(weights)),
      first_(w_.size()),
      second_(w_.size()) {}

void ReferenceRow::TakeAsAssigned() {
  const auto* o = std::get_if<Ftrl>(&optimizer_);
  for (size_t i = 0; o != nullptr && i < w_.size(); ++i)
    second_[i] = -w_[i] * (o->beta / o->lr.At(0) + o->l2) - std::copysign(o->l1, w_[i]);
}

void ReferenceRow::Step(std::vector<double> gradient, uint64_t t) {
  g_ = std::move(gradient);
  std::visit(
      [&]<class O>(const O& o) {
        if constexpr (!std::is_same_v<O, NoOptimizer>) {
          for (double& g : g_)
            g = o.clip_value > 0 ? std::clamp(g, -o.clip_value, o.clip_value) : g;
          Apply(o, o.lr.At(t - 1), static_cast<double>(t));
        }
      },
      optimizer_);
}

void ReferenceRow::AddWeightDecay(double weight_decay) {
  for (size_t i = 0; i < w_.size(); ++i) g_[i] += weight_decay * w_[i];
}

void ReferenceRow::Apply(const SGD& o, double lr, double t) {
  AddWeightDecay(o.weight_decay);
  for (size_t i = 0; i < w_.size(); ++i) {
    double direction = g_[i];
    if (o.momentum != 0) {
      first_[i] = t == 1 ? g_[i] : o.momentum * first_[i] + (1 - o.dampening) * g_[i];
      direction = o.nesterov ? g_[i] + o.momentum * first_[i] : first_[i];
    }
    w_[i] -= lr * direction;
  }
}

void ReferenceRow::Apply(const Adagrad& o, double lr, double t) {
  AddWeightDecay(o.weight_decay);
  for (size_t i = 0; i < w_.size(); ++i) {
    first_[i] += g_[i] * g_[i];
    w_[i] -= lr / (1 + (t - 1) * o.lr_decay) * g_[i] /
             (std::sqrt(o.initial_accumulator_value + first_[i]) + o.eps);
  }
}

void ReferenceRow::Apply(const Adadelta& o, double lr, double /*t*/) {
  AddWeightDecay(o.weight_decay);
  for (size_t i = 0; i < w_.size(); ++i) {
    first_[i] = o.rho * first_[i] + (1 - o.rho) * g_[i] * g_[i];
    const double delta = std::sqrt((second_[i] + o.eps) / (first_[i] + o.eps)) * g_[i];
    second_[i] = o.rho * second_[i] + (1 - o.rho) * delta * delta;
    w_[i] -= lr * delta;
  }
}

void ReferenceRow::Apply(const Adam& o, double lr, double t) {
  AddWeightDecay(o.weight_decay);
  for (size_t i = 0; i < w_.size(); ++i) {
    first_[i] = o.betas[0] * first_[i] + (1 - o.betas[0]) * g_[i];
    second_[i] = o.betas[1] * second_[i] + (1 - o.betas[1]) * g_[i] * g_[i];
    const double mean = first_[i] / (1 - std::pow(o.betas[0], t));
    const double variance = second_[i] / (1 - std::pow(o.betas[1], t));
    w_[i] -= lr * mean / (std::sqrt(variance) + o.eps);
  }
}

void ReferenceRow::Apply(const AdamW& o, double lr, double t) {
  for (double& w : w_) w -= lr * o.weight_decay * w;
  Apply(Adam{.betas = o.betas, .eps = o.eps}, lr, t);
}

void ReferenceRow::Apply(const RowwiseAdagrad& o, double lr, double t) {
  AddWeightDecay(o.weight_decay);
  for (const double g : g_) first_[0] += g * g / static_cast<double>(g_.size());
  for (size_t i = 0; i < w_.size(); ++i) {
    w_[i] -= lr / (1 + (t - 1) * o.lr_decay) * g_[i] /
             (std::sqrt(o.initial_accumulator_value + first_[0]) + o.eps);
  }
}

// FTRL-Proximal in its usual form, with z and n, at a constant rate.
void ReferenceRow::Apply(const Ftrl& o, double lr, double /*t*/) {
  for (size_t i = 0; i < w_.size(); ++i) {
    double& n = first_[i];
    double& z = second_[i];
    const double sigma = (std::sqrt(n + g_[i] * g_[i]) - std::sqrt(n)) / lr;
    z += g_[i] - sigma * w_[i];
    n += g_[i] * g_[i];
    w_[i] = std::abs(z) <= o.l1
                ? 0
                : -(z - std::copysign(o.l1, z)) / ((o.beta + std::sqrt(n)) / lr + o.l2);
  }
}

std::vector<NamedOptimizer> EveryOptimizer() {
  const Schedule warm_up = {{0, 0.001}, {10, 0.05}, {40, 0.01}};
  return {
      {"Sgd", SGD{}},
      {"SgdMomentum", SGD{.lr = warm_up, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1}},
      {"SgdNesterov", SGD{.lr = 0.01, .momentum = 0.8, .nesterov = true, .clip_value = 0.5}},
      {"Adagrad", Adagrad{}},
      {"AdagradOptions", Adagrad{warm_up, 0.05, 0.1, 0.3, 1e-2, 0.7}},
      {"Adadelta", Adadelta{}},
      {"AdadeltaOptions", Adadelta{0.5, 0.7, 1e-3, 0.1, 0.7}},
      {"Adam", Adam{}},
      {"AdamOptions", Adam{warm_up, {0.7, 0.9}, 1e-2, 0.1, 0.7}},
      {"AdamW", AdamW{}},
      {"AdamWOptions", AdamW{warm_up, {0.7, 0.9}, 1e-2, 0.3, 0.7}},
      {"Rowwise", RowwiseAdagrad{}},
      {"RowwiseOptions", RowwiseAdagrad{warm_up, 0.05, 0.1, 0.3, 1e-2, 0.7}},
      {"Ftrl", Ftrl{}},
      {"FtrlOptions", Ftrl{0.3, 0.5, 0.8, 2, 0.7}},
  };
}

}  // namespace gradwell
