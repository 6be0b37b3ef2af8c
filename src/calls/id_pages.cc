#include "calls/id_pages.h"

#include <algorithm>

#include "calls/call.h"

namespace gradwell {

void VisitIds(const OpenParameter& table,
              const std::function<void(std::span<const uint64_t>)>& visit) {
  Cluster& cluster = table.connection().cluster();
  std::shared_ptr<const Routing> routing = cluster.routing();
  std::vector<wire::IdPage> pages(routing->shard_count());
  for (uint32_t page = 0, page_count = 1; page < page_count;) {
    Call call(table.connection());
    for (uint32_t shard = 0; shard < pages.size(); ++shard) {
      call.plan().Add(ShardId{shard}, {.action = wire::LIST_IDS,
                                       .target = table.target(),
                                       .block = page,
                                       .answer = BytesOf(pages[shard])});
    }
    call.Run();
    ++page;
    // Another copy of a shard has its ids on other pages.
    if (cluster.routing() != routing) {
      routing = cluster.routing();
      page = 0;
      continue;
    }
    for (const wire::IdPage& answer : pages) {
      visit(std::span(answer.ids).first(std::min<size_t>(answer.size, answer.ids.size())));
      page_count = std::max(page_count, static_cast<uint32_t>(answer.page_count));
    }
  }
}

}  // namespace gradwell
