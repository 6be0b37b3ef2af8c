#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "base/random.h"

namespace gradwell {

// A disk that can fill up, and can lose power and with it whatever was not synced. For one thread.
class MemoryFileSystem : public FileSystem {
 public:
  // Thrown by the change at which the power fails, and by every one until Reboot().
  class PowerLost : public std::exception {};

  std::unique_ptr<Reader> Open(const std::string& path) override;
  std::unique_ptr<Writer> Create(const std::string& path) override;
  std::optional<uint64_t> SizeOf(const std::string& path) override;
  std::vector<std::string> List(const std::string& directory) override;
  void MakeDirectory(const std::string& path) override;
  void SyncDirectory(const std::string& path) override;
  void Rename(const std::string& from, const std::string& to) override;
  void Remove(const std::string& path) override;

  // A change is a creation, write, sync, rename or removal. From the one after `changes` on, each
  // fails: for want of power, or else of space if it needs any.
  enum class Trouble { kPower, kSpace };
  void FailAfter(uint64_t changes, Trouble trouble) { trouble_ = {changes_ + changes, trouble}; }
  uint64_t changes() const { return changes_; }
  // Ends the trouble. Each unsynced change to a directory is kept or lost by chance, and an
  // unsynced file is left with what was synced, or with some of the rest.
  void Reboot(Random& random);

  // It runs before each change, and before a file is opened. It may wait, or throw.
  void set_delay(std::function<void()> delay) { delay_ = std::move(delay); }

  // For a test to tamper with.
  std::string& ContentsOf(const std::string& path) { return live_.at(path)->bytes; }

 private:
  struct Node {
    bool is_directory = false;
    std::string bytes;
    std::string synced;
  };
  // By path. In a change, null removes the name.
  using Names = std::map<std::string, std::shared_ptr<Node>>;
  class NodeReader;
  class NodeWriter;

  static void Apply(const Names& change, Names& names);
  void Count(bool needs_space);
  void Change(const Names& change);
  const std::shared_ptr<Node>& Find(const std::string& path) const;

  Names live_ = {{"/", std::make_shared<Node>(Node{true})}};
  Names durable_ = live_;
  std::map<std::string, std::vector<Names>> unsynced_;  // By directory.
  uint64_t changes_ = 0;
  std::function<void()> delay_ = [] {};
  std::optional<std::pair<uint64_t, Trouble>> trouble_;
};

}  // namespace gradwell
