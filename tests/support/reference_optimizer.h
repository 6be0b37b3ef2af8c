// The optimizers as their documentation states them, in plain double precision. It shares no code
// with the kernels, and is free to use libm.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gradwell/optimizer.h"

namespace gradwell {

// One row of weights, with its state.
class ReferenceRow {
 public:
  ReferenceRow(Optimizer optimizer, std::vector<double> weights);

  // As if its weights had been assigned, as a tensor's first are.
  void TakeAsAssigned();
  // `t` counts the parameter's updates from 1.
  void Step(std::vector<double> gradient, uint64_t t);

  const std::vector<double>& weights() const { return w_; }

 private:
  void Apply(const SGD& o, double lr, double t);
  void Apply(const Adagrad& o, double lr, double t);
  void Apply(const Adadelta& o, double lr, double t);
  void Apply(const Adam& o, double lr, double t);
  void Apply(const AdamW& o, double lr, double t);
  void Apply(const RowwiseAdagrad& o, double lr, double t);
  void Apply(const Ftrl& o, double lr, double t);
  void AddWeightDecay(double weight_decay);

  Optimizer optimizer_;
  std::vector<double> w_;
  std::vector<double> g_;
  std::vector<double> first_;
  std::vector<double> second_;
};

struct NamedOptimizer {
  std::string name;
  Optimizer optimizer;
};

// Every optimizer with its defaults, and again with each of its options in use.
std::vector<NamedOptimizer> EveryOptimizer();

}  // namespace gradwell
