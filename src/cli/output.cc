#include "cli/output.h"

#include <cerrno>
#include <cstdio>

#include "base/fail.h"
#include "base/log.h"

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
  if (GetLogLevel() <= LogLevel::kInfo) std::fwrite(lines.data(), 1, lines.size(), stderr);
}

std::string WithCommas(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string Counted(uint64_t number, std::string_view singular, std::string_view plural) {
  if (number != 1 && !plural.empty()) return fmt::format("{} {}", WithCommas(number), plural);
  return fmt::format("{} {}{}", WithCommas(number), singular, number == 1 ? "" : "s");
}

}  // namespace gradwell
