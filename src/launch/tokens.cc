#include "launch/tokens.h"

#include "base/environment.h"
#include "base/log.h"
#include "net/credentials.h"

namespace gradwell {

std::string AgentTokenFile() {
  return UserDirectory("XDG_CONFIG_HOME", ".config") + "/agent-token";
}

std::string LauncherTokenFile() {
  return UserDirectory("XDG_CONFIG_HOME", ".config") + "/cluster-token";
}

void SettleToken(const std::string& file) {
  if (!Variable(variables::kToken).empty()) return;
  std::string path = Variable(variables::kTokenFile);
  if (path.empty() && !file.empty()) {
    Token::MakeFile(path = file);
    Log(LogLevel::kInfo, "using the token in {}; other processes take it with --token-file", path);
  }
  if (!path.empty()) SetVariable(variables::kToken, Token::FromFile(path).text());
}

}  // namespace gradwell
