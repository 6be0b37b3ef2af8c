#include "base/log.h"

#include <array>
#include <atomic>

namespace gradwell {
namespace {

std::atomic<LogLevel> threshold = LogLevel::kInfo;
thread_local CallerWarnings* collector = nullptr;

}  // namespace

std::string_view LogLevelName(LogLevel level) {
  constexpr std::array kNames = {"debug", "info", "warning", "error"};
  return kNames.at(static_cast<size_t>(level));
}

void SetLogLevel(LogLevel level) { threshold = level; }

LogLevel GetLogLevel() { return threshold; }

CallerWarnings::CallerWarnings() : outer_(std::exchange(collector, this)) {}

CallerWarnings::~CallerWarnings() { collector = outer_; }

void CallerWarnings::Add(std::string message) {
  if (collector == nullptr) return Log(LogLevel::kWarning, "{}", message);
  collector->messages_.push_back(std::move(message));
}

}  // namespace gradwell
