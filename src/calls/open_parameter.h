#pragma once

#include <atomic>
#include <memory>

#include "calls/connection.h"
#include "calls/plan.h"

namespace gradwell {

// What a handle knows of its parameter.
struct KnownParameter {
  KnownParameter(Spec known, Term created_in, bool sealed)
      : spec(std::move(known)),
        key(KeyOf(spec.name)),
        creator(created_in),
        term(sealed ? Term::kNone : created_in) {}

  Target target() const { return {&spec, key, term}; }

  const Spec spec;
  const ParameterKey key;
  const Term creator;
  std::atomic<Term> term;             // Term::kNone once it is sealed.
  bool has_changed_settings = false;  // Since it was created, when it was found.
};

// What is behind a Tensor or a Table.
class OpenParameter {
 public:
  static const OpenParameter& Of(const Parameter& parameter) { return *parameter.open_; }

  OpenParameter(std::shared_ptr<ClusterConnection> connection,
                std::shared_ptr<KnownParameter> known)
      : connection_(std::move(connection)), known_(std::move(known)) {}

  ClusterConnection& connection() const { return *connection_; }
  const Spec& spec() const { return known_->spec; }
  Target target() const { return known_->target(); }
  bool has_changed_settings() const { return known_->has_changed_settings; }
  Term creator() const { return known_->creator; }

  // For a reader that will save or write back what it pulls, whatever the client's WireType.
  void PullExactly() const { pulls_exactly_ = true; }
  bool pulls_exactly() const { return pulls_exactly_; }

 private:
  std::shared_ptr<ClusterConnection> connection_;
  std::shared_ptr<KnownParameter> known_;
  mutable std::atomic<bool> pulls_exactly_ = false;
};

}  // namespace gradwell
