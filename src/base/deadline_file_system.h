#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/clock.h"
#include "base/file_system.h"

namespace gradwell {

// How long one call may wait for a disk before the disk counts as stuck.
Seconds DiskDeadline(Seconds lease);

// Runs each call on a thread of its own, and throws Error if it has not returned by the deadline.
// Nothing can interrupt a call to a disk that hangs, so it may still take effect later. Until it
// returns, further calls of its kind, reads or writes, fail at once.
class DeadlineFileSystem final : public FileSystem {
 public:
  struct Options {
    std::string user;  // For messages, such as "the master at HOST:PORT".
    Seconds deadline{};
    std::function<void()> check_in;  // Runs during every wait, and may end it by throwing.
  };

  // `files` must live for as long as the process.
  DeadlineFileSystem(FileSystem& files, Options options);

  // Whether some call in this process has passed its deadline, and has still not returned.
  static bool IsStuck();

  std::unique_ptr<Reader> Open(const std::string& path) override;
  std::unique_ptr<Writer> Create(const std::string& path) override;
  void CheckReplaceable(const std::string& path) override;
  std::optional<uint64_t> SizeOf(const std::string& path) override;
  bool IsLink(const std::string& path) override;
  std::vector<std::string> List(const std::string& directory) override;
  void MakeDirectory(const std::string& path) override;
  void SyncDirectory(const std::string& path) override;
  void Rename(const std::string& from, const std::string& to) override;
  void Remove(const std::string& path) override;

 private:
  enum class Access { kRead, kWrite };
  class DeadlineReader;
  class DeadlineWriter;

  // The call must own all that it uses.
  template <class Call>
  auto Run(Access access, const std::string& path, Call call) const;

  FileSystem* files_;
  const Options options_;
};

}  // namespace gradwell
