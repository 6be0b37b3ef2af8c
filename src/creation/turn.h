// Creating parameters.
//
// Creation must look atomic although it touches many shards and its trainer may die at any point.
// A trainer takes a turn, which has a term; declares the parameter, first at the catalogue shard
// and then at the others; writes its values; and commits the term at the catalogue shard. That
// commit is the one moment at which the parameter starts to exist. Before it, a later term simply
// replaces the leftovers. After it, whoever opens the parameter seals it at the other shards.
//
// A drop is the reverse. It takes effect at the catalogue shard, which remembers it until the other
// shards have been told, by this turn or else by the next.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "calls/call.h"

namespace gradwell {

void WaitUntilInitialized(ClusterConnection& connection, Call& call, std::string_view group);

// The right to create parameters, for as long as it lives. It is a seat in the store, or, with
// fixed servers, a connection to the first of them.
class Turn {
 public:
  // Waits for it, and stops every earlier turn from committing.
  Turn(ClusterConnection& connection, Call& call);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  // Tries to free whatever was created and not finished.
  ~Turn();

  // A parameter that was created in this turn, or null.
  std::shared_ptr<KnownParameter> Created(std::string_view name) const;
  // `initial` holds a tensor's values. Throws Superseded if the turn has passed to someone else.
  // After any error, the turn cannot be finished.
  std::shared_ptr<KnownParameter> Create(Call& call, const Spec& spec, Bytes initial);
  // Frees the parameter, and in the same step adds the done keys. A turn drops one at most, and
  // then creates none.
  void Drop(Call& call, const Spec& spec, Term creator, std::vector<DoneKey> keys);
  // For Finish() to add.
  void AddDoneKeys(std::span<const DoneKey> keys);
  // Makes all that was created exist for everyone, and in the same step adds the done keys.
  void Finish(Call& call);

 private:
  struct Open {};
  // It stays in this state if the creation fails.
  struct Creating {
    std::string name;
  };
  // The commit may have been applied, so nothing is to be discarded.
  struct Committing {};

  void CheckWhole() const;
  void Discard();
  static bool FinishDrop(Call& call, const wire::PendingDrop& drop);

  ClusterConnection* connection_;
  Term term_ = Term::kNone;
  std::optional<Claim> claim_;
  std::optional<FrameStream> stream_;
  std::map<std::string, std::shared_ptr<KnownParameter>, std::less<>> created_;
  std::vector<DoneKey> done_keys_;
  std::variant<Open, Creating, Committing> state_;
};

}  // namespace gradwell
