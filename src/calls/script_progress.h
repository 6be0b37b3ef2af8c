#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "base/ids.h"
#include "records/done_keys.h"

namespace gradwell {

// How far a client's program has got. A trainer that is restarted replays its program, and this is
// what tells which of the things that the cluster has done a call stands for. Thread-safe.
class ScriptProgress {
 public:
  // With no name of a run, the client is one of its own.
  explicit ScriptProgress(const std::string& run);

  RunId run() const { return run_; }
  bool shares_run() const { return shares_run_; }

  // For each loop over a dataset.
  void NoteLoop(uint64_t serial, uint64_t once_scope);
  uint64_t once_scope() const { return once_scope_; }
  // The serial of the first that it has looped over, or 0.
  uint64_t first_dataset() const { return first_dataset_; }

  void CountWrite(bool is_push);
  uint64_t writes() const { return writes_; }
  bool has_pushed() const { return has_pushed_; }

  // How often it has come to the end of a call that does this.
  uint64_t CountCalls(const std::string& action);
  void NoteCall(const std::string& action);

  // True only the first time.
  bool TakeFirstWrite() { return !has_begun_writing_.exchange(true); }

 private:
  const bool shares_run_;
  const RunId run_;
  std::atomic<uint64_t> once_scope_ = done_keys::kModelScope;
  std::atomic<uint64_t> first_dataset_ = 0;
  std::atomic<uint64_t> writes_ = 0;
  std::atomic<bool> has_pushed_ = false;
  std::atomic<bool> has_begun_writing_ = false;
  std::mutex mutex_;
  std::map<std::string, uint64_t> calls_;
};

}  // namespace gradwell
