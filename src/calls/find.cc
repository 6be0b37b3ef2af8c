#include "calls/find.h"

#include "base/fail.h"
#include "param/sharding.h"
#include "records/done_keys.h"

namespace gradwell {
namespace {

std::shared_ptr<KnownParameter> FindByKey(Call& call, ParameterKey key) {
  const Descriptions described = Describe(call, {&key, 1});
  if (!described.contains(key)) return nullptr;
  const wire::Description& description = described.at(key);
  auto found = std::make_shared<KnownParameter>(wire::Decode(description.spec()),
                                                Term{description.term()}, /*sealed=*/true);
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
