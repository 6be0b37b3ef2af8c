// The token that a user's processes share when they are given none.
#pragma once

#include "net/token.h"

namespace gradwell {

// From a file that only this user can read, which is made if need be. That is in the user's
// configuration directory, or else in a temporary one. Throws InvalidArgument if it can be nowhere,
// or if other users can read it.
Token DefaultToken();

}  // namespace gradwell
