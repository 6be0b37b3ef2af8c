#pragma once

#include "calls/call.h"

namespace gradwell {

// Whether the last dataset that had any batch trained has yet to end, or lacks batches that it has
// given up.
bool IsDatasetUnderWay(ClusterConnection& connection, Call& call);

}  // namespace gradwell
