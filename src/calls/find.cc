#include "calls/find.h"

#include "base/fail.h"
#include "param/sharding.h"

namespace gradwell {
namespace {

std::shared_ptr<KnownParameter> FindByKey(Call& call, ParameterKey key) {
  call.plan().Add(kCatalogueShard, {wire::DESCRIBE, {.key = key}});
  call.Run();
  if (!call.description()) return nullptr;
  auto found = std::make_shared<KnownParameter>(wire::Decode(call.description()->spec()),
                                                Term{call.description()->term()}, /*sealed=*/true);
  AddAtOtherHolders(call.plan(), {wire::SEAL, {&found->spec, key, found->creator}});
  // After a rewind to before its commit, a seal would keep it from ever being created again.
  return call.RunFollowUp() ? found : FindByKey(call, key);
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
  wire::IdPage page{};
  uint64_t first = 0;
  do {
    call.plan().Add(kCatalogueShard, {.action = wire::LIST_PARAMETERS,
                                      .target = {.key = ParameterKey{first}},
                                      .answer = BytesOf(page)});
    call.Run();
    for (const uint64_t key :
         std::span(page.ids).first(std::min<size_t>(page.size, page.ids.size()))) {
      if (const std::shared_ptr<KnownParameter> found = FindByKey(call, ParameterKey{key}))
        all[found->spec.name] = found;
      first = key + 1;
      call.waiter().Renew();
    }
  } while (page.page_count > 1);
  return all;
}

bool IsInitialized(Call& call, std::string_view group) {
  uint64_t committed = 0;
  call.plan().Add(kCatalogueShard, {.action = wire::HAS_COMMITTED,
                                    .target = {.key = KeyOf(group)},
                                    .answer = BytesOf(committed)});
  call.Run();
  return committed != 0;
}

void AddAtOtherHolders(Plan& plan, const PlannedPart& part) {
  for (const ShardId shard : HoldersOf(*part.target.spec, plan.shard_count())) {
    if (shard != kCatalogueShard) plan.Add(shard, part);
  }
}

}  // namespace gradwell
