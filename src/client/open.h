// Opening parameters for a caller, who also sees those of the Initialize() that it is inside.
#pragma once

#include <memory>
#include <string_view>

#include "client/core.h"

namespace gradwell {

// Null if there is none.
std::shared_ptr<const KnownParameter> FindVisible(ClientCore& core, std::string_view name);

// Throws InvalidArgument if the settings are wrong, or do not fit this cluster's shards.
void CheckCanCreate(ClientCore& core, const Spec& spec);

// Both throw InvalidArgument if it exists as something else. `initial` holds a tensor's values.
std::shared_ptr<OpenParameter> OpenOrCreate(const std::shared_ptr<ClientCore>& core,
                                            const Spec& spec, Bytes initial);
std::shared_ptr<OpenParameter> OpenExisting(const std::shared_ptr<ClientCore>& core,
                                            std::string_view name, bool is_table);

}  // namespace gradwell
