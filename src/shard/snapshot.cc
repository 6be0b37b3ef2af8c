#include "shard/snapshot.h"

#include "base/fail.h"

namespace gradwell {

// A parameter that is declared meanwhile reaches the reader whole, as updates.
SnapshotWriter SnapshotWriter::Live(const Shard& shard, size_t chunk_bytes, Fetcher* fetcher) {
  return {shard.SaveHead(), chunk_bytes, fetcher,
          [&shard, chunk_bytes](ParameterKey key, auto& cursor, Fetch& fetch, auto& chunk,
                                Buffer& out) {
            const HeldParameter* parameter = shard.parameter(key);
            return parameter != nullptr &&
                   parameter->SaveValues(cursor, chunk_bytes, fetch, chunk, out);
          }};
}

SnapshotWriter SnapshotWriter::Frozen(Shard& shard, const wire::ShardHead& head, size_t chunk_bytes,
                                      Fetcher* fetcher) {
  return {head, chunk_bytes, fetcher,
          [&shard, chunk_bytes](ParameterKey key, auto& cursor, Fetch& fetch, auto& chunk,
                                Buffer& out) {
            HeldParameter* parameter = shard.frozen_parameter(key);
            return parameter != nullptr &&
                   parameter->TakeFrozen(cursor, chunk_bytes, fetch, chunk, out);
          }};
}

SnapshotWriter::SnapshotWriter(const wire::ShardHead& head, size_t chunk_bytes, Fetcher* fetcher,
                               TakeValues take)
    : chunk_bytes_(chunk_bytes), take_(std::move(take)), fetch_(fetcher) {
  for (const wire::ShardHead::Parameter& parameter : head.parameters()) {
    parameters_.push_back(KeyOf(parameter.spec().name()));
  }
  // Its size goes first, so that it is never empty and its padding can be told from it.
  const uint64_t size = head.ByteSizeLong();
  head_ = std::string(AsText(std::as_bytes(std::span(&size, 1)))) + head.SerializeAsString();
}

bool SnapshotWriter::Next(wire::Chunk& chunk, Buffer& out) {
  if (fetch_.is_waiting()) return false;
  chunk.Clear();
  if (in_head()) {
    const Bytes piece =
        AsBytes(std::string_view(head_).substr(head_sent_, wire::Padded(chunk_bytes_)));
    CopyBytes(piece, out.Resize(piece.size()).data());
    head_sent_ += piece.size();
    chunk.set_kind(in_head() ? wire::Chunk::HEAD_PIECE : wire::Chunk::HEAD_END);
    return true;
  }
  chunk.set_kind(wire::Chunk::VALUES);
  for (; !parameters_.empty(); parameters_.pop_back(), cursor_ = {}) {
    if (!take_(parameters_.back(), cursor_, fetch_, chunk, out)) continue;
    if (fetch_.Start()) return false;
    fetch_.Release();
    chunk.set_parameter(Number(parameters_.back()));
    return true;
  }
  ended_ = true;
  chunk.set_kind(wire::Chunk::END);
  out.Resize(0);
  return true;
}

void SnapshotReader::Take(const wire::Chunk& chunk, Bytes bytes, Shard& shard) {
  shard.set_partial(chunk.kind() != wire::Chunk::END);
  if (chunk.kind() == wire::Chunk::VALUES || chunk.kind() == wire::Chunk::EVICTED)
    return shard.LoadValues(chunk, bytes);
  if (const std::optional<wire::ShardHead> head = TakeHead(chunk, bytes)) shard.LoadHead(*head);
}

std::optional<wire::ShardHead> SnapshotReader::TakeHead(const wire::Chunk& chunk, Bytes bytes) {
  head_ += AsText(bytes);
  if (chunk.kind() != wire::Chunk::HEAD_END) return std::nullopt;
  uint64_t size = 0;
  head_.copy(reinterpret_cast<char*>(&size), sizeof size);
  wire::ShardHead head;
  if (head_.size() < sizeof size || !head.ParseFromString(head_.substr(sizeof size, size))) {
    Fail("a snapshot's head is malformed");
  }
  head_ = {};
  return head;
}

}  // namespace gradwell
