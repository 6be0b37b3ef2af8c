#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "wire/messages.pb.h"

namespace gradwell {

// The open round of each sync dataset, as a client last heard. Every request names them all.
struct NamedRounds {
  Generation generation{};
  std::vector<wire::Round> rounds;
};

// Connects a client's pulls, which are made with no batch, to its sync datasets. Thread-safe.
class RoundBook {
 public:
  // Null until a round is named.
  std::shared_ptr<const NamedRounds> named() const;
  // Ignores one that is older than it knows of.
  void Name(Generation generation, const wire::Round& round);
  // For a dataset whose end every shard has heard of.
  void Forget(DatasetId dataset);

  // Whether that reader has a batch out, whose gradient is then being worked on.
  void SetHolding(const void* reader, bool holds);
  void NotePull(Generation generation, const std::shared_ptr<const NamedRounds>& named,
                std::span<const ParameterKey> parameters);
  // Whether it has been pulled with a batch out, since the last one was pushed.
  bool WasPulledForBatch(ParameterKey parameter) const;
  void NoteBatchPushed(std::span<const ParameterKey> pulled_with_it);
  // Whether it has been pulled, and the last time was before that round.
  bool IsStale(ParameterKey parameter, Generation generation, DatasetId dataset,
               uint64_t round) const;

 private:
  struct Pull {
    Generation generation{};
    std::shared_ptr<const NamedRounds> named;
  };

  mutable std::mutex mutex_;
  std::shared_ptr<const NamedRounds> named_;
  std::set<const void*> holders_;
  std::set<ParameterKey> pulled_for_batch_;
  std::unordered_map<ParameterKey, Pull> last_pulls_;
};

}  // namespace gradwell
