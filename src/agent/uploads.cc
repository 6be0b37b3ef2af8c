#include "agent/uploads.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/archive.h"
#include "base/atomic_file.h"
#include "base/fail.h"
#include "http/daemon_request.h"

namespace gradwell {

void Uploads::Keep(const std::string& hash, std::string_view tar) const {
  CheckUploadHash(hash);
  if (Sha256(tar) != hash) Fail("the upload's SHA-256 is {}, not {}", Sha256(tar), hash);
  CheckArchive(tar, max_bytes_);
  AtomicFile file(home_->UploadPath(hash));
  file.draft().Append(AsBytes(tar));
  file.Commit();
}

void Uploads::Copy(const std::string& hash, std::string_view tar, Waiter& waiter) const {
  AskOthers("PUT", hash, tar, waiter);
}

std::optional<std::string> Uploads::Read(const std::string& hash) const {
  CheckUploadHash(hash);
  if (!FileSystem::Local().SizeOf(home_->UploadPath(hash))) return std::nullopt;
  return FileSystem::Local().ReadAll(home_->UploadPath(hash));
}

bool Uploads::Obtain(const std::string& hash, Waiter& waiter) const {
  CheckUploadHash(hash);
  // With a new time, it is not swept away before the job that wants it is there.
  if (utimensat(AT_FDCWD, home_->UploadPath(hash).c_str(), nullptr, 0) == 0) return true;
  const std::optional<std::string> tar = AskOthers("GET", hash, {}, waiter);
  if (tar) Keep(hash, *tar);
  return tar.has_value();
}

std::optional<std::string> Uploads::AskOthers(std::string_view method, const std::string& hash,
                                              std::string_view body, Waiter& waiter) const {
  const Membership& membership = fleet_->membership();
  const std::shared_ptr<const FleetView> view = fleet_->view().latest();
  for (const Member& agent : view->agents) {
    if (agent.id == membership.self().id) continue;
    try {
      HttpResponse response = AskDaemon(Address::Parse(agent.address),
                                        {method, "/api/own/uploads/" + hash, body, kUploadTimeout},
                                        membership.credentials(), waiter);
      if (response.status == 200) return std::move(response.body);
    } catch (const Error& error) {
      Log(LogLevel::kWarning, "cannot share an upload with {}: {}", agent.http, error.what());
    }
  }
  return std::nullopt;
}

}  // namespace gradwell
