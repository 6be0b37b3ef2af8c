// From the names that a user gives to the files that they mean.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace gradwell {

// Each pattern's matches in byte order, and each path once. A pattern is a shell's, with braces and
// with ** for any number of directories, or a file's very name. A directory stands for all files
// below it. Names that start with _ or . are side files, and are passed over unless a pattern
// spells that start out.
//
// Throws InvalidArgument, naming a pattern that matches nothing, unless those may.
enum class Unmatched { kRefuse, kAllow };
std::vector<std::string> ExpandPatterns(const std::vector<std::string>& patterns,
                                        Unmatched unmatched = Unmatched::kRefuse);
// The same without the files that are empty, as some parts of a job's output are, unless all are.
std::vector<std::string> FindDataFiles(const std::vector<std::string>& patterns);

struct ListedFile {
  std::string path;
  uint64_t size = 0;
  int64_t time = 0;  // Of its last change, in nanoseconds since 1970.

  bool operator==(const ListedFile&) const = default;
};
// The regular files among those. A pattern may match nothing.
std::vector<ListedFile> ListFiles(const std::vector<std::string>& patterns);

// The names and cells in directories such as day=1/hour=2, just above the file, as Hive and Spark
// write them. A null is an empty cell.
std::vector<std::pair<std::string, std::string>> PartitionsOf(const std::string& path);

}  // namespace gradwell
