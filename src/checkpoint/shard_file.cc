#include "checkpoint/shard_file.h"

#include "base/check.h"
#include "base/fail.h"
#include "records/done_keys.h"

namespace gradwell {
namespace {

// These are the format's, whatever the wire's become.
constexpr size_t kLineBytes = 64;
constexpr size_t kMaxPayloadBytes = 16 * kMiB;

struct Sizes {
  uint32_t message_bytes;
  uint32_t payload_bytes;  // With its padding.
};

constexpr size_t kMaxMessageBytes = kLineBytes - sizeof(Sizes);

}  // namespace

void ShardFileWriter::Queue(Bytes bytes, size_t padded_size) {
  const size_t start = unwritten_.size();
  (unwritten_ += AsText(bytes)).resize(start + padded_size);
  checksum_.Add(AsBytes(unwritten_).subspan(start));
  bytes_ += padded_size;
}

void ShardFileWriter::Add(const wire::Chunk& chunk, Bytes bytes) {
  constexpr size_t kSmallBytes = 32 * kKiB;
  if (chunk.kind() == wire::Chunk::VALUES && bytes.empty()) return;
  const std::string message = chunk.SerializeAsString();
  Sizes sizes = {static_cast<uint32_t>(message.size()),
                 static_cast<uint32_t>(RoundUp(bytes.size(), kLineBytes))};
  GRADWELL_CHECK(sizes.message_bytes <= kMaxMessageBytes &&
                 sizes.payload_bytes <= kMaxPayloadBytes);
  Queue(BytesOf(sizes), sizeof sizes);
  Queue(AsBytes(message), kMaxMessageBytes);
  if (unwritten_.size() + bytes.size() < kSmallBytes) {
    Queue(bytes, sizes.payload_bytes);
  } else {
    file_->Append(AsBytes(std::exchange(unwritten_, {})));
    checksum_.Add(bytes);
    file_->Append(bytes);
    bytes_ += bytes.size();
    Queue({}, sizes.payload_bytes - bytes.size());
  }
  uint64_t so_far = checksum_.value();
  Queue(BytesOf(so_far), kLineBytes);
  if (chunk.kind() != wire::Chunk::END) return;
  file_->Append(AsBytes(std::exchange(unwritten_, {})));
  file_->Sync();
}

ShardFileReader::ShardFileReader(FileSystem& files, StoredFile stored)
    : stored_(std::move(stored)) {
  stored_.CheckSize(files);
  file_ = files.Open(stored_.path);
}

void ShardFileReader::FailAs(std::string_view fault) const {
  Fail<Damaged>("{} is damaged: {}", stored_.path, fault);
}

Bytes ShardFileReader::Read(size_t size, Buffer& buffer) {
  if (file_->ReadAt(offset_, buffer.Resize(size)) != size) FailAs("a chunk runs past its end");
  offset_ += size;
  checksum_.Add(buffer.bytes());
  return buffer.bytes();
}

void ShardFileReader::ReadChunk() {
  const uint64_t start = offset_;
  const Bytes line = Read(kLineBytes, small_);
  const Sizes sizes = As<Sizes>(line)[0];
  const bool is_sound =
      sizes.message_bytes <= kMaxMessageBytes && sizes.payload_bytes <= kMaxPayloadBytes &&
      chunk_.ParseFromArray(&line[sizeof sizes], static_cast<int>(sizes.message_bytes));
  if (is_sound) Read(sizes.payload_bytes, payload_);
  const uint64_t so_far = checksum_.value();
  if (!is_sound || As<uint64_t>(Read(kLineBytes, small_))[0] != so_far) {
    FailAs(fmt::format("the checksum of the chunk at byte {} is wrong", start));
  }
}

wire::ShardHead ShardFileReader::ReadHead() {
  for (SnapshotReader snapshot;;) {
    ReadChunk();
    if (chunk_.kind() > wire::Chunk::HEAD_END) FailAs("it has no head");
    if (std::optional<wire::ShardHead> head = snapshot.TakeHead(chunk_, bytes()))
      return std::move(*head);
  }
}

bool ShardFileReader::NextValues() {
  ReadChunk();
  if (chunk_.kind() == wire::Chunk::VALUES || chunk_.kind() == wire::Chunk::EVICTED) return true;
  if (offset_ != stored_.bytes || checksum_.value() != stored_.checksum)
    FailAs("its checksum is not the manifest's");
  return false;
}

void VerifyShardFile(FileSystem& files, const StoredFile& file,
                     const std::function<void()>& check_in) {
  ShardFileReader reader(files, file);
  reader.ReadHead();
  while (reader.NextValues()) check_in();
}

std::unique_ptr<Shard> LoadShard(FileSystem& files, const Checkpoint& checkpoint, ShardId shard,
                                 MemoryPool& pool, const std::function<void()>& check_in) {
  auto loaded =
      std::make_unique<Shard>(shard, static_cast<uint32_t>(checkpoint.shards.size()), pool);
  const std::vector<StoredFile>& stored = checkpoint.shards.at(Number(shard));
  for (const StoredFile& file : stored) {
    ShardFileReader reader(files, file);
    loaded->LoadHead(reader.ReadHead());
    for (check_in(); reader.NextValues(); check_in()) {
      loaded->LoadValues(reader.chunk(), reader.bytes());
      loaded->GiveWay(/*may_wait=*/true);
    }
  }
  if (shard == kCatalogueShard) {
    for (const std::string& name : checkpoint.once)
      loaded->NoteDone(done_keys::Once(name, done_keys::kModelScope));
  }
  // So the next checkpoint need hold only what changes from here on.
  loaded->Freeze(stored.back().id, FileId::kNone);
  loaded->Thaw();
  return loaded;
}

}  // namespace gradwell
