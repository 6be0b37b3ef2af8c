#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "agent/uploads.h"

namespace gradwell {

// A job's working directory on this machine, which a thread fetches and unpacks. Thread-safe.
class Workspace {
 public:
  struct Progress {
    bool is_ready = false;
    std::string obstacle = "its working directory is being unpacked";
  };

  // `upload` may be empty, for an empty directory. The uploads must outlive this.
  Workspace(std::string path, std::string upload, const Uploads& uploads);

  const std::string& path() const { return path_; }
  Progress progress() const;
  // While it is, destroying this would wait for the disk.
  bool is_unpacking() const { return is_unpacking_; }

 private:
  void Prepare(const StopSignal& stop);
  void Unpack(Waiter& waiter) const;

  const std::string path_;
  const std::string upload_;
  const Uploads* uploads_;
  mutable std::mutex mutex_;
  Progress progress_;
  std::atomic<bool> is_unpacking_ = false;
  Worker worker_;
};

}  // namespace gradwell
