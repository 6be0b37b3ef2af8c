#include "streams/known_files.h"

#include <algorithm>

#include "base/fail.h"
#include "base/mix.h"
#include "gradwell/hash.h"
#include "streams/arrivals.h"

namespace gradwell {
namespace {

constexpr size_t kMaxFileBytes = 64;  // In a page.

}  // namespace

uint64_t KnownFiles::KeyOf(const std::string& path) { return Hash(path); }

KnownFiles::File KnownFiles::Describe(const std::string& path, const FileStamp& stamp) {
  File file;
  file.set_key(KeyOf(path));
  file.set_size(stamp.size);
  file.set_time(stamp.time);
  file.set_sample(stamp.sample);
  file.set_identity(IdentityOf(path));
  return file;
}

std::string KnownFiles::Encode(const Page& page) {
  wire::KnownFiles out;
  for (const auto& [key, file] : page) *out.add_files() = file;
  return out.SerializeAsString();
}

Cursor KnownFiles::CursorOf(const std::vector<File>& files) {
  std::map<uint32_t, Page> pages;
  for (const File& file : files) pages[file.key() % wire::kFilePages][file.key()] = file;
  Cursor cursor;
  for (const auto& [number, page] : pages) cursor[number] = Encode(page);
  return cursor;
}

void KnownFiles::Load(const Cursor& cursor) {
  static const std::string none;
  gone_by_time_.clear();
  by_identity_.clear();
  for (uint32_t number = 0; number < wire::kFilePages; ++number) {
    const std::string& bytes = cursor.contains(number) ? cursor.at(number) : none;
    if (bytes != loaded_[number] || changed_.contains(number)) {
      wire::KnownFiles in;
      if (!in.ParseFromString(bytes)) throw Error("a stream's list of files is damaged");
      pages_[number].clear();
      for (const File& file : in.files()) pages_[number][file.key()] = file;
      loaded_[number] = bytes;
    }
  }
  changed_.clear();
  changed_bytes_ = 0;
}

const KnownFiles::File* KnownFiles::Find(uint64_t key) const {
  const Page& page = pages_[key % wire::kFilePages];
  const auto found = page.find(key);
  return found == page.end() ? nullptr : &found->second;
}

const KnownFiles::File* KnownFiles::FindByIdentity(uint64_t identity) {
  if (identity == 0) return nullptr;
  if (by_identity_.empty()) {
    for (const Page& page : pages_) {
      for (const auto& [key, file] : page) by_identity_.emplace(file.identity(), key);
    }
  }
  const File* most = nullptr;
  for (auto [each, end] = by_identity_.equal_range(identity); each != end; ++each) {
    const File* const file = Find(each->second);
    if (file == nullptr || file->identity() != identity || file->is_unreadable()) continue;
    if (most == nullptr || file->size() > most->size()) most = file;
  }
  return most;
}

const KnownFiles::File* KnownFiles::FindMoved(const File& file) const {
  for (auto [each, end] = gone_by_time_.equal_range(file.time()); each != end; ++each) {
    const File* const gone = Find(each->second);
    if (gone != nullptr && gone->size() == file.size() && gone->sample() == file.sample())
      return gone;
  }
  return nullptr;
}

bool KnownFiles::TryToChange(uint64_t key, size_t reserved) {
  const uint32_t number = key % wire::kFilePages;
  const bool is_new = !changed_.contains(number);
  const size_t bytes = changed_bytes_ + kMaxFileBytes + (is_new ? loaded_[number].size() : 0);
  // One page is left for the stream's first file.
  if (bytes + reserved > wire::kMaxLookBytes ||
      (is_new && changed_.size() + 1 == wire::kMostPagesInLook))
    return false;
  changed_.insert(number);
  changed_bytes_ = bytes;
  return true;
}

bool KnownFiles::Put(const File& file, size_t reserved) {
  Page& page = pages_[file.key() % wire::kFilePages];
  if (!page.contains(file.key()) && page.size() >= wire::kMaxCursorPageBytes / kMaxFileBytes) {
    Fail<ResourceExhausted>(
        "a stream keeps track of about 350,000 files at most (remove some that are trained)");
  }
  if (!TryToChange(file.key(), reserved)) return false;
  page[file.key()] = file;
  if (!by_identity_.empty()) by_identity_.emplace(file.identity(), file.key());
  return true;
}

bool KnownFiles::Erase(uint64_t key, size_t reserved) {
  if (!TryToChange(key, reserved)) return false;
  pages_[key % wire::kFilePages].erase(key);
  return true;
}

bool KnownFiles::Displace(File file, uint64_t version, size_t reserved) {
  const uint64_t name = file.key();
  // The new key is in the same page, so both changes are made or neither.
  file.set_key(Mix64(name, file.identity()) / wire::kFilePages * wire::kFilePages +
               name % wire::kFilePages);
  file.set_gone_since(version);
  if (!Put(file, reserved)) return false;
  pages_[name % wire::kFilePages].erase(name);
  return true;
}

void KnownFiles::NoteGone(const std::set<uint64_t>& present, uint64_t version, size_t reserved) {
  for (Page& page : pages_) {
    for (auto& [key, file] : page) {
      if (present.contains(key)) continue;
      gone_by_time_.emplace(file.time(), key);
      if (file.gone_since() == 0 && TryToChange(key, reserved)) file.set_gone_since(version);
    }
  }
}

void KnownFiles::ForgetSome(size_t count, size_t reserved) {
  if (gone_by_time_.size() <= kFewestGone) return;
  std::vector<std::pair<uint64_t, uint64_t>> oldest;
  for (const auto& [time, key] : gone_by_time_) {
    const File* const file = Find(key);
    if (file != nullptr && file->gone_since() != 0) oldest.emplace_back(file->gone_since(), key);
  }
  std::ranges::sort(oldest);
  oldest.resize(oldest.size() - std::min(oldest.size(), kFewestGone));
  for (const auto& [version, key] : oldest) {
    if (count > 0 && Erase(key, reserved)) --count;
  }
}

void KnownFiles::AddChanges(wire::Findings& findings) const {
  for (const uint32_t number : changed_) AddPage(number, Encode(pages_[number]), findings);
}

}  // namespace gradwell
