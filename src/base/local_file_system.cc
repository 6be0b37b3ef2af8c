#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/fail.h"
#include "base/file.h"
#include "base/file_system.h"
#include "base/local_path.h"

namespace gradwell {
namespace {

constexpr off_t kStretchBytes = 4 * kMiB;

// Drops what it has passed from the page cache, where it would take as much fresh memory again as
// the parameters that are being loaded.
class LocalReader : public FileSystem::Reader {
 public:
  explicit LocalReader(const std::string& path) : file_(File::Open(path)) {
    posix_fadvise(file_.fd(), 0, 0, POSIX_FADV_SEQUENTIAL);
  }

  size_t ReadAt(uint64_t offset, MutableBytes out) override {
    for (; static_cast<off_t>(offset) - dropped_ >= kStretchBytes; dropped_ += kStretchBytes) {
      posix_fadvise(file_.fd(), dropped_, kStretchBytes, POSIX_FADV_DONTNEED);
    }
    return file_.ReadAt(offset, out);
  }

 private:
  File file_;
  off_t dropped_ = 0;
};

// Starts the disk on each few megabytes at once, so that it works while more are being made, and
// the sync has little left to do.
class LocalWriter : public FileSystem::Writer {
 public:
  explicit LocalWriter(const std::string& path) : path_(path), file_(File::Create(path)) {}

  void Append(Bytes bytes) override {
    file_.Append(bytes);
    size_ += static_cast<off_t>(bytes.size());
    for (; size_ - started_ >= kStretchBytes; started_ += kStretchBytes) {
      sync_file_range(file_.fd(), started_, kStretchBytes, SYNC_FILE_RANGE_WRITE);
      if (started_ >= kMostUnwrittenBytes) AwaitStretch(started_ - kMostUnwrittenBytes);
    }
  }
  void WriteAt(uint64_t offset, Bytes bytes) override { file_.WriteAt(offset, bytes); }
  void Sync() override {
    file_.Sync();
    // In a container, cached pages count against the memory that parameters need.
    posix_fadvise(file_.fd(), 0, 0, POSIX_FADV_DONTNEED);
  }

 private:
  // So no one call waits long for a disk that is only slow, and a deadline can tell it from a stuck
  // one.
  static constexpr off_t kMostUnwrittenBytes = 16 * kStretchBytes;

  // A failure that this is told of is not told to the sync again.
  void AwaitStretch(off_t start) {
    if (sync_file_range(file_.fd(), start, kStretchBytes, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        errno != ENOSYS)
      FailTo("write", path_);
  }

  std::string path_;
  File file_;
  off_t size_ = 0;
  off_t started_ = 0;
};

bool IsAbsence(int error) { return error == ENOENT || error == ENOTDIR; }

class LocalFileSystem : public FileSystem {
 public:
  std::unique_ptr<Reader> Open(const std::string& path) override {
    return std::make_unique<LocalReader>(path);
  }
  std::unique_ptr<Writer> Create(const std::string& path) override {
    return std::make_unique<LocalWriter>(path);
  }

  void CheckReplaceable(const std::string& path) override {
    CheckLocalPath(path);
    struct stat status {};
    if (path.empty() || (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
      Fail("cannot write {}: it is not a regular file", Quoted(path));
    }
    if (access((DirectoryOf(path) + "/").c_str(), W_OK) != 0) FailTo("write", path);
  }

  void CheckWritable(const std::string& directory) override {
    if (access(directory.c_str(), W_OK) != 0) FailTo("write in", directory);
  }

  std::optional<uint64_t> SizeOf(const std::string& path) override {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 && !IsAbsence(errno)) FailTo("examine", path);
    return S_ISREG(status.st_mode) ? std::optional<uint64_t>(status.st_size) : std::nullopt;
  }

  bool IsLink(const std::string& path) override {
    std::error_code missing;
    return std::filesystem::is_symlink(path, missing);
  }

  std::vector<std::string> List(const std::string& directory) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator each(directory, error); !error && each != end(each);
         each.increment(error)) {
      names.push_back(each->path().filename());
    }
    if (error && !IsAbsence(error.value()))
      FailWithErrno(error.value(), "cannot list " + directory);
    return names;
  }

  void MakeDirectory(const std::string& path) override {
    CheckLocalPath(path);
    std::error_code ignored;
    // One look, since another thread or process may be making it.
    const std::filesystem::file_status status = std::filesystem::status(path, ignored);
    if (std::filesystem::is_directory(status)) return;
    if (std::filesystem::exists(status)) Fail("{} is not a directory", path);
    if (DirectoryOf(path) != path) MakeDirectory(DirectoryOf(path));
    if (mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) FailTo("make the directory", path);
    SyncDirectory(DirectoryOf(path));
  }

  // Some network file systems have no such call, and need none.
  void SyncDirectory(const std::string& path) override {
    const Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory || (fsync(directory.get()) != 0 && errno != EINVAL)) FailTo("sync", path);
  }

  void Rename(const std::string& from, const std::string& to) override {
    if (std::rename(from.c_str(), to.c_str()) != 0) FailTo("replace", to);
  }

  void Remove(const std::string& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) FailTo("remove", path);
  }
};

}  // namespace

FileSystem& FileSystem::Local() {
  static LocalFileSystem local;
  return local;
}

}  // namespace gradwell
