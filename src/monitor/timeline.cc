#include "monitor/timeline.h"

#include <algorithm>

#include "base/json_library.h"
#include "base/log.h"

namespace gradwell {
namespace {

std::string Shortened(const std::string& text) {
  return text.size() <= Timeline::kMaxTextBytes
             ? text
             : text.substr(0, Timeline::kMaxTextBytes - 3) + "...";
}

Incident EventFrom(const Json& json) {
  Incident event = {.kind = json.at("kind"),
                    .text = json.at("text"),
                    .start = json.at("time"),
                    .outcome = json.at("outcome"),
                    .subject = json.at("subject")};
  for (const Severity severity : {Severity::kWarning, Severity::kCritical}) {
    if (json.at("severity") == NameOf(severity)) event.severity = severity;
  }
  if (!json.at("seconds").is_null()) event.end = event.start + json.at("seconds").get<double>();
  return event;
}

}  // namespace

const char* NameOf(Severity severity) {
  switch (severity) {
    case Severity::kInfo: return "info";
    case Severity::kWarning: return "warning";
    default: return "critical";
  }
}

Incident* Timeline::FindLasting(const std::string& kind, const std::string& subject) {
  const auto found = std::find_if(events_.begin(), events_.end(), [&](const Incident& event) {
    return !event.end && event.kind == kind && event.subject == subject;
  });
  return found == events_.end() ? nullptr : &*found;
}

void Timeline::Add(Incident event) {
  if (!event.end && FindLasting(event.kind, event.subject) != nullptr) return;
  if (events_.size() == kMaxEvents) {
    const auto ended = std::find_if(events_.begin(), events_.end(),
                                    [](const Incident& each) { return each.end.has_value(); });
    if (ended == events_.end()) return;
    events_.erase(ended);
  }
  event.text = Shortened(event.text);
  const auto place =
      std::upper_bound(events_.begin(), events_.end(), event.start,
                       [](double start, const Incident& each) { return start < each.start; });
  events_.insert(place, std::move(event));
  ++version_;
}

void Timeline::End(const std::string& kind, const std::string& subject, double time,
                   const std::string& outcome) {
  Incident* event = FindLasting(kind, subject);
  if (event == nullptr) return;
  event->end = std::max(time, event->start);  // Another master's clock may have timed the start.
  event->outcome = Shortened(outcome);
  ++version_;
}

void Timeline::Reword(const std::string& kind, const std::string& text) {
  Incident* event = FindLasting(kind, {});
  if (event == nullptr || event->text == Shortened(text)) return;
  event->text = Shortened(text);
  ++version_;
}

std::vector<std::string> Timeline::Lasting(const std::string& kind) const {
  std::vector<std::string> subjects;
  for (const Incident& event : events_) {
    if (!event.end && event.kind == kind) subjects.push_back(event.subject);
  }
  return subjects;
}

Json Timeline::Describe() const {
  Json json = Json::array();
  for (size_t i = events_.size(); i-- > 0;) {
    const Incident& event = events_[i];
    json.push_back({{"time", event.start},
                    {"seconds", event.end ? Json(*event.end - event.start) : Json()},
                    {"severity", NameOf(event.severity)},
                    {"kind", event.kind},
                    {"subject", event.subject},
                    {"text", event.text},
                    {"outcome", event.outcome}});
  }
  return json;
}

Timeline Timeline::Parse(const std::string& text) {
  Timeline timeline;
  try {
    const Json events = Json::parse(text);
    for (size_t i = events.size(); i-- > 0;) timeline.Add(EventFrom(events.at(i)));
  } catch (const Json::exception& error) {
    Log(LogLevel::kWarning, "starting a new timeline, since the stored one cannot be read: {}",
        error.what());
    return {};
  }
  return timeline;
}

}  // namespace gradwell
