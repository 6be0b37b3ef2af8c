#pragma once

#include <string>
#include <vector>

#include "net/address.h"
#include "support/scratch.h"
#include "support/test_process.h"

namespace gradwell {

// Real etcd members on loopback, with temporary data. GRADWELL_TEST_ETCD may name the executable.
class EtcdCluster {
 public:
  // Returns once the cluster takes requests.
  explicit EtcdCluster(size_t members = 1);

  // "etcd://.../NAME", listing the members from `first` on, and then those before it.
  std::string address(const std::string& name = "test", size_t first = 0) const;
  const Address& member_address(size_t member) const { return members_[member].client; }

  // All members must be running.
  size_t Leader() const;
  // Makes it forget the history before this revision.
  void Compact(int64_t revision) const;

  void Kill(size_t member) { members_[member].process.Kill(); }
  // With the data that it had.
  void Restart(size_t member);
  void Pause(size_t member) const { members_[member].process.Pause(); }
  void Resume(size_t member) const { members_[member].process.Resume(); }

 private:
  struct Member {
    Address client;
    Address peer;
    TestProcess process;
  };

  Scratch scratch_;
  std::vector<Member> members_;
};

}  // namespace gradwell
