#pragma once

#include <string>

namespace gradwell {

// Whether the path is a checkpoint, or a directory that holds any.
bool HoldsCheckpoints(const std::string& path);

// Verifies and lists each, and the contents of the newest that is sound. Then throws
// InvalidArgument if any is not.
void PrintCheckpoints(const std::string& path);
// A line for each, the oldest first: its path, its time and any name, between tabs.
void ListCheckpoints(const std::string& directory);

}  // namespace gradwell
