#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/team.h"
#include "net/address.h"

namespace gradwell {

// The names in a list such as "gpu[01-03,7],login". Throws InvalidArgument.
std::vector<std::string> ExpandHostList(std::string_view list);

// The counts in a list such as "6,1(x2)". Throws InvalidArgument.
std::vector<uint32_t> ExpandTaskCounts(std::string_view list);

// The step of which this process is one task.
struct SlurmStep {
  TeamOptions team;
  std::vector<std::string> nodes;
  uint32_t node = 0;  // This task's.
  uint32_t tasks_on_node = 1;
  uint32_t rank_on_node = 0;
  // For the embedded store: one that all tasks can work out, and that differs between steps.
  uint16_t port = 0;

  // Nothing unless srun started this process as one of several tasks.
  static std::optional<SlurmStep> Inherited();

  // Of the step's `total` servers. They are spread evenly over the nodes, wherever the tasks are,
  // and then over each node's tasks.
  uint32_t ServersOnNode(uint32_t total) const;
  uint32_t ServersOfTask(uint32_t total) const;

  // Where the tasks find the embedded store.
  Address StoreAddress() const;
  // This node's address as the others reach it, since its own name may resolve to loopback. Nothing
  // if there is no other.
  std::optional<std::string> OutwardHost() const;
};

}  // namespace gradwell
