// The kernel can end a launcher's children when it dies, but not theirs. So a user's command runs
// under a guardian, a small process that adopts all of its descendants, however they detach, and
// kills them when the command or the launcher ends.
#pragma once

#include <string>
#include <vector>

#include "launch/child.h"

namespace gradwell {

// The exit status of a child that could not start its program, as in the shell.
constexpr int kCannotRun = 127;

// The command as a program that `executable` guards. Throws InvalidArgument if there is no such
// command.
Program Guarded(const std::string& executable, std::vector<std::string> command);

// Makes this process the guardian of the command. It passes signals on, and ends as the command
// did.
[[noreturn]] void Guard(const std::vector<std::string>& command);

// The array that exec takes.
std::vector<char*> PointersTo(const std::vector<std::string>& strings);

}  // namespace gradwell
