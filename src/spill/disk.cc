#include "spill/disk.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <filesystem>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "base/local_path.h"

namespace gradwell {
namespace {

// It goes through the page cache, so memory that is free anyway serves rows too.
class LocalDisk final : public SpillDisk {
 public:
  explicit LocalDisk(const std::string& directory) : file_(File::TemporaryIn(directory)) {
    posix_fadvise(file_.fd(), 0, 0, POSIX_FADV_RANDOM);
  }

  // The advice starts a read and returns. That fills the disk's queue from one thread, and without
  // io_uring, which containers often forbid.
  void ReadAll(std::span<const Read> reads) override {
    std::vector<Read> begun;
    for (const Read& read : reads) {
      const iovec out = {read.out.data(), read.out.size()};
      const auto offset = static_cast<off_t>(read.offset);
      const auto size = static_cast<off_t>(read.out.size());
      if (preadv2(file_.fd(), &out, 1, offset, RWF_NOWAIT) == size) continue;
      posix_fadvise(file_.fd(), offset, size, POSIX_FADV_WILLNEED);
      begun.push_back(read);
    }
    for (const auto& [offset, out] : begun) {
      if (file_.ReadAt(offset, out) != out.size()) Fail<Error>("{} was cut short", file_.path());
    }
  }

  void Write(uint64_t offset, Bytes bytes) override { file_.WriteAt(offset, bytes); }

  void Reserve(uint64_t offset, size_t size) override {
    int error = EINTR;
    while (error == EINTR)
      error = posix_fallocate(file_.fd(), static_cast<off_t>(offset), static_cast<off_t>(size));
    if (error != 0) FailWithErrno(error == EFBIG ? ENOSPC : error, "cannot extend " + file_.path());
  }

 private:
  File file_;
};

}  // namespace

std::unique_ptr<SpillDisk> SpillDisk::In(const std::string& directory) {
  CheckLocalPath(directory);
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) FailWithErrno(error.value(), "cannot create " + directory);
  return std::make_unique<LocalDisk>(directory);
}

}  // namespace gradwell
