#include "param/spec.h"

#include <algorithm>
#include <limits>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/random.h"
#include "gradwell/hash.h"
#include "param/dtype.h"
#include "param/row_age.h"

namespace gradwell {
namespace {

void ValidateTable(const Spec& spec) {
  if (spec.dtype != DType::kFloat32 || spec.shape.size() != 1) {
    Fail("a table's rows must be float32 vectors");
  }
  if (spec.shape[0] < 1 || spec.shape[0] > static_cast<int64_t>(kMaxDim)) {
    Fail("a table's dim must be between 1 and {}, not {}", kMaxDim, spec.shape[0]);
  }
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (!(spec.init.std >= 0 && spec.init.std <= kLargest)) {
    Fail("Normal's std must be finite and not negative, not {}", spec.init.std);
  }
  if (!(-kLargest <= spec.init.low && spec.init.low <= spec.init.high &&
        spec.init.high <= kLargest)) {
    Fail("Uniform's low and high must be finite and in that order, not {} and {}", spec.init.low,
         spec.init.high);
  }
  TrainedStorageNamed(StorageName(spec.storage));
  constexpr double kMostDeviations = 9;  // That Normal ever draws.
  if (spec.storage == Storage::kFloat16 &&
      std::max({kMostDeviations * spec.init.std, -spec.init.low, spec.init.high}) >
          kLargestFloat16) {
    Fail("the initializer can give weights past {}, the largest float16 (use bfloat16)",
         kLargestFloat16);
  }
  if (spec.retention.min_count == 0) Fail("min_count must be at least 1");
  if (spec.retention.expire_after > RowAge::kMaxSteps)
    Fail("expire_after must be at most {}, not {}", RowAge::kMaxSteps, spec.retention.expire_after);
}

void ValidateTensor(const Spec& spec) {
  if (spec.storage != Storage::kFloat32) Fail("only a table has a storage");
  if (spec.shape.size() > kMaxRank) {
    Fail("a tensor has at most {} axes, not {}", kMaxRank, spec.shape.size());
  }
  const std::optional<uint64_t> elements = CountElements(spec.shape);
  if (!elements || *elements > kMaxTensorBytes / DTypeSize(spec.dtype)) {
    Fail("shape {} has a negative extent or takes more than 1 TiB", ShapeText(spec.shape));
  }
  if (!IsFloat(spec.dtype) && spec.rule.kind != RuleKind::kNone) {
    Fail("{} needs floating-point values, not {}; with no optimizer, a push adds to integers",
         RuleName(spec.rule.kind), DTypeName(spec.dtype));
  }
  if (spec.rule.kind == RuleKind::kRowwiseAdagrad && spec.shape.size() > 1 &&
      spec.shape.back() > static_cast<int64_t>(kMaxDim)) {
    Fail("RowwiseAdagrad takes rows of at most {} elements, not {}", kMaxDim, spec.shape.back());
  }
}

std::string RateText(const Schedule& lr) {
  const std::vector<Schedule::Point>& points = lr.points();
  if (points.size() == 1) return fmt::format("{:g}", points[0].rate);
  return fmt::format("[{:g}, then {:g} at step {}{}]", points.front().rate, points.back().rate,
                     points.back().step, lr.per_dataset() ? " of each dataset" : "");
}

}  // namespace

RowInit RowInit::From(const Initializer& initializer) {
  if (const auto* normal = std::get_if<Normal>(&initializer)) return {normal->std, normal->seed};
  if (const auto* uniform = std::get_if<Uniform>(&initializer))
    return {.seed = uniform->seed, .low = uniform->low, .high = uniform->high};
  return {};
}

Initializer RowInit::ToInitializer() const {
  if (is_uniform()) return Uniform{low, high, seed};
  if (std != 0) return Normal{std, seed};
  return Zeros{};
}

InitialRows::InitialRows(const RowInit& init, std::string_view table_name, Storage storage)
    : init_(init), seed_(Mix64(init.seed, Hash(table_name))), storage_(storage) {}

void InitialRows::Fill(uint64_t id, std::span<float> row) const {
  FillExactly(id, row);
  if (storage_ == Storage::kFloat32) return;
  const RowCodec codec(storage_, row.size());
  thread_local std::vector<std::byte> encoded;
  encoded.resize(codec.row_bytes());
  codec.Encode(row, encoded.data());
  codec.Decode(encoded.data(), row);
}

void InitialRows::FillExactly(uint64_t id, std::span<float> row) const {
  Random random(Mix64(seed_, id));
  if (init_.is_uniform()) {
    const double width = init_.high - init_.low;
    for (float& value : row) value = static_cast<float>(init_.low + random.Unit() * width);
    return;
  }
  if (init_.std == 0) return std::fill(row.begin(), row.end(), 0.0F);
  for (size_t i = 0; i < row.size(); i += 2) {
    const auto [first, second] = random.NormalPair();
    row[i] = static_cast<float>(first * init_.std);
    if (i + 1 < row.size()) row[i + 1] = static_cast<float>(second * init_.std);
  }
}

void Spec::Validate() const {
  if (name.empty() || name.size() > kMaxNameBytes) {
    Fail("a parameter's name takes 1 to {} bytes, not {}", kMaxNameBytes, name.size());
  }
  is_table ? ValidateTable(*this) : ValidateTensor(*this);
  rule.Validate();
}

void Spec::CheckFits(uint32_t shard_count) const {
  if (retention.max_rows != 0 && retention.max_rows < shard_count) {
    Fail("max_rows must be at least {}, one for each shard, not {}", shard_count,
         retention.max_rows);
  }
}

size_t Spec::record_size() const {
  const size_t dim = elements();
  return weights_size() + rule.StateSize(dim, dim) + (has_ages() ? RowAge::kFloats : 0);
}

size_t Spec::weights_size() const { return DivideUp(codec().row_bytes(), sizeof(float)); }

size_t Spec::elements() const { return CountElements(shape).value(); }

bool Spec::CanBecome(const Spec& other) const {
  // That one would cut the tensor into other blocks.
  const bool can_get_rule =
      !is_table && rule.kind == RuleKind::kNone && other.rule.kind != RuleKind::kRowwiseAdagrad;
  return name == other.name && is_table == other.is_table && dtype == other.dtype &&
         shape == other.shape && storage == other.storage &&
         (rule.kind == other.rule.kind || can_get_rule);
}

std::string Spec::Describe() const {
  if (is_table) {
    const std::string kind =
        storage == Storage::kFloat32 ? "" : fmt::format("{} ", StorageName(storage));
    return fmt::format("a {}table of dim {} with {}", kind, elements(), RuleName(rule.kind));
  }
  return fmt::format("a tensor of {}, shape {}, with {}", DTypeName(dtype), ShapeText(shape),
                     RuleName(rule.kind));
}

std::string Spec::DescribeChangeTo(const Spec& next) const {
  if (rule.kind != next.rule.kind)
    return fmt::format("the optimizer from none to {}", RuleName(next.rule.kind));
  std::vector<std::string> changes;
  const auto add = [&](std::string_view setting, const auto& from, const auto& to) {
    if (from != to) changes.push_back(fmt::format("{} from {} to {}", setting, from, to));
  };
  if (rule.lr != next.rule.lr)
    changes.push_back(fmt::format("lr from {} to {}", RateText(rule.lr), RateText(next.rule.lr)));
  const bool is_sgd = rule.kind == RuleKind::kSgd;
  add("lr_decay", rule.lr_decay, next.rule.lr_decay);
  add("weight_decay", rule.weight_decay, next.rule.weight_decay);
  add("clip_value", rule.clip_value, next.rule.clip_value);
  add(rule.kind == RuleKind::kFtrl ? "beta" : "eps", rule.eps, next.rule.eps);
  add(is_sgd ? "momentum" : "betas[0]", rule.decay1, next.rule.decay1);
  add(rule.kind == RuleKind::kAdadelta ? "rho" : "betas[1]", rule.decay2, next.rule.decay2);
  add("dampening", rule.dampening, next.rule.dampening);
  add("nesterov", rule.nesterov, next.rule.nesterov);
  add("initial_accumulator_value", rule.initial_accumulator, next.rule.initial_accumulator);
  add("l1", rule.l1, next.rule.l1);
  add("l2", rule.l2, next.rule.l2);
  add("min_count", retention.min_count, next.retention.min_count);
  add("expire_after", retention.expire_after, next.retention.expire_after);
  add("max_rows", retention.max_rows, next.retention.max_rows);
  return ListSome(changes);
}

ParameterKey KeyOf(std::string_view name) { return ParameterKey{Hash(name)}; }

}  // namespace gradwell
