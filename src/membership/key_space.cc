#include "membership/key_space.h"

#include <sstream>

#include "base/fail.h"

namespace gradwell {
namespace {

// More than a restore can take etcd's revision back by.
constexpr int64_t kRevisionsPerRestore = int64_t{1} << 32;

}  // namespace

KeySpace::KeySpace(const std::string& id, const RestoreRecord& record)
    : prefix_(id + record.suffix + "/"),
      restores_(record.restores),
      written_at_(record.written_at) {}

Revision KeySpace::FromEtcd(Revision revision) const {
  if (revision == Revision::kNone) return revision;
  return Revision{Number(revision) + restores_ * kRevisionsPerRestore};
}

Entry KeySpace::FromEtcd(Entry entry) const {
  entry.key.erase(0, prefix_.size());
  if (entry.modified > written_at_) {
    entry.created = FromEtcd(entry.created);
    entry.modified = FromEtcd(entry.modified);
    return entry;
  }
  const size_t line_end = entry.value.find('\n');
  int64_t created = 0;
  int64_t modified = 0;
  if (!(std::istringstream(entry.value.substr(0, line_end)) >> created >> modified))
    Fail<Error>("the store's key {} lacks the revisions that it had", Quoted(entry.key));
  entry.value.erase(0, line_end + 1);
  entry.created = Revision{created};
  entry.modified = Revision{modified};
  return entry;
}

std::optional<Revision> KeySpace::ToEtcd(Revision revision) const {
  const Revision own{Number(revision) - restores_ * kRevisionsPerRestore};
  return own > written_at_ ? std::optional(own) : std::nullopt;
}

Transaction::Put KeySpace::WriteBack(const Entry& entry) const {
  return {prefix_ + entry.key,
          fmt::format("{} {}\n{}", Number(entry.created), Number(entry.modified), entry.value)};
}

}  // namespace gradwell
