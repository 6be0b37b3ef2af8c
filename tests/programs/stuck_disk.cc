// For LD_PRELOAD. A process's calls to the disk hang, as on a hard NFS mount, for as long as its
// directory has a file named "stuck-fsync-PID" or "stuck-pread-PID".
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <string>

namespace {

void WaitWhileStuck(const std::string& call) {
  const std::string flag = "stuck-" + call + "-" + std::to_string(getpid());
  while (access(flag.c_str(), F_OK) == 0) usleep(20'000);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int fd) {
  WaitWhileStuck("fsync");
  return static_cast<int>(syscall(SYS_fsync, fd));
}

extern "C" ssize_t pread(int fd, void* bytes, size_t size, off_t offset) {
  WaitWhileStuck("pread");
  return syscall(SYS_pread64, fd, bytes, size, offset);
}

// Nothing is in the page cache, so every read of spilled rows gets as far as pread().
extern "C" ssize_t preadv2(int /*fd*/, const iovec* /*pieces*/, int /*count*/, off_t /*offset*/,
                           int /*flags*/) {
  errno = EAGAIN;
  return -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
