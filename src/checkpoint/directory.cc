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
constexpr const char* kHexDigits = "0123456789abcdef";
constexpr const char* kUnfinishedName = "unfinished";
constexpr const char* kRetiredName = "retired";
constexpr const char* kNameFile = "name";

bool IsDataFile(const std::string& name) {
  const size_t id = name.rfind('-') + 1;
  return (name.starts_with(kShardFilePrefix) || name.starts_with(kDatasetFilePrefix) ||
          name.starts_with(kHistoryFilePrefix) || name.starts_with(kJournalFilePrefix)) &&
         name.size() - id == 16 && name.find_first_not_of(kHexDigits, id) == std::string::npos;
}

bool Has(const std::vector<std::string>& names, const char* name) {
  return std::ranges::count(names, name) > 0;
}

// In a bucket, several of these files may be there at once.
std::optional<State> StateOf(const std::vector<std::string>& names) {
  if (Has(names, kManifestName)) return State::kComplete;
  if (Has(names, kUnfinishedName)) return State::kUnfinished;
  if (Has(names, kRetiredName) || names.empty()) return State::kRetired;
  if (std::any_of(names.begin(), names.end(), IsDataFile)) return State::kNoManifest;
  return std::nullopt;
}

std::set<std::string> PathsOf(const Checkpoint& checkpoint) {
  std::set<std::string> paths;
  for (const StoredFile& file : checkpoint.Files()) paths.insert(file.path);
  return paths;
}

// Nothing if it is damaged.
std::optional<Checkpoint> ReadIfSound(FileSystem& files, const std::string& path) {
  try {
    Checkpoint checkpoint = Checkpoint::Read(files, path);
    checkpoint.CheckSizes(files);
    return checkpoint;
  } catch (const Damaged&) {
    return std::nullopt;
  }
}

std::set<std::string> PathsOf(FileSystem& files, const std::string& path) {
  return PathsOf(ReadIfSound(files, path).value_or(Checkpoint()));
}

void WriteSynced(FileSystem& files, const std::string& path, const std::string& contents) {
  const std::unique_ptr<FileSystem::Writer> file = files.Create(path);
  file->Append(AsBytes(contents));
  file->Sync();
}

}  // namespace

bool IsOneCheckpoint(FileSystem& files, const std::string& path) {
  const std::vector<std::string> names = files.List(path);
  return std::any_of(names.begin(), names.end(), IsDataFile) ||
         (CheckpointNumber(path) != 0 && StateOf(names) == State::kComplete);
}

std::string GivenNameOf(FileSystem& files, const std::string& path) {
  const std::string file = path + "/" + kNameFile;
  return files.SizeOf(file) ? files.ReadAll(file) : "";
}

uint64_t CheckpointNumber(const std::string& path) {
  const std::string name = NameOf(path);
  const size_t dash = name.rfind('-');
  const std::string nonce = name.substr(dash + 1);
  if (!name.starts_with(kPrefix) || dash < kPrefix.size() || nonce.size() != 8 ||
      nonce.find_first_not_of(kHexDigits) != std::string::npos) {
    return 0;
  }
  return ParseWhole<uint64_t>(name.substr(kPrefix.size(), dash - kPrefix.size())).value_or(0);
}

CheckpointDirectory::Draft::Draft(FileSystem& files, std::string path)
    : files_(&files), path_(std::move(path)) {
  files.MakeDirectory(path_);
  manifest_ = files.Create(path_ + "/" + kUnfinishedName);
  if (!files.CanRename(path_)) std::exchange(manifest_, nullptr)->Sync();
  files.SyncDirectory(path_);
}

StoredFile CheckpointDirectory::Draft::AddFile(std::string_view prefix, FileId id,
                                               const std::string& contents) const {
  StoredFile stored = {fmt::format("{}/{}{:016x}", path_, prefix, Number(id)), id, contents.size(),
                       Checksum().Add(AsBytes(contents)).value()};
  WriteSynced(*files_, stored.path, contents);
  return stored;
}

void CheckpointDirectory::Draft::SetName(const std::string& name) const {
  WriteSynced(*files_, path_ + "/" + kNameFile, name);
}

void CheckpointDirectory::Draft::Commit(const Checkpoint& checkpoint) {
  const std::string unfinished = path_ + "/" + kUnfinishedName;
  const std::set<std::string> needed = PathsOf(checkpoint);
  for (const std::string& name : files_->List(path_)) {
    const bool is_from_void_order = IsDataFile(name) && !needed.contains(path_ + "/" + name);
    if (is_from_void_order) files_->Remove(path_ + "/" + name);
  }
  checkpoint.CheckSizes(*files_);
  if (!files_->CanRename(path_)) return CommitObjects(checkpoint.Encode());
  manifest_->Append(AsBytes(checkpoint.Encode()));
  manifest_->Sync();
  manifest_.reset();
  files_->SyncDirectory(path_);
  files_->Rename(unfinished, path_ + "/" + kManifestName);
  files_->SyncDirectory(path_);
}

// The word that it is unfinished always goes before the manifest does. So where that stands alone,
// no other checkpoint can have built on the files.
void CheckpointDirectory::Draft::CommitObjects(const std::string& manifest) const {
  WriteSynced(*files_, path_ + "/" + kManifestName, manifest);
  const std::vector<std::string> names = files_->List(path_);
  files_->Remove(path_ + "/" + kUnfinishedName);
  if (Has(names, kUnfinishedName) && !Has(names, kRetiredName)) return;
  WriteSynced(*files_, path_ + "/" + kRetiredName, {});
  files_->Remove(path_ + "/" + kManifestName);
  Fail<Error>("{} was discarded before it was finished", path_);
}

std::vector<CheckpointDirectory::Entry> CheckpointDirectory::List() const {
  std::vector<Entry> entries;
  for (const std::string& name : files_->List(path_)) {
    const std::string path = path_ + "/" + name;
    const uint64_t number = CheckpointNumber(path);
    const std::optional<State> state = number == 0 ? std::nullopt : StateOf(files_->List(path));
    if (state) entries.push_back({path, number, *state});
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.number, a.path) > std::tie(b.number, b.path);
  });
  return entries;
}

std::map<std::string, std::string> CheckpointDirectory::Named() const {
  std::map<std::string, std::string> named;
  for (const Entry& entry : List()) {
    const std::string name = GivenNameOf(*files_, entry.path);
    if (entry.state == State::kComplete && !name.empty()) named.emplace(name, entry.path);
  }
  return named;
}

void CheckpointDirectory::Delete(const std::string& name) const {
  const std::map<std::string, std::string> named = Named();
  if (!named.contains(name)) Fail("no checkpoint in {} is named {}", path_, Quoted(name));
  const std::string& path = named.at(name);
  files_->Remove(path + "/" + kNameFile);
  files_->SyncDirectory(path);
  const std::vector<Entry> entries = List();
  const auto newest = std::ranges::find(entries, State::kComplete, &Entry::state);
  if (newest == entries.end() || newest->path == path || files_->IsLink(path)) return;
  Retire({path, CheckpointNumber(path), State::kComplete});
  std::set<std::string> needed = FilesThatUsersKeep({});
  for (const Entry& entry : entries) needed.merge(PathsOf(*files_, entry.path));
  RemoveUnneeded(path, needed);
}

std::string CheckpointDirectory::ClaimPath(uint64_t owner) const {
  return fmt::format("{}/{}{:016x}", path_, kClaimPrefix, owner);
}

bool CheckpointDirectory::IsClaimedBy(uint64_t owner) const {
  return files_->SizeOf(ClaimPath(owner)).has_value();
}

void CheckpointDirectory::Claim(uint64_t owner) const {
  if (IsClaimedBy(owner)) return;
  files_->MakeDirectory(path_);
  WriteSynced(*files_, ClaimPath(owner), {});
  files_->SyncDirectory(path_);
}

void CheckpointDirectory::Hold(uint64_t owner) const {
  for (const std::string& name : files_->List(path_)) {
    const std::string path = path_ + "/" + name;
    if (!name.starts_with(kClaimPrefix) || path == ClaimPath(owner)) continue;
    if (!IsClaimedBy(owner)) {
      Fail<Error>(
          "another cluster has taken {} over (give each its own directory; if that one has ended, "
          "remove {})",
          path_, path);
    }
    files_->Remove(path);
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
  if (!files_->CanRename(entry.path)) return RetireObjects(entry);
  files_->Rename(
      entry.path + "/" + (entry.state == State::kComplete ? kManifestName : kUnfinishedName),
      entry.path + "/" + kRetiredName);
  files_->SyncDirectory(entry.path);
}

void CheckpointDirectory::RetireObjects(const Entry& entry) const {
  WriteSynced(*files_, entry.path + "/" + kRetiredName, {});
  if (entry.state == State::kUnfinished && StateOf(files_->List(entry.path)) != State::kUnfinished)
    Fail<Error>("{} is no longer unfinished", entry.path);
  files_->Remove(entry.path + "/" + kUnfinishedName);
  if (entry.state == State::kComplete) files_->Remove(entry.path + "/" + kManifestName);
}

// The word that it is retired goes last, and comes back if a slow server has just added a file.
void CheckpointDirectory::RemoveUnneeded(const std::string& directory,
                                         const std::set<std::string>& needed) const {
  const std::string retired = directory + "/" + kRetiredName;
  bool stays = false;
  for (const std::string& name : files_->List(directory)) {
    const std::string path = fmt::format("{}/{}", directory, name);
    const bool goes = name == kNameFile || (IsDataFile(name) && !needed.contains(path));
    if (goes) files_->Remove(path);
    stays |= !goes && path != retired;
  }
  if (stays) return;
  files_->SyncDirectory(directory);
  files_->Remove(retired);
  try {
    files_->Remove(directory);
  } catch (const Error&) {
    WriteSynced(*files_, retired, {});
  }
}

void CheckpointDirectory::DiscardUnfinished() const {
  for (const Entry& entry : List()) {
    if (entry.state != State::kUnfinished || files_->IsLink(entry.path)) continue;
    Retire(entry);
    RemoveUnneeded(entry.path, {});
  }
}

std::set<std::string> CheckpointDirectory::FilesThatUsersKeep(const std::string& pinned) const {
  std::set<std::string> paths;
  for (const std::string& name : files_->List(path_)) {
    const std::string path = path_ + "/" + name;
    if (path == pinned || CheckpointNumber(path) == 0 || files_->IsLink(path))
      paths.merge(PathsOf(*files_, path));
  }
  return paths;
}

void CheckpointDirectory::Prune(const Checkpoint& recorded, const Retention& retention) const {
  const std::set<std::string> newest = PathsOf(recorded);
  const auto is_newest = [&](const std::string& path) { return newest.contains(path); };
  std::set<std::string> needed = FilesThatUsersKeep(retention.pinned);
  std::vector<Entry> going;
  uint32_t kept = 1;
  bool wants_spare = retention.keep > 1;
  constexpr size_t kEndsKept = 2;
  std::set<DatasetId> ends;
  for (const Entry& entry : List()) {
    if (entry.path == retention.pinned || files_->IsLink(entry.path)) continue;
    const Checkpoint checkpoint = ReadIfSound(*files_, entry.path).value_or(Checkpoint());
    std::set<std::string> paths = PathsOf(checkpoint);
    const bool is_sound = !paths.empty() && !retention.distrusted.contains(entry.path);
    const bool is_an_end = is_sound && checkpoint.ends && ends.size() < kEndsKept &&
                           ends.insert(*checkpoint.ends).second;
    if (entry.number < CheckpointNumber(recorded.path)) {
      const bool is_spare = std::none_of(paths.begin(), paths.end(), is_newest);
      const bool is_wanted = kept < retention.keep || (wants_spare && is_spare) || is_an_end;
      const bool is_named =
          entry.state == State::kComplete && !GivenNameOf(*files_, entry.path).empty();
      if (!is_named && !(is_sound && is_wanted)) {
        going.push_back(entry);
        continue;
      }
      kept += is_sound ? 1 : 0;
      wants_spare &= !(is_sound && is_spare);
    }
    needed.merge(paths);
  }
  needed.insert(newest.begin(), newest.end());
  // No manifest may outlive a file that it lists.
  for (const Entry& entry : going) Retire(entry);
  for (const Entry& entry : going) RemoveUnneeded(entry.path, needed);
}

}  // namespace gradwell
