#include "shard/rounds.h"

#include <algorithm>

#include "base/fail.h"
#include "base/mix.h"
#include "base/wording.h"
#include "wire/parts.h"

namespace gradwell {

// All of a vector's capacity counts against the limit, so these grow by only a quarter.
void Rounds::Progress::MakeRoomFor(size_t input_bytes) {
  if (writes.size() == writes.capacity()) {
    const size_t more = writes.size() / 4 + 4;
    memory.Grow(more * sizeof(StagedWrite));
    writes.reserve(writes.size() + more);
  }
  const size_t needed = wire::Padded(inputs.size()) + input_bytes;
  if (needed <= inputs.capacity()) return;
  const size_t capacity = needed + inputs.size() / 4;
  memory.Grow(capacity - inputs.capacity());
  std::vector<std::byte> larger;
  larger.reserve(capacity);
  larger.assign(inputs.begin(), inputs.end());
  for (StagedWrite& write : writes)
    write.input = {larger.data() + (write.input.data() - inputs.data()), write.input.size()};
  inputs = std::move(larger);
}

void Rounds::Progress::Add(uint32_t slot, const wire::Part& part, Bytes input) {
  const size_t start = wire::Padded(inputs.size());
  writes.push_back({ParameterKey{part.parameter()}, part.action(), slot, part.block(), part.rows(),
                    Bytes(inputs.data() + start, input.size())});
  inputs.resize(start);
  inputs.insert(inputs.end(), input.begin(), input.end());
}

uint64_t Rounds::applied(DatasetId dataset) const {
  const auto found = datasets_.find(dataset);
  return found == datasets_.end() ? 0 : found->second.applied;
}

uint64_t Rounds::CountWhole(DatasetId dataset) const {
  const auto found = datasets_.find(dataset);
  if (found == datasets_.end()) return 0;
  const Progress& progress = found->second;
  return progress.applied + (progress.slots != 0 && progress.whole_slots == progress.slots ? 1 : 0);
}

uint64_t Rounds::Hash(const std::function<bool(DatasetId)>& counts) const {
  uint64_t sum = 0;
  for (const auto& [dataset, progress] : datasets_)
    sum += progress.applied != 0 && counts(dataset) ? Mix64(Number(dataset), progress.applied) : 0;
  return sum;
}

bool Rounds::IsBefore(const wire::Round& round) const {
  const auto found = datasets_.find(DatasetId{round.dataset()});
  if (found == datasets_.end()) return round.number() > 0;
  const Progress& progress = found->second;
  const bool is_going_on =
      !progress.parameters.empty() || !progress.writes.empty() || progress.slots != 0;
  return round.number() > progress.applied || (round.ends() && is_going_on);
}

void Rounds::Open(const wire::Round& round, HeldParameters& parameters) {
  if (!IsBefore(round)) return;
  const auto found = datasets_.find(DatasetId{round.dataset()});
  if (found == datasets_.end()) Fail("round {} has begun, but it holds none", round.number());
  Progress& progress = found->second;
  if (round.number() != progress.applied) {
    if (round.number() != CountWhole(found->first)) {
      Fail("round {} has begun, but it holds only {} batches of round {}", round.number(),
           progress.whole_slots, progress.applied);
    }
    std::vector<StagedWrite>& writes = progress.writes;
    std::sort(writes.begin(), writes.end(),
              [](const StagedWrite& a, const StagedWrite& b) { return a.parameter < b.parameter; });
    for (auto first = writes.begin(), end = first; first != writes.end(); first = end) {
      while (end != writes.end() && end->parameter == first->parameter) ++end;
      ApplyRound({first, end}, progress.applied, progress.slots, parameters.at(first->parameter));
    }
    writes.clear();
    progress.inputs.clear();
    progress.slots = progress.whole_slots = 0;
    ++progress.applied;
  }
  if (!round.ends()) return;
  for (const StagedWrite& write : progress.writes) {
    if (TableRows* const table = parameters.at(write.parameter).table())
      table->EraseUnwritten(As<uint64_t>(write.input).first(write.rows));
  }
  progress = {MemoryPool::Reservation(*pool_), progress.applied};
}

void Rounds::Want(const wire::Round& round, const HeldParameters& parameters, Fetch& fetch) const {
  const auto found = datasets_.find(DatasetId{round.dataset()});
  if (found == datasets_.end() || !IsBefore(round)) return;
  for (const StagedWrite& write : found->second.writes) {
    if (const TableRows* const table = parameters.at(write.parameter).table())
      table->Want(As<uint64_t>(write.input).first(write.rows), fetch);
  }
}

void Rounds::Forget(ParameterKey parameter) {
  for (auto& [dataset, progress] : datasets_) {
    progress.parameters.erase(parameter);
    std::erase_if(progress.writes, [&](const auto& write) { return write.parameter == parameter; });
  }
}

Rounds::Progress& Rounds::ProgressFor(const wire::TaskStream& batch) {
  const DatasetId dataset{batch.dataset()};
  const wire::TaskStream::Place& place = batch.staged();
  if (place.round() != applied(dataset))
    Fail("a batch of round {} came in round {}", place.round(), applied(dataset));
  if (place.slot() >= place.slots()) Fail("a batch is not one of its round's");
  return ProgressOf(dataset);
}

Rounds::Progress& Rounds::ProgressOf(DatasetId dataset) {
  auto found = datasets_.find(dataset);
  if (found == datasets_.end())
    found = datasets_.emplace(dataset, Progress{MemoryPool::Reservation(*pool_)}).first;
  return found->second;
}

size_t Rounds::memory_bytes() const {
  size_t bytes = 0;
  for (const auto& [dataset, progress] : datasets_) bytes += progress.memory.bytes();
  return bytes;
}

void Rounds::Stage(const wire::TaskStream& batch, const wire::Part& part, Bytes input,
                   HeldParameter& parameter) {
  const ParameterKey key{part.parameter()};
  // Another of its name could take its place before the round ends.
  if (!parameter.sealed()) Fail("it is still being initialised, so no round can train it yet");
  parameter.CheckWrite(part, input);
  if (part.action() == wire::PUSH) CheckIsFree(key, DatasetId{batch.dataset()});
  size_t bytes = input.size();
  for (const auto& [dataset, progress] : datasets_)
    bytes += progress.inputs.size() + progress.writes.size() * sizeof(StagedWrite);
  if (bytes > max_staged_bytes_) {
    Fail<ResourceExhausted>(
        "a shard stages at most {} bytes of a round (use a smaller round_size, or more shards)",
        max_staged_bytes_);
  }
  Progress& progress = ProgressFor(batch);
  try {
    progress.MakeRoomFor(input.size());
  } catch (const ResourceExhausted&) {
    Fail<ResourceExhausted>(
        "the gradients of a round do not fit beside the parameters in the memory limit of {} "
        "(use a smaller round_size, or add servers or memory)",
        SizeText(static_cast<double>(pool_->limit_bytes())));
  }
  parameter.MakeRoom(part, input);
  if (part.action() == wire::PUSH) progress.parameters.insert(key);
  progress.Add(batch.staged().slot(), part, input);
}

void Rounds::NoteWhole(const wire::TaskStream& batch) {
  Progress& progress = ProgressFor(batch);
  progress.slots = batch.staged().slots();
  ++progress.whole_slots;
}

bool Rounds::HasStaged(ParameterKey parameter) const {
  const auto is_to_it = [&](const StagedWrite& write) { return write.parameter == parameter; };
  return std::any_of(datasets_.begin(), datasets_.end(), [&](const auto& each) {
    return std::any_of(each.second.writes.begin(), each.second.writes.end(), is_to_it);
  });
}

void Rounds::CheckIsFree(ParameterKey parameter, std::optional<DatasetId> but) const {
  for (const auto& [dataset, progress] : datasets_) {
    if (dataset == but || !progress.parameters.contains(parameter)) continue;
    throw wire::Refused(
        wire::Refusal::IN_ROUNDS,
        "a dataset with consistency sync is training it, so it takes no plain push, and no batch "
        "of another dataset (push with that dataset's batches, or stop it first)");
  }
}

void Rounds::Save(wire::ShardHead& head) const {
  for (const auto& [dataset, progress] : datasets_) {
    // A refused part leaves such an entry on the head alone.
    if (progress.applied == 0 && progress.slots == 0 && progress.writes.empty()) continue;
    wire::ShardHead::Rounds& out = *head.add_rounds();
    out.set_dataset(Number(dataset));
    out.set_applied(progress.applied);
    for (const ParameterKey key : progress.parameters) out.add_parameters(Number(key));
    out.set_slots(progress.slots);
    out.set_whole_slots(progress.whole_slots);
    for (const StagedWrite& write : progress.writes) {
      wire::ShardHead::Staged& staged = *out.add_staged();
      staged.set_slot(write.slot);
      *staged.mutable_part() = write.ToPart();
      staged.set_input(std::string(AsText(write.input)));
    }
  }
}

void Rounds::Load(const wire::ShardHead& head, const HeldParameters& parameters) {
  datasets_.clear();
  for (const wire::ShardHead::Rounds& in : head.rounds()) {
    Progress& progress = ProgressOf(DatasetId{in.dataset()});
    progress.applied = in.applied();
    progress.slots = in.slots();
    progress.whole_slots = in.whole_slots();
    for (const uint64_t key : in.parameters()) progress.parameters.insert(ParameterKey{key});
    for (const wire::ShardHead::Staged& staged : in.staged()) {
      const auto found = parameters.find(ParameterKey{staged.part().parameter()});
      if (found == parameters.end() || !found->second.sealed())
        Fail("a snapshot has staged a write to a parameter that it lacks");
      found->second.CheckWrite(staged.part(), AsBytes(staged.input()));
      progress.MakeRoomFor(staged.input().size());
      progress.Add(staged.slot(), staged.part(), AsBytes(staged.input()));
    }
  }
}

}  // namespace gradwell
