#pragma once

#include <memory>

#include "membership/restore_detector.h"

namespace gradwell {

// One cluster's keys in etcd, which never go back. No answer is passed on until the detector has
// confirmed it, so to its callers a restore of etcd is an outage in which every leased key was
// lost. Both arguments must outlive the result.
std::unique_ptr<Store> CheckedStore(StoreClient& etcd, RestoreDetector& detector);

}  // namespace gradwell
