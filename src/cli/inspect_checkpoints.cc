#include "cli/inspect_checkpoints.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "base/fail.h"
#include "base/interrupt.h"
#include "checkpoint/choice.h"
#include "checkpoint/export.h"
#include "checkpoint/shard_file.h"
#include "cli/describe.h"
#include "cli/output.h"

namespace gradwell {
namespace {

std::string TimeOf(const Checkpoint& checkpoint) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S} UTC",
                     fmt::gmtime(static_cast<std::time_t>(checkpoint.time)));
}

// Checkpoints share files, and each is read once.
void Verify(FileSystem& files, const Checkpoint& checkpoint, std::set<std::string>& verified) {
  checkpoint.CheckSizes(files);
  for (const Checkpoint::Dataset& dataset : checkpoint.datasets) {
    dataset.manifest.Read(files);
    if (dataset.journal) dataset.journal->Read(files);
  }
  if (checkpoint.history) checkpoint.history->Read(files);
  for (const std::vector<StoredFile>& shard : checkpoint.shards) {
    for (const StoredFile& file : shard) {
      if (!verified.contains(file.path)) VerifyShardFile(files, file, ThrowIfInterrupted);
      verified.insert(file.path);
    }
  }
}

void PrintContents(FileSystem& files, const Checkpoint& checkpoint) {
  WriteResult(Line("shards", WithCommas(checkpoint.shards.size())));
  for (const auto& [name, entry] : ReadCatalogue(files, checkpoint))
    WriteResult(DescribeParameter(entry.spec, entry.rows));
  for (const Checkpoint::Dataset& dataset : checkpoint.datasets)
    WriteResult(Line("dataset", DescribeQueue(dataset.name, dataset.queue)));
}

}  // namespace

bool HoldsCheckpoints(const std::string& path) {
  FileSystem& files = FileSystem::Any();
  if (path.empty() || files.SizeOf(path)) return false;
  return IsOneCheckpoint(files, CheckpointPath(path)) || !CheckpointsIn(files, path).empty();
}

void ListCheckpoints(const std::string& directory) {
  FileSystem& files = FileSystem::Any();
  std::vector<std::string> paths = CheckpointsIn(files, directory);
  std::ranges::reverse(paths);
  for (const std::string& path : paths) {
    std::string time;
    try {
      time = TimeOf(Checkpoint::Read(files, path));
    } catch (const InvalidArgument&) {
      time = "unreadable";
    }
    Print("{}\t{}\t{}\n", path, time, GivenNameOf(files, path));
  }
}

void PrintCheckpoints(const std::string& path) {
  FileSystem& files = FileSystem::Any();
  std::set<std::string> verified;
  std::string first_trouble;
  bool has_shown_contents = false;
  for (const std::string& each : CheckpointsAt(files, CheckpointPath(path))) {
    try {
      const Checkpoint checkpoint = Checkpoint::Read(files, each);
      Verify(files, checkpoint, verified);
      const bool is_full = checkpoint.own_bytes() == checkpoint.bytes();
      Print("{}: a Gradwell checkpoint, format version {}, verified\n", each, checkpoint.version);
      if (const std::string name = GivenNameOf(files, each); !name.empty())
        WriteResult(Line("name", Quoted(name)));
      WriteResult(Line("taken", TimeOf(checkpoint)));
      WriteResult(
          Line(is_full ? "full" : "incremental",
               Counted(checkpoint.own_bytes(), "byte") +
                   (is_full ? "" : ", of " + WithCommas(checkpoint.bytes()) + " that it needs")));
      if (!std::exchange(has_shown_contents, true)) PrintContents(files, checkpoint);
    } catch (const InvalidArgument& error) {
      Print("{}: cannot be restored: {}\n", each, error.what());
      if (first_trouble.empty()) first_trouble = error.what();
    }
  }
  if (!first_trouble.empty()) throw InvalidArgument(first_trouble);
}

}  // namespace gradwell
