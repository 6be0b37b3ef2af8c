#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "data/file_stamp.h"
#include "streams/watcher.h"
#include "wire/stream_limits.h"

namespace gradwell {

// The cursor of a stream of files: every file that has been taken and is still there, and the last
// few that have gone. Names may come in any order, so nothing shorter would do.
class KnownFiles {
 public:
  using File = wire::KnownFiles::File;

  // A source that is unmounted for a while looks empty, and its files must not come back as new.
  static constexpr size_t kFewestGone = 1024;

  static uint64_t KeyOf(const std::string& path);
  static File Describe(const std::string& path, const FileStamp& stamp);
  // That of a stream which is to pass these over.
  static Cursor CursorOf(const std::vector<File>& files);

  // Drops the changes, and parses the pages that it does not have already.
  void Load(const Cursor& cursor);

  // Null if it is not known.
  const File* Find(uint64_t key) const;
  // The most that has been taken of that very file, under whatever name.
  const File* FindByIdentity(uint64_t identity);
  // One that is gone, and had the same bytes and time. It has been moved from another disk.
  const File* FindMoved(const File& file) const;

  // All return false, and change nothing, if one look can change no more. `reserved` counts the
  // bytes of its segments. The first throws ResourceExhausted if the stream has too many files.
  bool Put(const File& file, size_t reserved);
  bool Erase(uint64_t key, size_t reserved);
  // Keeps the file as one that is gone, and frees its name for another.
  bool Displace(File file, uint64_t version, size_t reserved);
  // Marks those that are not among the keys, as far as it can.
  void NoteGone(const std::set<uint64_t>& present, uint64_t version, size_t reserved);
  // Forgets that many of those that have been gone for longest.
  void ForgetSome(size_t count, size_t reserved);

  void AddChanges(wire::Findings& findings) const;

 private:
  using Page = std::map<uint64_t, File>;

  static std::string Encode(const Page& page);
  bool TryToChange(uint64_t key, size_t reserved);

  std::array<Page, wire::kFilePages> pages_;
  std::array<std::string, wire::kFilePages> loaded_;
  std::set<uint32_t> changed_;
  size_t changed_bytes_ = 0;
  std::multimap<int64_t, uint64_t> gone_by_time_;  // The keys. Some may be back.
  std::multimap<uint64_t, uint64_t> by_identity_;  // The keys. Empty until a look needs it.
};

}  // namespace gradwell
