#pragma once

#include <optional>
#include <vector>

#include "base/random.h"
#include "calls/exchange.h"
#include "shard/shard.h"
#include "wire/parts.h"

namespace gradwell {

// Sends the same updates, through the client's own encoding, to any shards that are each a whole
// cluster.
class Updater {
 public:
  explicit Updater(uint64_t seed = 1) : random_(seed) { Reopen(); }

  void Declare(const Spec& spec, const std::vector<Shard*>& shards) {
    for (const wire::Action action : {wire::DECLARE, wire::SEAL}) Control(action, spec, shards);
  }

  void Control(wire::Action action, const Spec& spec, const std::vector<Shard*>& shards,
               const wire::Details* details = nullptr) {
    const bool is_sealed = action == wire::CONFIGURE || action == wire::RESET_OPTIMIZER;
    const Target target = {&spec, KeyOf(spec.name), is_sealed ? Term::kNone : Term{1}};
    plan_.Add(ShardId{0}, {.action = action, .target = target, .details = details});
    Send(shards);
  }

  void Drop(const Spec& spec, const std::vector<Shard*>& shards) {
    wire::Details details;
    details.set_creator(1);
    Control(wire::DROP, spec, shards, &details);
  }

  void Configure(const Spec& spec, const std::vector<Shard*>& shards) {
    wire::Details details;
    wire::Encode(spec, *details.mutable_configuration()->mutable_spec());
    wire::Encode(spec.rule.lr, *details.mutable_configuration()->mutable_rate());
    Control(wire::CONFIGURE, spec, shards, &details);
  }

  void Push(const Spec& spec, const std::vector<Shard*>& shards, uint64_t most_rows = 500,
            uint64_t id_range = 20'000) {
    std::vector<uint64_t> ids(spec.is_table ? 1 + random_.Below(most_rows) : 1);
    for (uint64_t& id : ids) id = random_.Below(id_range);
    std::vector<float> gradients(ids.size() * spec.elements());
    for (float& value : gradients) value = static_cast<float>(random_.Unit());
    const Target target = {&spec, KeyOf(spec.name)};
    if (spec.is_table) {
      plan_.WriteRows(target, wire::PUSH, ids, gradients);
    } else {
      plan_.WriteBlocks(target, wire::PUSH, std::as_bytes(std::span(gradients)));
    }
    Send(shards);
  }

  void Reopen() { exchange_.emplace(routing_, plan_, StreamId{random_.Next()}); }

 private:
  void Send(const std::vector<Shard*>& shards) {
    wire::Request request;
    wire::Pieces pieces;
    for (exchange_->Begin({}, 0); exchange_->NextRequest(0, request, pieces);
         exchange_->OnReplyComplete(0)) {
      pieces.CopyAllTo(buffer_.Resize(pieces.size()).data());
      for (Shard* shard : shards) {
        Bytes payload = buffer_.bytes();
        Answers answers;
        Shard::Progress progress;
        shard->Execute(request, request.sections(0), payload, answers, progress);
      }
    }
    plan_.Clear();
  }

  Random random_;
  Routing routing_ = Routing::To({{{}}, {{.members = {{}}}}});
  Plan plan_{1};
  std::optional<Exchange> exchange_;
  Buffer buffer_;
};

}  // namespace gradwell
