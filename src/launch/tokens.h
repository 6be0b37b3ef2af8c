// The tokens that launchers and agents make when none is given. Each is kept in a file of the
// user's, so that a restart has it too, and so has any machine that shares the home directory.
#pragma once

#include <string>

namespace gradwell {

// An agent's runs commands, so it is not the one that launchers hand to anyone who joins.
std::string AgentTokenFile();
std::string LauncherTokenFile();

// Makes the paths in the credentials' variables absolute, for children that run elsewhere.
void SettlePaths();

// Puts this process's token in GRADWELL_TOKEN, so that all its children get the same one whatever
// happens to a file. With none, it takes the one in `file` unless that is empty, and makes that if
// need be. Only while no other thread is running.
void SettleToken(const std::string& file);

}  // namespace gradwell
