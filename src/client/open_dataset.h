#pragma once

#include <string_view>

#include "data/manifest.h"
#include "data/sniff.h"
#include "gradwell/client.h"

namespace gradwell {

// Throws InvalidArgument.
LayoutHints HintsOf(const DatasetOptions& options);

// What is behind every Client::OpenDataset(). `wanted` gives patterns, ranges, both, or rows.
Dataset OpenDatasetOf(const Client& client, std::string_view name, Manifest wanted,
                      const DatasetOptions& options);

}  // namespace gradwell
