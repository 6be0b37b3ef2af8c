// Datasets and their batches.
#include "base/fail.h"
#include "datasets/dataset_reader.h"
#include "python/bindings.h"

namespace gradwell::python {

void SharedDataset::Use(const std::function<void(Dataset&)>& use) {
  DatasetReader::Of(dataset_)->connection().CheckProcess();
  if (user_ == std::this_thread::get_id()) Fail("a dataset cannot be used inside a call on itself");
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_for(Waiter::kCheckInterval)) CheckSignals();
  user_ = std::this_thread::get_id();
  try {
    use(dataset_);
  } catch (...) {
    user_ = std::thread::id();
    throw;
  }
  user_ = std::thread::id();
}

// A loop that waits for a stream's next batch may do so for ever, in another thread or below a
// signal handler.
void SharedDataset::Stop() {
  if (dataset_.is_stream() && user_ != std::thread::id())
    return DatasetReader::Of(dataset_)->Twin()->Stop();
  Use([](Dataset& data) { data.Stop(); });
}

namespace {

const OpenedDataset& OpenedOf(const DatasetHandle& handle) {
  return DatasetReader::Of((*handle)->dataset())->dataset();
}

ManifestHandle ManifestOf(const DatasetHandle& handle, size_t part) {
  const std::shared_ptr<const StoredDataset>& stored = OpenedOf(handle).parts.at(part);
  return {{stored, &stored->manifest}};
}

std::vector<uint64_t> SerialsOfParts(const DatasetHandle& handle) {
  std::vector<uint64_t> serials;
  for (const auto& part : OpenedOf(handle).parts) serials.push_back(part->record.serial);
  return serials;
}

void Stop(const DatasetHandle& handle) {
  WithoutGil([&] { (*handle)->Stop(); });
}

bool HasPass(const DatasetHandle& handle, uint32_t pass) {
  bool result = false;
  WithoutGil([&] { (*handle)->Use([&](Dataset& data) { result = data.HasPass(pass); }); });
  return result;
}

// Returns whether the end has come too, since another thread may call next, and whether a stream
// is idle.
std::tuple<std::optional<BatchHandle>, bool, bool> Next(const DatasetHandle& handle,
                                                        std::optional<uint32_t> pass,
                                                        size_t read_ahead) {
  std::optional<Batch> batch;
  bool ended = false;
  bool is_idle = false;
  WithoutGil([&] {
    (*handle)->Use([&](Dataset& data) {
      batch = DatasetReader::Of(data)->NextOrIdle(pass, read_ahead);
      is_idle = DatasetReader::Of(data)->is_idle();
      ended = data.ended();
    });
  });
  if (!batch) return {std::nullopt, ended, is_idle};
  return {BatchHandle{*batch, nb::find(handle)}, ended, false};
}

std::vector<nb::bytes> RecordsOf(const BatchHandle& handle) {
  std::vector<nb::bytes> records;
  for (const std::string_view text : handle.batch.records()) records.push_back(BytesFrom(text));
  return records;
}

nb::bytes SegmentOf(const BatchHandle& handle) {
  return BytesFrom(DatasetReader::DataOf(handle.batch).dataset->encoded);
}

NumpyArray IndicesOf(const BatchHandle& handle) {
  return ArrayOf(
      std::vector<int64_t>(handle.batch.indices().begin(), handle.batch.indices().end()));
}

void AnnounceRounds(const DatasetHandle& handle) {
  WithoutGil(
      [&] { (*handle)->Use([](Dataset& data) { DatasetReader::Of(data)->AnnounceRounds(); }); });
}

void CheckRoom(const DatasetHandle& handle, size_t read_ahead) {
  WithoutGil([&] {
    (*handle)->Use([&](Dataset& data) { DatasetReader::Of(data)->CheckRoom(read_ahead); });
  });
}

bool Check(const BatchHandle& handle,
           const std::function<bool(const DatasetReader&, const BatchData&)>& check) {
  bool result = false;
  WithoutGil([&, &shared = handle.shared()] {
    shared.Use([&](Dataset& data) {
      result = check(*DatasetReader::Of(data), DatasetReader::DataOf(handle.batch));
    });
  });
  return result;
}

bool IsVoid(const BatchHandle& handle) {
  return Check(handle,
               [](const DatasetReader&, const BatchData& batch) { return batch.grant->is_void(); });
}

bool IsOldest(const BatchHandle& handle) { return Check(handle, &DatasetReader::IsOldest); }

bool IsOpen(const BatchHandle& handle) { return Check(handle, &DatasetReader::IsOpen); }

void Skip(const BatchHandle& handle) {
  WithoutGil(
      [&, &shared = handle.shared()] { shared.Use([&](Dataset&) { handle.batch.Skip(); }); });
}

}  // namespace

void BindDatasets(nb::module_& module) {
  using OfBatch = const BatchHandle&;
  nb::class_<BatchHandle>(module, "Batch")
      .def_prop_ro("pass_index", [](OfBatch self) { return self.batch.pass_index(); })
      .def_prop_ro("round", [](OfBatch self) { return self.batch.round(); })
      .def_prop_ro("seed", [](OfBatch self) { return self.batch.seed(); })
      .def("is_void", IsVoid)
      .def("is_oldest", IsOldest)
      .def("is_open", IsOpen)
      .def_prop_ro("range", [](OfBatch self) { return self.batch.range(); })
      .def_prop_ro(
          "part",
          [](OfBatch self) { return DatasetReader::DataOf(self.batch).dataset->record.serial; })
      .def("segment", SegmentOf)
      .def("indices", IndicesOf)
      .def("records", RecordsOf)
      .def("files", [](OfBatch self) { return DatasetReader::DataOf(self.batch).files; })
      .def("lines", [](OfBatch self) { return DatasetReader::DataOf(self.batch).lines; })
      .def("skip", Skip);

  using Self = const DatasetHandle&;
  nb::class_<DatasetHandle>(module, "Dataset")
      .def_prop_ro("rows", [](Self self) { return (*self)->dataset().rows(); })
      .def_prop_ro("passes", [](Self self) { return (*self)->dataset().passes(); })
      .def_prop_ro("tasks", [](Self self) { return (*self)->dataset().tasks(); })
      .def_prop_ro("batches", [](Self self) { return (*self)->dataset().batches(); })
      .def_prop_ro("steps", [](Self self) { return (*self)->dataset().steps(); })
      .def_prop_ro("is_sync",
                   [](Self self) { return OpenedOf(self).outline.batching.pacing.is_sync(); })
      .def_prop_ro("is_stream", [](Self self) { return (*self)->dataset().is_stream(); })
      .def_prop_ro("prefetch",
                   [](Self self) { return DatasetReader::Of((*self)->dataset())->prefetch(); })
      .def_prop_ro("batch_size",
                   [](Self self) { return OpenedOf(self).outline.batching.batch_size; })
      .def_prop_ro("parts", SerialsOfParts)
      .def("manifest", ManifestOf)
      .def("stop", Stop)
      .def("has_pass", HasPass)
      .def("check_room", CheckRoom)
      .def("announce_rounds", AnnounceRounds)
      .def("next", Next, nb::arg("pass_index").none(), nb::arg("read_ahead"));
}

}  // namespace gradwell::python
