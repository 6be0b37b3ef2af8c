// Values that are too long for one transaction, cut into pages under a prefix.
#pragma once

#include <string>
#include <vector>

#include "base/ids.h"
#include "store/store.h"

namespace gradwell {

std::vector<Transaction::Put> CutIntoPages(const std::string& prefix, const std::string& value);
std::string JoinPages(Store& store, const std::string& prefix, Waiter& waiter);

// The prefix of a dataset's manifest, and the pages of every other attempt to create one of its
// name.
std::string ManifestPages(const std::string& dataset, DatasetId id);
std::vector<KeyRange> OtherPages(const std::string& dataset, DatasetId id);

}  // namespace gradwell
