#include "models/tally.h"

#include <algorithm>
#include <cmath>

#include "base/mix.h"
#include "data/text.h"

namespace gradwell {
namespace {

double PositiveOrOne(double scale) { return scale > 0 ? scale : 1; }

// For what is no number as its file is read: whether it is one under another decimal mark.
bool IsOtherNumber(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return false;
  const bool has_comma = text.find(',') != std::string_view::npos;
  return (has_comma &&
          (ParseNumber(text, Decimal::kComma) || ParseNumber(text, Decimal::kPoint))) ||
         ParseNumber(text);
}

}  // namespace

Scaling Moments::Standardized() const { return {mean_, PositiveOrOne(std::sqrt(variance()))}; }

Scaling Moments::Uncentered() const {
  return {0, PositiveOrOne(std::sqrt(variance() + mean_ * mean_))};
}

std::optional<double> ValueTally::Add(std::string_view text, const Layout& layout, uint64_t line,
                                      bool held_out) {
  const std::optional<double> number = ParseNumber(text, layout.decimal);
  if (number) {
    ++numbers;
    all_whole &= *number == std::floor(*number);
    zero_padded |= text.size() > 2 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
    if (held_out) return number;
    moments.Add(*number);
    if (sample.size() < sample_limit) {
      sample.push_back(*number);
    } else if (const uint64_t place = Mix64(moments.count()) % moments.count();
               place < sample_limit) {
      sample[place] = *number;
    }
    return number;
  }
  if (IsOtherNumber(text)) ++other_numbers;
  if (texts++ == 0) {
    first_text = Quoted(text);
    first_text_place = Where(layout, line);
    text_in_first_row =
        layout.format == Format::kCsv && !layout.has_header && line == layout.body.line;
  }
  return number;
}

std::optional<Scaling> ValueTally::TailScaling() const {
  // The deviation of normal data is 0.74 times the distance between its quartiles.
  constexpr double kLongTail = 4;
  if (sample.empty()) return std::nullopt;
  std::vector<double> sorted = sample;
  std::sort(sorted.begin(), sorted.end());
  const double spread = sorted[sorted.size() * 3 / 4] - sorted[sorted.size() / 4];
  if (spread == 0 || std::sqrt(moments.variance()) < kLongTail * spread) return std::nullopt;
  Scaling scaling = {.center = sorted[sorted.size() / 2], .knee = spread};
  Moments compressed;
  for (const double value : sorted) compressed.Add(scaling.Apply(value));
  scaling.scale = compressed.Uncentered().scale;
  return scaling;
}

void ValueTally::FailAtText(std::string_view subject, std::string_view advice) const {
  if (HasOtherNumbers()) {
    Fail(
        "{}: {} is {}, but the file's first rows do not show that numbers are written so (pass "
        "--decimal . or --decimal , if all are; otherwise {})",
        first_text_place, subject, first_text, advice);
  }
  const std::string reason = fmt::format("which is not a number, though {} of its {} values are",
                                         numbers, numbers + texts);
  Fail("{}: {} is {}, {} ({})", first_text_place, subject, first_text, reason,
       text_in_first_row && texts == 1 ? "if this row is a header, pass --header" : advice);
}

void RequireLabel(std::string_view label, const Layout& layout, uint64_t line) {
  if (IsMissing(label) && !EqualIgnoringCase(label, "none")) {
    FailAt(layout, line, "the label is missing (remove the row, or give it one)");
  }
}

void LabelTally::Add(std::string_view label, const Layout& layout, uint64_t line, bool held_out) {
  RequireLabel(label, layout, line);
  const bool is_number = values_.Add(label, layout, line, held_out).has_value();
  if (!is_number && layout.format != Format::kCsv && label.find(',') != std::string_view::npos) {
    FailAt(layout, line, "the row has several labels, {}, but a model predicts one", Quoted(label));
  }
  if (classes_.size() > kMaxClasses) return;
  const std::string plain = PlainNumber(label, layout.decimal).value_or(std::string(label));
  Class& seen = classes_[ClassKey(plain)];
  if (seen.rows++ == 0) seen.spelling = plain;
}

bool LabelTally::LooksLikeClasses() const {
  constexpr size_t kMostNumberedClasses = 20;
  if (values_.HasStrayText() || values_.HasOtherNumbers()) {
    values_.FailAtText("the label", "correct it, or pass --task classify if it is a class");
  }
  return values_.texts > 0 || classes_.size() <= 2 ||
         (values_.all_whole && classes_.size() <= kMostNumberedClasses &&
          values_.numbers >= 2 * classes_.size());
}

std::vector<LabelTally::Class> LabelTally::SortedClasses() const {
  if (classes_.size() > kMaxClasses) {
    Fail(
        "the label has more than {} different values (is --label right? for a quantity, pass "
        "--task regress)",
        kMaxClasses);
  }
  std::vector<Class> sorted;
  for (const auto& [key, seen] : classes_) sorted.push_back(seen);
  if (sorted.size() < 2) {
    Fail("every label is {}, so there is nothing to learn (is --label right?)",
         Quoted(sorted.at(0).spelling));
  }
  std::sort(sorted.begin(), sorted.end(), [this](const Class& a, const Class& b) {
    return values_.texts == 0 ? ParseNumber(a.spelling) < ParseNumber(b.spelling)
                              : a.spelling < b.spelling;
  });
  return sorted;
}

std::vector<float> LabelTally::Decide(TaskChoice task, const std::optional<std::string>& positive,
                                      Schema& schema) const {
  if (task == TaskChoice::kRegress && positive) Fail("--positive does not go with --task regress");
  if (task == TaskChoice::kRegress ||
      (task == TaskChoice::kDetect && !positive && !LooksLikeClasses())) {
    if (values_.texts > 0) values_.FailAtText("the label", "--task regress needs numbers");
    schema.objective = Objective::kRegression;
    schema.label = values_.moments.Standardized();
    return {0};
  }

  const std::vector<Class> sorted = SortedClasses();
  const auto total = static_cast<double>(values_.numbers + values_.texts);
  std::vector<float> scores;
  for (const Class& each : sorted) {
    schema.classes.push_back(each.spelling);
    scores.push_back(static_cast<float>(std::log(static_cast<double>(each.rows) / total)));
  }
  schema.objective = sorted.size() == 2 || positive ? Objective::kBinary : Objective::kMulticlass;
  if (schema.objective == Objective::kMulticlass) return scores;

  const auto chosen = !positive
                          ? sorted.end() - 1
                          : std::find_if(sorted.begin(), sorted.end(), [&](const Class& each) {
                              return ClassKey(each.spelling) == ClassKey(*positive);
                            });
  if (chosen == sorted.end()) {
    Fail("--positive {}: no row has that label; the labels are {}", Quoted(positive.value_or("")),
         ListSome(schema.classes));
  }
  schema.positive_class = static_cast<size_t>(chosen - sorted.begin());
  const auto positives = static_cast<double>(chosen->rows);
  return {static_cast<float>(std::log(positives / (total - positives)))};
}

}  // namespace gradwell
