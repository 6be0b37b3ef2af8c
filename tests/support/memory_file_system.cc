#include "support/memory_file_system.h"

#include <cerrno>

#include "base/fail.h"

namespace gradwell {

class MemoryFileSystem::NodeReader : public Reader {
 public:
  explicit NodeReader(std::shared_ptr<Node> node) : node_(std::move(node)) {}

  size_t ReadAt(uint64_t offset, MutableBytes out) override {
    return offset > node_->bytes.size()
               ? 0
               : node_->bytes.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
  }

 private:
  std::shared_ptr<Node> node_;
};

class MemoryFileSystem::NodeWriter : public Writer {
 public:
  NodeWriter(MemoryFileSystem& files, std::shared_ptr<Node> node)
      : files_(&files), node_(std::move(node)) {}

  void Append(Bytes bytes) override { WriteAt(node_->bytes.size(), bytes); }
  void WriteAt(uint64_t offset, Bytes bytes) override {
    files_->Count(/*needs_space=*/true);
    node_->bytes.replace(offset, bytes.size(), AsText(bytes));
  }
  void Sync() override {
    files_->Count(/*needs_space=*/true);
    node_->synced = node_->bytes;
  }

 private:
  MemoryFileSystem* files_;
  std::shared_ptr<Node> node_;
};

void MemoryFileSystem::Count(bool needs_space) {
  delay_();
  const uint64_t number = changes_++;
  if (!trouble_ || number < trouble_->first) return;
  if (trouble_->second == Trouble::kPower) throw PowerLost();
  if (needs_space) FailWithErrno(ENOSPC, "cannot write");
}

void MemoryFileSystem::Apply(const Names& change, Names& names) {
  for (const auto& [path, node] : change) {
    names.erase(path);
    if (node) names[path] = node;
  }
}

void MemoryFileSystem::Change(const Names& change) {
  const std::string directory = DirectoryOf(change.begin()->first);
  Find(directory);
  Apply(change, live_);
  unsynced_[directory].push_back(change);
}

const std::shared_ptr<MemoryFileSystem::Node>& MemoryFileSystem::Find(
    const std::string& path) const {
  const auto found = live_.find(path);
  if (found == live_.end()) FailWithErrno(ENOENT, path);
  return found->second;
}

std::unique_ptr<FileSystem::Reader> MemoryFileSystem::Open(const std::string& path) {
  delay_();
  return std::make_unique<NodeReader>(Find(path));
}

std::unique_ptr<FileSystem::Writer> MemoryFileSystem::Create(const std::string& path) {
  Count(/*needs_space=*/true);
  if (live_.contains(path)) FailWithErrno(EEXIST, path);
  Change({{path, std::make_shared<Node>()}});
  return std::make_unique<NodeWriter>(*this, Find(path));
}

std::optional<uint64_t> MemoryFileSystem::SizeOf(const std::string& path) {
  if (!live_.contains(path) || Find(path)->is_directory) return std::nullopt;
  return Find(path)->bytes.size();
}

std::vector<std::string> MemoryFileSystem::List(const std::string& directory) {
  const std::string prefix = directory == "/" ? directory : directory + "/";
  std::vector<std::string> names;
  for (auto each = live_.upper_bound(prefix);
       each != live_.end() && each->first.starts_with(prefix); ++each) {
    if (each->first.find('/', prefix.size()) == std::string::npos)
      names.push_back(NameOf(each->first));
  }
  return names;
}

void MemoryFileSystem::MakeDirectory(const std::string& path) {
  if (live_.contains(path)) return;
  MakeDirectory(DirectoryOf(path));
  Count(/*needs_space=*/true);
  Change({{path, std::make_shared<Node>(Node{true})}});
  SyncDirectory(DirectoryOf(path));
}

void MemoryFileSystem::SyncDirectory(const std::string& path) {
  Count(/*needs_space=*/false);
  Find(path);
  for (const Names& change : unsynced_[path]) Apply(change, durable_);
  unsynced_.erase(path);
}

void MemoryFileSystem::Rename(const std::string& from, const std::string& to) {
  Count(/*needs_space=*/false);
  Change({{from, nullptr}, {to, Find(from)}});
}

void MemoryFileSystem::Remove(const std::string& path) {
  Count(/*needs_space=*/false);
  if (!List(path).empty()) FailWithErrno(ENOTEMPTY, path);
  if (live_.contains(path)) Change({{path, nullptr}});
}

void MemoryFileSystem::Reboot(Random& random) {
  for (const auto& [directory, changes] : std::exchange(unsynced_, {})) {
    for (const Names& change : changes) {
      if (random.Below(2) == 0) Apply(change, durable_);
    }
  }
  // A directory comes before what is in it.
  live_.clear();
  for (const auto& [path, node] : durable_) {
    if (path != "/" && !live_.contains(DirectoryOf(path))) continue;
    live_[path] = node;
    if (node->bytes == node->synced) continue;
    node->bytes = node->synced = random.Below(2) == 0
                                     ? node->synced
                                     : node->bytes.substr(0, random.Below(node->bytes.size() + 1));
  }
  durable_ = live_;
  trouble_.reset();
}

}  // namespace gradwell
