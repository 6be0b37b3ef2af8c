// The calls that the simulator's own workload does not make, each while a head fails.
#include <algorithm>
#include <numeric>

#include "calls/call.h"
#include "calls/find.h"
#include "calls/open_parameter.h"
#include "calls/overlapped_pull.h"
#include "client/core.h"
#include "membership/status.h"
#include "stories/story.h"

namespace gradwell::sim {
namespace {

class CallStory : public Story {
 protected:
  void WithClient(const std::function<void(const Client&)>& program, ClientOptions options = {}) {
    StartTraining();
    cluster_->RunClient([&](const Workload::CheckIn& check_in) {
      options.check_interrupt = check_in;
      program(Client::Connect(world_.store.address(), options));
    });
  }

  void AwaitRepairs() {
    while (cluster_->has_faults() || cluster_->IsRepairing()) world_.kernel.Sleep(Seconds(0.1));
  }

  // It dies or stalls before, during or just after the caller's next round trip.
  void FailAHead() {
    AwaitRepairs();
    cluster_->Later(world_.kernel.Between({}, Seconds(0.02)), [this] {
      world_.Chance(2) ? cluster_->Kill(head(), Seconds(0.1)) : cluster_->Pause(head(), Seconds(2));
    });
  }
};

TEST_P(CallStory, RatesErasuresAndListsOfIdsComeThroughFailovers) {
  const auto program = [&](const Client& client) {
    const Table table = client.OpenTable("edited", 1, SGD{.lr = 1.0});
    table.Assign(IdsFrom(0, 40), std::vector(40, 8.0F));
    FailAHead();
    table.SetLr(2.0);
    FailAHead();
    table.Push(IdsFrom(20, 40), std::vector(40, -1.0F));
    FailAHead();
    table.Erase(IdsFrom(0, 30));
    FailAHead();
    std::vector<int64_t> ids = table.ListIds();
    std::ranges::sort(ids);
    EXPECT_EQ(std::vector<uint64_t>(ids.begin(), ids.end()), IdsFrom(30, 30));
    EXPECT_EQ(table.CountRows(), 30U);
    EXPECT_EQ(table.Pull(std::vector<uint64_t>{29, 39, 40}), (std::vector{0.0F, 10.0F, 2.0F}));
  };
  WithClient(program, {.wire = GetParam() % 2 == 0 ? WireType::kFloat32 : WireType::kBFloat16});
}

// There are enough ids for several round trips.
TEST_P(CallStory, ACollectionGetsTheRowOfEveryIdThroughAFailover) {
  WithClient([&](const Client& client) {
    std::vector<uint64_t> ids(70'000);
    for (uint64_t& id : ids) id = world_.random.Below(50);
    const std::array lists = {IdList{ids}};
    std::vector<Table> tables;
    std::array lookups = {Lookup(1), Lookup(1), Lookup(1)};
    std::vector<TablePull> pulls;
    for (Lookup& lookup : lookups) {
      std::vector<float> rows(50);
      std::iota(rows.begin(), rows.end(), static_cast<float>(100 * tables.size()));
      tables.push_back(client.OpenTable(std::to_string(tables.size()), 1));
      tables.back().Assign(IdsFrom(0, 50), rows);
      pulls.push_back({&OpenParameter::Of(tables.back()), lists, &lookup, GetParam() % 2 == 0});
    }
    FailAHead();
    size_t right = 0;
    PullOverlapped(pulls, [&](size_t pull, const float* rows) {
      EXPECT_TRUE(lookups[pull].ids().Matches(lists));
      for (size_t i = 0; i < ids.size(); ++i) {
        const float row = rows[lookups[pull].ids().places()[i]];
        right += row == static_cast<float>(100 * pull + ids[i]) ? 1 : 0;
      }
    });
    EXPECT_EQ(right, lookups.size() * ids.size());
  });
}

TEST_P(CallStory, ARoundAveragesATensorsGradientsOnceThroughFailovers) {
  WithClient([&](const Client& client) {
    const Tensor weight = client.OpenTensor("averaged", std::vector{0.0F}, SGD{.lr = 1.0});
    const DatasetOptions options = {
        .batch_size = 1, .shuffle = false, .consistency = Consistency::kSync, .round_size = 2};
    Dataset dataset = client.OpenDataset("rounds", 6, options);
    EXPECT_THROW(client.OpenDataset("rounds", 7, options), InvalidArgument);
    while (const std::optional<Batch> batch = dataset.Next()) {
      const auto row = static_cast<float>(batch->indices()[0]);
      FailAHead();
      row == 5 ? batch->Skip() : client.Push({{weight, std::vector{-row}}}, *batch);
      client.Log({{"row", row}});
    }
    EXPECT_EQ(weight.Pull(), std::vector{(0.0F + 1) / 2 + (2.0F + 3) / 2 + 4.0F / 2});
  });
}

TEST_P(CallStory, ATrainerThatIsNotSelectedWaitsForTheWholeGroupThroughAFailover) {
  WithClient([&](const Client& selected) {
    const auto wait = [&] {
      const Client other = Client::Connect(world_.store.address());
      EXPECT_FALSE(other.Initialize(
          false, [] {}, "chosen"));
      EXPECT_EQ(other.GetTensor("second").Pull(), std::vector{2.0F});
    };
    const std::shared_ptr<File> ended = world_.kernel.StartThread(*world_.kernel.process(), wait);
    const auto create = [&] {
      selected.OpenTensor("first", std::vector{1.0F});
      FailAHead();
      selected.OpenTensor("second", std::vector{2.0F});
    };
    EXPECT_TRUE(selected.Initialize(true, create, "chosen"));
    while (!ended->is_raised) world_.kernel.Sleep(Seconds(0.1));

    FailAHead();
    Call call(*ClientCore::ConnectionOf(selected));
    const auto listed = ListParameters(call);
    EXPECT_TRUE(listed.contains("first") && listed.contains("second"));
  });
}

TEST_P(CallStory, ACheckpointThatWasAskedForHoldsWhatCameBeforeIt) {
  world_.master.checkpoints = {"/checkpoints"};
  WithClient([&](const Client& client) {
    client.OpenTensor("saved", std::vector{3.0F});
    FailAHead();
    AwaitRepairs();
    EXPECT_TRUE(client.Checkpoint().starts_with("/checkpoints/"));
    for (const Copy& copy : std::vector(chain().members))
      cluster_->Kill(Cluster::HostOf(copy.server), Seconds(0.1));
    AwaitRepairs();
    EXPECT_NE(roster().placement->generation, Generation{});
    EXPECT_EQ(Client::Connect(world_.store.address()).GetTensor("saved").Pull(), std::vector{3.0F});
  });
}

TEST_P(CallStory, TheStatusShowsAnElectionAndAFailureUntilItIsRepaired) {
  WithClient([&](const Client& client) {
    const auto status = [&] {
      Waiter waiter(Seconds(10));
      return ReadStatus(ClientCore::ConnectionOf(client)->membership().store(), waiter);
    };
    client.Once("report", [&] {
      EXPECT_GT(std::ranges::count(status().elections, R"(runs once("report"))",
                                   &ClusterStatus::Election::work),
                0);
    });
    cluster_->Pause(head(), Seconds(3));
    world_.kernel.Sleep(Seconds(2));
    EXPECT_EQ(status().shards.missing_copies, 2U);
    AwaitRepairs();
    const ClusterStatus repaired = status();
    EXPECT_EQ(repaired.problems, std::vector<std::string>());
    EXPECT_EQ(repaired.servers.size(), 2U);
    EXPECT_EQ(repaired.datasets.at(0).name, "day 1");
  });
}

INSTANTIATE_TEST_SUITE_P(Seeds, CallStory, testing::Range<uint64_t>(0, 10));

}  // namespace
}  // namespace gradwell::sim
