// What is behind a Batch.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "datasets/stored_dataset.h"
#include "wire/messages.pb.h"

namespace gradwell {

// What the master has granted, for as long as this trainer has it or one of its batches. That is a
// task, or one batch of a round.
struct Grant {
  enum class State {
    kHeld,
    kEnded,  // The master has been told that it is done, or handed back.
    kVoid,   // The same, and its batches that are still out are pushed as nothing.
  };

  bool is_held() const { return state == State::kHeld; }
  bool is_void() const { return state == State::kVoid; }
  void End() { state = is_void() ? state : State::kEnded; }

  std::shared_ptr<const StoredDataset> data;  // The extension or the segment that it is of.
  uint64_t ordinal = 0;  // As the master has it. That of a retry is not its stream's.
  wire::TaskStream stream;
  Generation generation{};
  State state = State::kHeld;

  // For a task.
  uint64_t batches = 0;  // The number of its last.
  uint64_t applied = 0;  // Those that every shard is known to have, or to have passed over.
  std::map<uint64_t, uint64_t> given_up;  // The first and the last of each run of batches.

  // For a stream.
  std::vector<uint64_t> culprits;  // Rows of its segment that are left out.
  uint64_t suspect = 0;            // The number of a batch whose rows are to have trials first.
  uint64_t tried_below = 0;        // The rows that have had theirs.
  bool has_passed_trial = false;
  bool has_reported_unread = false;
};

struct BatchData {
  enum class State { kUnpushed, kPushed, kHandedBack, kStopped };

  std::shared_ptr<const StoredDataset> dataset;
  std::weak_ptr<DatasetReader> reader;
  size_t part = 0;  // Of the reader's dataset.
  std::shared_ptr<Grant> grant;
  uint64_t number = 0;  // In the grant's stream, from 1.
  std::optional<uint64_t> round;
  std::optional<uint32_t> asked_pass;
  State state = State::kUnpushed;
  bool was_new = false;        // Some shard took this trainer's push of it.
  bool was_delivered = false;  // Every shard has acknowledged that push.
  std::string refusal;         // Why its last push was found invalid, if it was.

  uint32_t pass = 0;
  uint32_t seed = 0;
  std::vector<uint64_t> indices;
  size_t range = 0;
  std::string text;
  // For each row of a file.
  std::vector<std::string_view> records;
  std::vector<uint32_t> files;
  std::vector<uint64_t> lines;

  // For a stream. A log's partitions stand for files, and its offsets for indices.
  std::vector<uint64_t> rows;           // The number of each in its segment.
  std::pair<uint64_t, uint64_t> place;  // Its task in the segment's own plan, and its number there.
  struct Unread {
    uint64_t task = 0;
    uint64_t batch = 0;  // Zero if these are all of that task's.
    uint64_t rows = 0;
    std::string account;
  } unread;
  bool is_trial = false;  // Its push is checked, and not sent.
  bool goes_alone = false;
  uint64_t outages = 0;  // Its client's, when it was handed out.

  // The records must stay valid until FinishRows().
  void AddRow(uint64_t row, uint64_t index, uint32_t file, uint64_t line, std::string_view record);
  void FinishRows();
  std::shared_ptr<BatchData> WithOnly(std::span<const size_t> places) const;

  // What the shards divide its gradients by.
  uint32_t averaged_over() const { return std::max(grant->stream.staged().slots(), 1U); }
};

}  // namespace gradwell
