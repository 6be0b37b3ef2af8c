#include "calls/resume_report.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "base/wording.h"
#include "calls/find.h"

namespace gradwell {
namespace {

// The read sorts before the write, and both go in one frame.
bool IsFirstToNote(Call& call, DoneKey key) {
  uint64_t was_done = 0;
  const Target target = {.key = ParameterKey{Number(key)}};
  call.plan().Add(kCatalogueShard,
                  {.action = wire::IS_DONE, .target = target, .answer = BytesOf(was_done)});
  call.plan().Add(kCatalogueShard, {.action = wire::NOTE_DONE,
                                    .target = target,
                                    .block = 1,
                                    .details = &DetailsWith(call, {&key, 1})});
  call.RunChore();
  return was_done == 0;
}

}  // namespace

void ReportResume(ClusterConnection& connection, Call& call) {
  if (!connection.has_store()) return;
  const std::shared_ptr<const Placement> placement = connection.membership().roster()->placement;
  if (!placement || placement->origin.empty()) return;
  const uint64_t generation = Number(placement->generation);
  if (!IsFirstToNote(call, done_keys::Of("resumed", "", generation))) return;
  std::vector<std::string> created;
  std::vector<std::string> unopened;
  uint64_t taken = 0;
  uint64_t steps = 0;
  for (const auto& [key, description] : Describe(call, ListKeys(call))) {
    const Spec spec = wire::Decode(description.spec());
    if (description.term() >> kGenerationShift == generation) {
      created.push_back(Quoted(spec.name));
      continue;
    }
    ++taken;
    if (!connection.ledger().HasOpened(spec.name)) {
      unopened.push_back(Quoted(spec.name));
    } else {
      steps = std::max(steps, call.AskShard(ShardWithSteps(spec, call.plan().shard_count()),
                                            wire::COUNT_STEPS, {&spec, key}));
    }
  }
  Log(LogLevel::kInfo, "took {} and their optimizer state, after {}, from {}",
      Counted(taken, "parameter"), Counted(steps, "step"), placement->origin);
  std::ranges::sort(created);
  std::ranges::sort(unopened);
  if (!created.empty()) Log(LogLevel::kInfo, "new since then: {}", ListSome(created));
  if (!unopened.empty()) {
    Log(LogLevel::kInfo, "not opened by this trainer, and kept until they are dropped: {}",
        ListSome(unopened));
  }
}

}  // namespace gradwell
