#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>

#include "base/ids.h"
#include "base/memory_pool.h"
#include "shard/answers.h"
#include "shard/held_parameter.h"
#include "shard/marks.h"
#include "wire/messages.pb.h"

namespace gradwell {

// A deterministic state machine with no I/O, clock or thread: the same sections in the same order
// always leave the same parameters, optimizer state, step counts and marks.
class Shard {
 public:
  Shard(ShardId id, uint32_t shard_count, MemoryPool& pool)
      : id_(id), shard_count_(shard_count), pool_(&pool) {}

  // Runs one of the request's sections: its parts in order, each taking its padded share from the
  // front of `payload`, which must hold them all. A write that the stream's mark covers is skipped;
  // any other is applied and the mark advanced, as one step. Throws wire::Refused at the first part
  // that cannot run, which has then changed nothing.
  void Execute(const wire::Request& request, const wire::Section& section, Bytes& payload,
               Answers& answers);

 private:
  void Read(const wire::Request& request, const wire::Part& part, Bytes input, Answers& answers);
  void Write(const wire::Part& part, Bytes input);
  void Declare(const wire::Part& part);
  void Discard(const wire::Part& part);
  void Fence(const wire::Part& part);
  void Commit(const wire::Part& part);
  void Seal(const wire::Part& part);
  HeldParameter& Find(const wire::Part& part);
  HeldParameter& FindForTerm(const wire::Part& part);

  ShardId id_;
  uint32_t shard_count_;
  MemoryPool* pool_;
  std::unordered_map<ParameterKey, HeldParameter> parameters_;
  Term latest_term_ = Term::kNone;
  std::unordered_set<ParameterKey> committed_groups_;
  Marks marks_;
};

}  // namespace gradwell
