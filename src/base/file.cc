#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include <cstdlib>

#include "base/fail.h"
#include "base/input_file.h"
#include "base/local_path.h"

namespace gradwell {
namespace {

struct stat Stat(const File& file) {
  struct stat status {};
  if (fstat(file.fd(), &status) != 0) FailTo("examine", file.path());
  return status;
}

}  // namespace

// Takes errno before anything can allocate and overwrite it.
void FailTo(std::string_view verb, std::string_view path) {
  const int error = errno;
  FailWithErrno(error, fmt::format("cannot {} {}", verb, path));
}

File File::Open(const std::string& path) {
  CheckLocalPath(path);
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

int64_t File::ModifiedAt() const {
  const timespec time = Stat(*this).st_mtim;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

File File::Create(const std::string& path) {
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd) FailTo("create", path);
  return {std::move(fd), path};
}

std::string TemporaryNameTemplate() {
  // /tmp is often held in memory, which would defeat the purpose.
  const char* directory = secure_getenv("TMPDIR");
  return fmt::format("{}/gradwell-XXXXXX", directory != nullptr ? directory : "/var/tmp");
}

File File::Temporary() { return Nameless(TemporaryNameTemplate()); }

File File::TemporaryIn(const std::string& directory) {
  return Nameless(directory + "/gradwell-XXXXXX");
}

File File::Nameless(std::string path_template) {
  Descriptor fd(mkostemp(path_template.data(), O_CLOEXEC));
  if (!fd) FailTo("create the temporary file", path_template);
  unlink(path_template.c_str());
  return {std::move(fd), std::move(path_template)};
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

void File::WriteAt(uint64_t offset, Bytes bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t n =
        pwrite(fd(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (n < 0 && errno != EINTR) FailTo("write", path_);
    if (n > 0) done += static_cast<size_t>(n);
  }
}

void File::Sync() {
  if (fsync(fd_.get()) != 0) FailTo("sync", path_);
}

uint64_t File::Size() const { return static_cast<uint64_t>(Stat(*this).st_size); }

MappedFile::MappedFile(const std::string& path, Access access)
    : MappedFile(access == Access::kMapCopy ? CopyLocally(path) : OpenLocally(path), access) {}

MappedFile::MappedFile(const File& file, Access access) {
  const std::string& path = file.path();
  const uint64_t size = file.Size();
  if (size == 0) return;
  void* data = access != Access::kCopy ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.fd(), 0)
                                       : mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) FailTo("map", path);
  bytes_ = {static_cast<std::byte*>(data), size};
  try {
    if (access == Access::kCopy && file.ReadAt(0, bytes_) != size)
      Fail("{} was cut short while it was being read", path);
  } catch (...) {
    munmap(data, size);
    throw;
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace gradwell
