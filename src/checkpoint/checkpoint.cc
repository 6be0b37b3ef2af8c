#include "checkpoint/checkpoint.h"

#include <algorithm>
#include <charconv>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/json_library.h"

namespace gradwell {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "gradwell checkpoint";
constexpr const char* kZeroInHex = "0000000000000000";
constexpr std::string_view kBeforeChecksum = R"("manifest_checksum": ")";

// JSON's own numbers lose bits in many readers.
uint64_t FromHex(const Json& json) {
  const auto text = json.get<std::string>();
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (text != ChecksumText(number)) Fail("{} is not 16 hexadecimal digits", Quoted(text));
  return number;
}

Json EncodeFile(const StoredFile& file, const std::string& own) {
  const std::string directory = DirectoryOf(file.path);
  return {{"path", (directory == own ? "" : "../" + NameOf(directory) + "/") + NameOf(file.path)},
          {"id", ChecksumText(Number(file.id))},
          {"bytes", file.bytes},
          {"checksum", ChecksumText(file.checksum)}};
}

StoredFile DecodeFile(const Json& json, const std::string& own) {
  const auto path = json.at("path").get<std::string>();
  const bool is_beside = path.starts_with("../");
  const std::string rest = path.substr(is_beside ? 3 : 0);
  if (rest.find("..") != std::string::npos ||
      std::count(rest.begin(), rest.end(), '/') != (is_beside ? 1 : 0)) {
    Fail("the path {} leads out of the checkpoints' directory", Quoted(path));
  }
  return {(is_beside ? DirectoryOf(own) : own) + "/" + rest, FileId{FromHex(json.at("id"))},
          json.at("bytes"), FromHex(json.at("checksum"))};
}

Json EncodeDataset(const Checkpoint::Dataset& dataset, const std::string& own) {
  const QueueRecord& queue = dataset.queue;
  Json json = {{"name", dataset.name},      {"id", ChecksumText(Number(queue.id))},
               {"tasks", queue.tasks},      {"passes", queue.passes},
               {"floor", queue.floor},      {"settled", Json::array()},
               {"given_up", Json::array()}, {"manifest", EncodeFile(dataset.manifest, own)}};
  if (queue.pacing.has_rounds()) {
    json["rounds"] = {{"consistency", ConsistencyName(queue.pacing.consistency)},
                      {"size", queue.pacing.round_size},
                      {"staleness", queue.pacing.staleness},
                      {"batches", queue.batches}};
  }
  for (uint64_t i = 0; i < queue.settled.size(); ++i) {
    if (queue.settled[i]) json["settled"].push_back(queue.floor + i);
  }
  for (const QueueRecord::GivenUp& each : queue.given_up) {
    json["given_up"].push_back({{"ordinal", each.ordinal},
                                {"account", each.account},
                                {"batch", each.first},
                                {"and_the_rest", each.is_all_the_rest},
                                {"state", each.state},
                                {"run", ChecksumText(Number(each.run))}});
  }
  const ExtensionRecord& record = dataset.record;
  json.update({{"serial", queue.serial},
               {"extension", record.number},
               {"once_scope", ChecksumText(record.once_scope)},
               {"revivals_asked", record.revivals},
               {"revivals", queue.revivals},
               {"stopped", queue.stopped},
               {"runs", Json::array()}});
  for (const RunId run : record.runs) json["runs"].push_back(ChecksumText(Number(run)));
  if (queue.is_stream) json["stream"] = {{"set_aside", queue.set_aside}};
  if (dataset.journal) json["stream"]["journal"] = EncodeFile(*dataset.journal, own);
  return json;
}

Checkpoint::Dataset DecodeDataset(const Json& json, const std::string& own) {
  constexpr uint64_t kMostAboveFloor = uint64_t{1} << 24;
  QueueRecord queue = {json.at("tasks"), json.at("passes"), json.at("floor")};
  queue.id = DatasetId{FromHex(json.at("id"))};
  if (const auto rounds = json.find("rounds"); rounds != json.end()) {
    queue.pacing = Pacing::Of(ConsistencyNamed(rounds->at("consistency").get<std::string>()),
                              rounds->at("size"), rounds->at("staleness"));
    queue.batches = rounds->at("batches");
  }
  if (!queue.Dataset().IsValid()) Fail("a dataset has no tasks, or too many");
  for (const uint64_t ordinal : json.at("settled")) {
    const uint64_t place = ordinal - queue.floor;
    if (place < queue.settled.size() || place > kMostAboveFloor)
      Fail("a dataset's tasks are out of order");
    queue.settled.resize(place);
    queue.settled.push_back(true);
  }
  for (const Json& each : json.at("given_up")) {
    using State = QueueRecord::GivenUp::State;
    queue.given_up.push_back({each.at("ordinal"), each.at("account"),
                              each.value("batch", uint64_t{0}), each.value("and_the_rest", false),
                              each.value("state", State::kWaiting),
                              RunId{FromHex(each.value("run", kZeroInHex))}});
  }
  queue.serial = json.value("serial", uint64_t{0});
  queue.revivals = json.value("revivals", 0U);
  queue.stopped = json.value("stopped", false);
  std::optional<StoredFile> journal;
  if (const auto stream = json.find("stream"); stream != json.end()) {
    queue.is_stream = true;
    queue.set_aside = stream->at("set_aside");
    if (stream->contains("journal")) journal = DecodeFile(stream->at("journal"), own);
  }
  ExtensionRecord record = {queue.Dataset(), json.value("extension", 0U),
                            FromHex(json.value("once_scope", kZeroInHex)),
                            json.value("revivals_asked", 0U)};
  for (const Json& run : json.value("runs", Json::array()))
    record.runs.push_back(RunId{FromHex(run)});
  return {json.at("name"), record, queue, DecodeFile(json.at("manifest"), own), journal};
}

// Format 1 has no serials, and does not say which checkpoints end a dataset.
void InferWhatFormat1Lacks(Checkpoint& checkpoint) {
  const auto& datasets = checkpoint.datasets;
  if (datasets.empty()) return;
  checkpoint.last_serial = 1;
  if (std::ranges::all_of(datasets, [](const auto& each) { return each.queue.finished(); }))
    checkpoint.ends = DatasetId{datasets.size()};
}

Checkpoint Decode(const Json& json, const std::string& path) {
  Checkpoint checkpoint = {
      .path = path,
      .generation = json.at("generation"),
      .time = json.at("time"),
      .last_serial = json.value("last_serial", uint64_t{0}),
      .finished_run = json.value("finished_run", ""),
      .once = json.value("once", std::vector<std::string>()),
      .model = {json.at("model").at("metadata"), json.at("model").at("omitted")},
      .version = json.at("version")};
  for (const Json& shard : json.at("shards")) {
    if (shard.empty()) Fail("a shard has no file");
    std::vector<StoredFile>& files = checkpoint.shards.emplace_back();
    for (const Json& file : shard) files.push_back(DecodeFile(file, path));
  }
  if (checkpoint.shards.empty() || checkpoint.shards.size() > kMaxShardCount)
    Fail("it has {} shards", checkpoint.shards.size());
  for (const Json& dataset : json.at("datasets"))
    checkpoint.datasets.push_back(DecodeDataset(dataset, path));
  if (json.contains("history")) checkpoint.history = DecodeFile(json.at("history"), path);
  if (json.contains("ends")) checkpoint.ends = DatasetId{FromHex(json.at("ends"))};
  if (checkpoint.version == 1) InferWhatFormat1Lacks(checkpoint);
  return checkpoint;
}

void CheckSizeOf(const StoredFile& file, std::optional<uint64_t> size) {
  if (!size) Fail<Damaged>("{} is missing", file.path);
  if (size != file.bytes) {
    Fail<Damaged>("{} is damaged: it has {} bytes, and should have {}", file.path, *size,
                  file.bytes);
  }
}

}  // namespace

void StoredFile::CheckSize(FileSystem& files) const { CheckSizeOf(*this, files.SizeOf(path)); }

std::string StoredFile::Read(FileSystem& files) const {
  CheckSize(files);
  std::string contents = files.ReadAll(path);
  if (Checksum().Add(AsBytes(contents)).value() != checksum)
    Fail<Damaged>("{} is damaged: its checksum is wrong", path);
  return contents;
}

// The checksum comes first, since the version may itself be what is damaged. A later format with
// another kind of checksum must give it another key, and is then still refused as too new.
Checkpoint Checkpoint::Read(FileSystem& files, const std::string& path) {
  const std::string manifest = path + "/" + kManifestName;
  if (!files.SizeOf(manifest)) Fail<Damaged>("{} is missing", manifest);
  const std::string text = files.ReadAll(manifest);
  const size_t key = text.find(kBeforeChecksum);
  if (key != std::string::npos && !HoldsOwnChecksum(AsBytes(text), key + kBeforeChecksum.size()))
    Fail<Damaged>("{} is damaged: its checksum is wrong", manifest);
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.contains("version") && json["version"].is_number_unsigned() &&
      json["version"] > kCheckpointFormatVersion) {
    Fail(
        "{} has checkpoint format version {}, and this release reads up to version {} (upgrade "
        "Gradwell)",
        path, json["version"].dump(), kCheckpointFormatVersion);
  }
  if (key == std::string::npos) Fail<Damaged>("{} is damaged: it has no checksum", manifest);
  try {
    return Decode(json, path);
  } catch (const Json::exception& error) {
    Fail<Damaged>("{} is damaged: {}", manifest, error.what());
  } catch (const InvalidArgument& error) {
    Fail<Damaged>("{} is damaged: {}", manifest, error.what());
  }
}

std::string Checkpoint::Encode() const {
  Json json = {{"format", kFormat},
               {"version", kCheckpointFormatVersion},
               {"manifest_checksum", kBlankChecksum},
               {"generation", generation},
               {"time", time},
               {"datasets", Json::array()},
               {"last_serial", last_serial},
               {"finished_run", finished_run},
               {"model", {{"metadata", model.metadata}, {"omitted", model.omitted}}}};
  if (history) json["history"] = EncodeFile(*history, path);
  if (ends) json["ends"] = ChecksumText(Number(*ends));
  for (const Dataset& dataset : datasets) json["datasets"].push_back(EncodeDataset(dataset, path));
  for (const std::vector<StoredFile>& shard : shards) {
    Json& listed = json["shards"].emplace_back();
    for (const StoredFile& file : shard) listed.push_back(EncodeFile(file, path));
  }
  std::string text = json.dump(0, ' ', false, Json::error_handler_t::replace) + "\n";
  WriteOwnChecksum(text, text.find(kBeforeChecksum) + kBeforeChecksum.size());
  return text;
}

std::vector<StoredFile> Checkpoint::Files() const {
  std::vector<StoredFile> files;
  for (const std::vector<StoredFile>& shard : shards)
    files.insert(files.end(), shard.begin(), shard.end());
  for (const Dataset& dataset : datasets) {
    files.push_back(dataset.manifest);
    if (dataset.journal) files.push_back(*dataset.journal);
  }
  if (history) files.push_back(*history);
  return files;
}

uint64_t Checkpoint::bytes() const {
  uint64_t sum = 0;
  for (const StoredFile& file : Files()) sum += file.bytes;
  return sum;
}

uint64_t Checkpoint::own_bytes() const {
  uint64_t sum = 0;
  for (const StoredFile& file : Files()) sum += DirectoryOf(file.path) == path ? file.bytes : 0;
  return sum;
}

bool Checkpoint::HasWholeShards() const {
  return std::ranges::all_of(shards, [](const auto& files) { return files.size() == 1; });
}

bool Checkpoint::HasLongHistory() const {
  constexpr size_t kMostFiles = 16;
  uint64_t whole = 0;
  uint64_t changes = 0;
  for (const std::vector<StoredFile>& shard : shards) {
    if (shard.size() >= kMostFiles) return true;
    for (const StoredFile& file : shard) (&file == shard.data() ? whole : changes) += file.bytes;
  }
  return 2 * changes >= whole;
}

void Checkpoint::CheckSizes(FileSystem& files) const {
  const std::vector<StoredFile> all = Files();
  std::vector<std::string> paths(all.size());
  std::ranges::transform(all, paths.begin(), &StoredFile::path);
  const std::vector<std::optional<uint64_t>> sizes = files.SizesOf(paths);
  for (size_t i = 0; i < all.size(); ++i) CheckSizeOf(all[i], sizes[i]);
}

}  // namespace gradwell
