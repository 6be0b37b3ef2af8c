// What launchers and agents do with credentials before they start other processes.
#pragma once

namespace gradwell {

// Makes the paths in the credentials' variables absolute, for children that run elsewhere.
void SettlePaths();

enum class TokenNeed { kUnlessInsecure, kAlways };

// Puts this process's token in GRADWELL_TOKEN, so that all its children get the same one whatever
// happens to a file. Only while no other thread is running.
void SettleToken(TokenNeed need = TokenNeed::kUnlessInsecure);

}  // namespace gradwell
