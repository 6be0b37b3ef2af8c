#include "launch/slurm.h"

#include <fcntl.h>

#include <algorithm>

#include "base/environment.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/parse.h"
#include "net/socket.h"

namespace gradwell {
namespace {

constexpr size_t kMaxNodes = 1 << 16;
// Below the ports that Linux hands out by itself.
constexpr uint32_t kFirstPort = 20'000;
constexpr uint32_t kPorts = 12'000;

[[noreturn]] void FailAsMalformed(std::string_view list) {
  Fail("{} is not a list of up to {} hosts, such as node[01-04,09]", Quoted(list), kMaxNodes);
}

// Of "01-03,7", each as wide as the start of its range.
std::vector<std::string> NumbersOf(std::string_view ranges, std::string_view list) {
  std::vector<std::string> numbers;
  for (size_t start = 0; start <= ranges.size();) {
    const std::string_view range = ranges.substr(start, ranges.find(',', start) - start);
    const std::string_view first_text = range.substr(0, range.find('-'));
    const std::optional<uint32_t> first = ParseWhole<uint32_t>(first_text);
    const std::optional<uint32_t> last =
        first_text == range ? first : ParseWhole<uint32_t>(range.substr(first_text.size() + 1));
    if (!first || !last || *last < *first || numbers.size() + (*last - *first) >= kMaxNodes)
      FailAsMalformed(list);
    for (uint64_t number = *first; number <= *last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, first_text.size()));
    start += range.size() + 1;
  }
  return numbers;
}

// Each stem with each ending.
std::vector<std::string> Extended(const std::vector<std::string>& stems,
                                  const std::vector<std::string>& endings, std::string_view list) {
  if (stems.size() * endings.size() > kMaxNodes) FailAsMalformed(list);
  std::vector<std::string> names;
  for (const std::string& stem : stems) {
    for (const std::string& ending : endings) names.push_back(stem + ending);
  }
  return names;
}

uint32_t NumberIn(const char* variable) {
  const std::optional<uint32_t> number = ParseWhole<uint32_t>(Variable(variable));
  if (!number) Fail("Slurm's {} is not a number (--no-slurm takes no notice of Slurm)", variable);
  return *number;
}

// `srun --pty bash` gives the shell a terminal, and the shell gives each command a process group.
// The variable alone would not tell, since the tasks of an srun in that shell inherit it.
bool IsCommandOfInteractiveShell() {
  return !Variable("SLURM_PTY_PORT").empty() && getpgrp() != getsid(0) &&
         Descriptor(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

std::vector<std::string> ExpandHostList(std::string_view list) {
  std::vector<std::string> hosts;
  std::vector<std::string> stems = {""};
  for (size_t i = 0; i <= list.size(); ++i) {
    if (i == list.size() || list[i] == ',') {
      if (stems[0].empty() || hosts.size() + stems.size() > kMaxNodes) FailAsMalformed(list);
      hosts.insert(hosts.end(), stems.begin(), stems.end());
      stems = {""};
    } else if (list[i] == '[') {
      const size_t end = list.find(']', i);
      if (end == std::string_view::npos) FailAsMalformed(list);
      stems = Extended(stems, NumbersOf(list.substr(i + 1, end - i - 1), list), list);
      i = end;
    } else {
      stems = Extended(stems, {std::string(1, list[i])}, list);
    }
  }
  return hosts;
}

std::vector<uint32_t> ExpandTaskCounts(std::string_view list) {
  std::vector<uint32_t> counts;
  for (size_t start = 0; start <= list.size();) {
    const std::string_view item = list.substr(start, list.find(',', start) - start);
    const size_t mark = item.ends_with(')') ? item.find("(x") : std::string_view::npos;
    const std::optional<uint32_t> count = ParseWhole<uint32_t>(item.substr(0, mark));
    const std::optional<uint32_t> nodes =
        mark == std::string_view::npos
            ? 1
            : ParseWhole<uint32_t>(item.substr(mark + 2, item.size() - mark - 3));
    if (!count || !nodes || counts.size() + *nodes > kMaxNodes) {
      Fail(
          "{} is not a list of each node's tasks, such as 6,1(x2) (--no-slurm takes no notice of "
          "Slurm)",
          Quoted(list));
    }
    counts.insert(counts.end(), *nodes, *count);
    start += item.size() + 1;
  }
  return counts;
}

std::optional<SlurmStep> SlurmStep::Inherited() {
  // What a launcher or an agent starts inherits Slurm's variables, but is no task.
  if (Variable("SLURM_STEP_NUM_TASKS").empty() || !Variable(kLaunchVariable).empty())
    return std::nullopt;
  SlurmStep step;
  step.team.size = NumberIn("SLURM_STEP_NUM_TASKS");
  if (step.team.size <= 1) return std::nullopt;
  if (IsCommandOfInteractiveShell()) {
    Log(LogLevel::kInfo,
        "running on this node alone, since the other tasks of `srun --pty` do not get this shell's "
        "commands");
    return std::nullopt;
  }
  const uint64_t job = NumberIn("SLURM_JOB_ID");
  const uint64_t index = NumberIn("SLURM_STEP_ID");
  step.team.id = fmt::format("slurm-{}.{}.{}", job, index, Variable("SLURM_RESTART_COUNT"));
  step.team.rank = NumberIn("SLURM_PROCID");
  step.nodes = ExpandHostList(Variable("SLURM_STEP_NODELIST"));
  step.node = NumberIn("SLURM_NODEID");
  const bool is_one_node = step.nodes.size() == 1;
  const std::vector<uint32_t> tasks = is_one_node
                                          ? std::vector{step.team.size}
                                          : ExpandTaskCounts(Variable("SLURM_STEP_TASKS_PER_NODE"));
  step.rank_on_node = is_one_node ? step.team.rank : NumberIn("SLURM_LOCALID");
  if (step.team.rank >= step.team.size || tasks.size() != step.nodes.size() ||
      step.node >= tasks.size() || step.rank_on_node >= tasks[step.node])
    Fail("Slurm's variables contradict each other (--no-slurm takes no notice of Slurm)");
  step.tasks_on_node = tasks[step.node];
  step.port = static_cast<uint16_t>(kFirstPort + (job + 1009 * index) % kPorts);
  return step;
}

uint32_t SlurmStep::ServersOnNode(uint32_t total) const {
  return TeamOptions{.rank = node, .size = static_cast<uint32_t>(nodes.size())}.ShareOf(total);
}

uint32_t SlurmStep::ServersOfTask(uint32_t total) const {
  return TeamOptions{.rank = rank_on_node, .size = tasks_on_node}.ShareOf(ServersOnNode(total));
}

Address SlurmStep::StoreAddress() const {
  return {nodes.size() > 1 ? nodes[0] : "127.0.0.1", port};
}

std::optional<std::string> SlurmStep::OutwardHost() const {
  if (nodes.size() == 1) return std::nullopt;
  const std::string& other = nodes[node == 0 ? 1 : 0];
  std::optional<std::string> host = LocalHostToward({other, port});
  if (!host) Fail("there is no route to Slurm's node {} (give --cluster, or --listen)", other);
  return host;
}

}  // namespace gradwell
