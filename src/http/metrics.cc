#include "http/metrics.h"

#include <fmt/format.h>

#include <cmath>

#include "base/utf8.h"

namespace gradwell {
namespace {

std::string NumberText(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  return fmt::format("{}", value);
}

}  // namespace

Metrics& Metrics::Gauge(std::string_view name, std::string_view help) {
  return Start(fmt::format("gradwell_{}", name), "gauge", help);
}

Metrics& Metrics::Counter(std::string_view name, std::string_view help) {
  return Start(fmt::format("gradwell_{}_total", name), "counter", help);
}

Metrics& Metrics::Histogram(std::string_view name, std::string_view help) {
  return Start(fmt::format("gradwell_{}", name), "histogram", help);
}

Metrics& Metrics::AddBuckets(std::span<const double> bounds, std::span<const uint64_t> counts,
                             double sum, Labels labels) {
  const std::string own = LabelText(labels);
  double count = 0;
  for (size_t i = 0; i <= bounds.size(); ++i) {
    count += i < counts.size() ? static_cast<double>(counts[i]) : 0;
    AddLine("_bucket",
            fmt::format("{}{}le=\"{}\"", own, own.empty() ? "" : ",",
                        NumberText(i < bounds.size() ? bounds[i] : INFINITY)),
            count);
  }
  return AddLine("_sum", own, sum).AddLine("_count", own, count);
}

std::string Metrics::LabelText(Labels labels) {
  std::string text;
  for (const auto& [name, value] : labels) {
    text += fmt::format("{}{}=\"", text.empty() ? "" : ",", name);
    // One bad byte would cost the whole page. Quoting keeps two such names apart.
    for (const char c : IsUtf8Text(value) ? std::string(value) : fmt::format("{:?}", value)) {
      if (c == '\\' || c == '"' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  return text;
}

Metrics& Metrics::Start(std::string name, std::string_view type, std::string_view help) {
  family_ = std::move(name);
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family_, help, type);
  return *this;
}

Metrics& Metrics::AddLine(std::string_view suffix, std::string_view labels, double value) {
  text_ += fmt::format("{}{}{} {}\n", family_, suffix,
                       labels.empty() ? "" : fmt::format("{{{}}}", labels), NumberText(value));
  return *this;
}

}  // namespace gradwell
