// Numbers that must not be mixed up with each other.
#pragma once

#include <cstdint>
#include <type_traits>

namespace gradwell {

enum class ShardId : uint32_t {};
// A hash of a parameter's name, which stands for it in messages.
enum class ParameterKey : uint64_t {};
// A numbered sequence of updates.
enum class StreamId : uint64_t {};
// One trainer's turn at initialising parameters. Later turns have greater terms.
enum class Term : uint64_t { kNone = 0 };
// Tells one dataset's tasks from another's.
enum class DatasetId : uint64_t {};
// Stands for something that is not to be done again. See records/done_keys.h.
enum class DoneKey : uint64_t {};
// One launch of a training program, through all restarts of its trainers.
enum class RunId : uint64_t {};
// One version of a shard's chain.
enum class Epoch : uint64_t {};
// One life of a server process.
enum class Incarnation : uint64_t {};
// Rises each time that the cluster is restored from a checkpoint. A new cluster's is 0.
enum class Generation : uint64_t {};
// One snapshot of one shard, in a checkpoint.
enum class FileId : uint64_t { kNone = 0 };

template <class Id>
constexpr std::underlying_type_t<Id> Number(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

// Revisions start again in a new store, and a restored shard remembers the terms of the old one. So
// a term, or a version of a parameter's settings, has its generation above this many bits.
constexpr int kGenerationShift = 40;

}  // namespace gradwell
