#include "shard/snapshot.h"

#include "base/fail.h"

namespace gradwell {

SnapshotWriter::SnapshotWriter(const Shard& shard, size_t chunk_bytes)
    : shard_(&shard), chunk_bytes_(chunk_bytes) {
  const wire::ShardHead head = shard.SaveHead();
  for (const wire::ShardHead::Parameter& parameter : head.parameters()) {
    parameters_.push_back(KeyOf(parameter.spec().name()));
  }
  // Its size goes first, so that it is never empty and its padding can be told from it.
  const uint64_t size = head.ByteSizeLong();
  head_ = std::string(AsText(std::as_bytes(std::span(&size, 1)))) + head.SerializeAsString();
}

Bytes SnapshotWriter::Next(wire::Chunk& chunk) {
  if (in_head()) {
    const Bytes piece =
        AsBytes(std::string_view(head_).substr(head_sent_, wire::Padded(chunk_bytes_)));
    head_sent_ += piece.size();
    chunk.set_kind(in_head() ? wire::Chunk::HEAD_PIECE : wire::Chunk::HEAD_END);
    return piece;
  }
  // A parameter that is declared meanwhile reaches the reader whole, as updates.
  for (; !parameters_.empty(); parameters_.pop_back(), cursor_ = {}) {
    const HeldParameter* parameter = shard_->parameter(parameters_.back());
    if (parameter == nullptr || !parameter->SaveValues(cursor_, chunk_bytes_, chunk, values_))
      continue;
    chunk.set_kind(wire::Chunk::VALUES);
    chunk.set_parameter(Number(parameters_.back()));
    return values_.bytes();
  }
  ended_ = true;
  chunk.set_kind(wire::Chunk::END);
  return {};
}

void SnapshotReader::Take(const wire::Chunk& chunk, Bytes bytes, Shard& shard) {
  if (chunk.kind() == wire::Chunk::VALUES) return shard.LoadValues(chunk, bytes);
  head_ += AsText(bytes);
  if (chunk.kind() != wire::Chunk::HEAD_END) return;
  uint64_t size = 0;
  head_.copy(reinterpret_cast<char*>(&size), sizeof size);
  wire::ShardHead head;
  if (head_.size() < sizeof size || !head.ParseFromString(head_.substr(sizeof size, size))) {
    Fail("a snapshot's head is malformed");
  }
  head_ = {};
  shard.LoadHead(head);
}

}  // namespace gradwell
