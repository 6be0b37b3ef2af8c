// Working directories as tar archives, of files, directories, and links that stay inside.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/client.h"

namespace gradwell {

// Both for an archive and for the files in it.
constexpr size_t kMaxUploadBytes = kMaxHttpBodyBytes;
constexpr size_t kMaxUploadEntries = 100'000;

// All throw an InvalidArgument that names the entry at fault.

// The same contents give the same bytes, whatever their times and owners. It leaves out whatever
// has a name, or a path from the directory, that one of the shell patterns matches.
std::string Pack(const std::string& directory, const std::vector<std::string>& excluded);
void CheckArchive(std::string_view tar, size_t max_bytes);
// Into an empty directory.
void Unpack(std::string_view tar, const std::string& directory);

}  // namespace gradwell
