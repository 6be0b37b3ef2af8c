#include "client/settings.h"
#include "param/row_codec.h"

#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "base/environment.h"
#include "base/fail.h"
#include "base/pacing.h"
#include "base/parse.h"
#include "param/rule.h"

namespace gradwell {
namespace {

template <class T>
bool Parse(std::string_view text, T& out) {
  const std::optional<T> number = ParseWhole<T>(text);
  out = number.value_or(out);
  return number.has_value();
}

bool Parse(std::string_view text, bool& out) {
  out = text == "true" || text == "1";
  return out || text == "false" || text == "0";
}

bool Parse(std::string_view text, std::string& out) {
  out = text;
  return true;
}

bool Parse(std::string_view text, Schedule& out) {
  out = ReadSchedule(text);
  return true;
}

bool Parse(std::string_view text, Consistency& out) {
  out = ConsistencyNamed(text);
  return true;
}

bool Parse(std::string_view text, Transport& out) {
  out = text == "tcp" ? Transport::kTcp : Transport::kAuto;
  return text == "tcp" || text == "auto";
}

bool Parse(std::string_view text, WireType& out) {
  out = text == "bfloat16" ? WireType::kBFloat16 : WireType::kFloat32;
  return text == "bfloat16" || text == "float32";
}

template <class T>
bool Parse(std::string_view text, std::optional<T>& out) {
  return Parse(text, out.emplace());
}

template <class T>
void ReadVariable(const char* name, const char* choices, T& out) {
  const std::string value = Variable(name);
  if (out == T{} && !value.empty() && !Parse(value, out))
    Fail("{} must be {}, not {}", name, choices, Quoted(value));
}

class SettingReader {
 public:
  explicit SettingReader(const SettingList& settings) {
    for (const std::string& setting : settings) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) Fail("the setting {} is not NAME=VALUE", Quoted(setting));
      const std::string name = setting.substr(0, equals);
      if (!unread_.emplace(name, setting.substr(equals + 1)).second) {
        Fail("the setting {} is given twice", Quoted(name));
      }
    }
  }

  // Leaves `out` as it is if the setting was not given.
  template <class T>
  void Read(const std::string& name, T& out) {
    known_.push_back(name);
    const auto given = unread_.extract(name);
    if (given && !Parse(given.mapped(), out)) Fail("{} cannot be {}", name, Quoted(given.mapped()));
  }

  void RefuseOthers(std::string_view owner) const {
    if (unread_.empty()) return;
    Fail("{} has no setting {}; it has {}", owner, Quoted(unread_.begin()->first),
         ListSome(known_));
  }

 private:
  std::map<std::string, std::string> unread_;
  std::vector<std::string> known_;
};

template <size_t kIndex = 1>
Optimizer OptimizerNamed(std::string_view name) {
  if constexpr (kIndex == kRuleKindCount) {
    Fail("there is no optimizer {}", Quoted(name));
  } else {
    if (RuleName(static_cast<RuleKind>(kIndex)) != name) return OptimizerNamed<kIndex + 1>(name);
    return Optimizer(std::in_place_index<kIndex>);
  }
}

template <class Kind>
void ReadFields(SettingReader& reader, Kind& optimizer) {
#define GRADWELL_READ(field) \
  if constexpr (requires { optimizer.field; }) reader.Read(#field, optimizer.field)
  GRADWELL_READ(lr);
  GRADWELL_READ(momentum);
  GRADWELL_READ(dampening);
  GRADWELL_READ(nesterov);
  GRADWELL_READ(lr_decay);
  GRADWELL_READ(initial_accumulator_value);
  GRADWELL_READ(rho);
  GRADWELL_READ(eps);
  GRADWELL_READ(weight_decay);
  GRADWELL_READ(beta);
  GRADWELL_READ(l1);
  GRADWELL_READ(l2);
  GRADWELL_READ(clip_value);
#undef GRADWELL_READ
  if constexpr (requires { optimizer.betas; }) {
    reader.Read("beta1", optimizer.betas[0]);
    reader.Read("beta2", optimizer.betas[1]);
  }
}

}  // namespace

ClientOptions ReadClientOptions(const SettingList& settings) {
  SettingReader reader(settings);
  ClientOptions options;
  double seconds = options.timeout.value().count();
  reader.Read("timeout", seconds);
  options.timeout.emplace(seconds);
  if (seconds == INFINITY) options.timeout.reset();
  reader.Read("check_finite", options.check_finite);
  reader.Read("token", options.token);
  reader.Read("transport", options.transport);
  reader.Read("wire", options.wire);
  reader.RefuseOthers("a client");
  return options;
}

ClientOptions WithEnvironment(ClientOptions options) {
  ReadVariable("GRADWELL_TRANSPORT", "auto or tcp", options.transport);
  ReadVariable("GRADWELL_WIRE", "float32 or bfloat16", options.wire);
  return options;
}

DatasetOptions ReadDatasetOptions(const SettingList& settings) {
  SettingReader reader(settings);
  DatasetOptions options;
  reader.Read("batch_size", options.batch_size);
  reader.Read("passes", options.passes);
  reader.Read("shuffle", options.shuffle);
  reader.Read("seed", options.seed);
  reader.Read("drop_last", options.drop_last);
  reader.Read("batches_per_task", options.batches_per_task);
  reader.Read("format", options.format);
  reader.Read("separator", options.separator);
  reader.Read("header", options.header);
  reader.Read("encoding", options.encoding);
  reader.Read("decimal", options.decimal);
  reader.Read("quote", options.quote);
  reader.Read("prefetch", options.prefetch);
  reader.Read("consistency", options.consistency);
  reader.Read("round_size", options.round_size);
  reader.Read("staleness", options.staleness);
  reader.Read("follow", options.follow);
  reader.Read("max_wait", options.max_wait);
  reader.Read("settle", options.settle);
  reader.RefuseOthers("a dataset");
  return options;
}

Optimizer ReadOptimizer(const SettingList& settings) {
  if (settings.empty()) return NoOptimizer{};
  SettingReader reader(settings);
  std::optional<std::string> name;
  reader.Read("kind", name);
  if (!name) Fail("an optimizer's settings must give its kind, as in kind=SGD");
  Optimizer optimizer = OptimizerNamed(*name);
  std::visit([&](auto& kind) { ReadFields(reader, kind); }, optimizer);
  reader.RefuseOthers(*name);
  Rule::From(optimizer).Validate();
  return optimizer;
}

Initializer ReadInitializer(const SettingList& settings) {
  if (settings.empty()) return Zeros{};
  SettingReader reader(settings);
  std::string kind;
  reader.Read("kind", kind);
  Initializer initializer;
  if (kind == "Normal") {
    Normal& normal = initializer.emplace<Normal>();
    reader.Read("std", normal.std);
    reader.Read("seed", normal.seed);
  } else if (kind == "Uniform") {
    Uniform& uniform = initializer.emplace<Uniform>();
    reader.Read("low", uniform.low);
    reader.Read("high", uniform.high);
    reader.Read("seed", uniform.seed);
  } else if (kind != "Zeros") {
    Fail("an initializer's kind is Zeros, Normal or Uniform, not {}", Quoted(kind));
  }
  reader.RefuseOthers(kind);
  return initializer;
}

RowKeeping ReadRowKeeping(const SettingList& settings) {
  SettingReader reader(settings);
  Retention retention;
  reader.Read("min_count", retention.min_count);
  reader.Read("expire_after", retention.expire_after);
  reader.Read("max_rows", retention.max_rows);
  std::string storage = "float32";
  reader.Read("storage", storage);
  reader.RefuseOthers("a table's retention");
  return {retention, TrainedStorageNamed(storage)};
}

LoadOptions ReadLoadOptions(const SettingList& settings) {
  SettingReader reader(settings);
  LoadOptions options;
  reader.Read("reset_optimizer", options.reset_optimizer);
  reader.Read("again", options.again);
  reader.RefuseOthers("a load");
  return options;
}

Schedule ReadSchedule(std::string_view text) {
  if (const std::optional<double> rate = ParseWhole<double>(text)) return *rate;
  constexpr std::string_view kPerDataset = ",per_dataset";
  if (text.ends_with(kPerDataset)) {
    return Schedule::PerDataset(
        ReadSchedule(text.substr(0, text.size() - kPerDataset.size())).points());
  }
  std::vector<Schedule::Point> points;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = text.find(',', start);
    const std::string_view pair = text.substr(start, end - start);
    const size_t colon = pair.find(':');
    Schedule::Point& point = points.emplace_back();
    if (colon == std::string_view::npos || !Parse(pair.substr(0, colon), point.step) ||
        !Parse(pair.substr(colon + 1), point.rate)) {
      Fail("a learning rate is a number, or STEP:RATE pairs between commas, not {}", Quoted(text));
    }
  }
  return Schedule(std::move(points));
}

}  // namespace gradwell
