#include "shard/shard_set.h"

#include "base/fail.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

// Checks the sizes that the parts claim, and returns that of the reply's payload.
size_t CheckSizes(const wire::Request& request, size_t payload_bytes) {
  size_t sent_bytes = 0;
  size_t reply_bytes = 0;
  for (const wire::Section& section : request.sections()) {
    for (const wire::Part& part : section.parts()) {
      sent_bytes += wire::Padded(part.sent_bytes());
      reply_bytes += wire::Padded(part.reply_bytes());
    }
  }
  if (sent_bytes != payload_bytes) {
    Fail<wire::ProtocolError>("a request's parts take {} bytes, but its payload has {}", sent_bytes,
                              payload_bytes);
  }
  if (reply_bytes > wire::kMaxPayloadBytes) {
    Fail<wire::ProtocolError>("a request asks for {} bytes; the limit is {}", reply_bytes,
                              wire::kMaxPayloadBytes);
  }
  return reply_bytes;
}

}  // namespace

void ShardSet::Add(ShardId id, MemoryPool& pool) {
  shards_.at(Number(id)).emplace(id, static_cast<uint32_t>(shards_.size()), pool);
}

void ShardSet::Execute(const wire::Request& request, Bytes payload, Answers& answers) {
  answers.Reset(CheckSizes(request, payload.size()));
  try {
    for (const wire::Section& section : request.sections()) {
      if (section.shard() >= shards_.size() || !shards_[section.shard()]) {
        throw wire::Refused(wire::Refusal::INVALID, "the shard is not here",
                            ShardId{section.shard()});
      }
      shards_[section.shard()]->Execute(request, section, payload, answers);
    }
  } catch (const wire::Refused& refused) {
    answers.Reset(0);
    wire::Refusal& refusal = *answers.reply().mutable_refusal();
    refusal.set_reason(refused.reason());
    refusal.set_message(refused.what());
    refusal.set_shard(Number(refused.shard()));
    refusal.set_parameter(Number(refused.parameter()));
  }
}

}  // namespace gradwell
