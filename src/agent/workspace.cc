#include "agent/workspace.h"

#include <filesystem>

#include "agent/archive.h"

namespace gradwell {

Workspace::Workspace(std::string path, std::string upload, const Uploads& uploads)
    : path_(std::move(path)),
      upload_(std::move(upload)),
      uploads_(&uploads),
      worker_([this](const StopSignal& stop) { Prepare(stop); }) {}

Workspace::Progress Workspace::progress() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

// It keeps trying, and the job's timeout decides when to give up.
void Workspace::Prepare(const StopSignal& stop) {
  for (Waiter waiter = Waiter(std::nullopt, stop).Silent();; waiter.Pause(Seconds(1), {})) {
    Progress progress = {true, ""};
    is_unpacking_ = true;
    try {
      if (!std::filesystem::exists(path_)) Unpack(waiter);
    } catch (const std::exception& error) {
      progress = {false, error.what()};
    }
    is_unpacking_ = false;
    const std::lock_guard lock(mutex_);
    progress_ = progress;
    if (progress.is_ready) return;
  }
}

// The directory gets its name only once it is whole.
void Workspace::Unpack(Waiter& waiter) const {
  const std::string draft = path_ + ".draft";
  std::filesystem::remove_all(draft);
  std::filesystem::create_directories(draft);
  if (!upload_.empty()) {
    if (!uploads_->Obtain(upload_, waiter)) throw Error("no agent has its working directory");
    gradwell::Unpack(uploads_->Read(upload_).value(), draft);
  }
  std::filesystem::rename(draft, path_);
}

}  // namespace gradwell
