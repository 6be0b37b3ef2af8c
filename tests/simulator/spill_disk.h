#pragma once

#include <functional>
#include <memory>

#include "simulator/world.h"
#include "spill/spill_file.h"

namespace gradwell::sim {

// For a server that is to keep next to no rows in memory. Its disk is slow, and has the world's
// faults. `end` kills its process.
std::shared_ptr<SpillFile> NewSpillFile(World& world, const Process& process,
                                        std::function<void()> end);

}  // namespace gradwell::sim
