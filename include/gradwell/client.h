// Gradwell's C++ client.
//
//   gradwell::Client client = gradwell::Client::Connect("etcd://etcd0:2379/clicks");
//   gradwell::Tensor w = client.OpenTensor("w", initial, gradwell::SGD{.lr = 0.1});
//   gradwell::Table items = client.OpenTable("items", 16, gradwell::Adagrad{.lr = 0.05});
//   client.Pull({{w, weights}, {items, ids, rows}});
//   client.Push({{w, w_gradient}, {items, ids, row_gradients}});
//
// Client, Tensor and Table are cheap handles to shared state: copy them freely, and use them from
// any number of threads. Connections close with the last one. A forked child must connect anew.
//
// A call that returns has been applied exactly once, whatever broke or died on the way, and every
// later pull sees it. A call that throws InvalidArgument has changed nothing. Any other error
// says if part of the update may have been applied. A concurrent pull may see some of an update:
// only a block of a tensor, or a shard's piece of a table, changes atomically.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gradwell/array.h"
#include "gradwell/dataset.h"
#include "gradwell/error.h"
#include "gradwell/hash.h"
#include "gradwell/initializer.h"
#include "gradwell/message_log.h"
#include "gradwell/optimizer.h"
#include "gradwell/retention.h"
#include "gradwell/storage.h"

namespace gradwell {

class ClientCore;
class OpenParameter;
struct AsyncCall;

// kAuto uses shared memory for a server on the same host, and TCP for any other.
enum class Transport { kAuto, kTcp };

// How float32 gradients and pulled weights travel. Servers keep and compute float32 either way.
enum class WireType { kFloat32, kBFloat16 };

struct ClientOptions {
  // How long one call may take, waiting for the store, servers and the master included. With
  // std::nullopt, for ever.
  std::optional<std::chrono::duration<double>> timeout = std::chrono::seconds(60);
  // Refuse a push that holds a NaN or an infinity. It costs one more pass over the gradients.
  bool check_finite = true;
  // Runs several times a second on any thread that waits. What it throws ends that call.
  std::function<void()> check_interrupt;
  // The cluster's token, in place of GRADWELL_TOKEN's. TLS is set up by the environment.
  std::string token;
  // GRADWELL_TRANSPORT=tcp has the same effect as kTcp.
  Transport transport = Transport::kAuto;
  // kBFloat16 halves the bytes, and rounds to 8 significant bits. Assigned and saved values stay
  // exact, as do parameters with no optimizer. The default is GRADWELL_WIRE, or kFloat32.
  std::optional<WireType> wire;
};

// What tensors and tables have in common.
class Parameter {
 public:
  const std::string& name() const;

  // Replaces the learning rate or schedule, for every trainer. The step count carries on. It lasts
  // until code opens the parameter with another rate than before.
  void SetLr(const Schedule& lr) const;
  // The one that this client's pushes get. Asks the servers.
  Schedule GetLr() const;
  // How many its optimizer has taken. Asks the servers.
  uint64_t CountSteps() const;

 protected:
  explicit Parameter(std::shared_ptr<OpenParameter> open) : open_(std::move(open)) {}

  const OpenParameter& open() const { return *open_; }

 private:
  friend class OpenParameter;

  std::shared_ptr<OpenParameter> open_;
};

// A dense array, cut into blocks across the servers.
class Tensor : public Parameter {
 public:
  DType dtype() const;
  const Shape& shape() const;
  // The number of elements.
  size_t size() const;

  // Takes one optimizer step. For integers, adds exactly, wrapping around at the type's limits.
  void Push(const ArrayView& gradient) const;
  void Pull(const MutableArrayView& out) const;
  // Both in one round trip. `out` may be the gradient's own memory.
  void PushPull(const ArrayView& gradient, const MutableArrayView& out) const;
  // Replaces the values, from which the optimizer goes on with the state that it has.
  void Assign(const ArrayView& values) const;

  template <Element T = float>
  std::vector<T> Pull() const {
    std::vector<T> values(size());
    Pull(values);
    return values;
  }

 private:
  friend class Client;
  explicit Tensor(std::shared_ptr<OpenParameter> open) : Parameter(std::move(open)) {}
};

// Rows of `dim` float32 values, one for each 64-bit id, created by their first push or assign.
// Arrays hold one row for each position in `ids`, and ids may repeat.
class Table : public Parameter {
 public:
  size_t dim() const;
  Initializer initializer() const;
  Storage storage() const;
  // As this client last opened it, or else as it was then.
  Retention retention() const;

  // Sums the gradients of each id in input order, then takes one optimizer step on those rows.
  void Push(IdView ids, const ArrayView& gradients) const;
  // An id that has no row reads as its initial value, and gets no row.
  void Pull(IdView ids, const MutableArrayView& out) const;
  std::vector<float> Pull(IdView ids) const;
  // The last row given for an id wins.
  void Assign(IdView ids, const ArrayView& rows) const;
  // Drops these rows with their optimizer state. Ids that have none are passed over.
  void Erase(IdView ids) const;

  // The number of rows. Asks the servers.
  uint64_t CountRows() const;
  // The ids of all rows, ascending. Rows created during the call may or may not be among them.
  std::vector<int64_t> ListIds() const;

 private:
  friend class Client;
  explicit Table(std::shared_ptr<OpenParameter> open) : Parameter(std::move(open)) {}
};

// A tensor and an array, or a table with ids and an array.
template <class View>
struct Operand {
  Operand(Tensor tensor, View array) : parameter(std::move(tensor)), values(std::move(array)) {}
  Operand(Table table, IdView rows, View array)
      : parameter(std::move(table)), ids(rows), values(std::move(array)) {}

  Parameter parameter;
  IdView ids;
  View values;
};
// A parameter may appear only once among a call's gradients and assignments.
using Gradients = std::vector<Operand<ArrayView>>;
using Assignments = std::vector<Operand<ArrayView>>;
using Outputs = std::vector<Operand<MutableArrayView>>;
using Rates = std::vector<std::pair<Parameter, Schedule>>;
using LoggedValues = std::vector<std::pair<std::string, double>>;

// An asynchronous call. The arrays and ids given to it must stay untouched until it is done.
class [[nodiscard]] Pending {
 public:
  Pending(Pending&& other) noexcept;
  Pending& operator=(Pending&& other) noexcept;
  // Waits for the call. An error that Wait() has not thrown is logged.
  ~Pending();

  bool done() const;
  // Waits for the call, and throws what it threw.
  void Wait();

 private:
  friend class Client;
  explicit Pending(std::unique_ptr<AsyncCall> call);

  std::unique_ptr<AsyncCall> call_;
};

struct LoadOptions {
  // The parameters to take from the file. With none given, all of them.
  std::optional<std::vector<std::string>> only;
  // Their optimizer state and step counts start afresh.
  bool reset_optimizer = false;
  // Loads it although an earlier run has.
  bool again = false;
};

// Which trainings a once block is done for.
enum class OnceFor {
  kData,  // The extension of a dataset that this client last looped over; before any, kEver.
  kEver,
};

class Client {
 public:
  // Waits until every server has come. The address is "etcd://host:port,host:port/NAME",
  // "gradwell://host:port" for a launcher's embedded store, or "static://host:port,host:port" for
  // fixed servers with no store. With "serve://host:port,host:port" it is a client of serving
  // replicas, which can only pull. If it is empty, the variable GRADWELL_CLUSTER gives it.
  static Client Connect(std::string_view address = {}, ClientOptions options = {});

  // Each creates the parameter, or opens it if it exists. Any number of trainers may call it at
  // once: one's values are used, and the rest wait for them. A parameter that exists with another
  // shape, type, storage or kind of optimizer is an InvalidArgument. An `initial` array that has no
  // shape makes a vector.
  //
  // Optimizer settings and a retention that differ from those it was last opened with come into
  // force at this client's first write to it. That write is an InvalidArgument if a live client is
  // training it with the old ones. The stored initializer stays, with a warning.
  Tensor OpenTensor(std::string_view name, const ArrayView& initial,
                    const Optimizer& optimizer = {}) const;
  Table OpenTable(std::string_view name, size_t dim, const Optimizer& optimizer = {},
                  const Initializer& init = {}, const Retention& retention = {},
                  Storage storage = Storage::kFloat32) const;

  // Each opens a parameter that must exist.
  Tensor GetTensor(std::string_view name) const;
  Table GetTable(std::string_view name) const;

  // Of all parameters, in order.
  std::vector<std::string> Names() const;
  // Removes a parameter with its optimizer state, and frees its name. It is an InvalidArgument if
  // none has ever had that name, or if an unfinished dataset trains it.
  //
  // A restarted trainer replays its program. So a drop, a load or a named checkpoint changes
  // nothing, and logs that, if it was done earlier in this run, or by a run that this one resumes.
  void Drop(std::string_view name) const;

  // Creates and fills many parameters as one unit, once in the cluster's life for each `group`.
  // One trainer is elected, runs `create` and returns true; the others wait until it has finished
  // and return false, as does any call after that. Nobody else sees the parameters before then. If
  // `create` throws, or its trainer dies or is silent for a lease, they are discarded and another
  // starts afresh. Only parameters opened on the calling thread belong to the group, and every call
  // on them must have ended by the time `create` returns.
  bool Initialize(const std::function<void()>& create, std::string_view group = "default") const {
    return Initialize(true, create, group);
  }
  // The same, where only trainers that are `selected` stand for election.
  bool Initialize(bool selected, const std::function<void()>& create,
                  std::string_view group = "default") const;

  // Elects one trainer to run `action`, such as saving or evaluating, and returns true there. The
  // others wait until it has finished and return false, as does any later call with that name and
  // scope. If it throws, or its trainer dies or is silent for a lease, another runs it, so it must
  // be safe to repeat. The timeout does not run while a trainer is at it. Needs a store.
  bool Once(std::string_view name, const std::function<void()>& action,
            OnceFor scope = OnceFor::kData) const;
  // The same, but every trainer gets what the action returned, which may take up to 64 KiB.
  std::string OnceValue(std::string_view name, const std::function<std::string()>& action,
                        OnceFor scope = OnceFor::kData) const;

  // Has the cluster take a checkpoint, and returns its path. It holds every update that was
  // acknowledged before this call. Training goes on, and the timeout runs only while no shard gets
  // written. Needs a cluster with a checkpoint directory.
  std::string Checkpoint() const;
  // The same for one that is kept until it is deleted. A name that is taken is an InvalidArgument,
  // unless the call is replayed. That returns the first call's path, or nothing if it is deleted.
  std::string Checkpoint(std::string_view name) const;

  // Writes the weights of every parameter to one safetensors file on this machine, which it
  // replaces atomically. They need not fit in its memory. Updates that arrive meanwhile may be
  // saved in part. Throws DataLoss, and leaves the old file, if the cluster is rewound meanwhile.
  void Save(const std::string& path) const;
  // Makes every parameter in such a file read as it does there. One that exists keeps its optimizer
  // and that optimizer's state; one that does not is created with the optimizer that it was saved
  // from. If the file is damaged, or a shape or type differs, nothing is changed.
  //
  // One trainer loads while the others wait. A client that has pushed nothing does not load a file
  // of the same contents again, since that would undo the training since. Returns whether it
  // loaded.
  bool Load(const std::string& path, const LoadOptions& options = {}) const;

  // Each creates the dataset, or opens it if it exists; any number of trainers may call it at once.
  // They need a store. Opening a dataset with other rows or another batching is an InvalidArgument.
  //
  // Files are named by shell patterns. Their list is frozen when the dataset is created, which
  // reads them once. Every trainer must find them at the same paths. Once it has ended, a later
  // run's first opening extends it by the files that are new, with the options that it gives.
  Dataset OpenDataset(std::string_view name, std::string_view pattern,
                      const DatasetOptions& options = {}) const;
  Dataset OpenDataset(std::string_view name, const std::vector<std::string>& patterns,
                      const DatasetOptions& options = {}) const;
  // For data that you read yourself, by Batch::indices().
  Dataset OpenDataset(std::string_view name, uint64_t rows,
                      const DatasetOptions& options = {}) const;
  // The same, where each range is a task, unless `batches_per_task` divides it.
  Dataset OpenDataset(std::string_view name, const std::vector<RowRange>& ranges,
                      const DatasetOptions& options = {}) const;
  // A stream of a log's messages, which goes on until it is stopped.
  Dataset OpenDataset(std::string_view name, std::shared_ptr<MessageLog> log,
                      const DatasetOptions& options = {}) const;

  // Each is one round trip to all servers in parallel, however many parameters it names. A push is
  // checked whole before any of it is sent. PushPull's outputs include its own update. An output
  // may be the memory of the same parameter's gradient, and must overlap no other.
  void Push(const Gradients& gradients) const;
  void Pull(const Outputs& outputs) const;
  void PushPull(const Gradients& gradients, const Outputs& outputs) const;
  // PushPull that also replaces some values, such as running statistics, in the same update.
  void Update(const Gradients& gradients, const Assignments& assignments,
              const Outputs& outputs) const;
  // Parameter::SetLr() for many at once.
  void SetLr(const Rates& rates) const;

  // Each applies the gradients as the batch's one update, which a shard takes from whichever
  // trainer sends it first. Push batches in the order that they came. After any error the batch can
  // be pushed again, or skipped.
  //
  // Under kSsp and kSync the outputs are for this trainer's next batch, so they wait until that may
  // start. A push waits likewise while the trainer holds a later batch.
  void Push(const Gradients& gradients, const Batch& batch) const;
  void PushPull(const Gradients& gradients, const Outputs& outputs, const Batch& batch) const;
  void Update(const Gradients& gradients, const Assignments& assignments, const Outputs& outputs,
              const Batch& batch) const;

  // Reports values such as {{"loss", 0.3}} to the dashboard, `gradwell status` and the metrics,
  // which show each name's mean over all trainers, second by second. It never waits, so it can be
  // called for every batch. With no master, as under static://, the values go nowhere.
  void Log(const LoggedValues& values) const;

  // Push, Pull and PushPull on a background thread, in the order of the calls. Blocking calls do
  // not wait for them. When 64 are unfinished, another waits for room.
  Pending PushAsync(Gradients gradients) const;
  Pending PullAsync(Outputs outputs) const;
  Pending PushPullAsync(Gradients gradients, Outputs outputs) const;

  // Waits for the asynchronous calls, hands the datasets' batches back, and leaves the cluster.
  // Other threads' calls then end with an error, and later ones are an InvalidArgument.
  void Close() const;

 private:
  friend class ClientCore;
  explicit Client(std::shared_ptr<ClientCore> core) : core_(std::move(core)) {}

  std::shared_ptr<ClientCore> core_;
};

}  // namespace gradwell
