#pragma once

#include <string_view>

#include "data/manifest.h"
#include "data/sniff.h"
#include "datasets/dataset_opening.h"
#include "datasets/follower.h"
#include "gradwell/client.h"

namespace gradwell {

// Throws InvalidArgument.
LayoutHints HintsOf(const DatasetOptions& options);

// Takes part in one that is in the store.
Dataset ReadDataset(const Client& client, std::shared_ptr<const OpenedDataset> dataset,
                    size_t prefetch, const std::optional<Following>& following = std::nullopt);

// What is behind Client::OpenDataset(). `wanted` gives patterns, ranges or rows.
Dataset OpenDatasetOf(const Client& client, std::string_view name, Manifest wanted,
                      const DatasetOptions& options, FileReading reading = {});
// The same for a stream, of the patterns or else of the log. The options give the rest.
Dataset OpenStream(const Client& client, std::string_view name, Manifest wanted,
                   const DatasetOptions& options, Following following);

}  // namespace gradwell
