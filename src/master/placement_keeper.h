#pragma once

#include <atomic>
#include "base/worker.h"
#include "master/options.h"
#include "master/server_watch.h"
#include "membership/membership.h"

namespace gradwell {

// Takes the census, asks a Placer, and writes its answer to the store, again and again. Each write
// is conditional on the claim and on the placement before. `is_cut_off` follows Census::IsCutOff().
void KeepPlacement(const Membership& membership, const Claim& claim, const MasterOptions& options,
                   ServerWatch& watch, std::atomic<bool>& is_cut_off, const StopSignal& stop);

}  // namespace gradwell
