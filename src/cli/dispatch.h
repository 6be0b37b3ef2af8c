#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/flags.h"

namespace gradwell {

struct Command {
  std::string_view name;
  std::string_view summary;
  void (*run)(Flags&);
  // One that only launchers start is not listed, and leaves signals as they are.
  bool listed = true;
};

// Runs the command that the first argument names, or lists them. `family` is what comes between
// "gradwell " and a command's name.
void Dispatch(const std::string& family, std::span<const Command> commands,
              std::span<char*> arguments);

}  // namespace gradwell
