#include "cli/output.h"

#include <cerrno>
#include <cstdio>
#include <sstream>

#include "base/fail.h"
#include "base/log_format.h"

namespace gradwell {
namespace {

[[noreturn]] void FailToWrite() { FailWithErrno(errno, "cannot write to standard output"); }

}  // namespace

void WriteResult(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) FailToWrite();
}

void FlushResults() {
  if (std::fflush(stdout) != 0) FailToWrite();
}

void PrintNow(std::string_view line) {
  Print("{}\n", line);
  FlushResults();
}

void Say(std::string_view lines) {
  if (GetLogLevel() <= LogLevel::kInfo) SayAnyway(lines);
}

void SayAnyway(std::string_view lines) {
  std::string text(lines);
  if (GetLogFormat() == LogFormat::kJson) {
    std::istringstream stream(std::exchange(text, {}));
    for (std::string line; std::getline(stream, line);)
      text += JsonLogLine(LogLevel::kInfo, line) + "\n";
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace gradwell
