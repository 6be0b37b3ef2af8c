#include "datasets/dataset_opening.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/random.h"
#include "base/wording.h"
#include "data/finding.h"
#include "datasets/new_files.h"
#include "membership/pages.h"
#include "records/keys.h"
#include "store/confirmed_commit.h"

namespace gradwell {
namespace {

using Outcome = CommitResult::Outcome;

template <class Use>
auto WithLine(Store& store, const std::string& name, Waiter& waiter, const Use& use) {
  for (;;) {
    try {
      DatasetLine line(store, name, waiter);
      return use(line);
    } catch (const FoldedMeanwhile&) {
      waiter.Renew();
    }
  }
}

std::shared_ptr<OpenedDataset> AsStored(DatasetLine& line, const std::string& name, RunId run) {
  auto opened = std::make_shared<OpenedDataset>(OpenedDataset{name, line.Summary()});
  opened->outline = Manifest::Decode(opened->newest.manifest());
  for (const Extension& each : line.listed()) {
    const bool has_failure = !each.queue.Missing().empty() &&
                             (&each == &line.listed().back() || each.record.WasOpenedBy(run)) &&
                             FirstFileGone(line.ManifestOf(each)).empty();
    if (each.ended() && !has_failure) continue;
    const auto& part = opened->parts.emplace_back(
        std::make_shared<const StoredDataset>(name, each.record, line.ManifestOf(each)));
    if (each.ended()) continue;
    if (const std::string gone = FirstFileGone(part->manifest); !gone.empty()) {
      Fail(
          "dataset {} has yet to finish {}, which is gone (put it back, or restore a checkpoint "
          "from before it was added)",
          Quoted(name), gone);
    }
    for (const IndexedFile& file : part->manifest.files) file.CheckSize();
  }
  return opened;
}

std::string DescribeRows(const Manifest& manifest) {
  if (manifest.is_stream)
    return "the stream of " + (manifest.log.empty() ? ListSome(manifest.patterns) : manifest.log);
  if (!manifest.patterns.empty()) return "the files " + ListSome(manifest.patterns);
  if (manifest.ranges.empty()) return fmt::format("{} rows", manifest.rows);
  return fmt::format("{} rows in {} ranges from {}", manifest.rows, manifest.ranges.size(),
                     Quoted(manifest.ranges[0].name));
}

bool IsStream(DatasetLine& line) { return Manifest::Decode(line.Summary().manifest()).is_stream; }

// One call of OpenStoredDataset().
class DatasetOpener {
 public:
  DatasetOpener(ClusterConnection& connection, const std::string& name,
                const DatasetRequest& request)
      : membership_(&connection.membership("a dataset")),
        progress_(&connection.progress()),
        name_(&name),
        request_(&request),
        waiter_(connection.NewWaiter()) {}

  std::shared_ptr<const OpenedDataset> Open() {
    const auto is_decided = [&] {
      return WithLine(store(), *name_, waiter_, [&](DatasetLine& line) { return IsDecided(line); });
    };
    const Waiter::Subject subject = [&] {
      return "another trainer to index dataset " + Quoted(*name_);
    };
    for (bool has_decided = false; !has_decided;) {
      const auto claim =
          membership_->ClaimJob(keys::kDatasets + *name_, is_decided, waiter_, subject);
      has_decided = !claim || WithLine(store(), *name_, waiter_,
                                       [&](DatasetLine& line) { return Decide(line, *claim); });
    }
    return WithLine(store(), *name_, waiter_, [&](DatasetLine& line) { return Join(line); });
  }

 private:
  Store& store() const { return membership_->store(); }
  const Manifest& wanted() const { return request_->manifest; }

  bool CanRevive(const Extension& extension) const {
    return extension.queue.revivals >= extension.record.revivals &&
           std::ranges::any_of(extension.queue.Missing(), [&](const QueueRecord::GivenUp& each) {
             return each.first != 0 && each.run != progress_->run();
           });
  }

  // A client with no shared run has no restarts to guard against, so each of its openings counts.
  bool IsDecided(DatasetLine& line) const {
    if (!line.exists()) return false;
    if (progress_->shares_run()) return line.WasOpenedBy(progress_->run());
    return !(line.has_ended() && !wanted().patterns.empty()) &&
           std::ranges::none_of(line.listed(),
                                [&](const Extension& each) { return CanRevive(each); });
  }

  // Returns false if the store has changed meanwhile.
  bool Decide(DatasetLine& line, const Claim& claim) {
    is_decider_ = true;
    std::optional<Manifest> manifest = NextManifest(line);
    if (!manifest) CheckSame(line);
    Transaction decision = {.guards = {claim.guard()}};
    const bool revives = AddOpenings(line, /*extends=*/manifest.has_value(), decision);
    waiter_.Renew();
    if (manifest) return Extend(line, *manifest, claim, decision);
    has_nothing_to_train_ = !revives && line.has_ended();
    return decision.puts.empty() ||
           CommitAndConfirm(store(), decision, waiter_).outcome == Outcome::kApplied;
  }

  std::optional<Manifest> NextManifest(DatasetLine& line) const {
    if (line.exists() && (!line.has_ended() || wanted().patterns.empty() ||
                          !line.Summary().has_files() || IsStream(line)))
      return std::nullopt;
    Manifest manifest = wanted();
    if (manifest.is_stream) {
      manifest.start = request_->start(
          line.exists() ? Matches::Of(line, manifest.patterns, Unmatched::kAllow).known
                        : Matches().known);
      return manifest;
    }
    std::vector<std::string> paths;
    if (line.exists()) {
      const Matches matches = Matches::Of(line, wanted().patterns);
      matches.CheckUnchanged(*name_);
      paths = matches.fresh;
    } else {
      paths = ExpandPatterns(wanted().patterns);
    }
    if (!paths.empty()) {
      request_->read(paths, manifest);
      for (const IndexedFile& file : manifest.files) manifest.rows += file.rows();
      for (const RowRange& range : manifest.ranges) manifest.rows += range.rows;
      for (const auto& [path, stamp] : manifest.Sources())
        manifest.stamps.push_back(FileStamp::Of(path));
    }
    if (manifest.rows == 0 && line.exists()) return std::nullopt;
    if (manifest.rows == 0) Fail("{} has no rows", ListSome(manifest.patterns));
    ChooseTaskSize(manifest);
    return manifest;
  }

  bool Revives(DatasetLine& line, const Extension& extension) const {
    if (!CanRevive(extension)) return false;
    const std::string gone = FirstFileGone(line.ManifestOf(extension));
    if (gone.empty()) {
      Log(LogLevel::kInfo, "dataset {}: trying again what an earlier run gave up", Quoted(*name_));
    } else {
      Log(LogLevel::kWarning,
          "dataset {}: what an earlier run gave up stays untrained, since {} is gone",
          Quoted(*name_), gone);
    }
    return gone.empty();
  }

  // Notes this run in the records that it concerns. Returns whether it revives any.
  bool AddOpenings(DatasetLine& line, bool extends, Transaction& decision) const {
    bool revives_any = false;
    for (const Extension& each : line.listed()) {
      ExtensionRecord record = each.record;
      const bool revives =
          decision.puts.size() < Transaction::kMaxOperations / 4 && Revives(line, each);
      revives_any |= revives;
      const bool is_newest = &each == &line.listed().back() && !extends;
      if (!revives && !(is_newest && (revives_any || progress_->shares_run()))) continue;
      if (revives) record.revivals = each.queue.revivals + 1;
      if (is_newest && revives_any && line.has_ended()) record.once_scope = UniqueNumber();
      std::erase(record.runs, progress_->run());
      if (record.runs.size() == ExtensionRecord::kMostRuns) record.runs.erase(record.runs.begin());
      record.runs.push_back(progress_->run());
      decision.guards.push_back({each.key(), each.written});
      decision.puts.push_back({each.key(), Encode(record)});
    }
    return revives_any;
  }

  // The pages first, and then the record that points to them, which also deletes those of any
  // attempt that failed.
  bool Extend(DatasetLine& line, const Manifest& manifest, const Claim& claim,
              const Transaction& decision) {
    Extension next = {*name_,
                      {.dataset = RecordOf(manifest),
                       .number = line.exists() ? line.Summary().number() + 1 : 0,
                       .runs = {progress_->run()}}};
    DatasetRecord& record = next.record.dataset;
    record.id = DatasetId{next.record.once_scope = UniqueNumber()};
    if (record.tasks == 0)
      Fail("dataset {}: drop_last leaves no batch to make a round of", Quoted(*name_));
    if (!record.IsValid()) Fail("dataset {} has too many tasks for its passes", Quoted(*name_));
    for (const Transaction::Put& page :
         CutIntoPages(ManifestPages(*name_, record.id), manifest.Encode())) {
      if (CommitUntilAnswered(store(), {{claim.guard()}, {page}}, waiter_).outcome !=
          Outcome::kApplied)
        return false;
      waiter_.Renew();
    }
    if (!List(next, decision)) return false;
    if (line.exists() && !manifest.is_stream) {
      Log(LogLevel::kInfo, "dataset {} goes on with {}, of {}", Quoted(*name_),
          Counted(manifest.stamps.size(), "new file"), Counted(manifest.rows, "row"));
    }
    return true;
  }

  // Other datasets take serials too, and a restore rewrites that key.
  bool List(Extension next, const Transaction& decision) {
    for (;; waiter_.Renew()) {
      const Entry last = store().Get(keys::kLastSerial, waiter_).value_or(Entry{keys::kLastSerial});
      DatasetLine line(store(), *name_, waiter_);
      if ((line.exists() ? line.Summary().number() + 1 : 0) != next.record.number) return false;
      next.record.dataset.serial = NumberIn(last) + 1;
      std::set<DatasetId> kept = {next.record.dataset.id};
      for (const Extension& each : line.listed()) kept.insert(each.queue.id);
      Transaction listing = decision;
      listing.guards.insert(listing.guards.end(), {{next.key()}, {last.key, last.modified}});
      listing.puts.insert(listing.puts.begin(), {next.key(), Encode(next.record)});
      listing.puts.push_back({last.key, std::to_string(next.record.dataset.serial)});
      if (kept.size() < Transaction::kMaxOperations / 4) listing.deletes = OtherPages(*name_, kept);
      if (CommitAndConfirm(store(), listing, waiter_).outcome == Outcome::kApplied) return true;
      if (store().Get(keys::kLastSerial, waiter_).value_or(Entry()).modified == last.modified)
        return false;
    }
  }

  // The same patterns mean the same dataset, whatever they match by now. Others must match what it
  // is training, or once it has ended, anything that it has trained.
  bool HasSameRows(DatasetLine& line, const wire::DatasetSummary& summary, uint64_t rows) const {
    if (summary.has_files() == wanted().patterns.empty()) return false;
    if (IsStream(line) || wanted().is_stream)
      return IsStream(line) == wanted().is_stream && summary.source() == HashOfSource(wanted());
    if (summary.source() == HashOfSource(wanted()))
      return summary.has_files() || rows == wanted().rows;
    if (!summary.has_files()) return false;
    const Matches matches = Matches::Of(line, wanted().patterns);
    if (line.has_ended()) return !matches.known.empty() || matches.fresh.empty();
    std::set<uint64_t> keys;
    for (const auto& [path, file] : matches.known) keys.insert(file.key);
    return std::ranges::all_of(TrainedFilesOf(*name_, line.ManifestOf(line.listed().back())),
                               [&](const auto& file) { return keys.contains(file.key()); });
  }

  void CheckSame(DatasetLine& line) const {
    const wire::DatasetSummary summary = line.Summary();
    const Manifest stored = Manifest::Decode(summary.manifest());
    const auto fail = [&](const std::string& has, const std::string& asked) {
      Fail("dataset {} exists with {}, but was asked for with {} ({})", Quoted(*name_), has, asked,
           stored.is_stream
               ? "a stream keeps its source and its batches: give it what it has, or use a new name"
               : request_->advice);
    };
    if (!HasSameRows(line, summary, stored.rows)) {
      fail(DescribeRows(line.listed().empty() ? stored : line.ManifestOf(line.listed().back())),
           DescribeRows(wanted()));
    }
    if (stored.batching.pacing != wanted().batching.pacing)
      fail(stored.batching.pacing.Describe(), wanted().batching.pacing.Describe());
    if (stored.batching != wanted().batching)
      fail(stored.batching.Describe(), wanted().batching.Describe());
    if (stored.purpose != wanted().purpose) fail("one model's settings", "another's");
  }

  std::shared_ptr<const OpenedDataset> Join(DatasetLine& line) const {
    if (!line.exists()) Fail<DataLoss>("dataset {} is gone: the cluster went back", Quoted(*name_));
    CheckSame(line);
    std::shared_ptr<const OpenedDataset> opened = AsStored(line, *name_, progress_->run());
    if (wanted().is_stream) {
      if (line.has_ended() && (is_decider_ || !progress_->shares_run())) {
        Log(LogLevel::kWarning,
            "stream {} was stopped for good, so it has nothing to train on (use a new name; to "
            "pause a stream, leave its loop and do not stop it)",
            Quoted(*name_));
      }
    } else if (has_nothing_to_train_ || (!progress_->shares_run() && opened->parts.empty())) {
      Log(LogLevel::kWarning, "dataset {} has ended, and has nothing new to train on",
          Quoted(*name_));
    } else if (!wanted().patterns.empty() &&
               (is_decider_ || !progress_->shares_run() || line.has_ended())) {
      WarnOfFilesLeft(line);
    }
    return opened;
  }

  void WarnOfFilesLeft(DatasetLine& line) const {
    const std::vector<std::string> left = Matches::Of(line, wanted().patterns).fresh;
    const auto& files =
        line.listed().empty() ? wanted().files : line.ManifestOf(line.listed().back()).files;
    const auto is_left = [&](const std::string& path) {
      return std::ranges::none_of(
          files, [&](const IndexedFile& file) { return file.layout.path == path; });
    };
    if (const auto count = std::ranges::count_if(left, is_left); count != 0) {
      Log(LogLevel::kWarning,
          "dataset {} keeps to the files that it had: {} left for the first run after its end, "
          "under another {}",
          Quoted(*name_), Counted(count, "new one is", "new ones are"), kRunVariable);
    }
  }

  Membership* membership_;
  const ScriptProgress* progress_;
  const std::string* name_;
  const DatasetRequest* request_;
  Waiter waiter_;
  bool is_decider_ = false;
  bool has_nothing_to_train_ = false;
};

}  // namespace

std::shared_ptr<const OpenedDataset> OpenStoredDataset(ClusterConnection& connection,
                                                       const std::string& name,
                                                       const DatasetRequest& request) {
  keys::CheckName("a dataset", name);
  return DatasetOpener(connection, name, request).Open();
}

std::shared_ptr<const OpenedDataset> FindDataset(ClusterConnection& connection,
                                                 const std::string& name) {
  Waiter waiter = connection.NewWaiter();
  return WithLine(connection.membership("a dataset").store(), name, waiter, [&](DatasetLine& line) {
    return line.exists() ? AsStored(line, name, connection.progress().run()) : nullptr;
  });
}

bool IsStream(ClusterConnection& connection, const std::string& name) {
  Waiter waiter = connection.NewWaiter();
  return WithLine(connection.membership("a dataset").store(), name, waiter,
                  [](DatasetLine& line) { return line.exists() && IsStream(line); });
}

Outlook LookAhead(ClusterConnection& connection, const std::string& name,
                  const std::vector<std::string>& paths) {
  const ScriptProgress& progress = connection.progress();
  Waiter waiter = connection.NewWaiter();
  return WithLine(connection.membership("a dataset").store(), name, waiter, [&](DatasetLine& line) {
    if (!line.exists()) return Outlook{false, paths};
    const bool is_later = line.Summary().number() > 0;
    if (line.has_ended()) {
      const Matches matches = Matches::Of(line, paths);
      matches.CheckUnchanged(name);
      if (!matches.fresh.empty() && !(progress.shares_run() && line.WasOpenedBy(progress.run())))
        return Outlook{true, matches.fresh};
    }
    Outlook outlook = {is_later};
    if (line.listed().empty() || !FirstFileGone(line.ManifestOf(line.listed().back())).empty())
      return outlook;
    for (const IndexedFile& file : line.ManifestOf(line.listed().back()).files)
      outlook.paths.push_back(file.layout.path);
    return outlook;
  });
}

}  // namespace gradwell
