#include "launch/tokens.h"

#include <filesystem>

#include "base/environment.h"
#include "base/local_path.h"
#include "net/credentials.h"
#include "net/default_token.h"

namespace gradwell {

void SettlePaths() {
  using namespace variables;
  for (const char* name : {kTokenFile, kTlsAuthority, kTlsCertificate, kTlsKey, kEtcdAuthority,
                           kEtcdCertificate, kEtcdKey, kEtcdPasswordFile}) {
    const std::filesystem::path path = Variable(name);
    CheckLocalPath(path);
    if (!path.empty() && path.is_relative()) SetVariable(name, std::filesystem::absolute(path));
  }
}

void SettleToken(TokenNeed need) {
  const Token token = Credentials::Inherited().token;
  ExportToken(token.empty() && need == TokenNeed::kAlways ? DefaultToken() : token);
}

}  // namespace gradwell
