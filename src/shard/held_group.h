#pragma once

#include <span>
#include <vector>

#include "shard/table_directory.h"
#include "wire/table_group.h"

namespace gradwell {

// A group's tables as one shard holds them. It finds the rows of all of them in one pass, so that a
// table with two ids keeps as many loads in flight as one with thousands. It keeps its memory from
// part to part.
class HeldGroup {
 public:
  // Throws InvalidArgument. The input must stay until the next call.
  void Open(const wire::Part& part, Bytes input);
  std::span<const wire::GroupEntry> entries() const { return entries_; }

  // For each entry in turn, before any call below. Null leaves one out.
  void Add(const TableDirectory::Entry* table);
  // Throws InvalidArgument unless the table that was added for the entry has its dim.
  void Check(size_t entry) const;
  HeldParameter& table(size_t entry) const { return *members_[entry].table; }

  void Locate();
  // These two must follow Locate(), with no other lookup on this thread in between.
  void Pull(Answers& answers);
  void Push(size_t entry, DatasetSteps dataset_steps);

  // One table's push as a part of its own, whose input is valid until the next call.
  wire::Part Extract(size_t entry, Bytes& input);

 private:
  struct Member {
    HeldParameter* table;
    TableRows* rows;
    size_t first_id;
    size_t first_value;
  };

  std::span<const uint64_t> IdsOf(size_t entry) const;
  std::span<const float> GradientsOf(size_t entry) const;

  std::span<const wire::GroupEntry> entries_;
  std::span<const uint64_t> ids_;
  std::span<const float> gradients_;
  size_t value_count_ = 0;
  bool is_push_ = false;
  bool is_bfloat16_ = false;
  std::vector<Member> members_;
  std::vector<RowStore::Share> shares_;
  Located located_;
  size_t first_located_ = 0;  // Among the ids.
  Buffer wide_;
  Buffer extracted_;
};

}  // namespace gradwell
