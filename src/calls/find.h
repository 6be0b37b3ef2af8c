// Finding parameters at the catalogue shard. creation/turn.h tells how they come to be there.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "calls/call.h"

namespace gradwell {

// Returns null if the catalogue shard does not know the parameter. Throws DataLoss if another of
// its shards does not.
std::shared_ptr<KnownParameter> FindParameter(Call& call, std::string_view name);

// All that exist, by name.
std::map<std::string, std::shared_ptr<KnownParameter>> ListParameters(Call& call);

// Whether a turn has finished the group.
bool IsInitialized(Call& call, std::string_view group);

// Adds the part at every holder of the parameter but the catalogue shard.
void AddAtOtherHolders(Plan& plan, const PlannedPart& part);

}  // namespace gradwell
