#include "simulator/world.h"

#include <sys/prctl.h>

#include "base/environment.h"

namespace gradwell::sim {
namespace {

World* current_world = nullptr;
BrokenRule broken_rule = BrokenRule::kNone;

}  // namespace

World::World(uint64_t seed, Tally& counts) : tally(counts), random(seed) {
  current_world = this;
  // Clients take their settings from the environment.
  clearenv();  // NOLINT(concurrency-mt-unsafe)
  SetVariable(variables::kInsecure, "1");
  // Each server would otherwise clear a huge page, which takes longer than much of its life.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  disk.set_delay([this] {
    const Process* process = kernel.process();
    if (process == nullptr) return;
    kernel.Sleep(kernel.Between({}, Seconds(0.004)));
    while (stuck_disks.contains(process->host) && !process->is_killed()) kernel.Sleep(Seconds(0.2));
    if (process->is_killed()) throw Error("its process was killed");
  });
}

World& World::Get() { return *current_world; }

void Break(BrokenRule rule) { broken_rule = rule; }

}  // namespace gradwell::sim

bool gradwell::IsBroken(BrokenRule rule) { return rule == sim::broken_rule; }
