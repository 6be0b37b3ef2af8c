#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace gradwell {

enum class Severity { kInfo, kWarning, kCritical };
const char* NameOf(Severity severity);

// Times are in seconds since 1970.
struct Incident {
  Severity severity = Severity::kInfo;
  std::string kind;  // Such as "server". docs/http.md lists them.
  std::string text;
  double start = 0;
  std::optional<double> end;  // None while it lasts.
  std::string outcome;
  std::string subject;  // Tells it from others of its kind that last at the same time.
};

// A cluster's latest failures, recoveries and milestones.
class Timeline {
 public:
  // These keep it well within one value of the store.
  static constexpr size_t kMaxEvents = 100;
  static constexpr size_t kMaxTextBytes = 400;

  // Does nothing if one of that kind and subject lasts. Those that have ended make room first.
  void Add(Incident event);
  // Does nothing unless one lasts.
  void End(const std::string& kind, const std::string& subject, double time,
           const std::string& outcome);
  // Of one that lasts, and has no subject.
  void Reword(const std::string& kind, const std::string& text);
  // The subjects of those of a kind that last.
  std::vector<std::string> Lasting(const std::string& kind) const;

  // By their start.
  const std::vector<Incident>& events() const { return events_; }
  // Rises with every change.
  uint64_t version() const { return version_; }

  // The newest first.
  Json Describe() const;
  // From the text of what Describe() gave. Empty if it is anything else.
  static Timeline Parse(const std::string& text);

 private:
  Incident* FindLasting(const std::string& kind, const std::string& subject);

  std::vector<Incident> events_;
  uint64_t version_ = 0;
};

}  // namespace gradwell
