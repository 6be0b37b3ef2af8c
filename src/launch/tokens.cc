#include "launch/tokens.h"

#include <filesystem>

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

void SettlePaths() {
  using namespace variables;
  for (const char* name : {kTokenFile, kTlsAuthority, kTlsCertificate, kTlsKey, kEtcdAuthority,
                           kEtcdCertificate, kEtcdKey, kEtcdPasswordFile}) {
    const std::filesystem::path path = Variable(name);
    if (!path.empty() && path.is_relative()) SetVariable(name, std::filesystem::absolute(path));
  }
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
