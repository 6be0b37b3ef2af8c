#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "calls/row_batch.h"
#include "param/sharding.h"
#include "param/spec.h"
#include "wire/messages.pb.h"

namespace gradwell {

// A parameter as one call addresses it. The spec outlives the call.
struct Target {
  const Spec* spec = nullptr;
  ParameterKey key{};
  Term term = Term::kNone;
};

// The ids that an array has one row for each of.
using RowIds = std::variant<std::span<const uint64_t>, const DistinctIds*>;

struct PlannedPart {
  wire::Action action = wire::ACTION_UNSPECIFIED;
  Target target;
  uint32_t block = 0;
  uint32_t rows = 0;
  Bytes ids;  // With their padding, and a group's entries before them.
  Bytes values;
  MutableBytes answer;
  const wire::Details* details = nullptr;  // See wire::Part. They outlive the call.
  bool whole = false;                      // The same.
  bool from_lookup = false;                // The same.
  uint32_t tables = 0;                     // The same.
  // Prepare() then points `values` and `answer` to halves, and keeps the caller's room here.
  bool bfloat16 = false;
  MutableBytes wide_answer;

  // The rows of lookups travel from and to where they lie, in place of `values` or `answer`.
  bool is_sliced = false;
  std::span<const Bytes> slices;
  size_t sliced_bytes = 0;

  size_t sent_bytes() const {
    return ids.size() + values.size() + (action != wire::PULL ? sliced_bytes : 0);
  }
  size_t reply_bytes() const { return answer.size() + (action == wire::PULL ? sliced_bytes : 0); }
  size_t bytes() const { return sent_bytes() + reply_bytes(); }
};

// One call, cut into parts for each shard. Tensors' parts borrow the caller's arrays, and tables
// with few rows on a shard share a group. A plan keeps its memory from call to call.
//
// Copying a shard's rows is left until Prepare(), so that it can happen while the
// servers work on the shards before it.
class Plan {
 public:
  explicit Plan(uint32_t shard_count, size_t piece_bytes = kBlockBytes)
      : shards_(shard_count), piece_bytes_(piece_bytes) {}

  void Clear();
  // For the pushes and pulls that are added from now on, of float32 that has an optimizer.
  void set_bfloat16(bool bfloat16) { bfloat16_ = bfloat16; }
  // Until Clear(), the rows that are written to a table go to each shard as one part. A batch needs
  // that: two trainers may send it with different ids, and would cut them into different pieces.
  void KeepTablesWhole() { keeps_tables_whole_ = true; }
  // Until Clear() too. See wire::Request.
  void MarkAsScan() { is_scan_ = true; }
  bool is_scan() const { return is_scan_; }

  // `action` is PUSH, ASSIGN or, with no values, ERASE. A plan may write each parameter only once.
  // The result is valid until the next table is added.
  RowBatch& WriteRows(const Target& table, wire::Action action, const RowIds& ids,
                      std::span<const float> values);
  // Reads are added after all writes, and may go where those are.
  void ReadRows(const Target& table, const RowIds& ids, std::span<float> out);
  void WriteBlocks(const Target& tensor, wire::Action action, Bytes values);
  void ReadBlocks(const Target& tensor, MutableBytes out);
  void Add(ShardId shard, const PlannedPart& part) { shards_[Number(shard)].parts.push_back(part); }

  // Null unless the plan names the parameter at that shard.
  const Spec* SpecOf(ShardId shard, ParameterKey key) const;
  // Whether answers go where a tensor's gradient is sent from, so that it cannot all be sent twice.
  bool OverwritesInput() const;
  bool Involves(ShardId shard) const;
  // Returns the shard's parts: its writes in stream order, and each read after the writes that it
  // must see. Nothing can be added afterwards.
  std::span<const PlannedPart> Prepare(ShardId shard);
  // What Prepare() returned.
  std::span<const PlannedPart> parts(ShardId shard) const { return shards_[Number(shard)].parts; }
  uint32_t shard_count() const { return static_cast<uint32_t>(shards_.size()); }

  // Hands the shard's rows to the caller, once all its answers are in.
  void Deliver(ShardId shard) const;

 private:
  struct RowOperation {
    Target table;
    wire::Action action = wire::ACTION_UNSPECIFIED;
    bool bfloat16 = false;
    size_t rows_per_piece = 0;
    std::span<const float> values;
    std::span<float> out;
    RowBatch batch;
    std::vector<float> kept_values;  // Where a read would overwrite the caller's.

    bool is_sliced() const { return batch.is_borrowed() && !bfloat16; }
  };
  // The distinct ids that one operation has on one shard, or a piece of them.
  struct Share {
    RowOperation* operation;
    ShardId shard;
    uint32_t first;
    uint32_t count;
    float* rows = nullptr;  // In the shard's memory.
  };
  struct ShardPlan {
    std::vector<PlannedPart> parts;
    std::vector<Share> shares;  // In the order of their parts, before those are sorted.
    Buffer arrays;              // The ids and rows of the tables' parts.
    std::vector<Bytes> slices;
    Buffer halves;
    bool is_prepared = false;
  };

  RowOperation& AddRows(const Target& table, wire::Action action, const RowIds& ids);
  std::span<const RowOperation> operations() const {
    return std::span(operations_).first(operation_count_);
  }
  void KeepValuesUnder(Bytes out);
  void CutRows(ShardId id, ShardPlan& shard);
  void CutPieces(const Share& share, ShardPlan& shard) const;
  static void FillPart(PlannedPart& part, std::span<Share> shares, MutableBytes& unused,
                       std::vector<Bytes>& slices);
  static void FillParts(std::span<PlannedPart> parts, ShardPlan& shard);
  bool IsNarrow(const Target& target, wire::Action action) const;
  static void NarrowParts(ShardPlan& shard);

  std::vector<ShardPlan> shards_;
  size_t piece_bytes_;
  std::vector<RowOperation> operations_;  // Those past `operation_count_` only hold memory.
  size_t operation_count_ = 0;
  std::vector<RowOperation*> in_order_;  // The writes by key, and then the reads.
  bool keeps_tables_whole_ = false;
  bool is_scan_ = false;
  bool bfloat16_ = false;
};

}  // namespace gradwell
