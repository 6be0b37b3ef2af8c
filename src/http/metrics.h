#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace gradwell {

// One answer to /metrics, in Prometheus's text format. It keeps no counts: those stay with the
// threads that make them, where they need no lock.
class Metrics {
 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // Each starts a family, to which the samples that follow belong. Its name gets "gradwell_" before
  // it, and a counter's gets "_total" after.
  Metrics& Gauge(std::string_view name, std::string_view help);
  Metrics& Counter(std::string_view name, std::string_view help);
  Metrics& Histogram(std::string_view name, std::string_view help);

  template <class Number>
  Metrics& Add(Number value, Labels labels = {}) {
    return AddLine("", LabelText(labels), static_cast<double>(value));
  }
  // A count for each bound, of what lies above the bound before, and one more for the rest.
  Metrics& AddBuckets(std::span<const double> bounds, std::span<const uint64_t> counts, double sum,
                      Labels labels);

  const std::string& text() const { return text_; }

 private:
  static std::string LabelText(Labels labels);
  Metrics& Start(std::string name, std::string_view type, std::string_view help);
  Metrics& AddLine(std::string_view suffix, std::string_view labels, double value);

  std::string family_;
  std::string text_;
};

}  // namespace gradwell
