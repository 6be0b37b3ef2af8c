// Where a cluster's shards are. Only the active master changes it.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"

namespace gradwell {

constexpr uint32_t kMaxReactorCount = 256;
constexpr uint32_t kMaxReplicas = 3;
// How many of its shards a reactor writes to a checkpoint at once. More keep the disk busy while
// one is synced, and fewer leave less that updates must copy.
constexpr uint32_t kFilesPerReactor = 3;

// One life of a server. A reactor is one of its threads, with shards and connections of its own.
struct Node {
  Incarnation incarnation{};
  std::string address;
  std::string host;
  uint32_t reactors = 1;

  bool operator==(const Node&) const = default;
};

// Where one copy of a shard is.
struct Copy {
  Incarnation server{};
  uint32_t reactor = 0;

  std::strong_ordering operator<=>(const Copy&) const = default;
};

struct Chain {
  Epoch epoch{};    // Rises with every change to the chain.
  Epoch founded{};  // When its members last started empty, or from a checkpoint.
  // In sync, from the head to the tail. With none, the shard is lost.
  std::vector<Copy> members;
  // Catching up behind the tail. Once it is admitted, the leaver goes, if there is one.
  std::optional<Copy> joiner;
  std::optional<Incarnation> leaver;
  // The head takes no requests, so that this member can be moved to the front.
  std::optional<Incarnation> next_head;
  // It was taken out for a short silence. It keeps its state, and the tail keeps the updates that
  // it misses, so that it can come back as the joiner with no snapshot.
  std::optional<Copy> absentee;
  // The last epoch that began by taking out a head which may not know of that. The next head waits
  // until that one's read lease is over.
  Epoch deposed{};
  // Its members are reading the checkpoint. All chains start and stop doing so together.
  bool restoring = false;

  bool lost() const { return members.empty(); }
  bool moving() const { return joiner || next_head; }
  bool HasMember(Incarnation server) const;
  // As a member or as the joiner.
  bool Uses(Incarnation server) const {
    return HasMember(server) || (joiner && joiner->server == server);
  }
  std::optional<Copy> SuccessorOf(Incarnation server) const;
  // From any place in it. That ends any move, which was planned for the chain as it was.
  void Remove(Incarnation server);

  bool operator==(const Chain&) const = default;
};

struct Placement {
  std::vector<Node> nodes;  // Those that the chains use.
  std::vector<Chain> chains;
  Generation generation{};
  std::string origin;                // The checkpoint that the generation started from.
  uint32_t chains_without_room = 0;  // They lack a copy, and no server has the memory for one.

  // Null unless some chain uses it.
  const Node* Find(Incarnation server) const;
  std::optional<ShardId> FirstLost() const;
  bool restoring() const { return !chains.empty() && chains.front().restoring; }

  std::string Encode() const;
  // Throws Error.
  static Placement Decode(const std::string& bytes);

  bool operator==(const Placement&) const = default;
};

// In a cluster of fixed addresses, clients and servers each work out where the one copy is.
constexpr Epoch kFixedEpoch{1};
constexpr uint32_t FixedServerOf(ShardId shard, uint32_t server_count) {
  return Number(shard) % server_count;
}
constexpr uint32_t FixedReactorOf(ShardId shard, uint32_t server_count, uint32_t reactor_count) {
  return Number(shard) / server_count % reactor_count;
}

}  // namespace gradwell
