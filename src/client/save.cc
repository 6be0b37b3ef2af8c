// Client::Save().
#include <algorithm>
#include <deque>

#include "base/atomic_file.h"
#include "base/fail.h"
#include "calls/audit.h"
#include "calls/find.h"
#include "calls/id_pages.h"
#include "client/core.h"
#include "client/replay.h"
#include "membership/model_notes.h"
#include "modelfile/model_writer.h"
#include "modelfile/row_sorter.h"

namespace gradwell {
namespace {

constexpr size_t kPullBytes = 8 * kMiB;

// A call that never waits would not look.
void CheckInterrupt(const OpenParameter& parameter) {
  parameter.connection().options().check_interrupt();
}

void StreamBlocks(const OpenParameter& tensor, const ModelPart::Sink& sink) {
  const BlockLayout layout(tensor.spec(), tensor.connection().cluster().routing()->shard_count());
  Buffer buffer;
  for (uint32_t block = 0; block < layout.block_count(); CheckInterrupt(tensor)) {
    const MutableBytes room = buffer.Resize(std::min(kPullBytes, tensor.spec().bytes()));
    size_t used = 0;
    Call call(tensor.connection());
    for (; block < layout.block_count() && used + layout.SizeBytes(block) <= room.size();
         used += layout.SizeBytes(block++)) {
      call.plan().Add(layout.ShardOf(block),
                      {.action = wire::PULL,
                       .target = tensor.target(),
                       .block = block,
                       .answer = room.subspan(used, layout.SizeBytes(block))});
    }
    call.Run();
    sink(room.first(used));
  }
}

void StreamRows(const OpenParameter& table, RowSorter& sorted, const ModelPart::Sink& sink) {
  const size_t row_bytes = table.spec().bytes();
  Buffer buffer;
  sorted.VisitIds([&](std::span<const int64_t> ids, auto /*rows*/) {
    for (size_t count = 0; !ids.empty(); ids = ids.subspan(count)) {
      count = std::min(kPullBytes / (row_bytes + sizeof(int64_t)), ids.size());
      Call call(table.connection());
      call.plan().MarkAsScan();
      call.Read(table, ids.first(count), {DType::kFloat32, buffer.Resize(count * row_bytes)});
      call.Run();
      sink(buffer.bytes());
      CheckInterrupt(table);
    }
  });
}

class Saver {
 public:
  void Add(const std::shared_ptr<ClusterConnection>& connection,
           std::shared_ptr<KnownParameter> known) {
    const OpenParameter& parameter = parameters_.emplace_back(connection, std::move(known));
    parameter.PullExactly();
    if (!parameter.spec().is_table) {
      return parts_.push_back(
          {parameter.spec(), [&](const ModelPart::Sink& sink) { StreamBlocks(parameter, sink); }});
    }
    RowSorter& sorted = SortIds(parameter);
    parts_.push_back({parameter.spec(),
                      [&](const ModelPart::Sink& sink) { StreamRows(parameter, sorted, sink); },
                      sorted.CountRows(),
                      [&](const ModelPart::Sink& sink) {
                        sorted.VisitIds([&](auto ids, auto /*rows*/) { sink(std::as_bytes(ids)); });
                      }});
  }

  const std::vector<ModelPart>& parts() const { return parts_; }

 private:
  RowSorter& SortIds(const OpenParameter& table) {
    RowSorter& sorted = sorters_.emplace_back(0);
    VisitIds(table, [&](std::span<const uint64_t> ids) {
      held_bytes_ -= sorted.held_bytes();
      for (const uint64_t id : ids) sorted.Add(id, nullptr);
      held_bytes_ += sorted.held_bytes();
      if (held_bytes_ < RowSorter::kMemoryBytes) return;
      for (RowSorter& each : sorters_) each.Spill();
      held_bytes_ = 0;
      CheckInterrupt(table);
    });
    return sorted;
  }

  std::deque<OpenParameter> parameters_;
  std::deque<RowSorter> sorters_;
  size_t held_bytes_ = 0;
  std::vector<ModelPart> parts_;
};

}  // namespace

void Client::Save(const std::string& path) const {
  const std::shared_ptr<ClusterConnection> connection = ClientCore::ConnectionOf(*this);
  AtomicFile file(path);
  const Generation generation = AwaitGeneration(*connection);
  Call call(*connection);
  const ModelNotes notes = connection->has_store()
                               ? ReadModelNotes(connection->membership().store(), call.waiter())
                               : ModelNotes();
  Saver saver;
  for (const auto& [name, known] : ListParameters(call)) {
    if (!notes.omitted.contains(name)) saver.Add(connection, known);
  }
  const DoneKey saved = done_keys::Saved(WriteModel(saver.parts(), notes.metadata, file.draft()));
  call.waiter().Renew();
  NoteDone(call, WithKeysOfRun(*connection, call, saved));
  call.RunChore();
  if (AwaitGeneration(*connection) != generation) {
    Fail<DataLoss>("the cluster was rewound while {} was being saved, so that is left as it was",
                   path);
  }
  file.Commit();
}

}  // namespace gradwell
