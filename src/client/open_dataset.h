#pragma once

#include <string_view>

#include "data/manifest.h"
#include "data/sniff.h"
#include "datasets/dataset_opening.h"
#include "gradwell/client.h"

namespace gradwell {

// Throws InvalidArgument.
LayoutHints HintsOf(const DatasetOptions& options);

// Takes part in one that is in the store.
Dataset ReadDataset(const Client& client, std::shared_ptr<const OpenedDataset> dataset,
                    size_t prefetch);

// For a caller that reads some kinds of files itself. Returns nothing for any other kind.
using FindRanges =
    std::function<std::optional<std::vector<RowRange>>(const std::vector<std::string>& paths)>;

// What is behind every Client::OpenDataset(). `wanted` gives patterns, ranges or rows.
Dataset OpenDatasetOf(const Client& client, std::string_view name, Manifest wanted,
                      const DatasetOptions& options, const FindRanges& find_ranges = {});

}  // namespace gradwell
