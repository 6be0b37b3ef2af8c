#include "simulator/workload.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "param/sharding.h"
#include "param/table_rows.h"
#include "records/keys.h"

namespace gradwell::sim {
namespace {

constexpr uint64_t kNegatives = 400;
// So few that every table soon has all the memory that it will ever take.
constexpr uint64_t kNegativesUnderLimit = 4;

// The third one's value depends on the order of updates, so copies that disagree on that differ.
// So do the rows that the last two keep.
const std::array<Spec, 8> specs = {{
    {.name = "rows", .is_table = true, .shape = {1}, .rule = Rule::From(SGD{.lr = 1.0})},
    {.name = "updates", .dtype = DType::kInt64, .shape = {kSources}},
    {.name = "ordered", .shape = {1}, .rule = Rule::From(Adam{})},
    {.name = "model", .is_table = true, .shape = {1}, .rule = Rule::From(SGD{.lr = 1.0})},
    {.name = "bias", .shape = {1}, .rule = Rule::From(SGD{.lr = 1.0})},
    {.name = "recent",
     .is_table = true,
     .shape = {1},
     .rule = Rule::From(Adam{}),
     .retention = {2, 9, 8}},
    {.name = "recent in rounds",
     .is_table = true,
     .shape = {1},
     .rule = Rule::From(Adam{}),
     .retention = {2, 5, 8}},
    {.name = "late", .is_table = true, .shape = {1}, .rule = Rule::From(SGD{.lr = 1.0})},
}};

Target TargetOf(size_t parameter, Term term = Term::kNone) {
  return {&specs[parameter], KeyOf(specs[parameter].name), term};
}

std::vector<uint64_t> IdsOf(size_t source, uint64_t seed) {
  Random random(seed);
  std::vector<uint64_t> ids(3);
  for (uint64_t& id : ids) id = source * kRows + random.Below(kRows);
  return ids;
}

// Puts ids that nobody counts among the others, as random negatives are. So no two senders of a
// batch have the same ids, and where pieces are small, each shard's rows take several.
void AddNegatives(std::vector<uint64_t>& ids, World& world) {
  const size_t most = world.piece_bytes < kBlockBytes ? 2 * kAlignedRows * world.shards : 3;
  for (uint64_t count = world.random.Below(most); count > 0; --count) {
    const auto place = ids.begin() + static_cast<ptrdiff_t>(world.random.Below(ids.size() + 1));
    ids.insert(place,
               kSources * kRows +
                   world.random.Below(world.memory_limit ? kNegativesUnderLimit : kNegatives));
  }
}

float IncrementOf(uint64_t ordinal, const std::vector<float>& rows, float bias) {
  uint64_t hash = Mix64(ordinal, static_cast<uint64_t>(bias));
  for (const float row : rows) hash = Mix64(hash, static_cast<uint64_t>(row));
  return static_cast<float>(1 + hash % 100);
}

void TrainOn(uint64_t ordinal, const std::vector<float>& weights, std::vector<float>& next) {
  const std::vector<uint64_t> ids = IdsOf(0, ordinal);
  std::vector<float> rows(ids.size());
  std::transform(ids.begin(), ids.end(), rows.begin(), [&](uint64_t id) { return weights[id]; });
  const float increment = IncrementOf(ordinal, rows, weights.back());
  for (const uint64_t id : ids) next[id] += increment;
  next.back() += increment;
}

}  // namespace

size_t FullShardBytes(uint32_t shard_count, bool is_sync) {
  static MemoryPool pool;
  size_t most = 0;
  for (uint32_t shard = 0; shard < shard_count; ++shard) {
    std::vector<uint64_t> ids;
    for (uint64_t id = 0; id < kSources * kRows + kNegativesUnderLimit; ++id) {
      if (ShardOfRow(id, shard_count) == ShardId{shard}) ids.push_back(id);
    }
    size_t bytes = 0;
    for (const Spec& spec : specs) {
      if (!spec.is_table || (!is_sync && (&spec == &specs[3] || &spec == &specs[6]))) continue;
      // A bounded table keeps its rows and those of one update, or of one round.
      const size_t most_ids = !spec.has_ages() ? SIZE_MAX : &spec == &specs[6] ? 20 : 11;
      const auto used = std::span(ids).first(std::min(most_ids, ids.size()));
      const std::vector<float> gradients(used.size());
      // Every id gets a row, and before that is a candidate if the table has any.
      TableRows table(spec, pool);
      table.Push(used, spec.rule, gradients, /*starts_update=*/true);
      table.Assign(used, gradients);
      bytes += table.memory_bytes();
    }
    most = std::max(most, bytes);
  }
  return most;
}

void Ledger::Add(size_t source, uint64_t seed) {
  for (const uint64_t id : IdsOf(source, seed)) ++rows[id];
  ++updates[source];
}

void Ledger::AddDataset(const DatasetRecord& dataset) {
  const RoundGrid grid = dataset.grid();
  for (uint64_t task = 0; task < dataset.tasks * dataset.passes; ++task) {
    if (!dataset.pacing.has_rounds()) {
      for (uint64_t batch = 1; batch <= kBatchesPerTask; ++batch) Add(0, SeedOfBatch(task, batch));
      continue;
    }
    const std::vector<float> weights = model;
    for (uint32_t slot = 0; slot < grid.SlotsIn(task); ++slot) {
      const uint64_t ordinal = grid.FirstOf(task) + slot;
      dataset.pacing.is_sync() ? TrainOn(ordinal, weights, model) : Add(0, SeedOfBatch(ordinal, 1));
    }
  }
}

void SyncBatch::AddPull(Plan& plan, uint64_t ordinal) {
  ordinal_ = ordinal;
  ids_ = IdsOf(0, ordinal);
  rows_.resize(ids_.size());
  plan.ReadRows(TargetOf(3), ids_, rows_);
  plan.ReadBlocks(TargetOf(4), BytesOf(bias_));
}

void SyncBatch::AddPush(Plan& plan, uint32_t slots, World& world) {
  bias_ = -static_cast<float>(slots) * IncrementOf(ordinal_, rows_, bias_);
  AddNegatives(ids_, world);
  rows_.assign(ids_.size(), bias_);
  plan.KeepTablesWhole();
  plan.WriteRows(TargetOf(3), wire::PUSH, ids_, rows_);
  plan.WriteRows(TargetOf(6), wire::PUSH, ids_, rows_);
  plan.WriteBlocks(TargetOf(4), wire::PUSH, BytesOf(bias_));
}

const int64_t& Update::AddTo(Plan& plan, size_t source, uint64_t seed, World& world) {
  ids_ = IdsOf(source, seed);
  AddNegatives(ids_, world);
  if (source == 0 && !IsBroken(BrokenRule::kWholeParts)) plan.KeepTablesWhole();
  minus_ones_.assign(ids_.size(), -1);
  increments_[source] = 1;
  gradient_ = static_cast<float>(seed % 100);
  plan.WriteRows(TargetOf(0), wire::PUSH, ids_, minus_ones_);
  plan.WriteRows(TargetOf(5), wire::PUSH, ids_, minus_ones_);
  if (world.now >= world.model_grows_at) plan.WriteRows(TargetOf(7), wire::PUSH, ids_, minus_ones_);
  plan.WriteBlocks(TargetOf(1), wire::PUSH, BytesOf(increments_));
  plan.WriteBlocks(TargetOf(2), wire::PUSH, BytesOf(gradient_));
  plan.ReadBlocks(TargetOf(1), BytesOf(pulled_));
  return pulled_[source];
}

void Inspector::Continue() {
  if (std::exchange(started_, true)) return;
  for (uint32_t shard = 0; shard < world().shards; ++shard) {
    plan().Add(ShardId{shard}, {.action = wire::COUNT_UPDATES,
                                .target = {.key = ParameterKey{Number(stream_)}},
                                .answer = BytesOf(counts_[shard])});
  }
  Start();
}

bool Inspector::EnterGeneration(Generation generation) {
  started_ = false;
  return Caller::EnterGeneration(generation);
}

void Pusher::Continue() {
  if (!ledger_->created) return ContinueCreating();
  if (pulled_ != nullptr) {
    if (*std::exchange(pulled_, nullptr) < pushes_)
      throw Violation(Symptom::kStalePull, "a pull has missed an acknowledged update");
    ++ledger_->acknowledged[source()];
  }
  NoteAcknowledged();
  // One pushes seldom enough for a checkpoint to hold all that it has done.
  const bool rests =
      world().has_checkpoints && host() != kFirstClient && !world().Chance(4 * kLeaseTicks);
  if (ledger_->closing || rests) return;
  const uint64_t seed = world().random.Next();
  ledger_->Add(source(), seed);
  pulled_ = &update_.AddTo(plan(), source(), seed, world());
  ++pushes_;
  Start();
}

void Pusher::NoteAcknowledged() {
  for (uint32_t shard = 0; shard < world().shards; ++shard)
    acknowledged_[shard] = exchange().number(ShardId{shard});
}

// As the real client's audit.
bool Pusher::EnterGeneration(Generation generation) {
  if (idle()) NoteAcknowledged();
  Inspector& inspector =
      inspector_ ? *inspector_ : inspector_.emplace(world(), self(), exchange().stream());
  inspector.Run();
  if (!inspector.finished() || inspector.generation() != generation) return false;
  if (std::equal(acknowledged_.begin(), acknowledged_.end(), inspector.counts().begin(),
                 std::less_equal())) {
    if (!idle()) exchange().Restart();
  } else {
    GiveUp();
    ledger_->told[source()] = true;
    pulled_ = nullptr;
    pushes_ = 0;
  }
  inspector_.reset();
  return true;
}

void Pusher::ContinueCreating() {
  constexpr Term kTerm{1};
  if (host() != kFirstClient) return;
  if (!world().store.roster()->used) {
    if (world().ReachesStore(host()) && !world().store.placement().FirstLost())
      world().store.Perform(Transaction{.puts = {{keys::kUsed, "true"}}});
    return;
  }
  ledger_->created = creation_step_ == 2;
  if (ledger_->created) return;
  for (size_t i = 0; i < specs.size(); ++i) {
    for (const ShardId shard : HoldersOf(specs[i], world().shards)) {
      plan().Add(shard, {creation_step_ == 0 ? wire::DECLARE : wire::SEAL, TargetOf(i, kTerm)});
    }
  }
  ++creation_step_;
  Start();
}

void Auditor::Continue() {
  if (std::exchange(started_, true)) return;
  ids_.resize(rows_.size());
  std::iota(ids_.begin(), ids_.end(), 0);
  plan().ReadRows(TargetOf(0), ids_, rows_);
  plan().ReadBlocks(TargetOf(1), BytesOf(updates_));
  plan().ReadRows(TargetOf(3), std::span(ids_).first(kRows), std::span(model_).first(kRows));
  plan().ReadBlocks(TargetOf(4), BytesOf(model_.back()));
  for (uint32_t shard = 0; shard < world().shards; ++shard)
    plan().Add(ShardId{shard}, {wire::TAKE_DIGEST, {.key = kDigestKey}});
  Start();
}

void Auditor::Check(const Ledger& ledger) const {
  if (model_ != ledger.model)
    throw Violation(Symptom::kWrongModel, "sync has made another model than one process would");
  for (size_t source = 0; source < kSources; ++source) {
    const auto check = [&](const std::string& what, auto found, auto made) {
      if (found == made || (found < made && ledger.told[source])) return;
      throw Violation(found < made ? Symptom::kLostUpdate : Symptom::kDoubledUpdate,
                      fmt::format("{} is {}, and not {}", what, found, made));
    };
    check(fmt::format("the count of source {}'s updates", source), updates_[source],
          ledger.updates[source]);
    for (size_t row = source * kRows; row < (source + 1) * kRows; ++row)
      check(fmt::format("row {}", row), rows_[row], ledger.rows[row]);
  }
}

}  // namespace gradwell::sim
