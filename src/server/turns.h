#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/ids.h"

namespace gradwell {

// Who may initialise parameters, in a cluster of fixed addresses. One trainer holds the turn at a
// time. This only keeps the others waiting: it is the shards' check of terms that keeps them safe.
class Turns {
 public:
  // Returns a new term, Term::kNone if the group is finished, or nothing if the caller must wait.
  std::optional<Term> Ask(const std::string& group, bool only_wait) {
    if (finished_groups_.contains(group)) return Term::kNone;
    if (only_wait || held_) return std::nullopt;
    held_ = true;
    return Term{++last_term_};
  }

  // By the holder. A turn without a group's name can be had again.
  void Finish(const std::string& group) {
    if (!group.empty()) finished_groups_.insert(group);
  }
  void Release() { held_ = false; }

 private:
  bool held_ = false;
  uint64_t last_term_ = 0;
  std::set<std::string> finished_groups_;
};

}  // namespace gradwell
