#pragma once

#include <string_view>

#include "data/manifest.h"
#include "data/sniff.h"
#include "datasets/stored_dataset.h"
#include "gradwell/client.h"

namespace gradwell {

// Throws InvalidArgument.
LayoutHints HintsOf(const DatasetOptions& options);

// Takes part in one that is in the store.
Dataset ReadDataset(const Client& client, std::shared_ptr<const StoredDataset> dataset,
                    size_t prefetch);

// What is behind every Client::OpenDataset(). `wanted` gives patterns, ranges, both, or rows.
Dataset OpenDatasetOf(const Client& client, std::string_view name, Manifest wanted,
                      const DatasetOptions& options);

}  // namespace gradwell
