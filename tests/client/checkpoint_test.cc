// Checkpoints, restores and rewinds through the public API, against real processes.
#include <gtest/gtest.h>

#include <future>
#include <numeric>

#include "base/atomic_file.h"
#include "checkpoint/export.h"
#include "modelfile/safetensors.h"
#include "support/expect_error.h"
#include "support/scratch.h"
#include "support/store_cluster.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<int64_t>;

Ids Range(size_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

class CheckpointTest : public testing::Test {
 protected:
  // In place of the one before, of which only the directory is left.
  StoreCluster& Start(uint32_t servers, uint32_t replicas, uint32_t shards = 8) {
    cluster_.reset();
    cluster_ = std::make_unique<StoreCluster>(
        MasterOptions{
            .shards = shards, .replicas = replicas, .checkpoints = {scratch_.Path("checkpoints")}},
        servers);
    return *cluster_;
  }

  std::string Saved(const Client& client) const {
    client.Save(scratch_.Path("saved"));
    return files_.ReadAll(scratch_.Path("saved"));
  }

  std::string Exported(const std::string& checkpoint) const {
    AtomicFile file(scratch_.Path("exported"));
    ExportModel(files_, Checkpoint::Read(files_, checkpoint), file.draft(), [] {});
    file.Commit();
    return files_.ReadAll(scratch_.Path("exported"));
  }

  FileSystem& files_ = FileSystem::Local();
  Scratch scratch_;
  std::unique_ptr<StoreCluster> cluster_;
};

// A tensor and a table under every optimizer. Step n depends on n alone, and brings new ids. The
// fixture of version 1 holds its first 8 steps at size 1, so it must stay as it is.
void TrainEveryOptimizer(const Client& client, uint64_t first, uint64_t end, int64_t size = 100) {
  const Schedule falling = {{0, 0.1}, {30, 0.01}};
  const std::vector<Optimizer> optimizers = {SGD{.lr = falling, .momentum = 0.9, .dampening = 0.1},
                                             Adagrad{.lr = 0.1, .lr_decay = 0.1},
                                             Adadelta{},
                                             Adam{.lr = falling},
                                             AdamW{},
                                             RowwiseAdagrad{.lr = 0.1},
                                             Ftrl{.l1 = 0.01}};
  ASSERT_EQ(optimizers.size() + 1, std::variant_size_v<Optimizer>);
  for (size_t i = 0; i < optimizers.size(); ++i) {
    const Floats initial(size * size * 7, 1);
    const Tensor tensor = client.OpenTensor("tensor" + std::to_string(i),
                                            {initial, Shape{size * size, 7}}, optimizers[i]);
    const Table table = client.OpenTable("table" + std::to_string(i), 3, optimizers[i], Normal{});
    for (uint64_t step = first; step < end; ++step) {
      Random random(step);
      Ids ids(step < 5 ? 20 * size : 2);
      for (int64_t& id : ids) id = static_cast<int64_t>(Mix64(random.Below((30 + step) * size)));
      Floats values(tensor.size() + 3 * ids.size());
      for (float& value : values) value = static_cast<float>(random.Unit() - 0.5);
      table.Push(ids, std::span(values).first(3 * ids.size()));
      if (step < 5 || (step + i) % 7 == 0) tensor.Push(std::span(values).last(tensor.size()));
      if (step == 7 && i == 4) table.SetLr(0.5);
    }
  }
}

TEST_F(CheckpointTest, TrainingAcrossRestoresGivesTheSameBitsAsTrainingStraightThrough) {
  const TestCluster straight(1);
  TrainEveryOptimizer(straight.Connect(), 0, 30);
  {
    const Client client = Start(2, 2).Connect();
    TrainEveryOptimizer(client, 0, 6);
    client.Checkpoint();
    TrainEveryOptimizer(client, 6, 8);
    const std::string path = client.Checkpoint();
    const Checkpoint second = Checkpoint::Read(files_, path);
    EXPECT_LT(second.own_bytes(), second.bytes());
    EXPECT_TRUE(Exported(path) == Saved(client));
    TrainEveryOptimizer(client, 100, 101);
  }
  {
    const Client client = Start(3, 1).Connect();
    TrainEveryOptimizer(client, 8, 9);
    const Checkpoint third = Checkpoint::Read(files_, client.Checkpoint());
    EXPECT_LT(third.own_bytes(), third.bytes()) << "a restored server goes on from what it loaded";
  }
  const Client client = Start(3, 3).Connect();
  cluster_->KillServerAndAwaitRepair(0);
  TrainEveryOptimizer(client, 9, 30);
  EXPECT_TRUE(Saved(client) == Saved(straight.Connect()));
}

TEST_F(CheckpointTest, Version1OpensWholeAndTrainsOn) {
  const std::string fixture = DirectoryOf(OwnExecutable()) + "/fixtures/v1/optimizers";
  const TestCluster straight(1);
  TrainEveryOptimizer(straight.Connect(), 0, 8, /*size=*/1);
  const TestCluster loaded(1);
  loaded.Connect().Load(fixture + ".safetensors");
  EXPECT_TRUE(Saved(loaded.Connect()) == Saved(straight.Connect()));

  const StoreCluster restored({.checkpoints = {.restore = fixture}});
  // That format does not say which rate the code gave, so the code's now counts as a change.
  EXPECT_EQ(restored.Connect().GetTable("table4").GetLr(), Schedule(0.5));
  straight.Connect().GetTable("table4").SetLr(AdamW{}.lr);
  for (const Client& client : {straight.Connect(), restored.Connect()})
    TrainEveryOptimizer(client, 8, 30, /*size=*/1);
  EXPECT_TRUE(Saved(restored.Connect()) == Saved(straight.Connect()));
}

TEST_F(CheckpointTest, ATensorMayBeLargerThanTwoGibibytes) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer's shadow memory would take over 20 GiB";
#endif
  std::vector<uint32_t> values((size_t{1} << 29) + 1000);
  std::iota(values.begin(), values.end(), 0U);
  {
    const Client client = Start(2, 1).Connect();
    client.OpenTensor("large", values).Push(values);
    client.Checkpoint();
  }
  Start(1, 1).Connect().GetTensor("large").PushPull(values, values);
  uint32_t expected = 0;
  EXPECT_TRUE(
      std::all_of(values.begin(), values.end(), [&](uint32_t v) { return v == 3 * expected++; }));
}

TEST_F(CheckpointTest, EveryKindOfParameterAndOfNameComesBack) {
  const std::vector<std::string> names = {"../../escape", "/etc/passwd", "a\nb",
                                          std::string("\xff\0", 2), std::string(512, 'n')};
  const Ids edges = {0, -1, -2, INT64_MIN, INT64_MAX};
  {
    const Client client = Start(1, 1).Connect();
    for (const std::string& name : names) client.OpenTensor(name, Ids{INT64_MAX - 1});
    client.OpenTensor("none", Floats{});
    client.OpenTable("unused", 100);
    client.OpenTable("edges", 1).Assign(edges, Floats{1, 2, 3, 4, 5});
    client.Initialize([&] { client.OpenTensor("double", std::vector<double>{0.1}); });
    client.Once("done", [] {});
    for (const std::string& name : files_.List(client.Checkpoint()))
      EXPECT_TRUE(name.starts_with("shard-") || name == "manifest.json") << name;
    EXPECT_TRUE(FailsWith({"not UTF-8"}, [&] { Saved(client); }));
    client.Once("undone", [] {});
  }
  const Client client = Start(2, 2).Connect();
  for (const std::string& name : names)
    EXPECT_EQ(client.GetTensor(name).Pull<int64_t>(), Ids{INT64_MAX - 1});
  EXPECT_EQ(client.GetTensor("none").size(), 0U);
  EXPECT_EQ(client.GetTable("unused").CountRows(), 0U);
  EXPECT_EQ(client.GetTable("edges").Pull(edges), Floats({1, 2, 3, 4, 5}));
  EXPECT_EQ(client.GetTensor("double").Pull<double>()[0], 0.1);
  EXPECT_FALSE(client.Initialize([] {}));
  EXPECT_FALSE(client.Once("done", [] {}));
  EXPECT_TRUE(client.Once("undone", [] {}));
  EXPECT_EQ(client.OpenTensor("new", Floats{3}).Pull(), Floats{3})
      << "the new store's terms are not too old";
}

TEST_F(CheckpointTest, ParametersThatAreCreatedMeanwhileAreInItWholeOrNotAtAll) {
  const Client client = Start(2, 1).Connect();
  const Floats ones(300'000, 1);
  std::future<void> creating = std::async(std::launch::async, [&] {
    for (int i = 0; i < 25; ++i) client.OpenTensor(std::to_string(i), ones).Assign(ones);
  });
  do {
    const Checkpoint checkpoint = Checkpoint::Read(files_, client.Checkpoint());
    Exported(checkpoint.path);
    const SafetensorsFile model(scratch_.Path("exported"));
    for (const auto& [name, array] : model.arrays())
      ASSERT_TRUE(AsText(array.bytes) == AsText(std::as_bytes(std::span(ones)))) << name;
  } while (creating.wait_for(Seconds(0)) == std::future_status::timeout);
  creating.get();
}

TEST_F(CheckpointTest, ARewindTellsExactlyTheClientsThatItCostSomething) {
  StoreCluster& cluster = Start(2, 1);
  const Ids ids = Range(100);
  const Floats minus_ones(ids.size(), -1);
  const auto open = [&](const char* name) {
    return cluster.Connect().OpenTable(name, 1, SGD{.lr = 1.0});
  };
  const Table saved = open("counts");
  saved.Push(ids, minus_ones);
  const std::string path = cluster.Connect().Checkpoint();
  const Table reader = open("counts");
  const Table pusher = open("counts");
  pusher.Push(ids, minus_ones);
  const Table assigner = open("counts");
  assigner.Assign(Ids{0}, Floats{9});
  const Table tuner = open("counts");
  tuner.SetLr(5);
  const Table creator = open("late");
  const Table opener = open("late");

  cluster.KillServerAndAwaitRepair(1);
  open("late");
  EXPECT_EQ(reader.Pull(ids), Floats(100, 1));
  saved.Push(ids, minus_ones);
  EXPECT_EQ(saved.Pull(ids), Floats(100, 2));
  for (int again = 0; again < 2; ++again) {
    for (const Table& table : {pusher, assigner, tuner})
      EXPECT_TRUE(FailsWith<DataLoss>({path, "without a batch"}, [&] { table.Pull(ids); }));
    for (const Table& table : {creator, opener})
      EXPECT_TRUE(FailsWith<DataLoss>({"creation of \"late\""}, [&] { table.Pull(ids); }));
  }
}

TEST_F(CheckpointTest, APushThatMeetsARewindIsAppliedOnce) {
  StoreCluster& cluster = Start(2, 1);
  const Client client = cluster.Connect();
  const Table counts = client.OpenTable("counts", 1, SGD{.lr = 1.0});
  const Ids ids = Range(100);
  const Floats minus_ones(ids.size(), -1);
  counts.Push(ids, minus_ones);
  client.Checkpoint();
  cluster.PauseServer(1);
  Pending push = client.PushAsync({{counts, ids, minus_ones}});
  cluster.KillServerAndAwaitRepair(1);
  push.Wait();
  EXPECT_EQ(counts.Pull(ids), Floats(100, 2));
}

TEST_F(CheckpointTest, ATrainerReplaysWhatARewindUndidAndItsHeldBatchesCountForNothing) {
  StoreCluster& cluster = Start(2, 1);
  const Client client = cluster.Connect();
  const Table counts = client.OpenTable("counts", 1, SGD{.lr = 1.0});
  Dataset data =
      client.OpenDataset("numbers", 1000, {.batch_size = 10, .passes = 2, .batches_per_task = 4});
  const Floats minus_ones(10, -1);
  size_t batches = 0;
  while (const std::optional<Batch> batch = data.Next()) {
    ++batches;
    if (batches == 50) client.Checkpoint();
    if (batches == 123) cluster.KillServerAndAwaitRepair(0);
    client.Push({{counts, batch->indices(), minus_ones}}, *batch);
  }
  EXPECT_EQ(batches, 200U + 123 - 49);
  cluster.KillServerAndAwaitRepair(1);
  EXPECT_EQ(counts.Pull(Range(1000)), Floats(1000, 2)) << "the end was in a checkpoint";
}

TEST_F(CheckpointTest, ASaveThatMeetsARewindFailsAndLeavesTheOldFile) {
  StoreCluster& cluster = Start(2, 1);
  const Client client = cluster.Connect();
  client.OpenTensor("w", Floats(3'000'000));
  client.Checkpoint();
  const std::string old = scratch_.Write("model", "old");
  bool struck = false;
  const auto strike_once_begun = [&] {
    for (const std::string& name : files_.List(scratch_.Path(""))) {
      const bool has_begun = name.ends_with(".tmp") && files_.SizeOf(scratch_.Path(name)) > 0;
      if (has_begun && !std::exchange(struck, true)) cluster.KillServerAndAwaitRepair(0);
    }
  };
  const Client saver = Client::Connect(
      cluster.address(), {.timeout = kPatience, .check_interrupt = strike_once_begun});
  EXPECT_TRUE(FailsWith<DataLoss>({"rewound", old}, [&] { saver.Save(old); }));
  EXPECT_EQ(files_.ReadAll(old), "old");
}

TEST_F(CheckpointTest, WithNoCheckpointYetEveryClientIsToldAndTheClusterStartsAgain) {
  StoreCluster& cluster = Start(2, 1);
  const Table table = cluster.Connect().OpenTable("t", 1);
  const Client idle = cluster.Connect();
  cluster.KillServerAndAwaitRepair(0);
  const Client later = cluster.Connect();
  EXPECT_THROW(later.GetTable("t"), InvalidArgument);
  EXPECT_TRUE(FailsWith<DataLoss>({"no checkpoint"}, [&] { table.Pull(Range(100)); }));
  EXPECT_TRUE(FailsWith<DataLoss>({"no checkpoint"}, [&] { idle.OpenTable("t", 1); }));
}

TEST_F(CheckpointTest, AnActionThatARewindUndidIsNotMarkedDone) {
  StoreCluster& cluster = Start(2, 1);
  const Client client = cluster.Connect();
  const Table table = client.OpenTable("t", 1);
  client.Checkpoint();
  client.Once("before", [] {});
  const auto assign = [&] {
    table.Assign(Range(100), Floats(100, 1));
    cluster.KillServerAndAwaitRepair(0);
  };
  EXPECT_THROW(client.Once("during", assign), DataLoss);
  for (const char* name : {"before", "during"}) EXPECT_TRUE(cluster.Connect().Once(name, [] {}));
}

TEST_F(CheckpointTest, NeedsADirectory) {
  EXPECT_TRUE(FailsWith({"--checkpoint-dir"}, [] { StoreCluster().Connect().Checkpoint(); }));
  EXPECT_TRUE(FailsWith({"static://"}, [] { TestCluster(1).Connect().Checkpoint(); }));
}

}  // namespace
}  // namespace gradwell
