#include "base/log_format.h"

#include <fmt/chrono.h>
#include <spdlog/pattern_formatter.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/environment.h"
#include "base/json.h"
#include "base/json_library.h"

namespace gradwell {
namespace {

std::atomic<LogFormat> chosen_format =
    Variable(kLogFormatVariable) == "json" ? LogFormat::kJson : LogFormat::kText;

Json Record(LogLevel level, std::string_view message, int pid) {
  using std::chrono::system_clock;
  const system_clock::time_point now = system_clock::now();
  const auto milliseconds = std::chrono::floor<std::chrono::milliseconds>(now.time_since_epoch());
  return {{"time", fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(system_clock::to_time_t(now)),
                               milliseconds.count() % 1000)},
          {"level", LogLevelName(level)},
          {"message", message},
          {"host", HostName()},
          {"pid", pid}};
}

}  // namespace

std::string_view LogFormatName(LogFormat format) {
  return format == LogFormat::kJson ? "json" : "text";
}

void SetLogFormat(LogFormat format) {
  chosen_format = format;
  SetVariable(kLogFormatVariable, std::string(LogFormatName(format)));
}

LogFormat GetLogFormat() { return chosen_format; }

std::string LogLine(LogLevel level, std::string_view message) {
  if (GetLogFormat() == LogFormat::kJson) return JsonLogLine(level, message) + "\n";
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  spdlog::memory_buf_t line;
  spdlog::pattern_formatter("%Y-%m-%d %H:%M:%S.%e %l: %v")
      .format({"gradwell", kLevels.at(static_cast<size_t>(level)), message}, line);
  return {line.data(), line.size()};
}

std::string JsonLogLine(LogLevel level, std::string_view message) {
  return Dump(Record(level, message, getpid()));
}

// Only a flat object is taken for a record, so that no line can nest deeply enough to do harm.
std::string JsonLogLineOf(std::string_view source, int pid, std::string_view line) {
  Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto is_flat = [](const Json& value) { return value.is_primitive(); };
  if (!record.contains("time") || !record.contains("level") || !record.contains("message") ||
      !std::all_of(record.begin(), record.end(), is_flat)) {
    record = Record(LogLevel::kInfo, line, pid);
  }
  record["source"] = source;
  return Dump(record);
}

}  // namespace gradwell
