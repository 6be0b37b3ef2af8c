// A checkpoint's manifest, which is JSON, a dataset's with a stream's cursor, and the history of
// those that have ended.
#include "base/checksum.h"
#include "checkpoint/checkpoint.h"
#include "data/task_plan.h"
#include "fuzz/target.h"
#include "history/history.h"
#include "streams/known_files.h"
#include "streams/log_reading.h"
#include "support/memory_file_system.h"

namespace gradwell::fuzz {
namespace {

constexpr char kHistory = 'H';

void ParseCheckpoint(std::string text) {
  constexpr std::string_view kKey = R"("manifest_checksum": ")";
  if (const size_t key = text.find(kKey); key != std::string::npos)
    WriteOwnChecksum(text, key + kKey.size());
  MemoryFileSystem disk;
  disk.MakeDirectory("/c");
  disk.Create(std::string("/c/") + kManifestName)->Append(AsBytes(text));
  const Checkpoint checkpoint = Checkpoint::Read(disk, "/c");
  checkpoint.Encode();
  for (const Checkpoint::Dataset& dataset : checkpoint.datasets)
    dataset.queue.DoneIn(dataset.queue.pass());
}

void ParseManifest(std::string_view input) {
  if (input.starts_with('{')) return ParseCheckpoint(std::string(input));
  if (input.starts_with(kHistory)) {
    return DatasetHistory::Decode(std::string(input.substr(1)))
        .Fold({"d"}, {.rows = 1, .batching = {1}, .task_rows = 1});
  }
  const Manifest manifest = Manifest::Decode(std::string(input));
  manifest.Sources();
  const TaskPlan plan(manifest);
  if (plan.tasks() > 0) plan.Describe(plan.At(plan.tasks() - 1));
  KnownFiles().Load(manifest.start);
  for (const auto& [number, page] : manifest.start) DecodePosition(page);
}

std::vector<std::string> ManifestSeeds() {
  const StoredFile shard = {"/c/shard-0000-0000000000000001", FileId{1}, 64, 2};
  const StoredFile stored = {"/b/dataset-0000000000000002", FileId{2}, 9, 3};
  const Checkpoint checkpoint = {
      .path = "/c",
      .shards = {{shard}},
      .datasets = {{"d",
                    {.runs = {RunId{7}}},
                    {.tasks = 4, .passes = 2, .given_up = {{1, "it failed", 2}}},
                    stored}},
      .history = stored,
      .ends = DatasetId{1}};
  Manifest files = {
      .patterns = {"*.csv"}, .rows = 30, .batching = {4, 2, true}, .task_rows = 8, .strips = 2};
  Manifest ranges = files;
  files.files.push_back({Layout{.path = "a.csv", .columns = {"x", "y"}},
                         90,
                         {{{0, 30, 1, 0}, 10}, {{30, 90, 11, 10}, 20}}});
  ranges.ranges = {{"row group 0 of a (90 bytes)", 10}, {"row group 1 of a (90 bytes)", 20}};
  ranges.stamps = {{90, 1, 2}};
  DatasetHistory history;
  history.Fold({"d", {}, {.tasks = 4, .passes = 2}}, files);
  const Manifest stream = {.batching = {4, 1},
                           .task_rows = 4,
                           .is_stream = true,
                           .log = "a log",
                           .start = {{0, EncodePosition({{0, 5}, {1, 9}})}}};
  return {checkpoint.Encode(), files.Encode(), ranges.Encode(), stream.Encode(),
          kHistory + history.Encode()};
}

}  // namespace

Target Manifests() { return {ParseManifest, ManifestSeeds}; }

}  // namespace gradwell::fuzz
