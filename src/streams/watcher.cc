#include "streams/watcher.h"

#include "base/round_grid.h"
#include "data/task_plan.h"

namespace gradwell {

wire::Segment SegmentOf(const Manifest& manifest, double time) {
  const TaskPlan plan(manifest);
  const Pacing& pacing = manifest.batching.pacing;
  wire::Segment segment;
  segment.set_batches(plan.batches_per_pass());
  segment.set_tasks(pacing.has_rounds()
                        ? RoundGrid{segment.batches(), pacing.round_size}.rounds_per_pass()
                        : plan.tasks());
  segment.set_rows(manifest.rows);
  segment.set_time(time);
  segment.set_manifest(manifest.Encode());
  return segment;
}

void AddPage(uint32_t number, std::string contents, wire::Findings& findings) {
  wire::CursorPage& page = *findings.add_cursor();
  page.set_number(number);
  page.set_contents(std::move(contents));
}

}  // namespace gradwell
