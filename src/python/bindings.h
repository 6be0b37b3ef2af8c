// The extension module gradwell._core, an area at a time. It is private to the package in
// python/gradwell, which checks arguments and gives the public names.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <variant>

#include "client/core.h"
#include "data/manifest.h"
#include "gradwell/client.h"
#include "python/values.h"
#include "python/waiting.h"

namespace gradwell::python {

using ClientHandle = Held<Client>;

// The files of a dataset or of a plain read. A forked child may use them.
struct Files {
  std::shared_ptr<const std::vector<Layout>> layouts;
};

struct ManifestHandle {
  std::shared_ptr<const Manifest> manifest;
};
// The name and the rows of each.
using Ranges = std::vector<std::tuple<nb::bytes, uint64_t>>;

// Python's threads may share a Dataset, which C++'s may not. They take turns here.
class SharedDataset {
 public:
  SharedDataset(Client client, Dataset dataset)
      : client_(std::move(client)), dataset_(std::move(dataset)) {}

  const Dataset& dataset() const { return dataset_; }
  // Without the GIL. Throws InvalidArgument in a forked child, and in a signal handler that has
  // interrupted another use.
  void Use(const std::function<void(Dataset&)>& use);
  void Stop();

  // Under the GIL: how many loops there have been over it, and whether the last is still going on.
  uint64_t loops = 0;
  bool is_in_loop = false;

 private:
  const Client client_;
  Dataset dataset_;
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> user_;
};

using DatasetHandle = Held<std::shared_ptr<SharedDataset>>;

struct BatchHandle {
  Batch batch;
  nb::object dataset;  // A DatasetHandle.

  SharedDataset& shared() const { return **nb::cast<const DatasetHandle&>(dataset); }
};

// Of a _core.Parameter.
const OpenParameter& ParameterOf(nb::handle handle);

void BindFiles(nb::module_& module);
void BindClient(nb::module_& module);
void BindElections(nb::module_& module);
void BindManifests(nb::module_& module);
void BindDatasets(nb::module_& module);
void BindOpening(nb::module_& module);
void BindLoops(nb::module_& module);
void BindLookups(nb::module_& module);
void BindParameters(nb::module_& module);
void BindPooling(nb::module_& module);
void BindModels(nb::module_& module);

}  // namespace gradwell::python
