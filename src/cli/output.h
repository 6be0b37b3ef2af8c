// Results go to standard output, and everything else to standard error.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/wording.h"

namespace gradwell {

// Both throw if the output cannot be written, so a full disk does not pass for success.
void WriteResult(std::string_view text);
void FlushResults();

template <class... Args>
void Print(fmt::format_string<Args...> format, Args&&... args) {
  WriteResult(fmt::format(format, std::forward<Args>(args)...));
}

// One line, for a reader that is waiting for it.
void PrintNow(std::string_view line);

// Tells the user what is going on, unless the log level is above info.
void Say(std::string_view lines);
void SayAnyway(std::string_view lines);

}  // namespace gradwell
