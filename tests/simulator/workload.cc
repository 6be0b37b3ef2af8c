#include "simulator/workload.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/log.h"
#include "client/core.h"
#include "client/verify.h"
#include "creation/shared_work.h"
#include "creation/turn.h"
#include "datasets/dataset_reader.h"
#include "param/table_rows.h"

namespace gradwell::sim {
namespace {

// Each row of a dataset has ids of its own to count in. The pusher's come first.
constexpr uint64_t kIdsPerRow = 3;
constexpr uint64_t kPusherRow = 0;
// Nobody counts these. Under a limit they are so few that every table soon has all of them.
constexpr uint64_t kFirstNegative = 1000;
constexpr uint64_t kNegatives = 400;
constexpr uint64_t kNegativesUnderLimit = 4;
constexpr uint64_t kWeights = 24;

// What these keep depends on the order of updates, so copies that disagree on that differ.
constexpr Retention kRecent = {2, 9, 8};

std::vector<uint64_t> CountersOf(uint64_t row) { return IdsFrom(row * kIdsPerRow, kIdsPerRow); }

std::vector<uint64_t> WeightsOf(uint64_t row) {
  Random random(row);
  return {random.Below(kWeights), random.Below(kWeights), random.Below(kWeights)};
}

// Under sync, a batch adds a small integer to its weights, which depends on every one of them.
float IncrementOf(uint64_t row, const std::vector<float>& weights) {
  for (const float weight : weights) row = Mix64(row, static_cast<uint64_t>(weight));
  return static_cast<float>(1 + row % 100);
}

void Pause(Seconds time, const Workload::CheckIn& check_in) {
  Waiter(std::nullopt, check_in).Silent().Pause(time, {});
  check_in();
}

void CheckCount(const std::string& what, float found, uint64_t least, uint64_t most) {
  if (static_cast<float>(least) <= found && found <= static_cast<float>(most)) return;
  throw Violation(
      found < static_cast<float>(least) ? Symptom::kLostUpdate : Symptom::kDoubledUpdate,
      fmt::format("{} is {}, and not {}", what, found, most));
}

Generation StoredGeneration() { return World::Get().store.roster().checkpoints.generation; }

}  // namespace

std::vector<uint64_t> IdsFrom(uint64_t first, uint64_t count) {
  std::vector<uint64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

struct Workload::Model {
  Client client;
  Table counts = client.OpenTable("counts", 1, SGD{.lr = 1.0});
  Table recent = client.OpenTable("recent", 1, Adam{}, {}, kRecent);
  Tensor ordered = client.OpenTensor("ordered", std::vector{0.0F}, Adam{});
  // A parameter that sync trains takes no other gradients.
  Table weights = client.OpenTable("weights", 1, SGD{.lr = 1.0});
  Table recent_in_rounds = client.OpenTable("recent in rounds", 1, Adam{}, {}, kRecent);
};

void Workload::AddDataset(uint64_t rows, DatasetOptions options) {
  options.batch_size = 1;
  options.shuffle = false;
  const uint64_t first = datasets_.empty() ? 1 : datasets_.back().first_row + datasets_.back().rows;
  datasets_.push_back({fmt::format("day {}", datasets_.size() + 1), rows, options, first});
}

size_t Workload::FullShardBytes() const {
  static MemoryPool pool;
  const uint32_t shards = world_->master.shards.value();
  const uint64_t counters = (datasets_.back().first_row + datasets_.back().rows) * kIdsPerRow;
  const auto bytes_of = [&](uint32_t shard, const Spec& spec, uint64_t count) {
    std::vector<uint64_t> ids = IdsFrom(0, count);
    for (const uint64_t id : IdsFrom(kFirstNegative, kNegativesUnderLimit)) ids.push_back(id);
    std::erase_if(ids, [&](uint64_t id) { return ShardOfRow(id, shards) != ShardId{shard}; });
    // A bounded table keeps its rows and those of one round. Before an id has a row, it is a
    // candidate if the table has any.
    if (spec.has_ages()) ids.resize(std::min<size_t>(ids.size(), 20));
    const std::vector<float> gradients(ids.size());
    TableRows table(spec, pool);
    table.Push(ids, spec.rule, gradients, /*starts_update=*/true);
    table.Assign(ids, gradients);
    return table.memory_bytes();
  };
  const Spec plain = {.is_table = true, .shape = {1}, .rule = Rule::From(SGD{})};
  const Spec bounded = {
      .is_table = true, .shape = {1}, .rule = Rule::From(Adam{}), .retention = kRecent};
  const bool has_sync = std::ranges::any_of(
      datasets_, [](const Data& data) { return data.options.consistency == Consistency::kSync; });
  constexpr size_t kTensorBytes = 3 * kCacheLineBytes;
  constexpr size_t kRoundBytes = 2 * kKiB;
  size_t most = 0;
  for (uint32_t shard = 0; shard < shards; ++shard) {
    const size_t recent = bytes_of(shard, bounded, counters);
    most = std::max(most, 2 * bytes_of(shard, plain, counters) + recent +
                              (has_sync ? bytes_of(shard, plain, kWeights) + recent : 0));
  }
  return most + kTensorBytes + (has_sync ? kRoundBytes : 0);
}

// Each initialiser gives two tensors a number of its own.
Workload::Model Workload::Open(const CheckIn& check_in) const {
  // A trainer that is cut off then gives up what it was elected to do.
  const bool is_trainer = world_->kernel.process()->host >= kFirstTrainer;
  const Client client = ClientCore::Connect(
      {.store = world_->store.address(), .sizes = world_->sizes, .run = std::to_string(run_)},
      {.timeout = is_trainer ? std::optional(5 * kLease) : std::nullopt,
       .check_interrupt = check_in});
  const std::vector own = {static_cast<int64_t>(world_->random.Next())};
  client.Initialize([&] {
    client.OpenTensor("first made", own);
    const Model created = {client};
    client.OpenTensor("last made", own);
  });
  if (client.GetTensor("first made").Pull<int64_t>() !=
      client.GetTensor("last made").Pull<int64_t>())
    throw Violation(Symptom::kTornCreation, "two initialisers have each made some of a group");
  return {client};
}

void Workload::KeepConnecting(const CheckIn& check_in,
                              const std::function<void(const Model&)>& program,
                              const std::function<void()>& on_loss) {
  for (;; Pause(Seconds(0.1), check_in)) {
    const uint64_t run = run_;
    try {
      return program(Open(check_in));
    } catch (const DataLoss& loss) {
      if (StoredGeneration() == Generation{} && !world_->store.placement().FirstLost() &&
          world_->store.times_restored() == 0)
        throw Violation(Symptom::kUnexpectedError, loss.what());
      Log(LogLevel::kInfo, "connecting again: {}", loss.what());
      on_loss();
    } catch (const Timeout&) {
      ++world_->tally["(trainers that timed out)"];
    } catch (const Superseded&) {
      ++world_->tally["(initialisers that were replaced)"];
    } catch (const Error& error) {
      const auto says = [&](const char* words) {
        return std::strstr(error.what(), words) != nullptr;
      };
      // A trainer that was held up has yesterday's tables, and a checkpoint meets the disk's
      // faults.
      if (!says("given up") &&
          !(days && (says("has been dropped") || says("checkpoint failed") || says("is naming"))))
        throw;
      Log(LogLevel::kInfo, "connecting again: {}", error.what());
      if (says("given up") && run == run_) StartNextRun();
    }
  }
}

void Workload::StartNextRun() {
  ++world_->tally["(runs that tried again what was given up)"];
  ++run_;
  fatal_row.reset();
}

// Half of the time, the push first reaches all servers but one.
void Workload::FailAtFatalRow(const std::function<void()>& push) const {
  if (world_->Chance(2)) {
    const Host self = world_->kernel.process()->host;
    const auto server = static_cast<Host>(world_->random.Below(world_->master.servers.value()));
    world_->network.Block(self, server);
    world_->kernel.Later(
        6 * kLease, [&network = world_->network, self, server] { network.Unblock(self, server); });
    push();
  }
  throw std::domain_error("a trainer has met its fatal row");
}

// Puts ids that nobody counts among the others, as random negatives are. So no two senders of a
// batch have the same ids, and where pieces are small, each shard's rows take several.
std::vector<uint64_t> Workload::WithNegatives(std::vector<uint64_t> ids) const {
  Random& random = world_->random;
  const size_t most = world_->sizes.piece_bytes < kBlockBytes
                          ? 2 * kAlignedRows * world_->master.shards.value()
                          : 3;
  for (uint64_t count = random.Below(most); count > 0; --count) {
    const auto place = ids.begin() + static_cast<ptrdiff_t>(random.Below(ids.size() + 1));
    ids.insert(place, kFirstNegative +
                          random.Below(world_->memory_limit ? kNegativesUnderLimit : kNegatives));
  }
  return ids;
}

// A trainer that has ended is started again if a rewind may have undone its work.
void Workload::Train(const CheckIn& check_in) {
  for (;;) {
    const Generation generation = StoredGeneration();
    std::shared_ptr<const int> token = at_work_;
    KeepConnecting(check_in, [&](const Model& model) {
      if (events) events->Train(model.client);
      for (size_t day = 0; day < datasets_.size(); ++day) {
        TrainOn(datasets_[day], model, check_in);
        Evaluate(model, check_in);
        model.client.Once(datasets_[day].name, [&] {
          model.counts.Assign(std::vector{kFirstNegative - 1 - day}, std::vector{1.0F});
        });
      }
      if (days) days->Train(model.client);
    });
    token.reset();
    trained_in_ = std::max(trained_in_.value_or(generation), generation);
    while (StoredGeneration() == generation) Pause(Seconds(0.1), check_in);
  }
}

// Each piece's result is its number, and the whole lists them.
void Workload::Evaluate(const Model& model, const CheckIn& check_in) const {
  constexpr uint32_t kPieces = 2;
  SharedWork work(ClientCore::ConnectionOf(model.client),
                  FindWorkScope(*ClientCore::OnceBlocksOf(model.client)).value(), "evaluation");
  const auto do_piece = [&](uint32_t piece) {
    Pause(world_->kernel.Between({}, Seconds(0.05)), check_in);
    work.Finish(piece, std::to_string(piece));
  };
  for (uint32_t piece = 1; piece <= kPieces; ++piece) {
    if (work.TryToTake(piece)) do_piece(piece);
  }
  for (uint32_t piece = 1; piece <= kPieces; ++piece) {
    if (work.AwaitOrTake(piece)) do_piece(piece);
  }
  if (work.AwaitOrTake(wire::kWholeWork)) {
    std::string whole;
    for (uint32_t piece = 1; piece <= kPieces; ++piece) whole += work.ResultOf(piece).value_or("?");
    work.Finish(wire::kWholeWork, whole);
  }
  if (const std::optional<std::string> whole = work.ResultOf(wire::kWholeWork); whole != "12") {
    throw Violation(Symptom::kLostUpdate,
                    fmt::format("an evaluation has the pieces {}", whole.value_or("none")));
  }
}

void Workload::TrainOn(Data& data, const Model& model, const CheckIn& check_in) {
  DatasetOptions options = data.options;
  options.prefetch = 1 + world_->random.Below(3);
  Dataset dataset = model.client.OpenDataset(data.name, data.rows, options);
  for (std::deque<Batch> held; !dataset.ended() || !held.empty();) {
    while (held.size() < options.prefetch) {
      std::optional<Batch> batch = dataset.Next();
      if (!batch) break;
      held.push_back(std::move(*batch));
    }
    if (held.empty()) continue;
    Pause(world_->kernel.Between({}, Seconds(0.05)), check_in);
    try {
      TrainOn(held.front(), data, model);
      held.pop_front();
    } catch (const ResourceExhausted&) {
      ++world_->tally["(batches that were pushed again for lack of memory)"];
    }
  }
}

void Workload::TrainOn(const Batch& batch, Data& data, const Model& model) {
  const uint64_t row = data.first_row + batch.indices()[0];
  const BatchData& details = DatasetReader::DataOf(batch);
  if (const std::optional<uint64_t> round = batch.round(); round && !details.grant->is_void()) {
    const RoundGrid grid = details.dataset->record.grid();
    for (uint64_t old = 0; old + details.dataset->record.pacing.staleness < *round; ++old) {
      if (data.rounds[old].size() == grid.SlotsIn(old)) continue;
      throw Violation(Symptom::kEarlyBatch,
                      fmt::format("round {} has started before round {} is finished", *round, old));
    }
    data.rounds[*round].insert(row);
  }

  if (data.options.consistency == Consistency::kSync) {
    const float increment = IncrementOf(row, model.weights.Pull(WeightsOf(row)));
    const std::vector<uint64_t> ids = WithNegatives(WeightsOf(row));
    const std::vector gradients(ids.size(),
                                -increment * static_cast<float>(details.averaged_over()));
    model.client.Push({{model.weights, ids, gradients}, {model.recent_in_rounds, ids, gradients}},
                      batch);
    return;
  }
  const std::vector<uint64_t> ids = WithNegatives(CountersOf(row));
  const std::vector gradients(ids.size(), -1.0F);
  const std::vector gradient = {static_cast<float>(row)};
  std::vector<float> value(1);
  const auto push = [&] {
    model.client.PushPull(
        {{model.counts, ids, gradients}, {model.recent, ids, gradients}, {model.ordered, gradient}},
        {{model.ordered, value}}, batch);
  };
  fatal_row == row ? FailAtFatalRow(push) : push();
}

void Workload::Push(const CheckIn& check_in) {
  const auto push = [&](const Model& model) {
    for (std::optional<Table> late;;
         Pause(world_->kernel.Between({}, 2 * push_interval), check_in)) {
      // Any call shows whether a rewind has undone what it did.
      if (const Generation generation = StoredGeneration(); is_closing) {
        model.counts.Pull(CountersOf(kPusherRow));
        idle_in_ = generation;
        continue;
      }
      if (!late && Clock::now() >= model_grows_at) late = model.client.OpenTable("late", 1, SGD{});
      const std::vector<uint64_t> ids = WithNegatives(CountersOf(kPusherRow));
      const std::vector<uint64_t> all =
          IdsFrom(0, (datasets_.back().first_row + datasets_.back().rows) * kIdsPerRow);
      const std::vector gradients(std::max(ids.size(), all.size()), -1.0F);
      Gradients update = {{model.counts, ids, std::span(gradients).first(ids.size())},
                          {model.recent, ids, std::span(gradients).first(ids.size())}};
      if (late) update.emplace_back(*late, all, std::span(gradients).first(all.size()));
      ++begun_;
      try {
        model.client.Push(update);
        ++acknowledged_;
      } catch (const ResourceExhausted&) {
        was_told_of_loss_ = true;
      }
    }
  };
  KeepConnecting(check_in, push, [this] { was_told_of_loss_ = true; });
}

// It makes no write that could hold it up, so it goes on asking a head that has been replaced.
void Workload::Read(const CheckIn& check_in) {
  KeepConnecting(check_in, [&](const Model& model) {
    for (;; Pause(world_->kernel.Between({}, 2 * read_interval), check_in)) {
      const uint64_t known = acknowledged_;
      const std::vector id = {CountersOf(kPusherRow)[world_->random.Below(kIdsPerRow)]};
      if (model.counts.Pull(id)[0] < static_cast<float>(known) &&
          StoredGeneration() == Generation{})
        throw Violation(Symptom::kStalePull, "a pull has missed an acknowledged update");
    }
  });
}

// A trainer that is replaying the days has brought back a table that it has yet to drop again.
bool Workload::IsTrained() const {
  return trained_in_ == StoredGeneration() && (!days || at_work_.use_count() == 1);
}

bool Workload::IsDone() const { return IsTrained() && idle_in_ == StoredGeneration(); }

void Workload::Audit(const CheckIn& check_in, bool compares_copies) const {
  const Model model = Open(check_in);
  for (const float count : model.counts.Pull(CountersOf(kPusherRow)))
    CheckCount("the count of plain pushes", count, was_told_of_loss_ ? 0 : begun_, begun_);

  std::vector<float> weights(kWeights);
  for (size_t day = 0; day < datasets_.size(); ++day) {
    const Data& data = datasets_[day];
    CheckCount(fmt::format("what is done once after {}", data.name),
               model.counts.Pull(std::vector{kFirstNegative - 1 - day})[0], 1, 1);
    if (data.options.consistency != Consistency::kSync) {
      AuditCounts(data, model);
      continue;
    }
    for (const auto& [round, rows] : data.rounds) {
      const std::vector<float> before = weights;
      for (const uint64_t row : rows) {
        const std::vector<uint64_t> ids = WeightsOf(row);
        const float increment = IncrementOf(row, {before[ids[0]], before[ids[1]], before[ids[2]]});
        for (const uint64_t id : ids) weights[id] += increment;
      }
    }
  }
  if (model.weights.Pull(IdsFrom(0, kWeights)) != weights)
    throw Violation(Symptom::kWrongModel, "sync has made another model than one process would");
  if (events) events->Audit(model.client);
  if (days) days->Audit(model.client);
  if (compares_copies && !VerifyCopies(model.client).differing.empty())
    throw Violation(Symptom::kCopiesDiffer, "the copies of a shard differ");
  if (world_->has_lasting_replica_fault) return;
  const Client served = ClientCore::Connect({.replicas = {AddressOf(kServingReplica)}},
                                            {.timeout = std::nullopt, .check_interrupt = check_in});
  if (!ComesToHaveSameWeights(served, model.client, 10 * kLease))
    throw Violation(Symptom::kReplicaDiffers, "the serving replica differs from the cluster");
}

void Workload::AuditCounts(const Data& data, const Model& model) {
  const std::vector<float> counts =
      model.counts.Pull(IdsFrom(data.first_row * kIdsPerRow, data.rows * kIdsPerRow));
  for (size_t i = 0; i < counts.size(); ++i) {
    CheckCount(fmt::format("the count of row {} of {}", i / kIdsPerRow, data.name), counts[i],
               data.options.passes, data.options.passes);
  }
}

}  // namespace gradwell::sim
