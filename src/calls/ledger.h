#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "calls/exchange.h"
#include "records/records.h"

namespace gradwell {

// What a client has been told is so, and no replay would make so again. After a rewind it is
// audited against the restored cluster, before any other call goes on. Thread-safe.
class Ledger {
 public:
  struct Contents {
    // Each shard's count of the plain updates that were acknowledged.
    std::map<StreamId, std::vector<uint64_t>> streams;
    bool forgot_streams = false;
    std::map<std::string, Term> parameters;  // With the terms that created them.
    std::map<DoneKey, std::string> done;     // With words for each.
    // Only the last few whose end it has seen. A rewind that undoes an earlier one undoes these.
    std::deque<std::pair<std::string, DatasetRecord>> ended_datasets;
  };

  explicit Ledger(Generation generation) : audited_(generation), closed_below_(generation) {}

  // For an exchange that is done. Returns false if an audit of a later generation has begun, which
  // may have undone it.
  bool NoteUpdate(Generation generation, const Exchange& exchange, uint32_t shard_count);
  void NoteParameter(const std::string& name, Term creator);
  // `what` is such as "the load of model.safetensors".
  void NoteDone(DoneKey key, const std::string& what);
  void NoteEnded(const std::string& name, const DatasetRecord& dataset);
  // Whether the client has opened a parameter of that name.
  bool HasOpened(const std::string& name);

  Generation audited() const { return audited_; }
  // Throws DataLoss if an earlier audit has found one.
  Contents BeginAudit(Generation generation);
  void Pass(Generation generation);
  [[noreturn]] void FailAudit(const std::string& loss);

 private:
  std::atomic<Generation> audited_;
  std::mutex mutex_;
  Generation closed_below_;
  Contents contents_;
  std::string loss_;
};

}  // namespace gradwell
