#include "history/history.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/mix.h"
#include "base/parse.h"
#include "data/task_plan.h"
#include "gradwell/hash.h"
#include "records/keys.h"

namespace gradwell {
namespace {

template <class Message>
Message ParseHistory(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) throw Error("the history of ended datasets is damaged");
  return message;
}

void AddSummary(const wire::DatasetSummary& summary, wire::HistoryPage& page) {
  for (wire::DatasetSummary& known : *page.mutable_datasets()) {
    if (known.name() != summary.name()) continue;
    if (known.number() <= summary.number()) known = summary;
    return;
  }
  *page.add_datasets() = summary;
}

void AddFiles(const std::vector<wire::TrainedFile>& files, wire::HistoryPage& page) {
  std::set<uint64_t> known;
  for (const wire::TrainedFile& file : page.files()) known.insert(file.key());
  for (const wire::TrainedFile& file : files) {
    if (!known.contains(file.key())) *page.add_files() = file;
  }
}

}  // namespace

uint64_t KeyOfFile(const std::string& dataset, const std::string& path) {
  return Hash(std::filesystem::path(path).lexically_normal().native(), dataset);
}

uint64_t HashOfSource(const Manifest& manifest) {
  if (!manifest.log.empty()) return Hash(manifest.log);
  uint64_t hash = 0;
  for (const std::string& pattern : manifest.patterns) hash = Mix64(hash, Hash(pattern));
  if (!manifest.patterns.empty()) return hash;
  for (const auto& [name, rows] : manifest.ranges) hash = Mix64(Mix64(hash, Hash(name)), rows);
  return hash;
}

wire::DatasetSummary Summarize(const Extension& extension, const Manifest& manifest) {
  const ExtensionRecord& record = extension.record;
  wire::DatasetSummary summary;
  summary.set_name(Hash(extension.name));
  summary.set_number(record.number);
  summary.set_serial(record.dataset.serial);
  summary.set_once_scope(record.once_scope);
  if (!record.runs.empty()) summary.set_run(Number(record.runs.back()));
  summary.set_manifest(Manifest{.rows = manifest.rows,
                                .batching = manifest.batching,
                                .task_rows = manifest.task_rows,
                                .purpose = manifest.purpose,
                                .is_stream = manifest.is_stream,
                                .log = manifest.log}
                           .Encode());
  summary.set_source(HashOfSource(manifest));
  summary.set_has_files(!manifest.patterns.empty());
  summary.set_tasks(record.dataset.tasks);
  summary.set_batches(TaskPlan(manifest).batches_per_pass());
  summary.set_passes_begun(extension.queue.CountPassesBegun());
  return summary;
}

std::vector<wire::TrainedFile> TrainedFilesOf(const std::string& dataset,
                                              const Manifest& manifest) {
  std::vector<wire::TrainedFile> files;
  for (const auto& [path, stamp] : manifest.Sources()) {
    wire::TrainedFile& file = files.emplace_back();
    file.set_key(KeyOfFile(dataset, path));
    file.set_size(stamp.size);
    file.set_time(stamp.time);
    file.set_sample(stamp.sample);
  }
  return files;
}

wire::HistoryPage ReadHistoryPage(Store& store, uint64_t key, Waiter& waiter) {
  const std::optional<Entry> page = store.Get(keys::HistoryPage(key % kHistoryPageCount), waiter);
  return ParseHistory<wire::HistoryPage>(page ? page->value : "");
}

DatasetHistory DatasetHistory::Read(Store& store, Waiter& waiter) {
  DatasetHistory history;
  for (Entry& page : store.List(keys::kHistoryPages, waiter).entries) {
    const auto number = ParseWhole<uint64_t>(page.key.substr(page.key.rfind('/') + 1));
    history.pages_.at(number.value()) = std::move(page.value);
  }
  history.extensions_ = NumberIn(store.Get(keys::kFoldedCount, waiter));
  return history;
}

DatasetHistory DatasetHistory::Decode(const std::string& bytes) {
  const auto stored = ParseHistory<wire::History>(bytes);
  if (stored.pages_size() != kHistoryPageCount)
    throw Error("a history has too few pages, or too many");
  DatasetHistory history;
  history.pages_.assign(stored.pages().begin(), stored.pages().end());
  history.extensions_ = stored.extensions();
  return history;
}

std::string DatasetHistory::Encode() const {
  wire::History stored;
  stored.mutable_pages()->Add(pages_.begin(), pages_.end());
  stored.set_extensions(extensions_);
  return stored.SerializeAsString();
}

void DatasetHistory::Fold(const Extension& extension, const Manifest& manifest) {
  const wire::DatasetSummary summary = Summarize(extension, manifest);
  const uint64_t own_page = summary.name() % kHistoryPageCount;
  std::map<uint64_t, std::vector<wire::TrainedFile>> files_by_page = {{own_page, {}}};
  for (const wire::TrainedFile& file : TrainedFilesOf(extension.name, manifest))
    files_by_page[file.key() % kHistoryPageCount].push_back(file);
  for (const auto& [number, files] : files_by_page) {
    auto page = ParseHistory<wire::HistoryPage>(pages_[number]);
    if (number == own_page) AddSummary(summary, page);
    AddFiles(files, page);
    pages_[number] = page.SerializeAsString();
  }
  ++extensions_;
}

std::vector<Transaction::Put> DatasetHistory::PagesChangedSince(const DatasetHistory& old) const {
  std::vector<Transaction::Put> puts;
  for (uint64_t page = 0; page < kHistoryPageCount; ++page) {
    if (pages_[page] != old.pages_[page]) puts.push_back({keys::HistoryPage(page), pages_[page]});
  }
  return puts;
}

}  // namespace gradwell
