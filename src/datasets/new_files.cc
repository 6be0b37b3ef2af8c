#include "datasets/new_files.h"

#include "base/fail.h"
#include "base/file_system.h"
#include "data/finding.h"

namespace gradwell {
namespace {

bool IsGone(const std::string& path) { return !FileSystem::Any().SizeOf(path); }

}  // namespace

Matches Matches::Of(DatasetLine& line, const std::vector<std::string>& patterns, Unmatched others) {
  const bool are_the_same = line.Summary().source() == HashOfSource({.patterns = patterns});
  Matches matches;
  for (const std::string& path :
       ExpandPatterns(patterns, are_the_same ? Unmatched::kAllow : others)) {
    if (const std::optional<KnownFile> file = line.FindFile(path)) {
      matches.known.emplace_back(path, *file);
    } else if (FileSystem::Any().SizeOf(path) != 0) {
      matches.fresh.push_back(path);
    }
  }
  return matches;
}

void Matches::CheckUnchanged(const std::string& dataset) const {
  for (const auto& [path, file] : known) {
    if (IsGone(path) || file.stamp.Matches(path)) continue;
    Fail(
        "{} has changed since dataset {} trained on it (put it back or remove it, and give new "
        "rows a file of their own; or use a new name for the dataset, to train on all of it again)",
        path, Quoted(dataset));
  }
}

std::string FirstFileGone(const Manifest& manifest) {
  for (const auto& [path, stamp] : manifest.Sources()) {
    if (IsGone(path)) return path;
  }
  return {};
}

}  // namespace gradwell
