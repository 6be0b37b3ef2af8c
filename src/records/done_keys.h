// The catalogue shard keeps a set of keys, each of which says that something was done. Checkpoints
// freeze that shard first, so one that has a key has all that was written before it. They hold the
// keys as they are made here, which therefore never changes.
#pragma once

#include <string>
#include <string_view>

#include "base/ids.h"
#include "base/mix.h"
#include "gradwell/hash.h"

namespace gradwell::done_keys {

// The once blocks of the model, and of the datasets in a checkpoint of format 1.
constexpr uint64_t kModelScope = 0;

inline DoneKey Of(std::string_view kind, std::string_view name, uint64_t number = 0) {
  return DoneKey{Mix64(Hash(name, kind), number)};
}
// A further fact about the same thing.
inline DoneKey Of(std::string_view kind, DoneKey key, uint64_t number = 0) {
  return DoneKey{Mix64(Mix64(Number(key), Hash(kind)), number)};
}

inline std::string DropAction(std::string_view name) { return "drop " + std::string(name); }

inline DoneKey Group(std::string_view group) { return DoneKey{Hash(group)}; }
inline DoneKey Once(std::string_view name, uint64_t scope) { return Of("once", name, scope); }
// With Term::kNone, that any parameter of that name was.
inline DoneKey Dropped(std::string_view name, Term creator) {
  return Of("dropped", name, Number(creator));
}
inline DoneKey CreatedIn(RunId run, Term creator) {
  return Of("created", DoneKey{Number(run)}, Number(creator));
}
// That its creator had come past so many calls to drop that name.
inline DoneKey CreatedAfterDrops(std::string_view name, Term creator, uint64_t drops) {
  return Of("after drops", Of("created", name, Number(creator)), drops);
}
// That a batch of this extension has written to a parameter that has an optimizer.
inline DoneKey Trained(uint64_t serial) { return Of("trained", "", serial); }
// That the run has repeated a drop, at the top of its program, on what this extension had trained.
inline DoneKey Wiped(RunId run, uint64_t serial) {
  return Of("wiped", DoneKey{Number(run)}, serial);
}
inline DoneKey Saved(std::string_view checksum) { return Of("saved", checksum); }

}  // namespace gradwell::done_keys
