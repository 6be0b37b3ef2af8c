#include "datasets/stored_dataset.h"

#include <algorithm>

#include "base/fail.h"
#include "base/random.h"
#include "data/indexing.h"
#include "membership/pages.h"
#include "records/keys.h"
#include "store/confirmed_commit.h"

namespace gradwell {
namespace {

using Outcome = CommitResult::Outcome;

DatasetRecord RecordOf(DatasetId id, const Batching& batching, const TaskPlan& plan) {
  DatasetRecord record = {id, plan.tasks(), batching.passes, batching.pacing};
  if (!batching.pacing.has_rounds()) return record;
  record.batches = plan.batches_per_pass();
  record.tasks = record.grid().rounds_per_pass();
  return record;
}

Manifest BuildManifest(const DatasetRequest& request) {
  Manifest manifest = request.manifest;
  if (!manifest.patterns.empty() && manifest.ranges.empty()) manifest.files = request.index();
  for (const IndexedFile& file : manifest.files) manifest.rows += file.rows();
  if (manifest.rows == 0) Fail("{} has no rows", ListSome(manifest.patterns));
  ChooseTaskSize(manifest);
  return manifest;
}

// The pages first, and then the record that points to them, which also deletes those of any attempt
// that failed. Returns false if another trainer's dataset came first.
bool WriteNew(Store& store, const StoredDataset& dataset, Waiter& waiter) {
  const std::string key = keys::kDatasets + dataset.name;
  for (const Transaction::Put& put :
       CutIntoPages(ManifestPages(dataset.name, dataset.record.id), dataset.manifest.Encode())) {
    const Transaction page = {.guards = {{key}}, .puts = {put}};
    Outcome outcome = Outcome::kUnknown;
    while (outcome == Outcome::kUnknown) outcome = store.Commit(page, waiter).outcome;
    if (outcome != Outcome::kApplied) return false;
    waiter.Renew();
  }
  const Transaction finish = {.guards = {{key}},
                              .puts = {{key, Encode(dataset.record)}},
                              .deletes = OtherPages(dataset.name, dataset.record.id)};
  return CommitAndConfirm(store, finish, waiter).outcome == Outcome::kApplied;
}

// The same patterns mean the same dataset, whatever they match by now.
bool HasSameRows(const Manifest& stored, const Manifest& wanted) {
  if (wanted.patterns.empty()) {
    return stored.files.empty() && stored.ranges == wanted.ranges && stored.rows == wanted.rows;
  }
  if (stored.patterns == wanted.patterns) return true;
  if (!wanted.ranges.empty()) return stored.ranges == wanted.ranges;
  const std::vector<std::string> paths = ExpandPatterns(wanted.patterns);
  return std::equal(
      paths.begin(), paths.end(), stored.files.begin(), stored.files.end(),
      [](const std::string& path, const IndexedFile& file) { return path == file.layout.path; });
}

std::string DescribeRows(const Manifest& manifest) {
  if (!manifest.patterns.empty()) return "the files " + ListSome(manifest.patterns);
  if (manifest.ranges.empty()) return fmt::format("{} rows", manifest.rows);
  return fmt::format("{} rows in {} ranges from {}", manifest.rows, manifest.ranges.size(),
                     Quoted(manifest.ranges[0].name));
}

void CheckSame(const StoredDataset& dataset, const DatasetRequest& request) {
  const Manifest& wanted = request.manifest;
  const Manifest& stored = dataset.manifest;
  const auto fail = [&](const std::string& has, const std::string& asked) {
    Fail("dataset {} exists with {}, but was asked for with {} ({})", Quoted(dataset.name), has,
         asked, request.advice);
  };
  if (!HasSameRows(stored, wanted)) fail(DescribeRows(stored), DescribeRows(wanted));
  if (stored.batching.pacing != wanted.batching.pacing)
    fail(stored.batching.pacing.Describe(), wanted.batching.pacing.Describe());
  if (stored.batching != wanted.batching)
    fail(stored.batching.Describe(), wanted.batching.Describe());
  if (stored.purpose != wanted.purpose) fail("one model's settings", "another's");
}

}  // namespace

StoredDataset::StoredDataset(std::string dataset, DatasetId id, Manifest contents)
    : name(std::move(dataset)),
      manifest(std::move(contents)),
      plan(manifest),
      record(RecordOf(id, manifest.batching, plan)) {}

std::shared_ptr<const StoredDataset> FindDataset(Store& store, const std::string& name,
                                                 Waiter& waiter) {
  const std::optional<Entry> entry = store.Get(keys::kDatasets + name, waiter);
  if (!entry) return nullptr;
  const DatasetId id = Decode<DatasetRecord>(*entry).id;
  auto dataset = std::make_shared<const StoredDataset>(
      name, id, Manifest::Decode(JoinPages(store, ManifestPages(name, id), waiter)));
  for (const IndexedFile& file : dataset->manifest.files) file.CheckSize();
  return dataset;
}

std::shared_ptr<const StoredDataset> OpenStoredDataset(Membership& membership,
                                                       const std::string& name,
                                                       const DatasetRequest& request,
                                                       Waiter& waiter) {
  keys::CheckName("a dataset", name);
  const Waiter::Subject subject = [&] {
    return "another trainer to index dataset " + Quoted(name);
  };
  for (;;) {
    if (const auto claim = membership.ClaimJob(keys::kDatasets + name, waiter, subject)) {
      auto created = std::make_shared<const StoredDataset>(name, DatasetId{UniqueNumber()},
                                                           BuildManifest(request));
      if (created->record.tasks == 0)
        Fail("dataset {}: drop_last leaves no batch to make a round of", Quoted(name));
      if (!created->record.IsValid())
        Fail("dataset {} has too many tasks for its passes", Quoted(name));
      waiter.Renew();
      if (WriteNew(membership.store(), *created, waiter)) return created;
    }
    if (std::shared_ptr<const StoredDataset> found =
            FindDataset(membership.store(), name, waiter)) {
      CheckSame(*found, request);
      return found;
    }
  }
}

}  // namespace gradwell
