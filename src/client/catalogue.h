// Finding and creating parameters.
//
// Creation must look atomic although it touches many shards and its trainer may die at any point.
// A trainer takes a turn, which has a term; declares the parameter, first at the catalogue shard
// and then at the others; writes its values; and commits the term at the catalogue shard. That
// commit is the one moment at which the parameter starts to exist. Before it, a later term simply
// replaces the leftovers. After it, whoever opens the parameter seals it at the other shards.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "client/call.h"
#include "client/core.h"

namespace gradwell {

// Returns null if the parameter does not exist, and throws DataLoss if only some of it does.
std::shared_ptr<KnownParameter> FindParameter(Call& call, std::string_view name);

// The right to create parameters, until it is finished or destroyed.
class Turn {
 public:
  // Waits for the turn. Returns nothing, once `group` is finished, if there is no turn to take.
  static std::optional<Turn> Take(Cluster& cluster, Waiter& waiter, std::string_view group,
                                  bool only_wait);

  // A parameter that was created in this turn, or null.
  std::shared_ptr<KnownParameter> Created(std::string_view name) const;
  // `initial` holds a tensor's values. Throws Superseded if the turn has passed to someone else.
  std::shared_ptr<KnownParameter> Create(Call& call, const Spec& spec, Bytes initial);
  // Makes all that was created exist for everyone.
  void Finish(Call& call);

 private:
  Turn(FrameStream stream, Term term, std::string_view group)
      : stream_(std::move(stream)), term_(term), group_(group) {}

  FrameStream stream_;
  Term term_;
  std::string group_;
  std::map<std::string, std::shared_ptr<KnownParameter>, std::less<>> created_;
};

}  // namespace gradwell
