#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>

#include "base/bytes.h"
#include "support/expect_error.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;
using Ids = std::vector<int64_t>;

constexpr size_t kSpread = 300'000;

void InParallel(int threads, const std::function<void(int)>& work) {
  std::vector<std::future<void>> running(threads);
  for (int i = 0; i < threads; ++i) running[i] = std::async(std::launch::async, work, i);
  for (std::future<void>& thread : running) thread.get();
}

TEST(ConcurrencyTest, ThreadsShareOneClient) {
  const TestCluster cluster(2);
  const Client client = cluster.Connect();
  const Floats minus_one = {-1};
  InParallel(8, [&](int thread) {
    const Tensor w = client.OpenTensor("w", Floats{0}, SGD{.lr = 1.0});
    const Table t = client.OpenTable("t", 1, SGD{.lr = 1.0});
    const Ids own = {thread};
    for (int i = 1; i <= 50; ++i) {
      client.Push({{w, minus_one}, {t, own, minus_one}});
      client.PushAsync({{w, minus_one}}).Wait();
      ASSERT_EQ(t.Pull(own), Floats{static_cast<float>(i)});
    }
  });
  EXPECT_EQ(client.GetTensor("w").Pull(), Floats{800});
}

TEST(ConcurrencyTest, AsynchronousCallsRunInOrderAndReportErrors) {
  const TestCluster cluster(1);
  const Client client = cluster.Connect();
  const Tensor w = client.OpenTensor("w", Floats{0}, SGD{.lr = 1.0});
  const Floats minus_one = {-1};
  cluster.Pause(0);
  Pending first = client.PushAsync({{w, minus_one}});
  EXPECT_FALSE(first.done());
  cluster.Resume(0);

  Floats seen(200);
  {
    std::vector<Pending> calls;
    for (float& value : seen)
      calls.push_back(client.PushPullAsync({{w, minus_one}}, {{w, std::span(&value, 1)}}));
  }
  EXPECT_TRUE(first.done());
  for (size_t i = 0; i < seen.size(); ++i) ASSERT_EQ(seen[i], static_cast<float>(i + 2));
  Pending wrong = client.PullAsync({{w, seen}});
  EXPECT_TRUE(FailsWith({"200 elements"}, [&] { wrong.Wait(); }));
}

size_t PeakMemoryBytes(pid_t pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  size_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * kKiB;
}

TEST(ConcurrencyTest, SixtyFourClientsDoNotSwellASlowServer) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "sanitizers multiply memory use";
#endif
  constexpr int kClients = 64;
  const TestCluster cluster(1, {"--threads=1"});
  const Floats gradient(16 * kMiB / sizeof(float), -1);
  const Tensor w = cluster.Connect().OpenTensor("w", Floats(gradient.size()), SGD{.lr = 1.0});
  const size_t before = PeakMemoryBytes(cluster.pid(0));
  ASSERT_GT(before, 16 * kMiB);

  // The server stays stopped until every client has filled its socket and is waiting.
  std::atomic<int> waiting = 0;
  static thread_local bool pushing = false;
  const auto on_wait = [&] {
    if (std::exchange(pushing, false) && ++waiting == kClients) cluster.Resume(0);
  };
  std::vector<Tensor> handles;
  handles.reserve(kClients);
  while (handles.size() < kClients)
    handles.push_back(cluster.Connect({.check_interrupt = on_wait}).GetTensor("w"));
  cluster.Pause(0);
  InParallel(kClients, [&](int client) {
    pushing = true;
    handles[client].Push(gradient);
  });
  EXPECT_TRUE(w.Pull() == Floats(gradient.size(), kClients));
  // Each has a ring of shared memory, and a frame.
  EXPECT_LT(PeakMemoryBytes(cluster.pid(0)) - before, 3 * kMiB * kClients)
      << "of the 1 GiB that was sent";
}

TEST(InitializeTest, RacingTrainersAllGetOneTrainersValues) {
  const TestCluster cluster(3);
  std::vector<Floats> seen(8);
  InParallel(8, [&](int trainer) {
    seen[trainer] =
        cluster.Connect().OpenTensor("w", Floats(kSpread, static_cast<float>(trainer))).Pull();
  });
  for (const Floats& values : seen) EXPECT_TRUE(values == Floats(kSpread, seen[0][0]));
}

TEST(InitializeTest, TheOthersWaitUntilTheSelectedTrainerHasFinished) {
  const TestCluster cluster(2);
  std::promise<void> is_waiting;
  std::once_flag once;
  const Client waiter = cluster.Connect(
      {.check_interrupt = [&] { std::call_once(once, [&] { is_waiting.set_value(); }); }});
  std::future<Floats> seen = std::async(std::launch::async, [&] {
    EXPECT_FALSE(waiter.Initialize(false, [] { FAIL() << "it was not selected"; }));
    return waiter.GetTable("t").Pull(Ids{1, 2});
  });

  const Client client = cluster.Connect();
  std::optional<Table> t;
  EXPECT_TRUE(client.Initialize(true, [&] {
    t = client.OpenTable("t", 1, SGD{.lr = 1.0});
    t->Assign(Ids{1}, Floats{10});
    is_waiting.get_future().wait();
    EXPECT_TRUE(FailsWith({"no table"}, [&] { cluster.Connect().GetTable("t"); }));
    EXPECT_TRUE(FailsWith({"itself"}, [&] {
      client.Initialize(
          true, [] {}, "inner");
    }));
    client.GetTable("t").Assign(Ids{2}, Floats{20});
  }));
  EXPECT_EQ(seen.get(), (Floats{10, 20}));
  t->Push(Ids{1}, Floats{1});
  EXPECT_EQ(t->Pull(Ids{1}), Floats{9}) << "a handle from inside the group goes on working";
  EXPECT_FALSE(client.Initialize(true, [] { FAIL() << "it is already done"; }));
  EXPECT_TRUE(client.Initialize(
      true, [] {}, "another group"));
}

TEST(InitializeTest, WhenTheInitialiserDiesHalfwayNobodySeesAMixture) {
  const TestCluster cluster(2);
  const pid_t child = fork();
  if (child == 0) {
    const Client doomed = cluster.Connect();
    doomed.Initialize(true, [&] {
      doomed.OpenTensor("w", Floats(2 * kSpread, 1));
      doomed.OpenTensor("only-first", Floats{1});
      doomed.OpenTable("t", 1).Assign(Ids{1, 2}, Floats{1, 1});
      raise(SIGKILL);
    });
  }
  waitpid(child, nullptr, 0);

  const Client client = cluster.Connect();
  EXPECT_TRUE(client.Initialize(true, [&] {
    client.OpenTensor("w", Floats(kSpread, 2));
    client.OpenTable("t", 1).Assign(Ids{2}, Floats{2});
  }));
  const Client later = cluster.Connect();
  EXPECT_TRUE(later.GetTensor("w").Pull() == Floats(kSpread, 2));
  EXPECT_EQ(later.GetTable("t").Pull(Ids{1, 2}), (Floats{0, 2}));
  EXPECT_TRUE(FailsWith({"no tensor"}, [&] { later.GetTensor("only-first"); }));
}

TEST(InitializeTest, AnExceptionDiscardsTheGroup) {
  const TestCluster cluster(1);
  const Client client = cluster.Connect();
  const auto fail = [&] {
    client.OpenTensor("w", Floats{1});
    throw std::logic_error("a bug in the user's code");
  };
  EXPECT_THROW(client.Initialize(true, fail), std::logic_error);
  EXPECT_EQ(client.OpenTensor("w", Floats{2}).Pull(), Floats{2});
  const Client impatient = cluster.Connect({.timeout = std::chrono::seconds(1)});
  EXPECT_TRUE(FailsWith<Timeout>({"waiting for"}, [&] { impatient.Initialize(false, nullptr); }));
}

}  // namespace
}  // namespace gradwell
