// Log lines, written to standard error from any thread.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace gradwell {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// The level's spelling on the command line.
std::string_view LogLevelName(LogLevel level);
void SetLogLevel(LogLevel level);
LogLevel GetLogLevel();

void WriteLog(LogLevel level, std::string_view message);

template <class... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (level >= GetLogLevel()) WriteLog(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gradwell
