#include "checkpoint/export.h"

#include <unordered_map>

#include "base/fail.h"
#include "checkpoint/shard_file.h"
#include "modelfile/model_writer.h"
#include "modelfile/row_sorter.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

// Gathers the weights from every shard, and leaves out the optimizer's state.
class Exporter {
 public:
  Exporter(FileSystem& files, const Checkpoint& checkpoint, const std::function<void()>& check_in)
      : files_(&files), checkpoint_(&checkpoint), check_in_(&check_in) {
    for (const auto& [name, entry] : ReadCatalogue(files, checkpoint)) {
      if (!checkpoint.model.omitted.contains(name))
        gathered_.emplace(KeyOf(name), Gathered{entry, RowSorter(entry.spec.elements())});
    }
    for (const std::vector<StoredFile>& shard : checkpoint.shards) Gather(shard);
  }

  void Write(FileSystem::Writer& model, Storage storage) {
    std::vector<ModelPart> parts;
    for (auto& each : gathered_) {
      Gathered& parameter = each.second;
      const auto values = [&](const ModelPart::Sink& sink) {
        parameter.entry.spec.is_table ? StreamRows(parameter, sink) : StreamBlocks(parameter, sink);
      };
      const auto ids = [&](const ModelPart::Sink& sink) {
        parameter.rows.VisitIds([&](auto sorted, auto /*rows*/) { sink(std::as_bytes(sorted)); });
      };
      parts.push_back({parameter.entry.spec, values, parameter.entry.rows, ids});
    }
    WriteModel(std::move(parts), checkpoint_->model.metadata, model, storage);
  }

 private:
  // For each id, the last of a shard's files that says that it went.
  using Evictions = std::unordered_map<uint64_t, const StoredFile*>;

  struct Gathered {
    CatalogueEntry entry;
    RowSorter rows;
    std::map<uint32_t, uint64_t> blocks;  // Where each is in `blocks_`.
  };

  BlockLayout LayoutOf(const Spec& spec) const {
    return {spec, static_cast<uint32_t>(checkpoint_->shards.size())};
  }

  void Gather(const std::vector<StoredFile>& shard) {
    // Files before a parameter's last fresh start hold an earlier one of its name.
    std::map<ParameterKey, const StoredFile*> starts;
    std::map<ParameterKey, Evictions> evictions;
    for (const StoredFile& file : shard) {
      ShardFileReader reader(*files_, file);
      const wire::ShardHead head = reader.ReadHead();
      bool may_evict = false;
      for (const wire::ShardHead::Parameter& parameter : head.parameters()) {
        if (!parameter.continued()) starts[KeyOf(parameter.spec().name())] = &file;
        may_evict |= parameter.continued() && wire::Decode(parameter.spec()).has_ages();
      }
      if (may_evict) NoteEvictions(reader, file, evictions);
    }
    for (const StoredFile& file : shard) {
      ShardFileReader reader(*files_, file);
      // Shards may have been frozen on either side of a change of settings.
      std::map<ParameterKey, Spec> specs;
      const wire::ShardHead head = reader.ReadHead();
      for (const wire::ShardHead::Parameter& parameter : head.parameters())
        specs[KeyOf(parameter.spec().name())] = wire::Decode(parameter.spec());
      for (; reader.NextValues(); (*check_in_)()) {
        const auto found = gathered_.find(ParameterKey{reader.chunk().parameter()});
        if (found == gathered_.end() || &file < starts[found->first]) continue;
        found->second.entry.spec.is_table
            ? TakeRows(reader, specs[found->first], file, evictions[found->first], found->second)
            : TakeBlock(reader, found->second);
      }
    }
  }

  void NoteEvictions(ShardFileReader& reader, const StoredFile& file,
                     std::map<ParameterKey, Evictions>& evictions) const {
    for (; reader.NextValues(); (*check_in_)()) {
      if (reader.chunk().kind() != wire::Chunk::EVICTED) continue;
      Evictions& own = evictions[ParameterKey{reader.chunk().parameter()}];
      for (const uint64_t id : RowChunk(reader.chunk(), reader.bytes(), 0).ids) own[id] = &file;
    }
  }

  void TakeRows(const ShardFileReader& reader, const Spec& spec, const StoredFile& file,
                const Evictions& evictions, Gathered& table) {
    if (reader.chunk().candidates() || reader.chunk().kind() == wire::Chunk::EVICTED) return;
    if (!spec.is_table || spec.shape != table.entry.spec.shape) FailAt(table, 0);
    const size_t record_size = spec.record_size();
    const RowChunk rows(reader.chunk(), reader.bytes(), record_size);
    const RowCodec codec = spec.codec();
    std::vector<float> weights(codec.dim());
    held_bytes_ -= table.rows.held_bytes();
    for (size_t i = 0; i < rows.ids.size(); ++i) {
      const auto evicted = evictions.find(rows.ids[i]);
      if (evicted != evictions.end() && evicted->second > &file) continue;
      codec.Decode(std::as_bytes(rows.records.subspan(i * record_size)).data(), weights);
      table.rows.Add(rows.ids[i], weights.data());
    }
    held_bytes_ += table.rows.held_bytes();
    if (held_bytes_ < RowSorter::kMemoryBytes) return;
    for (auto& [key, parameter] : gathered_) parameter.rows.Spill();
    held_bytes_ = 0;
  }

  void TakeBlock(const ShardFileReader& reader, Gathered& tensor) {
    const BlockLayout layout = LayoutOf(tensor.entry.spec);
    const uint32_t block = reader.chunk().block();
    if (block >= layout.block_count() || reader.bytes().size() < layout.SizeBytes(block))
      FailAt(tensor, block);
    tensor.blocks[block] = blocks_.Size();
    blocks_.Append(reader.bytes().first(layout.SizeBytes(block)));
  }

  void StreamRows(Gathered& table, const ModelPart::Sink& sink) const {
    table.rows.VisitRows([&](auto /*ids*/, std::span<const float> rows) {
      (*check_in_)();
      sink(std::as_bytes(rows));
    });
  }

  void StreamBlocks(const Gathered& tensor, const ModelPart::Sink& sink) const {
    const BlockLayout layout = LayoutOf(tensor.entry.spec);
    Buffer buffer;
    for (uint32_t block = 0; block < layout.block_count(); ++block) {
      (*check_in_)();
      if (!tensor.blocks.contains(block)) FailAt(tensor, block);
      const MutableBytes bytes = buffer.Resize(layout.SizeBytes(block));
      sink(bytes.first(blocks_.ReadAt(tensor.blocks.at(block), bytes)));
    }
  }

  [[noreturn]] void FailAt(const Gathered& tensor, uint32_t block) const {
    Fail<Damaged>("{} is damaged: block {} of {} is missing or does not fit", checkpoint_->path,
                  block, Quoted(tensor.entry.spec.name));
  }

  FileSystem* files_;
  const Checkpoint* checkpoint_;
  const std::function<void()>* check_in_;
  std::map<ParameterKey, Gathered> gathered_;
  size_t held_bytes_ = 0;
  File blocks_ = File::Temporary();
};

}  // namespace

std::map<std::string, CatalogueEntry> ReadCatalogue(FileSystem& files,
                                                    const Checkpoint& checkpoint) {
  std::map<std::string, CatalogueEntry> catalogue;
  for (const std::vector<StoredFile>& shard : checkpoint.shards) {
    const bool is_catalogue = &shard == &checkpoint.shards[Number(kCatalogueShard)];
    const wire::ShardHead head = ShardFileReader(files, shard.back()).ReadHead();
    for (const wire::ShardHead::Parameter& parameter : head.parameters()) {
      const std::string& name = parameter.spec().name();
      if (is_catalogue && parameter.sealed()) catalogue[name].spec = wire::Decode(parameter.spec());
      if (catalogue.contains(name)) catalogue[name].rows += parameter.rows();
    }
  }
  return catalogue;
}

void ExportModel(FileSystem& files, const Checkpoint& checkpoint, FileSystem::Writer& model,
                 const std::function<void()>& check_in, Storage storage) {
  Exporter(files, checkpoint, check_in).Write(model, storage);
}

}  // namespace gradwell
