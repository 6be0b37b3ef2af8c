#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shard/replica.h"

namespace gradwell {

// The snapshots that one lane is taking for a checkpoint, from the master's orders to the reports.
// It has no I/O or clock: its owner takes each file's chunks, writes them, and says how that went.
class Cuts {
 public:
  Cuts(std::deque<Replica>& replicas, const ChainOptions& options)
      : replicas_(&replicas), options_(&options) {}

  // Drops whatever is no longer ordered. Throws wire::ProtocolError.
  void Obey(const wire::Orders& orders);
  // Freezes the shards that are ordered and can be now, and returns the orders for those.
  std::vector<wire::Order> Start(Clock::time_point now);
  // Must follow every change of the placement.
  void VoidDisplaced();

  // Returns false if the file is no longer wanted. Its last chunk is an END.
  bool Next(FileId file, wire::Chunk& chunk, Buffer& out);
  void OnWritten(FileId file, uint64_t bytes, uint64_t checksum);
  void OnFailed(FileId file, const std::string& why);

  // Until this is true, writes to the shard should wait for the disk.
  bool HasRoom(uint32_t shard) const;
  // Fails a file whose disk has kept writes waiting for a lease.
  void Tick(Seconds elapsed);
  void AddReports(wire::Facts& facts) const;

 private:
  struct Cut {
    wire::Order order;
    wire::Report report;
    std::optional<Replica::Receipt> receipt;  // From its start, until it is void or has failed.
    std::optional<SnapshotWriter> snapshot;   // For as long as the shard is frozen.
    size_t max_kept_bytes = 0;
    Seconds blocking{0};
  };

  void Freeze(Cut& cut, Shard& shard) const;
  void Thaw(Cut& cut);
  void End(Cut& cut, wire::Report::Outcome outcome);
  Cut* FindStarted(FileId file);
  Replica::Verdict Check(const Replica::Receipt& receipt) const;

  std::deque<Replica>* replicas_;
  const ChainOptions* options_;
  std::pair<int64_t, uint64_t> latest_orders_;  // Their tenure and sequence.
  std::map<uint32_t, Cut> cuts_;                // By shard.
};

}  // namespace gradwell
