#include "launch/supervisor.h"

#include <algorithm>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/log.h"

namespace gradwell {

// The last started go first, so that trainers do not see their servers die.
Supervisor::~Supervisor() {
  while (!slots_.empty()) slots_.pop_back();
}

pid_t Supervisor::Start(Program program, OnExit on_exit) {
  if (!on_exit) {
    on_exit = [is_daemon = program.is_daemon](const Exit& exit) -> std::optional<Seconds> {
      if (is_daemon || !exit.ok()) throw Error(exit.Describe());
      return std::nullopt;
    };
  }
  std::list<Slot> added(1);
  Slot& slot = added.front();
  slot.program = std::move(program);
  slot.on_exit = std::move(on_exit);
  const pid_t pid = slot.child.emplace(slot.program).pid();
  slots_.splice(slots_.end(), added);
  return pid;
}

void Supervisor::StartSoon(Program program, OnExit on_exit) {
  Slot& slot = slots_.emplace_back();
  slot.program = std::move(program);
  slot.on_exit = std::move(on_exit);
}

void Supervisor::StartIfDue(Slot& slot) {
  constexpr Seconds kRetryDelay{2};
  if (Clock::now() < slot.restart_at) return;
  try {
    slot.child.emplace(slot.program);
  } catch (const Error& error) {
    Log(LogLevel::kWarning, "{}: {}; trying again in {:g} s", slot.program.name, error.what(),
        kRetryDelay.count());
    slot.restart_at = After(Clock::now(), kRetryDelay);
  }
}

// Never for long: a restart may be due, or a dead child's own child may be holding its pipes open.
void Supervisor::Wait(std::list<Slot>& slots, Seconds longest) {
  std::vector<pollfd> outputs;
  for (Slot& slot : slots) {
    if (slot.child) slot.child->AddOutputs(outputs);
  }
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::min(longest, Seconds(0.05)));
  poll(outputs.data(), outputs.size(), static_cast<int>(wait.count()));
}

void Supervisor::Poll(Seconds longest) {
  ThrowIfInterrupted();
  Wait(slots_, longest);
  for (auto next = slots_.begin(); next != slots_.end();) {
    const auto slot = next++;
    if (!slot->child) {
      StartIfDue(*slot);
      continue;
    }
    if (slot->kill_at && Clock::now() >= *slot->kill_at) slot->child->Kill();
    const std::optional<Exit> exit = slot->child->Attend();
    if (!exit && !slot->child->is_unkillable()) continue;
    slot->child.reset();
    std::list<Slot> ended;
    ended.splice(ended.end(), slots_, slot);
    ThrowIfInterrupted();  // A signal that was sent to all processes is no failure of this one.
    if (slot->kill_at) continue;
    if (const std::optional<Seconds> delay = slot->on_exit(*exit)) {
      slot->restart_at = After(Clock::now(), *delay);
      slots_.splice(next, ended);
    }
  }
}

bool Supervisor::busy() const {
  return std::any_of(slots_.begin(), slots_.end(),
                     [](const Slot& slot) { return !slot.program.is_daemon; });
}

std::vector<pid_t> Supervisor::PidsOf(std::string_view name) const {
  std::vector<pid_t> pids;
  for (const Slot& slot : slots_) {
    if (slot.program.name.starts_with(name)) pids.push_back(slot.child ? slot.child->pid() : 0);
  }
  return pids;
}

bool Supervisor::Terminate(std::string_view name, Seconds grace) {
  const auto slot = std::find_if(slots_.begin(), slots_.end(),
                                 [&](const Slot& each) { return each.program.name == name; });
  if (slot == slots_.end()) return false;
  if (!slot->child) {
    slots_.erase(slot);
    return false;
  }
  if (!slot->kill_at) slot->child->AskToStop();
  slot->kill_at =
      std::min(slot->kill_at.value_or(Clock::time_point::max()), After(Clock::now(), grace));
  return true;
}

void Supervisor::Stop(Kind kind, Seconds grace) {
  std::list<Slot> stopping;
  for (auto next = slots_.begin(); next != slots_.end();) {
    const auto slot = next++;
    if (slot->program.is_daemon != (kind == Kind::kDaemons)) continue;
    stopping.splice(stopping.end(), slots_, slot);
    // Whatever took a trainer's reports may be gone by now.
    if (slot->program.on_line && !slot->program.on_error_line)
      slot->program.on_line = [](std::string_view /*line*/) {};
    if (slot->child && !slot->kill_at) slot->child->AskToStop();
  }
  for (const Clock::time_point start = Clock::now(); Since(start) < grace; Wait(stopping, grace)) {
    stopping.remove_if([](Slot& slot) { return !slot.child || slot.child->Attend(); });
    if (stopping.empty()) break;
  }
  // All before any is waited for.
  for (Slot& slot : stopping) {
    if (slot.child) slot.child->Kill();
  }
}

}  // namespace gradwell
