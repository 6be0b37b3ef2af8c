// The form of what a process writes to standard error: text, or one JSON object a line.
#pragma once

#include <string>
#include <string_view>

#include "base/log.h"

namespace gradwell {

enum class LogFormat { kText, kJson };

// Gives the format until one is set, which is how launchers hand theirs on.
constexpr const char* kLogFormatVariable = "GRADWELL_LOG_FORMAT";

// The format's spelling there and on the command line.
std::string_view LogFormatName(LogFormat format);
// For this process and those that it starts. Only while no other thread is running.
void SetLogFormat(LogFormat format);
LogFormat GetLogFormat();

// One line of this process in the chosen format, with its line break.
std::string LogLine(LogLevel level, std::string_view message);
// One line of this process as JSON, without its line break.
std::string JsonLogLine(LogLevel level, std::string_view message);
// The same for a line that the child `source` wrote, whether or not that is such a line already.
std::string JsonLogLineOf(std::string_view source, int pid, std::string_view line);

}  // namespace gradwell
