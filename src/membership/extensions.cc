#include "membership/extensions.h"

#include <algorithm>
#include <map>

#include "base/parse.h"
#include "membership/pages.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// A name may be the start of another that has a slash.
std::vector<Entry> ListExtensionKeys(Store& store, const char* prefix, const std::string& name,
                                     Waiter& waiter) {
  std::vector<Entry> entries =
      store.List(prefix + (name.empty() ? "" : name + '/'), waiter).entries;
  std::erase_if(entries, [&](const Entry& entry) {
    return !name.empty() && keys::DatasetNameIn(prefix, entry.key) != name;
  });
  return entries;
}

}  // namespace

std::string Extension::key() const {
  return keys::OfExtension(keys::kDatasets, name, record.dataset.id);
}

std::vector<KeyRange> Extension::AllKeys() const {
  const DatasetId id = record.dataset.id;
  return {KeyRange::Only(key()), KeyRange::Only(keys::OfExtension(keys::kQueues, name, id)),
          KeyRange::Under(ManifestPages(name, id)), KeyRange::Under(keys::Journal(id))};
}

// The queues come first, or an extension that is folded between the two would seem unstarted.
std::vector<Extension> ReadExtensions(Store& store, Waiter& waiter, const std::string& name) {
  std::map<DatasetId, QueueRecord> queues;
  for (const DatasetStatus& each : ReadQueues(store, waiter, name))
    queues[each.queue.id] = each.queue;
  std::vector<Extension> extensions;
  for (const Entry& entry : ListExtensionKeys(store, keys::kDatasets, name, waiter)) {
    const auto record = Decode<ExtensionRecord>(entry);
    const auto queue =
        queues.try_emplace(record.dataset.id, QueueRecord::Unstarted(record.dataset));
    extensions.push_back({keys::DatasetNameIn(keys::kDatasets, entry.key), record,
                          queue.first->second, entry.modified});
  }
  std::ranges::stable_sort(extensions, {}, [](const Extension& each) { return each.queue.serial; });
  return extensions;
}

std::vector<DatasetStatus> ReadQueues(Store& store, Waiter& waiter, const std::string& name) {
  std::vector<DatasetStatus> queues;
  for (const Entry& entry : ListExtensionKeys(store, keys::kQueues, name, waiter))
    queues.push_back({keys::DatasetNameIn(keys::kQueues, entry.key), Decode<QueueRecord>(entry)});
  return queues;
}

std::vector<DatasetStatus> ReadDatasets(Store& store, Waiter& waiter) {
  std::vector<DatasetStatus> datasets;
  for (const Extension& extension : ReadExtensions(store, waiter)) {
    std::erase_if(datasets, [&](const DatasetStatus& older) {
      return older.name == extension.name && older.queue.IsOver();
    });
    datasets.push_back({extension.name, extension.queue});
  }
  std::ranges::stable_sort(datasets, {}, &DatasetStatus::name);
  return datasets;
}

uint64_t NumberIn(const std::optional<Entry>& entry) {
  return entry ? ParseWhole<uint64_t>(entry->value).value_or(0) : 0;
}

}  // namespace gradwell
