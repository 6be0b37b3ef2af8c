// Values that are too long for one transaction, cut into pages under a prefix.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/ids.h"
#include "store/store.h"

namespace gradwell {

std::vector<Transaction::Put> CutIntoPages(const std::string& prefix, const std::string& value);
std::string JoinPages(Store& store, const std::string& prefix, Waiter& waiter);

// The prefix of an extension's manifest.
std::string ManifestPages(const std::string& dataset, DatasetId id);
// Those of all extensions of the dataset, and of attempts to create one, but these.
std::vector<KeyRange> OtherPages(const std::string& dataset, const std::set<DatasetId>& kept);

}  // namespace gradwell
