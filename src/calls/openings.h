// The settings that a client's code has opened its parameters with.
//
// Opening changes nothing, so a reader may give any settings. They come into force just before the
// client first writes to the parameter; prepare.h does that.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "param/spec.h"

namespace gradwell {

[[noreturn]] void FailAsDropped(const std::string& name);

// Thread-safe.
class Openings {
 public:
  // One life of a parameter: its key, and the term that created it.
  using Id = std::pair<ParameterKey, Term>;

  struct Opening {
    std::vector<Spec> specs;  // The latest few that it was opened with. The last one counts.
    // What the shards of this generation have been told.
    Generation generation{};
    bool has_sent_spec = false;
    std::vector<DatasetId> datasets;
  };

  void NoteOpened(Term creator, const Spec& spec);
  Opening Get(const Id& id) const;

  // Both for a write with a batch of that dataset, or with none. Settings that have changed are
  // passed on even by a client that has none of its own.
  bool IsPrepared(const Id& id, Generation generation, std::optional<DatasetId> dataset,
                  bool has_changed_settings) const;
  // `sent` is what Get() returned before the shards were told.
  void NotePrepared(const Id& id, const Opening& sent, Generation generation,
                    std::optional<DatasetId> dataset);

  // By this client.
  void NoteDropped(ParameterKey key, Term creator);
  bool WasDropped(ParameterKey key, Term creator) const;

 private:
  mutable std::mutex mutex_;
  std::map<Id, Opening> openings_;
  std::set<Id> dropped_;
  std::atomic<bool> has_dropped_ = false;
};

}  // namespace gradwell
