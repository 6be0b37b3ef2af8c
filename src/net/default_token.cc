#include "net/default_token.h"

#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "base/environment.h"
#include "base/fail.h"
#include "base/file.h"
#include "net/credentials.h"

namespace gradwell {
namespace {

// A container may have no home, or one that cannot be written, and its /tmp may be read-only too.
std::vector<std::string> DefaultTokenFiles() {
  std::vector<std::string> files;
  if (!Variable("XDG_CONFIG_HOME").empty() || !Variable("HOME").empty())
    files.push_back(UserDirectory("XDG_CONFIG_HOME", ".config") + "/cluster-token");
  const std::string temporary = Variable("TMPDIR");
  for (const char* directory : {temporary.empty() ? "/tmp" : temporary.c_str(), "/dev/shm"})
    files.push_back(fmt::format("{}/gradwell-{}-cluster-token", directory, geteuid()));
  return files;
}

// Returns its mode. Whoever else owns the file, or a link to it, may have chosen the token.
mode_t MakeOwnTokenFile(const std::string& path) {
  Token::MakeFile(path);
  struct stat link {};
  struct stat file {};
  if (lstat(path.c_str(), &link) != 0 || stat(path.c_str(), &file) != 0) FailTo("examine", path);
  if (link.st_uid != geteuid() || file.st_uid != geteuid()) Fail("{} is another user's", path);
  return file.st_mode;
}

}  // namespace

Token DefaultToken() {
  std::vector<std::string> failures;
  for (const std::string& path : DefaultTokenFiles()) {
    mode_t mode = 0;
    try {
      mode = MakeOwnTokenFile(path);
    } catch (const Error& error) {
      failures.emplace_back(error.what());
      continue;
    }
    if ((mode & (S_IRWXG | S_IRWXO)) != 0) {
      Fail("other users have access to the token in {} (delete it to get a new one, or chmod 600)",
           path);
    }
    return Token(ReadSecret(path), path);
  }
  Fail("there is nowhere to keep a token: {} (set {}, or {}=1 to let anyone in)",
       fmt::join(failures, "; "), variables::kToken, variables::kInsecure);
}

}  // namespace gradwell
