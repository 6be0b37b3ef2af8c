#include "calls/find.h"

#include <algorithm>

#include "base/fail.h"
#include "param/sharding.h"
#include "records/done_keys.h"

namespace gradwell {
namespace {

// Serving replicas hear of a new parameter one by one, so this waits until every part has it.
std::shared_ptr<KnownParameter> FindServed(Call& call, ParameterKey key) {
  for (;; call.waiter().BackOff([] { return "every part to have the parameter"; })) {
    const Descriptions described = Describe(call, {&key, 1});
    if (!described.contains(key)) return nullptr;
    for (uint32_t part = 1; part < call.plan().shard_count(); ++part)
      call.plan().Add(ShardId{part}, {wire::DESCRIBE, {.key = key}});
    try {
      call.Run();
    } catch (const InvalidArgument&) {
      continue;
    }
    return std::make_shared<KnownParameter>(wire::Decode(described.at(key).spec()),
                                            Term{described.at(key).term()}, /*sealed=*/true);
  }
}

std::shared_ptr<KnownParameter> FindByKey(Call& call, ParameterKey key) {
  if (call.is_read_only()) return FindServed(call, key);
  const Descriptions described = Describe(call, {&key, 1});
  if (!described.contains(key)) return nullptr;
  const wire::Description& description = described.at(key);
  auto found = std::make_shared<KnownParameter>(wire::Decode(description.spec()),
                                                Term{description.term()}, /*sealed=*/true);
  found->has_changed_settings = description.opened().version() != 0;
  AddAtOtherHolders(call.plan(), {wire::SEAL, {&found->spec, key, found->creator}});
  try {
    // After a rewind to before its commit, a seal would keep it from ever being created again.
    if (call.RunFollowUp()) return found;
  } catch (const InvalidArgument&) {
    if (!IsDone(call, done_keys::Dropped(found->spec.name, found->creator))) throw;
  }
  return FindByKey(call, key);
}

}  // namespace

std::shared_ptr<KnownParameter> FindParameter(Call& call, std::string_view name) {
  std::shared_ptr<KnownParameter> found = FindByKey(call, KeyOf(name));
  if (found && found->spec.name != name) {
    Fail("the names {} and {} have the same hash: rename one", Quoted(name),
         Quoted(found->spec.name));
  }
  return found;
}

std::map<std::string, std::shared_ptr<KnownParameter>> ListParameters(Call& call) {
  std::map<std::string, std::shared_ptr<KnownParameter>> all;
  for (const ParameterKey key : ListKeys(call)) {
    if (const std::shared_ptr<KnownParameter> found = FindByKey(call, key))
      all[found->spec.name] = found;
    call.waiter().Renew();
  }
  return all;
}

std::vector<ParameterKey> ListKeys(Call& call) {
  std::vector<ParameterKey> keys;
  wire::IdPage page{};
  do {
    const ParameterKey first{keys.empty() ? 0 : Number(keys.back()) + 1};
    call.plan().Add(
        kCatalogueShard,
        {.action = wire::LIST_PARAMETERS, .target = {.key = first}, .answer = BytesOf(page)});
    call.Run();
    for (const uint64_t key :
         std::span(page.ids).first(std::min<size_t>(page.size, page.ids.size())))
      keys.push_back(ParameterKey{key});
  } while (page.page_count > 1);
  return keys;
}

Descriptions Describe(Call& call, std::span<const ParameterKey> keys) {
  for (const ParameterKey key : keys)
    call.plan().Add(kCatalogueShard, {wire::DESCRIBE, {.key = key}});
  call.Run();
  return call.descriptions();
}

std::vector<bool> AreDone(Call& call, std::span<const DoneKey> keys) {
  std::vector<uint64_t> answers(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    call.plan().Add(kCatalogueShard, {.action = wire::IS_DONE,
                                      .target = {.key = ParameterKey{Number(keys[i])}},
                                      .answer = BytesOf(answers[i])});
  }
  call.Run();
  return {answers.begin(), answers.end()};
}

void NoteDone(Call& call, std::span<const DoneKey> keys) {
  call.plan().Add(kCatalogueShard,
                  {.action = wire::NOTE_DONE, .details = &DetailsWith(call, keys)});
}

wire::Details& DetailsWith(Call& call, std::span<const DoneKey> keys) {
  wire::Details& details = call.NewDetails();
  for (const DoneKey key : keys) details.add_done_keys(Number(key));
  return details;
}

std::optional<std::string> GetResult(Call& call, DoneKey key, uint32_t piece) {
  for (size_t room = kKiB;;) {
    std::vector<uint64_t> answer(1 + DivideUp(room, sizeof(uint64_t)));
    const MutableBytes bytes = std::as_writable_bytes(std::span(answer));
    call.plan().Add(kCatalogueShard, {.action = wire::GET_RESULT,
                                      .target = {.key = ParameterKey{Number(key)}},
                                      .block = piece,
                                      .answer = bytes});
    call.Run();
    if (answer[0] == 0) return std::nullopt;
    const size_t size = std::min<size_t>(answer[0] - 1, wire::MaxResultBytes(piece));
    if (size <= room) return std::string(AsText(bytes.subspan(sizeof(uint64_t), size)));
    room = size;
  }
}

void PutResult(Call& call, DoneKey key, uint32_t piece, std::string_view result,
               std::span<const DoneKey> also_done) {
  if (result.size() > wire::MaxResultBytes(piece)) {
    Fail("the value takes {} bytes, and the limit is {} (keep larger ones in a tensor or a file)",
         result.size(), wire::MaxResultBytes(piece));
  }
  call.plan().Add(kCatalogueShard, {.action = wire::PUT_RESULT,
                                    .target = {.key = ParameterKey{Number(key)}},
                                    .block = piece,
                                    .values = AsBytes(result),
                                    .details = &DetailsWith(call, also_done)});
}

uint64_t CountModelSteps(Call& call) {
  std::vector<Spec> specs;
  for (const auto& [key, description] : Describe(call, ListKeys(call)))
    specs.push_back(wire::Decode(description.spec()));
  std::vector<uint64_t> steps(specs.size() + 1);
  for (size_t i = 0; i < specs.size(); ++i) {
    call.plan().Add(ShardWithSteps(specs[i], call.plan().shard_count()),
                    {.action = wire::COUNT_STEPS,
                     .target = {&specs[i], KeyOf(specs[i].name)},
                     .answer = BytesOf(steps[i])});
  }
  call.Run();
  return std::ranges::max(steps);
}

uint64_t CountSteps(Call& call, const OpenParameter& parameter) {
  return call.AskShard(ShardWithSteps(parameter.spec(), call.plan().shard_count()),
                       wire::COUNT_STEPS, parameter.target());
}

ShardId ShardWithSteps(const Spec& spec, uint32_t shard_count) {
  if (spec.is_table || spec.elements() == 0) return kCatalogueShard;
  return BlockLayout(spec, shard_count).ShardOf(0);
}

void AddAtOtherHolders(Plan& plan, const PlannedPart& part) {
  for (const ShardId shard : HoldersOf(*part.target.spec, plan.shard_count())) {
    if (shard != kCatalogueShard) plan.Add(shard, part);
  }
}

}  // namespace gradwell
