#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <atomic>
#include <memory>

#include "base/log_format.h"

namespace gradwell {
namespace {

std::atomic<LogLevel> threshold = LogLevel::kInfo;
thread_local CallerWarnings* collector = nullptr;

// Never destroyed, since a client's threads may outlive main().
spdlog::logger& MakeLogger(const char* pattern) {
  auto& logger = *new spdlog::logger("gradwell", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_level(spdlog::level::debug);
  logger.set_pattern(pattern);
  return logger;
}

}  // namespace

std::string_view LogLevelName(LogLevel level) {
  constexpr std::array kNames = {"debug", "info", "warning", "error"};
  return kNames.at(static_cast<size_t>(level));
}

void SetLogLevel(LogLevel level) { threshold = level; }

LogLevel GetLogLevel() { return threshold; }

void WriteLog(LogLevel level, std::string_view message) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  static spdlog::logger& text = MakeLogger("%Y-%m-%d %H:%M:%S.%e %l: %v");
  static spdlog::logger& json = MakeLogger("%v");
  if (GetLogFormat() == LogFormat::kJson) return json.info("{}", JsonLogLine(level, message));
  text.log(kLevels.at(static_cast<size_t>(level)), message);
}

CallerWarnings::CallerWarnings() : outer_(std::exchange(collector, this)) {}

CallerWarnings::~CallerWarnings() { collector = outer_; }

void CallerWarnings::Add(std::string message) {
  if (collector == nullptr) return Log(LogLevel::kWarning, "{}", message);
  collector->messages_.push_back(std::move(message));
}

}  // namespace gradwell
