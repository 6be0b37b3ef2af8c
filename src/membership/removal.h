#pragma once

#include <string>

#include "net/credentials.h"
#include "net/waiter.h"

namespace gradwell {

// Deletes every key of a cluster, with those of the jobs that its agents ran, and returns how many
// there were. Throws InvalidArgument if there is no such cluster, and an Error if a process of it
// or of one of those jobs is alive. It works in an etcd that is full, or was restored.
size_t RemoveCluster(const std::string& address, const Credentials& credentials, Waiter& waiter);

}  // namespace gradwell
