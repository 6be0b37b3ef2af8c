#include "checkpoint/directory.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/parse.h"

namespace gradwell {
namespace {

using State = CheckpointDirectory::State;

constexpr std::string_view kPrefix = "checkpoint-";
constexpr std::string_view kClaimPrefix = ".owner-";
constexpr const char* kUnfinishedName = "unfinished";
constexpr const char* kRetiredName = "retired";

State StateOf(const std::vector<std::string>& names) {
  const auto has = [&](const char* name) {
    return std::count(names.begin(), names.end(), name) > 0;
  };
  if (has(kManifestName)) return State::kComplete;
  if (has(kUnfinishedName)) return State::kUnfinished;
  return has(kRetiredName) || names.empty() ? State::kRetired : State::kNoManifest;
}

std::set<std::string> PathsOf(const Checkpoint& checkpoint) {
  std::set<std::string> paths;
  for (const StoredFile& file : checkpoint.Files()) paths.insert(file.path);
  return paths;
}

std::optional<Checkpoint> ReadIfSound(FileSystem& files, const CheckpointDirectory::Entry& entry) {
  if (entry.state != State::kComplete) return std::nullopt;
  try {
    return Checkpoint::Read(files, entry.path);
  } catch (const Damaged&) {
    return std::nullopt;
  }
}

}  // namespace

uint64_t CheckpointNumber(const std::string& path) {
  const std::string name = NameOf(path);
  const size_t dash = name.rfind('-');
  const std::string nonce = name.substr(dash + 1);
  if (!name.starts_with(kPrefix) || dash < kPrefix.size() || nonce.size() != 8 ||
      nonce.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return 0;
  }
  return ParseWhole<uint64_t>(name.substr(kPrefix.size(), dash - kPrefix.size())).value_or(0);
}

CheckpointDirectory::Draft::Draft(FileSystem& files, std::string path)
    : files_(&files), path_(std::move(path)) {
  files.MakeDirectory(path_);
  manifest_ = files.Create(path_ + "/" + kUnfinishedName);
  files.SyncDirectory(path_);
}

StoredFile CheckpointDirectory::Draft::Add(std::string_view kind, FileId id,
                                           const std::string& contents) const {
  StoredFile stored = {fmt::format("{}/{}-{:016x}", path_, kind, Number(id)), id, contents.size(),
                       Checksum().Add(AsBytes(contents)).value()};
  const std::unique_ptr<FileSystem::Writer> file = files_->Create(stored.path);
  file->Append(AsBytes(contents));
  file->Sync();
  return stored;
}

void CheckpointDirectory::Draft::Commit(const Checkpoint& checkpoint) {
  const std::string unfinished = path_ + "/" + kUnfinishedName;
  const std::set<std::string> needed = PathsOf(checkpoint);
  for (const std::string& name : files_->List(path_)) {
    const bool is_from_void_order =
        name != kUnfinishedName && name != kRetiredName && !needed.contains(path_ + "/" + name);
    if (is_from_void_order) files_->Remove(path_ + "/" + name);
  }
  checkpoint.CheckSizes(*files_);
  manifest_->Append(AsBytes(checkpoint.Encode()));
  manifest_->Sync();
  manifest_.reset();
  files_->SyncDirectory(path_);
  files_->Rename(unfinished, path_ + "/" + kManifestName);
  files_->SyncDirectory(path_);
}

std::vector<CheckpointDirectory::Entry> CheckpointDirectory::List() const {
  std::vector<Entry> entries;
  for (const std::string& name : files_->List(path_)) {
    const std::string path = path_ + "/" + name;
    if (const uint64_t number = CheckpointNumber(path); number != 0)
      entries.push_back({path, number, StateOf(files_->List(path))});
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.number, a.path) > std::tie(b.number, b.path);
  });
  return entries;
}

std::string CheckpointDirectory::ClaimPath(uint64_t owner) const {
  return fmt::format("{}/{}{:016x}", path_, kClaimPrefix, owner);
}

bool CheckpointDirectory::IsClaimedBy(uint64_t owner) const {
  return files_->SizeOf(ClaimPath(owner)).has_value();
}

void CheckpointDirectory::Claim(uint64_t owner) const {
  files_->MakeDirectory(path_);
  if (!IsClaimedBy(owner)) files_->Create(ClaimPath(owner));
  for (const std::string& name : files_->List(path_)) {
    const std::string path = path_ + "/" + name;
    if (name.starts_with(kClaimPrefix) && path.size() == ClaimPath(owner).size() &&
        path != ClaimPath(owner))
      files_->Remove(path);
  }
  files_->SyncDirectory(path_);
}

void CheckpointDirectory::RenewClaim(uint64_t owner) const {
  if (IsClaimedBy(owner)) return;
  for (const std::string& name : files_->List(path_)) {
    if (name.starts_with(kClaimPrefix))
      Fail<Error>("another cluster has since started in {} (give each its own --checkpoint-dir)",
                  path_);
  }
  Claim(owner);
}

CheckpointDirectory::Draft CheckpointDirectory::Begin(uint32_t nonce) const {
  const std::vector<Entry> entries = List();
  return {*files_, fmt::format("{}/{}{:06}-{:08x}", path_, kPrefix,
                               entries.empty() ? 1 : entries.front().number + 1, nonce)};
}

void CheckpointDirectory::Retire(const Entry& entry) const {
  if (entry.state == State::kRetired || entry.state == State::kNoManifest) return;
  files_->Rename(
      entry.path + "/" + (entry.state == State::kComplete ? kManifestName : kUnfinishedName),
      entry.path + "/" + kRetiredName);
  files_->SyncDirectory(entry.path);
}

// The word that it is retired goes last.
void CheckpointDirectory::RemoveUnneeded(const std::string& directory,
                                         const std::set<std::string>& needed) const {
  bool is_needed = false;
  for (const std::string& name : files_->List(directory)) {
    const std::string path = fmt::format("{}/{}", directory, name);
    is_needed |= needed.contains(path);
    if (name != kRetiredName && !needed.contains(path)) files_->Remove(path);
  }
  if (is_needed) return;
  files_->SyncDirectory(directory);
  files_->Remove(directory + "/" + kRetiredName);
  files_->Remove(directory);
}

void CheckpointDirectory::DiscardUnfinished() const {
  for (const Entry& entry : List()) {
    if (entry.state != State::kUnfinished) continue;
    Retire(entry);
    RemoveUnneeded(entry.path, {});
  }
}

void CheckpointDirectory::Prune(const Checkpoint& recorded, uint32_t keep,
                                const std::set<std::string>& distrusted) const {
  const std::set<std::string> newest = PathsOf(recorded);
  const auto is_newest = [&](const std::string& path) { return newest.contains(path); };
  std::set<std::string> needed = newest;
  std::vector<Entry> going;
  uint32_t kept = 1;
  bool wants_spare = keep > 1;
  for (const Entry& entry : List()) {
    if (entry.path == recorded.path) continue;
    const std::optional<Checkpoint> checkpoint = ReadIfSound(*files_, entry);
    std::set<std::string> paths = checkpoint ? PathsOf(*checkpoint) : std::set<std::string>();
    if (entry.number < CheckpointNumber(recorded.path)) {
      const bool is_spare = std::none_of(paths.begin(), paths.end(), is_newest);
      if (!checkpoint || distrusted.contains(entry.path) ||
          (kept >= keep && !(wants_spare && is_spare))) {
        going.push_back(entry);
        continue;
      }
      ++kept;
      wants_spare &= !is_spare;
    }
    needed.merge(paths);
  }
  // No manifest may outlive a file that it lists.
  for (const Entry& entry : going) Retire(entry);
  for (const Entry& entry : going) RemoveUnneeded(entry.path, needed);
}

}  // namespace gradwell
