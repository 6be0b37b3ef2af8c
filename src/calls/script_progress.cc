#include "calls/script_progress.h"

#include "base/random.h"
#include "records/records.h"

namespace gradwell {

ScriptProgress::ScriptProgress(const std::string& run)
    : shares_run_(!run.empty()), run_(shares_run_ ? RunNamed(run) : RunId{UniqueNumber()}) {}

void ScriptProgress::NoteLoop(uint64_t serial, uint64_t once_scope) {
  once_scope_ = once_scope;
  uint64_t none = 0;
  first_dataset_.compare_exchange_strong(none, serial);
}

void ScriptProgress::CountWrite(bool is_push) {
  ++writes_;
  if (is_push) has_pushed_ = true;
}

uint64_t ScriptProgress::CountCalls(const std::string& action) {
  const std::lock_guard lock(mutex_);
  const auto found = calls_.find(action);
  return found == calls_.end() ? 0 : found->second;
}

void ScriptProgress::NoteCall(const std::string& action) {
  const std::lock_guard lock(mutex_);
  ++calls_[action];
}

}  // namespace gradwell
