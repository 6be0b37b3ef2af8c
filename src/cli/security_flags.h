#pragma once

#include "cli/flags.h"

namespace gradwell {

// Each sets its environment variable, so Credentials::Inherited() has it after parsing, and so has
// every process that this one starts. No flag takes a secret, since command lines are public.
void AddSecurityFlags(Flags& flags);

}  // namespace gradwell
