#include "membership/checkpoint_request.h"

#include "base/fail.h"
#include "base/utf8.h"
#include "records/keys.h"

namespace gradwell {
namespace {

void CheckTakesCheckpoints(const Membership& membership, Waiter& waiter) {
  if (membership.AwaitSettings(waiter).checkpoints.directory.empty())
    Fail("the cluster takes no checkpoints (start it with --checkpoint-dir)");
}

Transaction AskForCheckpoint(const Membership& membership, bool full) {
  Transaction ask = {.puts = {{keys::kCheckpointRequest, Encode(membership.self())}}};
  if (full) ask.puts.push_back({keys::kFullCheckpointRequest, ask.puts[0].value});
  return ask;
}

// Returns the record once that member of it has reached the request.
CheckpointRecord AwaitAnswer(const Membership& membership, const Transaction& ask,
                             Revision CheckpointRecord::*answered, Waiter& waiter) {
  const CommitResult request = CommitUntilAnswered(membership.store(), ask, waiter);
  if (request.outcome != CommitResult::Outcome::kApplied)
    Fail<Error>("this process was silent for so long that another is naming a checkpoint");
  for (uint32_t written = 0;;) {
    const std::shared_ptr<const Roster> roster = membership.roster();
    const CheckpointRecord& record = roster->checkpoints;
    if (record.*answered >= request.revision) return record;
    if (record.failed >= request.revision) Fail<Error>("the checkpoint failed: {}", record.error);
    if (const std::string loss = roster->FinalLoss(); !loss.empty()) throw DataLoss(loss);
    if (std::exchange(written, record.shards_written) < record.shards_written) waiter.Renew();
    membership.AwaitChange(*roster, waiter, [&] {
      if (!roster->master()) return std::string("a master to take a checkpoint");
      const std::vector<std::string> problems = roster->Problems();
      return fmt::format("a checkpoint: {} shards are written{}", written,
                         problems.empty() ? "" : "; " + ListSome(problems));
    });
  }
}

}  // namespace

std::string RequestCheckpoint(const Membership& membership, Waiter& waiter, bool full) {
  CheckTakesCheckpoints(membership, waiter);
  return AwaitAnswer(membership, AskForCheckpoint(membership, full), &CheckpointRecord::succeeded,
                     waiter)
      .latest;
}

CheckpointNamer::CheckpointNamer(Membership& membership, std::string name, Waiter& waiter)
    : membership_(&membership), name_(std::move(name)), waiter_(&waiter) {
  constexpr size_t kMaxBytes = 200;
  const auto is_barred = [](unsigned char c) { return c < ' ' || c == '/'; };
  if (name_.empty() || name_.size() > kMaxBytes || !IsUtf8Text(name_) || name_.starts_with('.') ||
      name_.starts_with("checkpoint-0") || std::ranges::any_of(name_, is_barred)) {
    Fail(
        "a checkpoint's name is one line of 1 to {} bytes of UTF-8, with no slash, that starts "
        "with neither a dot nor \"checkpoint-0\"; {} is not",
        kMaxBytes, Quoted(name_));
  }
  CheckTakesCheckpoints(membership, waiter);
  claim_.emplace(membership
                     .ClaimJob(
                         keys::kNamerSeat, [] { return false; }, waiter,
                         [] { return "another process to name its checkpoint"; })
                     .value());
}

std::string CheckpointNamer::Ask(const NameRequest& request, bool full) {
  Transaction ask = request.takes_one ? AskForCheckpoint(*membership_, full) : Transaction();
  ask.guards = {claim_.value().guard()};
  ask.puts.push_back({keys::kCheckpointName, Encode(request)});
  waiter_->Renew();
  return AwaitAnswer(*membership_, ask, &CheckpointRecord::named, *waiter_).named_path;
}

void CheckpointNamer::FailAsTaken(const std::string& path) const {
  Fail("the name {} is taken by {} (use another, or free it with `gradwell checkpoint --delete`)",
       Quoted(name_), path);
}

}  // namespace gradwell
