// Gradients here are small integers and the rate is 1, so a lost or doubled update is a wrong
// count.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <numeric>

#include "support/breaking_proxy.h"
#include "support/expect_error.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<int64_t>;

// Large enough to have blocks on every server.
constexpr size_t kOnEveryShard = 300'000;

Ids Sequence(size_t size) {
  Ids ids(size);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

// Lets a test end a call that is stuck at the moment it chooses, or learn that one is waiting.
class WaitHook {
 public:
  ClientOptions Options() {
    return {.timeout = kPatience, .check_interrupt = [this] {
              if (on_wait_) std::exchange(on_wait_, nullptr)();
            }};
  }
  void OnNextWait(std::function<void()> action) { on_wait_ = std::move(action); }

 private:
  std::function<void()> on_wait_;
};

TEST(FaultsTest, BrokenConnectionsLoseAndDoubleNothing) {
  const TestCluster cluster(2);
  const BreakingProxy first(cluster.server_address(0), 1);
  const BreakingProxy second(cluster.server_address(1), 2);
  const std::string address =
      "static://" + first.address().ToString() + "," + second.address().ToString();
  constexpr int kTrainers = 4;
  constexpr int kPushes = 6;
  const Ids ids = Sequence(5000);
  const auto train = [&] {
    const Client client =
        Client::Connect(address, {.timeout = kPatience, .transport = Transport::kTcp});
    const Tensor w = client.OpenTensor("w", Floats(kOnEveryShard), SGD{.lr = 1.0});
    const Table t = client.OpenTable("t", 4, SGD{.lr = 1.0});
    for (int push = 1; push <= kPushes; ++push) {
      // The outputs overwrite the gradients, so a resend carries garbage, and must be ignored.
      Floats dense(kOnEveryShard, -1);
      Floats rows(ids.size() * 4, -1);
      client.PushPull({{w, dense}, {t, ids, rows}}, {{w, dense}, {t, ids, rows}});
      EXPECT_GE(*std::min_element(dense.begin(), dense.end()), push);
      EXPECT_GE(*std::min_element(rows.begin(), rows.end()), push);
    }
  };
  std::vector<std::future<void>> trainers(kTrainers);
  for (auto& trainer : trainers) trainer = std::async(std::launch::async, train);
  for (auto& trainer : trainers) trainer.get();

  EXPECT_GT(first.cuts() + second.cuts(), kTrainers * kPushes);
  const Client direct = cluster.Connect();
  EXPECT_TRUE(direct.GetTensor("w").Pull() == Floats(kOnEveryShard, kTrainers * kPushes));
  EXPECT_TRUE(direct.GetTable("t").Pull(ids) == Floats(ids.size() * 4, kTrainers * kPushes));
}

TEST(FaultsTest, ConnectWaitsForAServerThatIsNotUpYet) {
  TestCluster cluster(2);
  cluster.Kill(1);
  WaitHook hook;
  hook.OnNextWait([&] { cluster.Restart(1); });
  const Client client = cluster.Connect(hook.Options());
  EXPECT_TRUE(client.OpenTensor("w", Floats(kOnEveryShard, 1)).Pull() == Floats(kOnEveryShard, 1));
}

TEST(FaultsTest, ADeadlineNamesTheServerThatIsDown) {
  TestCluster cluster(1);
  cluster.Kill(0);
  EXPECT_TRUE(FailsWith<Timeout>(
      {"timed out after 0.2 s", "server 0", cluster.server_address(0).ToString()},
      [&] { cluster.Connect({.timeout = std::chrono::milliseconds(200)}); }));
}

TEST(FaultsTest, ADeadlineInAPushSaysWhatMayHaveHappenedAndTheClientCarriesOn) {
  const TestCluster cluster(2);
  cluster.Connect().OpenTensor("w", Floats(kOnEveryShard), SGD{.lr = 1.0});
  const Client client = cluster.Connect({.timeout = std::chrono::seconds(3)});
  const Tensor w = client.GetTensor("w");
  const Tensor other = client.OpenTensor("other", Floats(kOnEveryShard), SGD{.lr = 1.0});
  cluster.Pause(1);
  EXPECT_TRUE(FailsWith<Timeout>({"server 1", "possibly applied in part"},
                                 [&] { w.Push(Floats(kOnEveryShard, -1)); }));
  cluster.Resume(1);
  other.Push(Floats(kOnEveryShard, -1));
  EXPECT_TRUE(other.Pull() == Floats(kOnEveryShard, 1));
}

TEST(FaultsTest, APausedServerOnlyDelays) {
  const TestCluster cluster(2);
  WaitHook hook;
  const Tensor w =
      cluster.Connect(hook.Options()).OpenTensor("w", Floats(kOnEveryShard), SGD{.lr = 1.0});
  cluster.Pause(0);
  hook.OnNextWait([&] { cluster.Resume(0); });
  w.Push(Floats(kOnEveryShard, -1));
  EXPECT_TRUE(w.Pull() == Floats(kOnEveryShard, 1));
}

TEST(FaultsTest, TheCallerCanInterruptAWait) {
  const TestCluster cluster(1);
  WaitHook hook;
  const Tensor w = cluster.Connect(hook.Options()).OpenTensor("w", Floats{5});
  cluster.Pause(0);
  hook.OnNextWait([] { throw std::logic_error("interrupted"); });
  EXPECT_THROW(w.Pull(), std::logic_error);
  cluster.Resume(0);
  w.Assign(Floats{6});
  EXPECT_EQ(w.Pull(), Floats{6}) << "the abandoned pull's reply must not be taken for this one's";
}

TEST(FaultsTest, ARestartedServerIsDataLossForOldAndNewClients) {
  for (const size_t lost : {0, 1}) {
    TestCluster cluster(2);
    const Client client = cluster.Connect();
    const Tensor w = client.OpenTensor("w", Floats(kOnEveryShard), SGD{});
    const Table t = client.OpenTable("t", 1, SGD{});
    cluster.Restart(lost);
    const std::string name = "server " + std::to_string(lost);
    EXPECT_TRUE(FailsWith<DataLoss>({name, "restarted"}, [&] { w.Push(Floats(kOnEveryShard)); }));
    EXPECT_TRUE(FailsWith<DataLoss>({name}, [&] { t.Pull(Ids{1}); }));
    // An empty server must not pass for a new cluster, or its share would be initialised again.
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_TRUE(FailsWith<DataLoss>(
          {name}, [&] { cluster.Connect().OpenTensor("w", Floats(kOnEveryShard), SGD{}); }));
      EXPECT_TRUE(FailsWith<DataLoss>({name}, [&] { cluster.Connect().OpenTable("t", 1, SGD{}); }));
    }
  }
}

TEST(FaultsTest, ARestartBeforeAnythingIsOpenLosesNothing) {
  for (const size_t restarted : {0, 1}) {
    TestCluster cluster(2);
    const Client client = cluster.Connect();
    cluster.Restart(restarted);
    EXPECT_EQ(client.OpenTable("t", 1).CountRows(), 0U);
  }
}

TEST(FaultsTest, AParameterThatDoesNotFitTakesNoMemoryAndFailsItsGroup) {
  const TestCluster cluster(1, {"--memory-limit=8M"});
  const Client client = cluster.Connect();
  const auto too_large = [&] { client.OpenTensor("large", Floats(4'000'000)); };
  EXPECT_THROW(too_large(), ResourceExhausted);
  EXPECT_TRUE(FailsWith<Error>({"\"large\" failed"}, [&] {
    client.Initialize(true, [&] {
      client.OpenTensor("first", Floats(1'000'000));
      EXPECT_THROW(too_large(), ResourceExhausted);
    });
  }));
  EXPECT_TRUE(FailsWith({"no tensor"}, [&] { client.GetTensor("large"); }));
  EXPECT_EQ(client.OpenTensor("fits", Floats(1'900'000)).size(), 1'900'000U);
}

TEST(FaultsTest, AnInitialiserThatStopsAfterItsCommitIsNotRunAgain) {
  const TestCluster cluster(2);
  WaitHook hook;
  const Client first = cluster.Connect(hook.Options());
  const auto create = [&] {
    first.OpenTensor("w", Floats(kOnEveryShard, 1));
    cluster.Pause(1);  // Server 0 takes the commit, and then sealing waits.
    hook.OnNextWait([] { throw std::logic_error("it gives up"); });
  };
  EXPECT_THROW(first.Initialize(true, create), std::logic_error);
  cluster.Resume(1);
  const Client second = cluster.Connect();
  EXPECT_FALSE(second.Initialize(false, nullptr));
  EXPECT_FALSE(second.Initialize(true, [] { FAIL() << "it would overwrite live parameters"; }));
  EXPECT_TRUE(second.GetTensor("w").Pull() == Floats(kOnEveryShard, 1));
}

TEST(FaultsTest, AFullServerRefusesAndKeepsWhatItHas) {
  const TestCluster cluster(1, {"--memory-limit=8M", "--shards=4"});
  const Client client = cluster.Connect();
  const Table t = client.OpenTable("t", 16, SGD{.lr = 1.0});
  t.Push(Ids{-1}, Floats(16, -1));
  const Ids ids = Sequence(200'000);
  EXPECT_TRUE(FailsWith<ResourceExhausted>({"\"t\"", "8.4 MB", "possibly applied in part"},
                                           [&] { t.Push(ids, Floats(ids.size() * 16)); }));
  EXPECT_TRUE(
      FailsWith<ResourceExhausted>({"\"w\""}, [&] { client.OpenTensor("w", Floats(4'000'000)); }));
  t.Push(Ids{-1}, Floats(16, -1));
  EXPECT_EQ(t.Pull(Ids{-1}), Floats(16, 2));
}

TEST(FaultsTest, AWrongAddressListIsRefused) {
  const TestCluster cluster(2);
  cluster.Connect();
  const std::string first = cluster.server_address(0).ToString();
  const std::string second = cluster.server_address(1).ToString();
  const auto connect = [](const std::string& address) {
    return [address] { Client::Connect(address); };
  };
  EXPECT_TRUE(
      FailsWith({"server 1 of 2, not 0 of 2"}, connect("static://" + second + "," + first)));
  EXPECT_TRUE(FailsWith({"not 0 of 1"}, connect("static://" + first)));
  EXPECT_TRUE(FailsWith({"twice"}, connect("static://" + first + "," + first)));
  EXPECT_TRUE(FailsWith({"static://"}, connect(first)));
  EXPECT_TRUE(FailsWith({"HOST:PORT"}, connect("static://localhost")));
  EXPECT_TRUE(FailsWith({"65535"}, connect("static://localhost:70000")));
  const TestCluster odd(1, {"--shards=8"});
  const TestCluster usual(1);
  EXPECT_TRUE(FailsWith({"8 shards", "64"},
                        connect(usual.address() + "," + odd.server_address(0).ToString())));
}

TEST(FaultsTest, AForkedChildMustConnectAnewAndLeavesItsParentUnharmed) {
  const TestCluster cluster(2);
  std::optional<Client> client = cluster.Connect();
  std::optional<Tensor> w = client->OpenTensor("w", Floats{0}, SGD{.lr = 1.0});
  const Floats gradient = {-1};
  client->PushAsync({{*w, gradient}}).Wait();
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = FailsWith({"fork"}, [&] { w->Push(gradient); });
    w.reset();
    client.reset();
    cluster.Connect().GetTensor("w").Push(gradient);
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  w->Push(gradient);
  EXPECT_EQ(w->Pull(), Floats{3});
}

}  // namespace
}  // namespace gradwell
