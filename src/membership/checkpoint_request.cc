#include "membership/checkpoint_request.h"

#include "base/fail.h"
#include "records/keys.h"

namespace gradwell {

std::string RequestCheckpoint(const Membership& membership, Waiter& waiter, bool full) {
  if (membership.AwaitSettings(waiter).checkpoints.directory.empty()) {
    Fail("the cluster takes no checkpoints (start it with --checkpoint-dir)");
  }
  Transaction ask = {.puts = {{keys::kCheckpointRequest, Encode(membership.self())}}};
  if (full) ask.puts.push_back({keys::kFullCheckpointRequest, ask.puts[0].value});
  CommitResult request;
  while (request.outcome != CommitResult::Outcome::kApplied)
    request = membership.store().Commit(ask, waiter);
  for (uint32_t written = 0;;) {
    const std::shared_ptr<const Roster> roster = membership.roster();
    const CheckpointRecord& record = roster->checkpoints;
    if (record.succeeded >= request.revision) return record.latest;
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

}  // namespace gradwell
