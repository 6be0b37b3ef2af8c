#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "base/fail.h"
#include "base/random.h"

namespace gradwell {
namespace {

// Takes errno before anything can allocate and overwrite it.
[[noreturn]] void FailTo(std::string_view verb, std::string_view path) {
  const int error = errno;
  FailWithErrno(error, fmt::format("cannot {} {}", verb, path));
}

struct stat Stat(const File& file) {
  struct stat status {};
  if (fstat(file.fd(), &status) != 0) FailTo("examine", file.path());
  return status;
}

std::string DirectoryOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

File CreateDraftOf(const std::string& path) {
  struct stat status {};
  if (path.empty() || (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
    Fail("cannot write {}: it is not a regular file", Quoted(path));
  }
  if (access(DirectoryOf(path).c_str(), W_OK) != 0) FailTo("write", path);
  return File::Create(fmt::format("{}.{:08x}.tmp", path, UniqueNumber() >> 32));
}

}  // namespace

File File::Open(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for its writer.
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd) FailTo("open", path);
  File file(std::move(fd), path);
  const mode_t mode = Stat(file).st_mode;
  if (S_ISDIR(mode)) Fail("{} is a directory: name the files in it", path);
  if (!S_ISREG(mode))
    Fail("{} is a pipe or a device, which cannot be read twice: use a file", path);
  return file;
}

File File::Create(const std::string& path) {
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd) FailTo("create", path);
  return {std::move(fd), path};
}

File File::Temporary() {
  // /tmp is often held in memory, which would defeat the purpose.
  const char* directory = secure_getenv("TMPDIR");
  std::string path =
      fmt::format("{}/gradwell-XXXXXX", directory != nullptr ? directory : "/var/tmp");
  Descriptor fd(mkostemp(path.data(), O_CLOEXEC));
  if (!fd) FailTo("create the temporary file", path);
  unlink(path.c_str());
  return {std::move(fd), std::move(path)};
}

size_t File::ReadAt(uint64_t offset, MutableBytes out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t n = pread(fd(), &out[done], out.size() - done, static_cast<off_t>(offset + done));
    if (n == 0) break;
    if (n < 0 && errno != EINTR) FailTo("read", path_);
    if (n > 0) done += static_cast<size_t>(n);
  }
  return done;
}

void File::Append(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t n = write(fd_.get(), bytes.data(), bytes.size());
    if (n < 0 && errno != EINTR) FailTo("write", path_);
    if (n > 0) bytes = bytes.subspan(static_cast<size_t>(n));
  }
}

void File::Sync() {
  if (fsync(fd_.get()) != 0) FailTo("sync", path_);
}

uint64_t File::Size() const { return static_cast<uint64_t>(Stat(*this).st_size); }

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), draft_(CreateDraftOf(path_)) {}

// After Commit() the draft's name is gone, and this does nothing.
AtomicFile::~AtomicFile() { unlink(draft_.path().c_str()); }

void AtomicFile::Commit() {
  draft_.Sync();
  if (std::rename(draft_.path().c_str(), path_.c_str()) != 0) FailTo("replace", path_);
  const Descriptor directory(open(DirectoryOf(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || fsync(directory.get()) != 0) FailTo("sync the directory of", path_);
}

MappedFile::MappedFile(const std::string& path) {
  const File file = File::Open(path);
  const uint64_t size = file.Size();
  if (size == 0) return;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.fd(), 0);
  if (data == MAP_FAILED) FailTo("map", path);
  bytes_ = {static_cast<std::byte*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace gradwell
