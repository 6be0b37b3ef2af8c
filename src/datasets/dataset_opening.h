// Creating a dataset, extending it, and joining it.
//
// A run's first opening decides what that run trains. It adds the files that are new, if the
// dataset had ended, and revives the batches that earlier runs gave up. Every later opening, such
// as that of a restarted trainer, takes the dataset as it is stored.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "calls/connection.h"
#include "datasets/dataset_line.h"
#include "datasets/stored_dataset.h"
#include "streams/watcher.h"

namespace gradwell {

// What a caller wants a dataset to be.
struct DatasetRequest {
  // Its patterns, ranges or rows, its batching and its purpose.
  Manifest manifest;
  // Gives the manifest the files at these paths, or else ranges of them.
  std::function<void(const std::vector<std::string>& paths, Manifest& manifest)> read;
  // For a stream, in place of that: its first cursor, which is to pass over the files that earlier
  // extensions have trained on.
  std::function<Cursor(const std::vector<std::pair<std::string, KnownFile>>& trained)> start;
  // For when it exists and is something else.
  const char* advice =
      "give it what it has, until it has ended and gets new files; or use a new name, which starts "
      "from the beginning";
};

// One trainer is elected to decide, and the others wait. Throws InvalidArgument if the dataset is
// not what was asked for, or if one of its files has changed.
std::shared_ptr<const OpenedDataset> OpenStoredDataset(ClusterConnection& connection,
                                                       const std::string& name,
                                                       const DatasetRequest& request);
// As it is stored. Null if there is none.
std::shared_ptr<const OpenedDataset> FindDataset(ClusterConnection& connection,
                                                 const std::string& name);

bool IsStream(ClusterConnection& connection, const std::string& name);

// What opening a dataset with these paths would train.
struct Outlook {
  // Whether that follows an earlier extension.
  bool is_later = false;
  // The new ones, or else those of the last extension, unless any of those is gone.
  std::vector<std::string> paths;
};
Outlook LookAhead(ClusterConnection& connection, const std::string& name,
                  const std::vector<std::string>& paths);

}  // namespace gradwell
