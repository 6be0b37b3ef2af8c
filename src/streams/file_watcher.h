#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "streams/arrivals.h"
#include "streams/file_intake.h"

namespace gradwell {

// Takes files as they arrive, the oldest first. Each is a segment, except that files which fit in
// one batch together share one.
class FileWatcher final : public Watcher {
 public:
  FileWatcher(std::vector<std::string> patterns, const Batching& batching, FileReading reading,
              Seconds max_wait, std::optional<Seconds> settle);

  wire::Findings Look(const wire::Look& look, const Cursor& cursor,
                      const std::function<void()>& still_looking) override;

 private:
  class OneLook;
  // What was made of a file, which holds for as long as the file and what is known of it stay so.
  struct Memo {
    ListedFile listed;
    std::string known;
    Intake intake;
    Clock::time_point time;
  };

  const std::vector<std::string> patterns_;
  const Batching batching_;
  const FileReading reading_;
  const Seconds max_wait_;
  Settling settling_;
  KnownFiles known_;
  std::map<std::string, Memo> memos_;

  std::vector<ListedFile> listing_;
  Seconds listing_took_{0};
  Clock::time_point listed_at_;
  bool has_more_ = false;
  uint64_t next_version_ = 0;  // The journal's, unless another trainer has looked since.
};

}  // namespace gradwell
