#include "cli/dispatch.h"

#include <algorithm>

#include "base/fail.h"
#include "base/interrupt.h"
#include "cli/output.h"

namespace gradwell {
namespace {

std::string Usage(const std::string& family, std::span<const Command> commands) {
  std::string text =
      family.empty() ? "Gradwell, a parameter server that does not lose updates.\n\n" : "";
  text += fmt::format("Usage: gradwell {}COMMAND [ARGUMENTS]\n\n", family);
  for (const Command& command : commands) {
    if (command.listed) text += fmt::format("  {:<10} {}\n", command.name, command.summary);
  }
  return text + fmt::format(
                    "\n`gradwell {}COMMAND --help` lists a command's flags, and `gradwell "
                    "--version` the version.\n",
                    family);
}

}  // namespace

void Dispatch(const std::string& family, std::span<const Command> commands,
              std::span<char*> arguments) {
  if (arguments.empty()) Fail("no command was given\n\n{}", Usage(family, commands));
  const std::string name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help")
    return WriteResult(Usage(family, commands));
  const auto command = std::find_if(commands.begin(), commands.end(),
                                    [&](const Command& each) { return each.name == name; });
  if (command == commands.end())
    Fail("there is no command {} (see `gradwell {}--help`)", Quoted(name), family);
  if (command->listed && family.empty()) CatchInterrupts();
  Flags flags(family + name, std::string(command->summary), arguments);
  command->run(flags);
}

}  // namespace gradwell
