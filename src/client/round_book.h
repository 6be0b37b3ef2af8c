#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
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
  void NotePull(Generation generation, const NamedRounds* named,
                std::span<const ParameterKey> parameters);
  bool WasPulledForBatch(ParameterKey parameter) const;
  // Whether there have been pulls, and all of them came before that round.
  bool PullsPrecede(Generation generation, DatasetId dataset, uint64_t round) const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const NamedRounds> named_;
  std::set<const void*> holders_;
  std::set<ParameterKey> pulled_for_batch_;
  std::optional<Generation> pulled_in_;
  std::map<DatasetId, uint64_t> pulled_rounds_;  // The latest, in that generation.
};

}  // namespace gradwell
