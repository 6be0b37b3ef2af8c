#pragma once

#include "calls/connection.h"

namespace gradwell {

// Waits for the restored cluster, and checks that it has all that is in the client's ledger: marks
// show exactly which updates a checkpoint holds. Throws DataLoss if not.
void AuditAfterRewind(ClusterConnection& connection, Waiter& waiter);

// Waits until the cluster serves, and returns its generation. Throws DataLoss as any call would.
Generation AwaitGeneration(ClusterConnection& connection);

}  // namespace gradwell
