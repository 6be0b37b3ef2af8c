#include "base/deadline_file_system.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "base/fail.h"
#include "base/log.h"

namespace gradwell {
namespace {

// Reads and writes that have passed their deadline, and not returned.
std::array<std::atomic<int>, 2> overdue_calls;

}  // namespace

Seconds DiskDeadline(Seconds lease) { return std::max(6 * lease, Seconds(15)); }

bool DeadlineFileSystem::IsStuck() { return overdue_calls[0] + overdue_calls[1] > 0; }

template <class Call>
auto DeadlineFileSystem::Run(Access access, const std::string& path, Call call) const {
  constexpr Seconds kCheckInterval{0.1};
  const char* const verb = access == Access::kRead ? "read" : "write";
  std::atomic<int>& overdue = overdue_calls.at(static_cast<size_t>(access));
  if (overdue > 0)
    Fail<Error>("{} cannot {} {}: its disk has still not answered", options_.user, verb, path);

  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  // Whichever side sets this second knows that the call was overdue.
  const auto is_over = std::make_shared<std::atomic<bool>>(false);
  std::thread([task = std::move(task), is_over, &overdue]() mutable {
    task();
    if (is_over->exchange(true)) --overdue;
  }).detach();

  // Counting the waits leaves out time for which the whole process was paused.
  for (Seconds waited{0}; waited < options_.deadline; waited += kCheckInterval) {
    if (result.wait_for(kCheckInterval) == std::future_status::ready) return result.get();
    if (options_.check_in) options_.check_in();
  }
  if (is_over->exchange(true)) return result.get();
  ++overdue;
  Fail<Error>("{} cannot {} {}: its disk has not answered for {:g} s", options_.user, verb, path,
              options_.deadline.count());
}

class DeadlineFileSystem::DeadlineReader final : public Reader {
 public:
  DeadlineReader(const DeadlineFileSystem& files, std::string path, std::shared_ptr<Reader> file)
      : files_(&files), path_(std::move(path)), file_(std::move(file)) {}

  size_t ReadAt(uint64_t offset, MutableBytes out) override {
    const std::vector<std::byte> read =
        files_->Run(Access::kRead, path_, [file = file_, offset, size = out.size()] {
          std::vector<std::byte> bytes(size);
          bytes.resize(file->ReadAt(offset, bytes));
          return bytes;
        });
    CopyBytes(read, out.data());
    return read.size();
  }

 private:
  const DeadlineFileSystem* files_;
  std::string path_;
  std::shared_ptr<Reader> file_;
};

class DeadlineFileSystem::DeadlineWriter final : public Writer {
 public:
  DeadlineWriter(const DeadlineFileSystem& files, std::string path, std::shared_ptr<Writer> file)
      : files_(&files), path_(std::move(path)), file_(std::move(file)) {}
  DeadlineWriter(const DeadlineWriter&) = delete;
  DeadlineWriter& operator=(const DeadlineWriter&) = delete;

  // Closing a file that was written can wait for the disk too.
  ~DeadlineWriter() override {
    try {
      if (IsStuck()) {
        std::thread([file = std::move(file_)] {}).detach();
      } else {
        files_->Run(Access::kWrite, path_, [file = std::move(file_)]() mutable { file.reset(); });
      }
    } catch (...) {
      Log(LogLevel::kDebug, "not waiting for {} to be closed", path_);
    }
  }

  void Append(Bytes bytes) override {
    files_->Run(Access::kWrite, path_,
                [file = file_, copy = std::string(AsText(bytes))] { file->Append(AsBytes(copy)); });
  }

  void WriteAt(uint64_t offset, Bytes bytes) override {
    files_->Run(Access::kWrite, path_, [file = file_, offset, copy = std::string(AsText(bytes))] {
      file->WriteAt(offset, AsBytes(copy));
    });
  }

  void Sync() override {
    files_->Run(Access::kWrite, path_, [file = file_] { file->Sync(); });
  }

 private:
  const DeadlineFileSystem* files_;
  std::string path_;
  std::shared_ptr<Writer> file_;
};

DeadlineFileSystem::DeadlineFileSystem(FileSystem& files, Options options)
    : files_(&files), options_(std::move(options)) {}

std::unique_ptr<FileSystem::Reader> DeadlineFileSystem::Open(const std::string& path) {
  return std::make_unique<DeadlineReader>(
      *this, path, Run(Access::kRead, path, [files = files_, path] { return files->Open(path); }));
}

std::unique_ptr<FileSystem::Writer> DeadlineFileSystem::Create(const std::string& path) {
  return std::make_unique<DeadlineWriter>(
      *this, path,
      Run(Access::kWrite, path, [files = files_, path] { return files->Create(path); }));
}

void DeadlineFileSystem::CheckReplaceable(const std::string& path) {
  Run(Access::kRead, path, [files = files_, path] { files->CheckReplaceable(path); });
}

std::optional<uint64_t> DeadlineFileSystem::SizeOf(const std::string& path) {
  return Run(Access::kRead, path, [files = files_, path] { return files->SizeOf(path); });
}

bool DeadlineFileSystem::IsLink(const std::string& path) {
  return Run(Access::kRead, path, [files = files_, path] { return files->IsLink(path); });
}

std::vector<std::string> DeadlineFileSystem::List(const std::string& directory) {
  return Run(Access::kRead, directory,
             [files = files_, directory] { return files->List(directory); });
}

void DeadlineFileSystem::MakeDirectory(const std::string& path) {
  Run(Access::kWrite, path, [files = files_, path] { files->MakeDirectory(path); });
}

void DeadlineFileSystem::SyncDirectory(const std::string& path) {
  Run(Access::kWrite, path, [files = files_, path] { files->SyncDirectory(path); });
}

void DeadlineFileSystem::Rename(const std::string& from, const std::string& to) {
  Run(Access::kWrite, to, [files = files_, from, to] { files->Rename(from, to); });
}

void DeadlineFileSystem::Remove(const std::string& path) {
  Run(Access::kWrite, path, [files = files_, path] { files->Remove(path); });
}

}  // namespace gradwell
