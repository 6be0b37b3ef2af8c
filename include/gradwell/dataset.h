// Training data that the master hands out, so that each batch is applied exactly once however many
// trainers come and go.
//
//   gradwell::Dataset data = client.OpenDataset("clicks", "logs/*.csv", {.passes = 3});
//   while (const std::optional<gradwell::Batch> batch = data.Next()) {
//     client.Push({{w, Gradient(batch->records())}}, *batch);
//   }
//
// A batch may be read by more than one trainer. Only what is pushed with it happens exactly once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gradwell {

class DatasetReader;
struct BatchData;

// A piece of data that your own code reads, such as a Parquet row group.
struct RowRange {
  std::string name;  // For messages.
  uint64_t rows = 0;

  bool operator==(const RowRange&) const = default;
};

// How the batches of many trainers make up one run. A round is `round_size` batches of one pass.
enum class Consistency {
  kAsync,  // Each batch is applied when it arrives.
  kSsp,  // The same, but none starts more than `staleness` rounds after the oldest unfinished one.
  // A round's gradients are averaged in a fixed order and applied as one step. Pull for each batch
  // once those before it are pushed: the model then depends on neither the cluster's size nor its
  // failures.
  kSync,
};

struct DatasetOptions {
  // Every trainer must give the same values for these.
  size_t batch_size = 512;
  uint32_t passes = 1;
  // Shuffles the tasks, and the rows in each, differently in every pass.
  bool shuffle = true;
  uint64_t seed = 0;
  // Leaves out batches that are short. Those come at the end of the data, of a gzip file, of a task
  // of RecordIO chunks, and of a range.
  bool drop_last = false;
  // By default it follows from the size of the data.
  uint64_t batches_per_task = 0;

  // How to read the files, where detection is not enough. They must agree with a dataset that
  // exists. The formats are "csv", "libsvm", "libffm", "idx", "lines" and "recordio".
  std::optional<std::string> format;
  std::optional<std::string> separator;
  std::optional<bool> header;

  // How many batches this trainer may hold unpushed.
  size_t prefetch = 1;

  // Every trainer must give the same values for these too, where its mode uses them.
  Consistency consistency = Consistency::kAsync;
  uint32_t round_size = 4;
  uint32_t staleness = 2;

  // As `format`. The encoding is any that iconv knows, the decimal mark is "." or ",", and a quote
  // inside quotes is written as "double", after a "backslash", or fields are never quoted: "none".
  std::optional<std::string> encoding;
  std::optional<std::string> decimal;
  std::optional<std::string> quote;

  // Makes it a stream, which takes files as they arrive until it is stopped. All trainers must
  // agree.
  bool follow = false;
  // In seconds, for a stream. Rows that are too few for a batch are trained after this long.
  double max_wait = 0.5;
  // A file that is not in a bucket must have stayed the same for this long before it is taken. By
  // default that is 2 on this machine's own disks, and 30 on others.
  std::optional<double> settle;
};

// A cheap handle. Its rows stay readable for as long as it lives.
class Batch {
 public:
  size_t size() const { return indices().size(); }
  uint32_t pass_index() const;
  // Counted from 0 through all passes. Under kAsync there are none.
  std::optional<uint64_t> round() const;
  // For dropout and the like: it differs from batch to batch, and is the same whoever reads this
  // one.
  uint32_t seed() const;

  // The rows' numbers from 0: across the batch's extension or segment or, if it is made of ranges,
  // within range(). For a log, they are the messages' offsets.
  std::span<const uint64_t> indices() const;
  size_t range() const;
  // Of each message. Empty unless it is from a log.
  std::span<const uint32_t> partitions() const;
  // Each row as it is in its file, without the line ending, or each message's value. Empty if the
  // dataset has neither.
  std::span<const std::string_view> records() const;
  // The cells of a CSV column, given by its name or its number from 1. Throws InvalidArgument.
  std::vector<std::string> Column(std::string_view name) const;

  // Counts the batch as trained, with no update. Use it in place of a push. After a push that
  // failed, the parts that shards took of it stay.
  void Skip() const;

 private:
  friend class DatasetReader;
  explicit Batch(std::shared_ptr<BatchData> data) : data_(std::move(data)) {}

  std::shared_ptr<BatchData> data_;
};

// One trainer's share of a dataset. It and its batches' pushes are for one thread at a time.
//
// Destroying it hands its tasks back. So does SIGTERM, unless the program has a handler of its own.
// If an exception destroys it, or the process dies in any other way, its tasks count as failed.
class Dataset {
 public:
  Dataset(Dataset&&) noexcept = default;
  Dataset& operator=(Dataset&&) noexcept = default;

  bool is_stream() const;
  // These five are of its last extension: the files that the latest run has added, or all of it.
  // A stream has one pass, and throws InvalidArgument for the others.
  uint64_t rows() const;
  uint32_t passes() const;
  // In each pass. Rounds take the place of tasks, where there are any. An optimizer takes a step
  // for each batch, or under kSync for each round.
  uint64_t tasks() const;
  uint64_t batches() const;
  uint64_t steps() const;

  // Returns nothing once every pass is trained, by whichever trainers. Until then it waits for
  // work, and the client's timeout runs only while the master is missing. It never waits while this
  // trainer holds unpushed batches: it returns nothing then, and can be called again after they are
  // pushed.
  //
  // Throws InvalidArgument if this trainer has `prefetch` batches that are neither pushed nor
  // skipped, which it hands back, or if a file cannot be read or has changed. At the end, throws
  // Error if batches were given up, and names them.
  std::optional<Batch> Next();
  // The same for one pass, with a barrier: no batch of it is handed out until the passes before
  // have ended. If you move on before ended(), you may first be given what is left of those.
  std::optional<Batch> NextInPass(uint32_t pass);

  // Whether the last of those calls returned nothing because the end had come.
  bool ended() const;

  // Ends it for all trainers, and waits for that end. This trainer's unpushed batches then count
  // for nothing. The others get a moment to push theirs, but under kSync an unfinished round is
  // discarded. Throws DataLoss if the cluster has been rewound since this trainer's last batch.
  void Stop();
  // False for a pass that it does not have, or that it was stopped before.
  bool HasPass(uint32_t pass);

  // Hands this trainer's tasks back now. Its unpushed batches can no longer be pushed.
  void HandBack();

 private:
  friend class DatasetReader;
  explicit Dataset(std::shared_ptr<DatasetReader> reader) : reader_(std::move(reader)) {}

  std::shared_ptr<DatasetReader> reader_;
};

}  // namespace gradwell
