#include "master/history_keeper.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/random.h"
#include "membership/pages.h"
#include "records/keys.h"

namespace gradwell {
namespace {

// Status shows the latest few. They are folded several at a time, which saves writes.
constexpr size_t kFewestListed = 4;
constexpr size_t kMostListed = 8;

// A dataset's newest extension stays for as long as an older one may be revived, since that
// changes its scope.
std::vector<Extension> ChooseToFold(std::vector<Extension> extensions) {
  std::map<std::string, DatasetId> newest;
  std::set<std::string> unsettled;
  const auto is_over = [](const Extension& each) { return each.ended() && each.queue.IsOver(); };
  for (const Extension& each : extensions) {
    newest[each.name] = each.queue.id;
    if (!is_over(each)) unsettled.insert(each.name);
  }
  std::erase_if(extensions, [&](const Extension& each) {
    return !is_over(each) || (unsettled.contains(each.name) && newest[each.name] == each.queue.id);
  });
  extensions.resize(extensions.size() - std::min(extensions.size(), kFewestListed));
  return extensions;
}

}  // namespace

// The serial is read first, so every extension up to it is either listed or folded.
wire::Horizon ReadHorizon(Store& store, Waiter& waiter) {
  wire::Horizon horizon;
  horizon.set_below(NumberIn(store.Get(keys::kLastSerial, waiter)) + 1);
  std::set<uint64_t> live;
  for (const Entry& entry : store.List(keys::kDatasets, waiter).entries)
    live.insert(Decode<ExtensionRecord>(entry).dataset.serial);
  horizon.mutable_live()->Add(live.begin(), live.end());
  return horizon;
}

size_t HistoryKeeper::CountOver() const {
  return std::ranges::count_if(queues_->queues().all(),
                               [](const auto& each) { return each.second->stored().IsOver(); });
}

Task<> HistoryKeeper::FoldIfDue() {
  const size_t over = CountOver();
  if (over <= kMostListed || over == left_unfolded_) co_return;
  const size_t queues = queues_->queues().all().size();
  wire::Horizon horizon;
  try {
    co_await context_->OnStore([&](Waiter& waiter) {
      Fold(waiter);
      horizon = ReadHorizon(context_->store().reads(), waiter);
    });
    queues_->queues().SetHorizon(horizon);
  } catch (const StoreWiped&) {
    throw;
  } catch (const Error& error) {
    Log(LogLevel::kWarning, "leaving ended datasets in the store: {}", error.what());
  }
  left_unfolded_ = queues_->queues().all().size() < queues ? 0 : over;
}

// The pages come first, so a trainer that reads the list and then a page misses nothing.
void HistoryKeeper::Fold(Waiter& waiter) {
  Store& store = context_->store().reads();
  const std::vector<Extension> going = ChooseToFold(ReadExtensions(store, waiter));
  DatasetHistory next = history_;
  for (const Extension& each : going) {
    const std::string manifest = JoinPages(store, ManifestPages(each.name, each.queue.id), waiter);
    next.Fold(each, Manifest::Decode(manifest));
  }
  std::vector<Transaction::Put> pages = next.PagesChangedSince(history_);
  for (const Transaction::Put& page : pages) {
    if (page.value.size() > Transaction::kMaxBytes / 2) throw Error("the history is full");
  }
  context_->store().PutAll(std::move(pages), waiter);
  history_ = std::move(next);
  Unlist(going, waiter);
}

void HistoryKeeper::Unlist(const std::vector<Extension>& extensions, Waiter& waiter) const {
  const Transaction count = {.puts = {{keys::kFoldedCount, std::to_string(history_.extensions())}}};
  Transaction batch = count;
  for (const Extension& each : extensions) {
    for (const KeyRange& range : each.AllKeys()) batch.deletes.push_back(range);
    if (batch.deletes.size() >= Transaction::kMaxOperations / 2 || &each == &extensions.back())
      context_->store().Commit(std::exchange(batch, count), waiter);
  }
}

// Extensions that were made since the checkpoint stay, for the trainers that have them open, unless
// the user has asked to go back.
void HistoryKeeper::RestoreExtensions(const Origin& origin, Waiter& waiter) const {
  const LeaderStore& store = context_->store();
  std::vector<Extension> listed = ReadExtensions(store.reads(), waiter);
  std::vector<Transaction::Put> puts;
  for (size_t i = 0; i < origin.manifests.size(); ++i) {
    const Checkpoint::Dataset& dataset = origin.checkpoint.datasets[i];
    const DatasetId id = dataset.queue.id;
    const bool is_listed =
        std::erase_if(listed, [id](const Extension& each) { return each.queue.id == id; }) != 0;
    if (!is_listed) {
      for (Transaction::Put& page :
           CutIntoPages(ManifestPages(dataset.name, id), origin.manifests[i]))
        puts.push_back(std::move(page));
    }
    if (!is_listed || origin.was_asked_for) {
      puts.push_back(
          {keys::OfExtension(keys::kDatasets, dataset.name, id), Encode(dataset.record)});
    }
  }
  if (origin.was_asked_for) {
    puts.push_back({keys::kFinishedRun, std::to_string(UniqueNumber())});
  } else if (!origin.checkpoint.finished_run.empty() &&
             !store.reads().Get(keys::kFinishedRun, waiter)) {
    puts.push_back({keys::kFinishedRun, origin.checkpoint.finished_run});
  }
  store.PutAll(std::move(puts), waiter);
  if (origin.was_asked_for) Unlist(listed, waiter);
}

Task<> HistoryKeeper::Restore(const Origin& origin) {
  const LeaderStore& store = context_->store();
  wire::Horizon horizon;
  co_await context_->OnStore([&](Waiter& waiter) {
    RestoreExtensions(origin, waiter);
    // This also stops a trainer that has read the old list and the new pages, and would create an
    // extension that exists.
    for (CommitResult result; result.outcome != CommitResult::Outcome::kApplied;) {
      if (store.claim().superseded()) throw Deposed();
      const Entry last =
          store.reads().Get(keys::kLastSerial, waiter).value_or(Entry{keys::kLastSerial});
      const uint64_t serial = std::max(NumberIn(last), origin.checkpoint.last_serial);
      result = store.reads().Commit({.guards = {store.claim().guard(), {last.key, last.modified}},
                                     .puts = {{last.key, std::to_string(serial)}}},
                                    waiter);
    }
    std::vector<Transaction::Put> puts = origin.history.PagesChangedSince(history_);
    puts.push_back({keys::kFoldedCount, std::to_string(origin.history.extensions())});
    store.PutAll(std::move(puts), waiter);
    history_ = origin.history;
    horizon = ReadHorizon(store.reads(), waiter);
  });
  std::vector<DatasetStatus> positions;
  positions.reserve(origin.checkpoint.datasets.size());
  for (const Checkpoint::Dataset& dataset : origin.checkpoint.datasets)
    positions.push_back({dataset.name, dataset.queue});
  left_unfolded_ = 0;
  co_await queues_->Rewind(origin.generation, std::move(positions), std::move(horizon),
                           origin.journals);
}

}  // namespace gradwell
