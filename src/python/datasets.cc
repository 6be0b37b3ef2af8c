// Datasets, the loops over them, and their batches.
#include "base/fail.h"
#include "client/open_dataset.h"
#include "client/settings.h"
#include "datasets/dataset_reader.h"
#include "python/bindings.h"
#include "records/keys.h"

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

namespace {

using Ranges = std::vector<std::tuple<nb::bytes, uint64_t>>;

const StoredDataset& StoredOf(const DatasetHandle& handle) {
  return DatasetReader::Of((*handle)->dataset())->dataset();
}

// One `for` loop. Python tells an iterator that its loop was left only by dropping it, and only a
// destructor in C can then see whether an exception is on its way.
class Loop {
 public:
  // A loop that is still going on is left, or its unpushed batch would be skipped.
  explicit Loop(const DatasetHandle& handle) : owner_(nb::find(handle)), dataset_(handle->get()) {
    if (dataset_->is_in_loop) WithoutGil([this] { HandBack("", 0); });
    dataset_->is_in_loop = true;
    number_ = ++dataset_->loops;
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() {
    PyObject* const raised = PyErr_Occurred();
    Leave(raised != nullptr && PyErr_GivenExceptionMatches(raised, PyExc_Exception) != 0 &&
          PyErr_GivenExceptionMatches(raised, PyExc_StopIteration) == 0);
  }

  void CheckIsNewest() const {
    if (number_ == dataset_->loops) return;
    Fail("a later loop over the dataset has begun (each thread must open the dataset for itself)");
  }

  // Returns whether it was going on. Its batches may still be pushed.
  bool Finish() { return number_ == dataset_->loops && std::exchange(dataset_->is_in_loop, false); }

  void Leave(bool failed) {
    if (!Finish()) return;
    TidyWithoutGil([&, blameless = read_ahead] {
      try {
        HandBack(failed ? kLoopFailed : "", blameless);
      } catch (const std::exception&) {
        // A forked child has nothing to hand back.
      }
    });
  }

  // The newest batches, which the loop's body has not seen and so cannot have failed on.
  size_t read_ahead = 0;

 private:
  void HandBack(const std::string& failure, size_t blameless) {
    dataset_->Use([&](Dataset& data) { DatasetReader::Of(data)->HandBack(failure, blameless); });
  }

  nb::object owner_;
  SharedDataset* dataset_;
  uint64_t number_ = 0;
};

Ranges RangesOf(const Manifest& manifest) {
  Ranges ranges;
  for (const auto& [name, rows] : manifest.ranges) ranges.emplace_back(BytesFrom(name), rows);
  return ranges;
}

// Those of the dataset, if it exists and was made from the same patterns.
std::optional<Ranges> FindRanges(const ClientHandle& client, const std::string& name,
                                 const std::vector<nb::bytes>& patterns) {
  const std::shared_ptr<const StoredDataset> found = WithoutGil([&] {
    keys::CheckName("a dataset", name);
    ClusterConnection& connection = *ClientCore::ConnectionOf(*client);
    Waiter waiter = connection.NewWaiter();
    return FindDataset(connection.membership("a dataset").store(), name, waiter);
  });
  if (!found || found->manifest.patterns != PathsOf(patterns)) return std::nullopt;
  return RangesOf(found->manifest);
}

DatasetHandle OpenDataset(const ClientHandle& client, const std::string& name,
                          const std::vector<nb::bytes>& patterns, const Ranges& ranges,
                          uint64_t rows, const SettingList& settings) {
  Manifest wanted = {.patterns = PathsOf(patterns), .rows = rows};
  for (const auto& [range, count] : ranges) wanted.ranges.push_back({PathOf(range), count});
  return DatasetHandle([&] {
    return std::make_shared<SharedDataset>(
        *client, OpenDatasetOf(*client, name, wanted, ReadDatasetOptions(settings)));
  });
}

Files FilesOf(const DatasetHandle& handle) {
  auto layouts = std::make_shared<std::vector<Layout>>();
  for (const IndexedFile& file : StoredOf(handle).manifest.files) layouts->push_back(file.layout);
  return {std::move(layouts)};
}

std::vector<uint64_t> RowsOfFiles(const DatasetHandle& handle) {
  std::vector<uint64_t> rows;
  for (const IndexedFile& file : StoredOf(handle).manifest.files) rows.push_back(file.rows());
  return rows;
}

// Returns whether the end has come too, since another thread may call next.
std::tuple<std::optional<BatchHandle>, bool> Next(const DatasetHandle& handle,
                                                  std::optional<uint32_t> pass, size_t read_ahead) {
  std::optional<Batch> batch;
  bool ended = false;
  WithoutGil([&] {
    (*handle)->Use([&](Dataset& data) {
      batch = DatasetReader::Of(data)->Next(pass, read_ahead);
      ended = data.ended();
    });
  });
  if (!batch) return {std::nullopt, ended};
  return {BatchHandle{*batch, nb::find(handle)}, ended};
}

std::vector<nb::bytes> RecordsOf(const BatchHandle& handle) {
  std::vector<nb::bytes> records;
  for (const std::string_view text : handle.batch.records()) records.push_back(BytesFrom(text));
  return records;
}

NumpyArray IndicesOf(const BatchHandle& handle) {
  return ArrayOf(
      std::vector<int64_t>(handle.batch.indices().begin(), handle.batch.indices().end()));
}

void MakeRoom(const DatasetHandle& handle, size_t read_ahead) {
  WithoutGil([&] {
    (*handle)->Use([&](Dataset& data) { DatasetReader::Of(data)->MakeRoom(read_ahead); });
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
      .def_prop_ro("is_sync", [](Self self) { return StoredOf(self).record.pacing.is_sync(); })
      .def_prop_ro("round_size", [](Self self) { return StoredOf(self).record.pacing.round_size; })
      .def_prop_ro("prefetch",
                   [](Self self) { return DatasetReader::Of((*self)->dataset())->prefetch(); })
      .def_prop_ro("batch_size",
                   [](Self self) { return StoredOf(self).manifest.batching.batch_size; })
      .def("ranges", [](Self self) { return RangesOf(StoredOf(self).manifest); })
      .def("files", FilesOf)
      .def("rows_of_files", RowsOfFiles)
      .def("make_room", MakeRoom)
      .def("next", Next, nb::arg("pass_index").none(), nb::arg("read_ahead"));

  nb::class_<Loop>(module, "Loop")
      .def(nb::init<const DatasetHandle&>())
      .def_rw("read_ahead", &Loop::read_ahead)
      .def("check_is_newest", &Loop::CheckIsNewest)
      .def("finish", &Loop::Finish)
      .def("leave", &Loop::Leave);

  module.def("find_ranges", FindRanges);
  module.def("open_dataset", OpenDataset);
}

}  // namespace gradwell::python
