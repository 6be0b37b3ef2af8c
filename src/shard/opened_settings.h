#pragma once

#include <optional>

#include "base/ids.h"
#include "param/spec.h"
#include "wire/messages.pb.h"

namespace gradwell {

// What one shard remembers of how a parameter was opened, beside the spec that is in force. It lets
// the same code change nothing, and changed code win.
class OpenedSettings {
 public:
  // Returns the spec that is to come into force, if the configuration changes it. Throws
  // wire::Refused or InvalidArgument.
  std::optional<Spec> ChangeFor(const wire::Configuration& configuration, const Spec& in_force,
                                bool is_catalogue) const;
  // Once that has been made, if there was one.
  void Note(const wire::Configuration& configuration, bool has_changed, const Spec& in_force);
  // For SET_RATE.
  void SetRate(const wire::Details& details, Spec& in_force);

  const wire::Opened& state() const { return state_; }
  void Load(const wire::Opened& state) { state_ = state; }

 private:
  wire::Opened state_;
};

}  // namespace gradwell
