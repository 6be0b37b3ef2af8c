#include "streams/arrivals.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "base/descriptor.h"
#include "base/fail.h"
#include "base/mix.h"
#include "base/object_store.h"

namespace gradwell {
namespace {

constexpr Seconds kOnOwnDisk{2};
// Another machine may be writing, and NFS takes a while to show that.
constexpr Seconds kOnSharedDisk{30};
// A text that stops inside a line was more likely cut short.
constexpr int kLongerInsideLine = 5;

bool IsDraft(std::string_view path) {
  constexpr std::array kEndings = {".tmp",        ".temp",      ".part",
                                   ".partial",    ".filepart",  ".inprogress",
                                   ".crdownload", "._COPYING_", "~"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); });
}

bool IsOnOwnDisk(int fd) {
  constexpr std::array<int64_t, 7> kLocal = {
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC,
      TMPFS_MAGIC,      0xf2f52010 /* F2FS */, 0x2fc12fc1 /* ZFS */};
  struct statfs system {};
  return fstatfs(fd, &system) == 0 && std::ranges::count(kLocal, system.f_type) != 0;
}

// Linux grants a read lease only on a file that nobody has open for writing. It tells only the
// file's owner, or root. A writer that comes meanwhile makes it send a signal, here a harmless one.
bool HasWriter(int fd) {
  if (fcntl(fd, F_SETSIG, SIGURG) != 0) return false;
  if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN;
  fcntl(fd, F_SETLEASE, F_UNLCK);
  return false;
}

bool EndsInsideLine(int fd, uint64_t size) {
  std::string tail(std::min<uint64_t>(size, 64), '\0');
  if (pread(fd, tail.data(), tail.size(), static_cast<off_t>(size - tail.size())) <= 0)
    return false;
  const auto is_binary = [](unsigned char byte) { return byte < '\t' && byte != 1; };
  return tail.back() != '\n' && tail.back() != '\r' && std::ranges::none_of(tail, is_binary);
}

}  // namespace

void CheckRootsExist(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    const size_t wildcard = pattern.find_first_of("*?[{");
    const std::string root = wildcard == std::string::npos
                                 ? pattern
                                 : pattern.substr(0, pattern.rfind('/', wildcard) + 1);
    std::error_code missing;
    if (!IsObjectUrl(pattern) && !root.empty() && !std::filesystem::exists(root, missing))
      Fail<Timeout>("{} does not exist", root);
  }
}

std::vector<ListedFile> ListArrivals(const std::vector<std::string>& patterns) {
  std::vector<ListedFile> files;
  try {
    files = ListFiles(patterns);
  } catch (const Error& error) {
    throw Timeout(error.what());
  }
  if (files.empty()) CheckRootsExist(patterns);
  std::erase_if(files, [](const ListedFile& file) { return file.size == 0 || IsDraft(file.path); });
  std::ranges::stable_sort(files, {}, &ListedFile::time);
  return files;
}

// An inode's number is soon given to another file, which is born at another time.
uint64_t IdentityOf(const std::string& path) {
  struct statx status {};
  if (IsObjectUrl(path) || statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0)
    return 0;
  return Mix64(Mix64(status.stx_ino, status.stx_btime.tv_sec), status.stx_btime.tv_nsec) | 1;
}

bool IsBeside(const std::string& path, uint64_t identity) {
  std::error_code error;
  std::filesystem::directory_iterator each(std::filesystem::absolute(path).parent_path(), error);
  for (; each != std::filesystem::directory_iterator(); each.increment(error)) {
    if (IdentityOf(each->path()) == identity) return true;
  }
  return false;
}

// One that cannot be opened counts as whole, so that its reader says what is wrong.
bool Settling::IsWhole(const ListedFile& file) {
  if (IsObjectUrl(file.path)) return true;
  const auto before = earlier_.find(file.path);
  const bool is_same = before != earlier_.end() && before->second.size == file.size &&
                       before->second.time == file.time;
  const int64_t first_time = before != earlier_.end() ? before->second.first_time : file.time;
  const Sighting& sighting = seen_[file.path] =
      is_same ? before->second : Sighting{file.size, file.time, Clock::now(), first_time};
  const Seconds still = Since(sighting.since);
  if (still < time_.value_or(kOnOwnDisk)) return false;
  const Descriptor opened(open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (opened.get() < 0) return true;
  const bool is_own = IsOnOwnDisk(opened.get());
  const Seconds wanted = time_.value_or(is_own ? kOnOwnDisk : kOnSharedDisk);
  return still >= wanted * (EndsInsideLine(opened.get(), file.size) ? kLongerInsideLine : 1) &&
         !(is_own && HasWriter(opened.get()));
}

}  // namespace gradwell
