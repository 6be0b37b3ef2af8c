#include "agent/home.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/environment.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/file_system.h"
#include "base/random.h"
#include "store/connect.h"

namespace gradwell {
namespace {

namespace fs = std::filesystem;

// An upload that no job names may be about to be named by one.
constexpr std::chrono::hours kUploadLife{24};

std::string NameOfCluster(const std::string& cluster) {
  if (cluster.empty() || StoreAddress::Parse(cluster).kind == StoreAddress::Kind::kEmbedded)
    return "embedded";
  return NameOf(cluster);
}

}  // namespace

Home::Home(const std::string& root, const std::string& cluster) {
  FileSystem::Local().MakeDirectory(root);
  for (uint32_t slot = 0;; ++slot) {
    path_ = fmt::format("{}/{}-{}-{}", root, HostName(), NameOfCluster(cluster), slot);
    if (mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) FailTo("create", path_);
    lock_ =
        Descriptor(open((path_ + "/id").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (lock_ && flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) break;
    if (!lock_ || errno != EWOULDBLOCK) FailTo("lock", path_);
  }
  if (pread(lock_.get(), &id_, sizeof id_, 0) != sizeof id_) {
    id_ = UniqueNumber();
    if (pwrite(lock_.get(), &id_, sizeof id_, 0) != sizeof id_) FailTo("write in", path_);
  }
  for (const char* part : {"/jobs", "/uploads"}) fs::create_directories(path_ + part);
}

std::string Home::JobDirectory(uint64_t run) const {
  return fmt::format("{}/jobs/{:016x}", path_, run);
}

void Home::Sweep(const std::function<std::set<std::string>()>& wanted) const {
  std::error_code ignored;
  std::vector<fs::path> found;
  for (const fs::directory_entry& job : fs::directory_iterator(path_ + "/jobs", ignored))
    found.push_back(job);
  for (const fs::directory_entry& upload : fs::directory_iterator(path_ + "/uploads", ignored)) {
    if (upload.last_write_time(ignored) + kUploadLife < fs::file_time_type::clock::now())
      found.push_back(upload);
  }
  const std::set<std::string> kept = wanted();
  for (const fs::path& path : found) {
    if (!kept.contains(path)) fs::remove_all(path, ignored);
  }
}

}  // namespace gradwell
