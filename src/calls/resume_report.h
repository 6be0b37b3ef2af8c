#pragma once

#include "calls/call.h"

namespace gradwell {

// For a client that is about to train. If the cluster has started from a checkpoint, the first such
// client logs what came from there, what is new, and what it has not opened.
void ReportResume(ClusterConnection& connection, Call& call);

}  // namespace gradwell
