#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/ids.h"
#include "gradwell/array.h"
#include "gradwell/initializer.h"
#include "gradwell/retention.h"
#include "param/row_codec.h"
#include "param/rule.h"

namespace gradwell {

constexpr size_t kMaxNameBytes = 512;
constexpr size_t kMaxRank = 32;
constexpr size_t kMaxDim = 16384;
constexpr uint64_t kMaxTensorBytes = uint64_t{1} << 40;

// Any Initializer as one flat record. Settings that its kind does not have are zero.
struct RowInit {
  double std = 0;
  uint64_t seed = 0;
  double low = 0;
  double high = 0;

  static RowInit From(const Initializer& initializer);
  Initializer ToInitializer() const;

  bool is_uniform() const { return low != 0 || high != 0; }

  bool operator==(const RowInit&) const = default;
};

// Computes the rows that a table holds before their first push. Saved models rely on it, so its
// results never change.
class InitialRows {
 public:
  // They are rounded as a table with that storage would keep them.
  InitialRows(const RowInit& init, std::string_view table_name,
              Storage storage = Storage::kFloat32);

  void Fill(uint64_t id, std::span<float> row) const;

 private:
  void FillExactly(uint64_t id, std::span<float> row) const;

  RowInit init_;
  uint64_t seed_;
  Storage storage_;
};

// What a parameter is, and the settings that it is trained with.
struct Spec {
  std::string name;
  bool is_table = false;
  DType dtype = DType::kFloat32;
  Shape shape;  // Of the tensor, or of one row of the table.
  Rule rule;
  RowInit init;
  Retention retention;
  Storage storage = Storage::kFloat32;  // Of a table's weights.

  // Throws InvalidArgument if no parameter can be made from this.
  void Validate() const;
  // The same for a cluster with this many shards.
  void CheckFits(uint32_t shard_count) const;

  // Of the tensor, or of one row of the table. The spec must be valid.
  size_t elements() const;
  size_t bytes() const { return elements() * DTypeSize(dtype); }

  // Whether a table's rows carry a RowAge.
  bool has_ages() const { return retention != Retention(); }
  RowCodec codec() const { return {storage, elements()}; }
  // In floats, of a table's row as snapshots hold it: its weights, optimizer state and age. The
  // second is the first part alone, which is padded with zeros.
  size_t record_size() const;
  size_t weights_size() const;

  // Whether that is the same parameter, with other numeric settings at most. A tensor that has no
  // optimizer, as one from another tool's file, may also get one.
  bool CanBecome(const Spec& other) const;
  // The identity in words: "a tensor of float32, shape (3, 4), with SGD".
  std::string Describe() const;
  // How the settings of the same parameter differ from these: "lr from 0.1 to 0.05".
  std::string DescribeChangeTo(const Spec& next) const;

  bool operator==(const Spec&) const = default;
};

ParameterKey KeyOf(std::string_view name);

}  // namespace gradwell
