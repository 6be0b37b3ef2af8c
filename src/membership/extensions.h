// The extensions of datasets that the store lists one by one. Older ones are folded into a history.
#pragma once

#include <string>
#include <vector>

#include "records/records.h"
#include "store/store.h"

namespace gradwell {

struct DatasetStatus {
  std::string name;
  QueueRecord queue;
};

struct Extension {
  std::string name;
  ExtensionRecord record;
  QueueRecord queue;
  Revision written{};  // The record.

  // Neither holds from the moment that a run has asked for what was given up.
  bool ended() const { return queue.ended() && queue.revivals >= record.revivals; }
  bool finished() const { return queue.finished() && queue.revivals >= record.revivals; }
  std::string key() const;
  // Its record, its queue, its manifest and any journal.
  std::vector<KeyRange> AllKeys() const;
};

// Those of one dataset, or with no name of all, the oldest first.
std::vector<Extension> ReadExtensions(Store& store, Waiter& waiter, const std::string& name = {});
// Only those that a master has written of.
std::vector<DatasetStatus> ReadQueues(Store& store, Waiter& waiter, const std::string& name = {});
// Each dataset's newest extension, and any other that lacks batches, in the order of their names.
std::vector<DatasetStatus> ReadDatasets(Store& store, Waiter& waiter);

// The value of a key that holds a decimal number. An absent one counts as 0.
uint64_t NumberIn(const std::optional<Entry>& entry);

}  // namespace gradwell
