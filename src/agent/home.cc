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

constexpr std::chrono::days kUploadLife{1};
constexpr std::chrono::days kUnknownJobLife{30};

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

void Home::Sweep(const std::set<std::string>& wanted, const std::set<std::string>& deleted) const {
  std::error_code ignored;
  for (const auto& [part, life] :
       {std::pair("/jobs", kUnknownJobLife), {"/uploads", kUploadLife}}) {
    for (const fs::directory_entry& each : fs::directory_iterator(path_ + part, ignored)) {
      if (wanted.contains(each.path())) continue;
      if (deleted.contains(each.path()) ||
          each.last_write_time(ignored) + life < fs::file_time_type::clock::now())
        fs::remove_all(each, ignored);
    }
  }
}

}  // namespace gradwell
