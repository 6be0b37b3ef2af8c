#include "simulator/spill_disk.h"

#include "support/memory_disk.h"

namespace gradwell::sim {

std::shared_ptr<SpillFile> NewSpillFile(World& world, const Process& process,
                                        std::function<void()> end) {
  auto disk = std::make_unique<MemoryDisk>();
  disk->before_call = [&world, &process] {
    if (world.kernel.is_in_coroutine()) return;
    world.kernel.Sleep(world.kernel.Between({}, Seconds(world.Chance(200) ? 0.1 : 0.002)));
    while (world.stuck_disks.contains(process.host) && !process.is_killed())
      world.kernel.Sleep(Seconds(0.2));
  };
  disk->after_read = [&world, &process](MutableBytes bytes) {
    ++world.tally["(reads of rows on disk)"];
    if (world.bad_spill_disks.erase(process.host) == 0) return;
    if (world.Chance(2)) throw Error("input/output error");
    bytes[world.random.Below(bytes.size())] ^= std::byte{1};
  };
  const SpillOptions options = {.max_unwritten_bytes = world.Chance(2) ? 128 : 4 * kKiB,
                                .block_bytes = 64,
                                .min_record_bytes = 0};
  return std::make_shared<SpillFile>(std::move(disk), options,
                                     [end = std::move(end)](const std::string&) { end(); });
}

}  // namespace gradwell::sim
