// This process's environment variables, and its machine.
#pragma once

#include <cstdint>
#include <string>

namespace gradwell {

// Empty if it is not set.
std::string Variable(const char* name);
// For this process and those that it starts. Only while no other thread is running.
void SetVariable(const char* name, const std::string& value);

// Gradwell's directory under an XDG variable, or else under `in_home`, such as ".config".
std::string UserDirectory(const char* variable, const char* in_home);

std::string HostName();
// That this process may run on, or fewer if its cgroup has a quota of processor time.
uint32_t CountCores();

}  // namespace gradwell
