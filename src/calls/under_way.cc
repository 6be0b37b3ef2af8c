#include "calls/under_way.h"

#include <algorithm>

#include "membership/extensions.h"

namespace gradwell {

bool IsDatasetUnderWay(ClusterConnection& connection, Call& call) {
  if (!connection.has_store()) return false;
  std::vector<Extension> extensions =
      ReadExtensions(connection.membership().store(), call.waiter());
  for (; !extensions.empty(); extensions.pop_back()) {
    const Extension& each = extensions.back();
    if (each.queue.ended()) return !each.queue.IsOver();
    const ParameterKey id{Number(each.queue.id)};
    if (each.queue.floor > 0 ||
        std::ranges::max(call.AskEveryShard(wire::COUNT_DATASET_STEPS, id)) > 0)
      return true;
  }
  return false;
}

}  // namespace gradwell
