#pragma once

#include <list>

#include "chain/shard_set.h"
#include "checkpoint/shard_file.h"
#include "membership/server_seats.h"
#include "simulator/participant.h"

namespace gradwell::sim {

// Carries messages for production ShardSets, as the real lanes do.
class Server : public Process {
 public:
  Server(World& world, Incarnation self);
  ~Server() override { network().StopListening(host()); }

  void Run() override;
  bool has_exited() const override { return has_exited_; }
  // As SIGTERM does. Returns false the second time.
  bool Terminate();
  // As taken under this key, or 0.
  uint64_t Digest(uint32_t lane, ShardId shard, ParameterKey key);

 private:
  struct Peer {
    wire::Hello::Peer kind;
    End end;
    UpstreamId id;
    // A client's request, while it waits for room, and its reply, while it waits for the chain.
    wire::Request request;
    SharedPayload payload;
    ShardSet::Receipts receipts;
    wire::Reply reply;
    Buffer answers;
    std::string facts_told;
  };
  struct Writing {
    wire::Order order;
    std::optional<ShardFileWriter> file;
    bool is_stuck = false;
  };
  struct Lane {
    Lane(World& world, Copy self, MemoryPool& pool)
        : shards(world.shards, self, pool, world.chain) {}

    ShardSet shards;
    std::list<Peer> peers;
    std::map<Copy, std::optional<End>> successors;
    std::list<Writing> writing;
  };

  Moment moment() const { return {now(), member_.leased_until()}; }
  void FollowStore();
  void KeepSeats();
  void HandOver();
  void FollowPlacement();
  // Returns false to close the connection.
  bool Serve(Lane& lane, Peer& peer);
  bool ServeClient(Lane& lane, Peer& peer);
  void ServeSuccessor(Lane& lane, const Copy& successor, std::optional<End>& end);

  // Returns false when there is no more to write.
  bool Write(ShardSnapshots& snapshots, Writing& writing);
  void Load(Lane& lane);

  Participant member_;
  ServerSeats seats_{member_.self()};
  std::optional<Tick> terminated_at_;
  bool is_handing_over_ = false;
  bool has_exited_ = false;
  std::optional<MemoryPool> own_pool_;  // Only under a limit, since a new one is slow to touch.
  MemoryPool* pool_;
  std::deque<Lane> lanes_;
  std::shared_ptr<const Placement> placement_;
  Buffer chunk_bytes_;
  Tick last_tick_ = 0;
  uint64_t peers_ = 0;
  Answers answers_;

  wire::Acks acks_;
  StepFrame frame_;
};

}  // namespace gradwell::sim
