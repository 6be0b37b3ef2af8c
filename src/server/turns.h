#pragma once

#include <cstdint>
#include <optional>

#include "wire/messages.pb.h"

namespace gradwell {

// Who may initialise parameters, in a cluster of fixed addresses. One trainer holds the turn at a
// time. This only keeps the others waiting: it is the shards' check of terms that keeps them safe.
class Turns {
 public:
  // Returns nothing if the caller must wait, and ask again after the next Release().
  std::optional<wire::TurnGrant> Ask(const wire::TurnRequest& request) {
    const bool only_waits = request.has_wait_for_ended();
    // Any number further ahead was counted by this server's previous incarnation.
    if (only_waits ? request.wait_for_ended() == ended_ + 1 : ended_ < begun_) return std::nullopt;
    wire::TurnGrant grant;
    grant.set_ended(ended_);
    if (!only_waits) grant.set_term(++begun_);
    return grant;
  }

  void Release() { ended_ = begun_; }

 private:
  uint64_t begun_ = 0;
  uint64_t ended_ = 0;
};

}  // namespace gradwell
