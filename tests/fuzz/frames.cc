// A stream of frames, which a shard takes as requests, or else as the chunks of a snapshot.
#include "base/check.h"
#include "fuzz/target.h"
#include "shard/snapshot.h"
#include "wire/parts.h"
#include "wire/table_group.h"

namespace gradwell::fuzz {
namespace {

// The first byte of the input.
constexpr char kRequests = 'r';
constexpr char kChunks = 'c';

MemoryPool& Pool() {
  static MemoryPool pool(8 * kMiB);
  return pool;
}

void Execute(const wire::Request& request, Bytes given, Shard& shard) {
  // A mutation would hardly ever keep the payload's size right.
  size_t size = 0;
  for (const wire::Section& section : request.sections()) {
    for (const wire::Part& part : section.parts()) size += wire::Padded(part.sent_bytes());
  }
  Buffer buffer;
  const MutableBytes fitted = buffer.Resize(std::min(size, 64 * kKiB));
  for (size_t i = 0; i < fitted.size(); ++i) fitted[i] = i < given.size() ? given[i] : std::byte{};
  Answers answers;
  answers.Reset(wire::CheckSizes(request, fitted.size()));
  for (const wire::Round& round : request.rounds()) shard.Open(round);
  Bytes payload = fitted;
  Shard::Progress progress;
  for (const wire::Section& section : request.sections())
    shard.Execute(request, section, payload, answers, progress);
}

std::string FrameOf(const wire::Message& message, Bytes payload) {
  Buffer head;
  std::string frame(AsText(wire::EncodeHead(message, wire::Padded(payload.size()), head)));
  frame += AsText(payload);
  frame.resize(wire::Padded(frame.size()));
  return frame;
}

std::string SnapshotOf(const Shard& shard) {
  std::string frames(1, kChunks);
  Buffer bytes;
  wire::Chunk chunk;
  for (SnapshotWriter writer = SnapshotWriter::Live(shard, 64 * kKiB); !writer.ended();) {
    writer.Next(chunk, bytes);
    frames += FrameOf(chunk, bytes.bytes());
  }
  return frames;
}

void Feed(std::string_view input, Shard& shard) {
  const bool are_chunks = input.starts_with(kChunks);
  Bytes rest = AsBytes(input.substr(input.empty() ? 0 : 1));
  SnapshotReader reader;
  while (rest.size() >= wire::kHeaderBytes) {
    const wire::Header header = wire::DecodeHeader(rest);
    if (rest.size() < header.head_bytes() + header.payload_bytes) throw Error("it is cut short");
    const Bytes message = rest.subspan(wire::kHeaderBytes, header.message_bytes);
    Buffer payload;
    CopyBytes(rest.subspan(header.head_bytes(), header.payload_bytes),
              payload.Resize(header.payload_bytes).data());
    rest = rest.subspan(header.head_bytes() + header.payload_bytes);
    if (are_chunks) {
      wire::Chunk chunk;
      wire::DecodeMessage(message, chunk);
      reader.Take(chunk, payload.bytes(), shard);
    } else {
      wire::Request request;
      wire::DecodeMessage(message, request);
      Execute(request, payload.bytes(), shard);
    }
  }
}

// Whatever requests have made of a shard, a copy of it must be the same.
void ParseFrames(std::string_view input) {
  Shard shard(ShardId{0}, 1, Pool());
  Feed(input, shard);
  if (input.starts_with(kChunks) || shard.bytes() > 16 * kKiB) return;
  Shard copy(ShardId{0}, 1, Pool());
  Feed(SnapshotOf(shard), copy);
  GRADWELL_CHECK(copy.Digest() == shard.Digest());
}

// Returns its payload.
std::vector<uint64_t> FillPart(const Spec& spec, wire::Action action, uint64_t first_id,
                               wire::Part& part) {
  part.set_action(action);
  part.set_parameter(Number(KeyOf(spec.name)));
  part.set_term(action == wire::DECLARE || action == wire::SEAL ? 1 : 0);
  if (action == wire::DECLARE) wire::Encode(spec, *part.mutable_spec());
  if (action == wire::SET_RATE)
    wire::Encode(Schedule(0.5), *part.mutable_details()->mutable_rate());
  if (action == wire::CONFIGURE) {
    Spec changed = spec;
    changed.retention.max_rows = spec.is_table && !spec.has_ages() ? 2 : 0;
    wire::Configuration& configuration = *part.mutable_details()->mutable_configuration();
    wire::Encode(changed, *configuration.mutable_spec());
    wire::Encode(Schedule::PerDataset({{0, 1}, {4, 0}}), *configuration.mutable_rate());
  }
  const bool has_values = action == wire::PUSH || action == wire::ASSIGN;
  const bool has_ids =
      spec.is_table && (has_values || action == wire::PULL || action == wire::ERASE);
  part.set_rows(has_ids ? 3 : 0);
  const size_t value_bytes = (spec.is_table ? 3 : 1) * spec.bytes();
  std::vector<uint64_t> payload(
      ((has_ids ? wire::kAlignment : 0) + (has_values ? value_bytes : 0)) / sizeof(uint64_t));
  for (size_t i = 0; i < payload.size(); ++i) payload[i] = i + first_id;
  part.set_sent_bytes(static_cast<uint32_t>(payload.size() * sizeof(uint64_t)));
  part.set_reply_bytes(action == wire::PULL ? static_cast<uint32_t>(value_bytes) : 0);
  return payload;
}

// The life of one parameter, as a client's requests.
std::string StoryOf(const Spec& spec, bool stages = true) {
  std::string frames(1, kRequests);
  uint64_t number = 0;
  for (const wire::Action action :
       {wire::DECLARE, wire::SEAL, wire::PUSH, wire::PUSH, wire::PULL, wire::ASSIGN, wire::SET_RATE,
        wire::CONFIGURE, wire::RESET_OPTIMIZER, wire::ERASE, wire::PUSH}) {
    if (action == wire::ERASE && !spec.is_table) continue;
    wire::Request request;
    request.set_stream(1);
    wire::Section& section = *request.add_sections();
    section.set_number(wire::IsWrite(action) ? ++number : 0);
    section.set_ends_update(true);
    const std::vector<uint64_t> payload = FillPart(spec, action, number % 3, *section.add_parts());
    if (stages && number == (spec.is_table ? 10 : 9)) {
      section.set_number(1);
      request.mutable_task()->set_dataset(1);
      request.mutable_task()->mutable_staged()->set_slots(1);
    }
    frames += FrameOf(request, std::as_bytes(std::span(payload)));
  }
  return frames;
}

// A push to the table as a group of one, or a pull as a group that has it twice.
std::string GroupOf(const Spec& table, wire::Action action) {
  const bool is_push = action == wire::PUSH;
  const uint32_t tables = is_push ? 1 : 2;
  const auto value_bytes = static_cast<uint32_t>(tables * table.bytes());
  std::vector<wire::GroupEntry> payload(
      tables, {KeyOf(table.name), 1, static_cast<uint32_t>(table.elements())});
  payload.resize(2 * wire::kAlignment / sizeof(wire::GroupEntry));
  wire::Request request;
  request.set_stream(2);
  wire::Section& section = *request.add_sections();
  section.set_number(is_push ? 1 : 0);
  wire::Part& part = *section.add_parts();
  part.set_action(action);
  part.set_tables(tables);
  part.set_rows(tables);
  part.set_sent_bytes(wire::kAlignment + (is_push ? value_bytes : 0));
  part.set_reply_bytes(is_push ? 0 : value_bytes);
  return FrameOf(request, std::as_bytes(std::span(payload)).first(part.sent_bytes()));
}

std::vector<std::string> FrameSeeds() {
  wire::Request next_round;
  wire::Round& round = *next_round.add_rounds();
  round.set_dataset(1);
  round.set_number(1);
  std::vector<std::string> seeds;
  for (const Spec& spec :
       {Spec{.name = "w", .shape = {2, 2}, .rule = Rule::From(RowwiseAdagrad{})},
        Spec{.name = "t", .is_table = true, .shape = {2}, .rule = Rule::From(Ftrl{})},
        Spec{.name = "t",
        .is_table = true,
        .shape = {2},
        .rule = Rule::From(Adam{}),
        .retention = {2, 3, 3}}}) {
    Shard shard(ShardId{0}, 1, Pool());
    Feed(StoryOf(spec), shard);
    seeds.push_back(StoryOf(spec) + FrameOf(next_round, {}));
    seeds.push_back(SnapshotOf(shard));
    if (!spec.is_table) continue;
    seeds.push_back(StoryOf(spec, /*stages=*/false) + GroupOf(spec, wire::PUSH) +
                    GroupOf(spec, wire::PULL));
  }
  return seeds;
}

}  // namespace

Target Frames() { return {ParseFrames, FrameSeeds}; }

}  // namespace gradwell::fuzz
