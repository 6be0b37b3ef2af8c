// What is left of extensions that have ended for good: for each dataset a summary of its last one,
// and the files that it has trained on. They lie in a fixed number of pages, so that a trainer
// reads only the page that it needs, and a restore writes the same few keys however many there are.
#pragma once

#include <string>
#include <vector>

#include "data/manifest.h"
#include "membership/extensions.h"
#include "wire/history.pb.h"

namespace gradwell {

constexpr uint64_t kHistoryPageCount = 256;

uint64_t KeyOfFile(const std::string& dataset, const std::string& path);
// Of what a dataset was asked for with: its patterns, or else its ranges.
uint64_t HashOfSource(const Manifest& manifest);
wire::DatasetSummary Summarize(const Extension& extension, const Manifest& manifest);
std::vector<wire::TrainedFile> TrainedFilesOf(const std::string& dataset, const Manifest& manifest);

// The page that has this key or hash of a name. Throws Error if it is damaged.
wire::HistoryPage ReadHistoryPage(Store& store, uint64_t key, Waiter& waiter);

// All pages, as the master keeps them.
class DatasetHistory {
 public:
  static DatasetHistory Read(Store& store, Waiter& waiter);
  // Throws Error.
  static DatasetHistory Decode(const std::string& bytes);
  std::string Encode() const;

  uint64_t extensions() const { return extensions_; }
  // It does no harm to fold one twice, except to that count.
  void Fold(const Extension& extension, const Manifest& manifest);
  // What makes the store's pages these, if they were those.
  std::vector<Transaction::Put> PagesChangedSince(const DatasetHistory& old) const;

 private:
  std::vector<std::string> pages_{kHistoryPageCount};
  uint64_t extensions_ = 0;
};

}  // namespace gradwell
