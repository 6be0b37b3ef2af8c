#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "http/metrics.h"
#include "monitor/chronicle.h"
#include "monitor/gauges.h"

namespace gradwell {

// What a master has seen since it was elected, for its HTTP port to show. Thread-safe.
class Monitor {
 public:
  // Has the monitor take sightings for as long as this lives.
  class Term {
   public:
    Term(Monitor& monitor, Chronicle chronicle);
    Term(const Term&) = delete;
    Term& operator=(const Term&) = delete;
    ~Term();

    void See(const Observation& observation, const std::optional<Reading>& reading) const;
    // The timeline's text for the store, if it has changed since the last call.
    std::optional<std::string> TakeNews();

   private:
    Monitor* monitor_;
    uint64_t stored_version_ = 0;
  };

  enum class Span { kRecent, kWhole };

  // Both are null unless this master is the active one.
  Json DescribeActivity() const;
  Json DescribeHistory(Span span) const;

  void Measure(const Roster& roster, Metrics& metrics) const;

 private:
  struct Seen {
    Chronicle chronicle;
    Gauges gauges;
  };

  mutable std::mutex mutex_;
  std::optional<Seen> seen_;
};

}  // namespace gradwell
