#include "simulator/world.h"

namespace gradwell::sim {
namespace {

World* current_world = nullptr;

}  // namespace

World::World(uint64_t seed, Tally& counts) : tally(counts), random(seed) {
  current_world = this;
  disk.set_delay([this] {
    const Process* process = kernel.process();
    if (process == nullptr) return;
    kernel.Sleep(kernel.Between({}, Seconds(0.004)));
    while (stuck_disks.contains(process->host) && !process->is_killed()) kernel.Sleep(Seconds(0.2));
    if (process->is_killed()) throw Error("its process was killed");
  });
}

World& World::Get() { return *current_world; }

}  // namespace gradwell::sim
