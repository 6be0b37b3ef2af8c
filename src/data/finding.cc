#include "data/finding.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <deque>
#include <filesystem>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/file_system.h"
#include "base/local_path.h"
#include "base/object_store.h"
#include "base/utf8.h"

namespace gradwell {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool IsLink(const std::string& path) { return FileSystem::Any().IsLink(path); }

std::string Resolved(const std::string& path) {
  if (IsObjectUrl(path)) return path;
  std::error_code missing;
  return fs::weakly_canonical(path.empty() ? "." : path, missing);
}

std::string Below(const std::string& directory, const std::string& name) {
  return directory.empty() || directory.ends_with('/') ? directory + name : directory + "/" + name;
}

// A partition's name may start in the same way: _c0=1.
bool IsSideFile(std::string_view name) {
  return name.starts_with('.') || (name.starts_with('_') && name.find('=') == std::string::npos);
}

bool IsLogOfTable(std::string_view name) { return name == "_delta_log" || name == ".hoodie"; }

// "a{b,c}" gives "ab" and "ac".
Paths ExpandBraces(const std::string& pattern) {
  const size_t close = pattern.find('}');
  const size_t open = pattern.rfind('{', close);
  if (close == std::string::npos || open == std::string::npos) return {pattern};
  Paths all;
  for (size_t start = open + 1, end = 0; start <= close; start = end + 1) {
    end = std::min(pattern.find(',', start), close);
    const std::string choice = pattern.substr(0, open) + pattern.substr(start, end - start);
    for (std::string& each : ExpandBraces(choice + pattern.substr(close + 1)))
      all.push_back(std::move(each));
  }
  return all;
}

// It remembers what a bucket's listings have said, since asking again would take a request each.
class Finder {
 public:
  Paths Expand(const std::string& pattern, Unmatched unmatched);
  std::optional<ListedFile> Describe(const std::string& path);

 private:
  Paths List(const std::string& directory);
  std::optional<ObjectInfo> Find(const std::string& url);
  bool Exists(const std::string& path);
  bool IsDirectory(const std::string& path);
  Paths ListMatches(const std::string& directory, const std::string& pattern);
  Paths DirectoriesFrom(const std::string& root);
  Paths MatchOneName(const std::string& directory, const std::string& pattern);
  Paths Match(const std::string& pattern);
  void AddFilesOf(const std::string& path, Paths& files);

  std::map<std::string, Paths> listings_;
  std::map<std::string, std::optional<ObjectInfo>> objects_;
};

Paths Finder::List(const std::string& directory) {
  if (!IsObjectUrl(directory)) return FileSystem::Local().List(directory.empty() ? "." : directory);
  const auto [listing, is_new] = listings_.try_emplace(directory);
  if (!is_new) return listing->second;
  for (const auto& [name, info] : ListObjects(directory, AtInterrupt::kThrow)) {
    listing->second.push_back(name);
    objects_[Below(directory, name)] = info;
  }
  return listing->second;
}

// An empty object may have the name of a directory.
std::optional<ObjectInfo> Finder::Find(const std::string& url) {
  if (objects_.contains(url)) return objects_[url];
  std::optional<ObjectInfo> info = FindObject(url, AtInterrupt::kThrow);
  if (info && (info->size == 0 || url.ends_with('/')) && !List(url).empty()) info->is_directory = 1;
  return objects_[url] = info;
}

bool Finder::Exists(const std::string& path) {
  if (IsObjectUrl(path)) return Find(path).has_value();
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

bool Finder::IsDirectory(const std::string& path) {
  if (IsObjectUrl(path)) return Find(path).value_or(ObjectInfo()).is_directory != 0;
  std::error_code missing;
  return fs::is_directory(path.empty() ? "." : path, missing);
}

Paths Finder::ListMatches(const std::string& directory, const std::string& pattern) {
  Paths paths;
  for (const std::string& name : List(directory)) {
    if ((!IsSideFile(name) || name[0] == pattern[0]) &&
        fnmatch(pattern.c_str(), name.c_str(), 0) == 0)
      paths.push_back(Below(directory, name));
  }
  std::ranges::sort(paths);
  return paths;
}

// It and those below it. Links come last, so that a directory goes by its own name, and only once.
Paths Finder::DirectoriesFrom(const std::string& root) {
  Paths found;
  std::set<std::string> seen;
  for (std::deque waiting = {root}; !waiting.empty();) {
    const std::string directory = std::move(waiting.front());
    waiting.pop_front();
    if (!IsDirectory(directory) || !seen.insert(Resolved(directory)).second) continue;
    found.push_back(directory);
    for (const std::string& path : ListMatches(directory, "*"))
      IsLink(path) ? waiting.push_back(path) : waiting.push_front(path);
  }
  return found;
}

Paths Finder::MatchOneName(const std::string& directory, const std::string& pattern) {
  if (pattern == "**") return DirectoriesFrom(directory);
  const std::string path = Below(directory, pattern);
  if (Exists(path)) return {path};
  return pattern.find_first_of("*?[\\") == std::string::npos ? Paths()
                                                             : ListMatches(directory, pattern);
}

Paths Finder::Match(const std::string& pattern) {
  const size_t root = IsObjectUrl(pattern) ? pattern.find('/', pattern.find("//") + 2) + 1
                                           : static_cast<size_t>(pattern.starts_with('/'));
  Paths matches = {pattern.substr(0, root)};
  for (const fs::path& name : fs::path(pattern.substr(root)).relative_path()) {
    Paths deeper;
    for (const std::string& directory : matches)
      std::ranges::move(MatchOneName(directory, name), std::back_inserter(deeper));
    matches = std::move(deeper);
  }
  return matches;
}

void Finder::AddFilesOf(const std::string& path, Paths& files) {
  if (!IsDirectory(path)) return files.push_back(path);
  for (const std::string& directory : DirectoriesFrom(path)) {
    if (std::ranges::any_of(List(directory), IsLogOfTable)) {
      Fail(
          "{} is a Delta or Hudi table, whose files may hold rows that it has deleted (export it, "
          "or name its live files)",
          directory);
    }
    for (std::string& each : ListMatches(directory, "*")) {
      if (!IsDirectory(each)) files.push_back(std::move(each));
    }
  }
}

Paths Finder::Expand(const std::string& pattern, Unmatched unmatched) {
  if (!IsObjectUrl(pattern)) CheckLocalPath(pattern);
  Paths files;
  if (pattern.find_first_of("*?[{") == std::string::npos || Exists(pattern)) {
    pattern.empty() ? files.push_back(pattern) : AddFilesOf(pattern, files);
  } else {
    for (const std::string& choice : ExpandBraces(pattern)) {
      for (const std::string& match : Match(choice)) AddFilesOf(match, files);
    }
  }
  if (files.empty() && unmatched == Unmatched::kRefuse) {
    if (IsDirectory(pattern)) Fail("the directory {} has no data files", pattern);
    Fail("no file matches {}", pattern);
  }
  std::ranges::sort(files);
  return files;
}

std::optional<ListedFile> Finder::Describe(const std::string& path) {
  if (IsObjectUrl(path)) {
    const std::optional<ObjectInfo> info = Find(path);
    if (!info || info->is_directory != 0) return std::nullopt;
    return ListedFile{path, info->size, info->time};
  }
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return ListedFile{path, static_cast<uint64_t>(status.st_size),
                    status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

// A shell's * gives these too. Unlike _train.csv, they have no extension.
bool IsMarker(const std::string& path) {
  const std::string name = NameOf(path);
  return IsSideFile(name) && name.find('.') == std::string::npos;
}

// A link such as latest.csv or latest/ stands beside what it names, whose rows are to count once.
void RemoveSecondNames(Paths& paths) {
  const auto count_links = [](const std::string& path) {
    return (IsLink(path) ? 2 : 0) + (IsLink(DirectoryOf(path)) ? 1 : 0);
  };
  if (std::ranges::none_of(paths, count_links)) return;
  std::map<std::string, int> fewest_links;
  for (const std::string& path : paths) {
    int& fewest = fewest_links.try_emplace(Resolved(path), INT_MAX).first->second;
    fewest = std::min(fewest, count_links(path));
  }
  std::erase_if(paths, [&](const std::string& path) {
    return count_links(path) > fewest_links[Resolved(path)];
  });
}

std::string WithoutPercentEscapes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* const digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(byte) : text[i];
    i += is_escape ? 2 : 0;
  }
  return plain;
}

Paths ExpandWith(Finder& finder, const Paths& patterns, Unmatched unmatched) {
  Paths paths;
  std::set<std::string> seen;
  for (const std::string& pattern : patterns) {
    if (patterns.size() > 1 && IsMarker(pattern)) continue;
    for (std::string& path : finder.Expand(pattern, unmatched)) {
      if (seen.insert(path).second) paths.push_back(std::move(path));
    }
  }
  if (paths.empty() && !patterns.empty() && unmatched == Unmatched::kRefuse)
    Fail("{} are side files, and hold no data", ListSome(patterns));
  RemoveSecondNames(paths);
  return paths;
}

}  // namespace

Paths ExpandPatterns(const Paths& patterns, Unmatched unmatched) {
  Finder finder;
  return ExpandWith(finder, patterns, unmatched);
}

std::vector<ListedFile> ListFiles(const Paths& patterns) {
  Finder finder;
  std::vector<ListedFile> files;
  for (const std::string& path : ExpandWith(finder, patterns, Unmatched::kAllow)) {
    if (std::optional<ListedFile> file = finder.Describe(path)) files.push_back(std::move(*file));
  }
  return files;
}

Paths FindDataFiles(const Paths& patterns) {
  const Paths all = ExpandPatterns(patterns);
  const std::vector<std::optional<uint64_t>> sizes = FileSystem::Any().SizesOf(all);
  Paths filled;
  for (size_t i = 0; i < all.size(); ++i) {
    if (sizes[i] != 0) filled.push_back(all[i]);
  }
  return filled.empty() ? all : filled;
}

std::vector<std::pair<std::string, std::string>> PartitionsOf(const std::string& path) {
  std::vector<std::pair<std::string, std::string>> partitions;
  for (std::string directory = DirectoryOf(path);; directory = DirectoryOf(directory)) {
    const std::string name = NameOf(directory);
    const size_t equals = name.find('=');
    if (equals == 0 || equals == std::string::npos) break;
    std::pair partition(WithoutPercentEscapes(name.substr(0, equals)),
                        WithoutPercentEscapes(name.substr(equals + 1)));
    if (!IsUtf8Text(partition.first) || !IsUtf8Text(partition.second)) break;
    if (partition.second == "__HIVE_DEFAULT_PARTITION__") partition.second.clear();
    partitions.insert(partitions.begin(), std::move(partition));
  }
  return partitions;
}

}  // namespace gradwell
