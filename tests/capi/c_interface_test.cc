// The C interface's edges. tests/packaging has a whole trainer in C.
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>

#include "gradwell/gradwell.h"
#include "support/scratch.h"
#include "support/store_cluster.h"

namespace gradwell {
namespace {

testing::AssertionResult IsRefused(gw_status status, std::string_view words) {
  const std::string_view message = gw_last_error();
  if (status == GW_INVALID_ARGUMENT && message.find(words) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << status << ": " << message;
}

std::vector<const char*> Options(std::vector<const char*> settings) {
  settings.push_back(nullptr);
  return settings;
}

class CInterfaceTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(gw_connect(cluster_.address().c_str(), Options({"timeout=inf"}).data(), &client_),
              GW_OK);
  }
  // The client first, since the order is free.
  void TearDown() override {
    gw_client_free(client_);
    gw_parameter_free(parameter_);
  }

  gw_status OpenTable(std::vector<const char*> optimizer, std::vector<const char*> init = {}) {
    return gw_open_table(client_, "t", 2, Options(std::move(optimizer)).data(),
                         Options(std::move(init)).data(), &parameter_);
  }

  StoreCluster cluster_;
  gw_client* client_ = nullptr;
  gw_parameter* parameter_ = nullptr;
};

TEST_F(CInterfaceTest, OptionsAreReadOrNamed) {
  EXPECT_TRUE(IsRefused(OpenTable({"lr=1"}), "kind=SGD"));
  EXPECT_TRUE(IsRefused(OpenTable({"kind=Lion"}), "Lion"));
  EXPECT_TRUE(IsRefused(OpenTable({"kind=SGD", "rho=1"}), "it has kind, lr, momentum"));
  EXPECT_TRUE(IsRefused(OpenTable({"kind=SGD", "momentum=much"}), "momentum cannot be \"much\""));
  EXPECT_TRUE(IsRefused(OpenTable({"kind=SGD", "lr=0:1,"}), "STEP:RATE"));
  EXPECT_TRUE(IsRefused(OpenTable({"kind=SGD", "lr=1", "lr=2"}), "twice"));
  EXPECT_TRUE(IsRefused(OpenTable({"SGD"}), "NAME=VALUE"));
  EXPECT_TRUE(IsRefused(OpenTable({}, {"kind=Zeros", "std=1"}), "std"));
  EXPECT_EQ(parameter_, nullptr);

  ASSERT_EQ(OpenTable({"kind=SGD", "lr=0:1,1:3"}), GW_OK);
  const uint64_t id = 7;
  std::array<float, 2> row{};
  const gw_input input = {parameter_, row.data(), 2, &id, 1};
  const gw_output output = {parameter_, row.data(), 2, &id, 1};
  for (const float expected : {1.0F, 4.0F, 14.0F}) {
    if (expected > 10) {
      ASSERT_EQ(gw_set_lr(parameter_, 10), GW_OK);
    }
    row = {-1, 0};
    ASSERT_EQ(gw_push_pull(client_, &input, 1, &output, 1, nullptr), GW_OK);
    EXPECT_EQ(row[0], expected);
  }
  uint64_t rows = 0;
  EXPECT_EQ(gw_count_rows(parameter_, &rows), GW_OK);
  EXPECT_EQ(rows, 1);
}

TEST_F(CInterfaceTest, ATableIsBoundedAndErased) {
  const auto open = [&](std::vector<const char*> retention) {
    return gw_open_bounded_table(client_, "t", 1, Options({"kind=SGD", "lr=1"}).data(), nullptr,
                                 Options(std::move(retention)).data(), &parameter_);
  };
  EXPECT_TRUE(IsRefused(open({"max_age=3"}), "min_count"));
  EXPECT_TRUE(IsRefused(open({"min_count=-1"}), "min_count"));
  EXPECT_TRUE(IsRefused(open({"storage=int8"}), "float16 or bfloat16"));
  ASSERT_EQ(open({"min_count=2", "storage=float16"}), GW_OK);

  const std::array<uint64_t, 2> ids = {3, 9};
  const std::array<float, 2> gradients = {1, 1};
  const gw_input input = {parameter_, gradients.data(), 2, ids.data(), 2};
  const auto count_rows = [&] {
    uint64_t rows = 0;
    EXPECT_EQ(gw_count_rows(parameter_, &rows), GW_OK);
    return rows;
  };
  for (const uint64_t expected : {0, 2}) {
    ASSERT_EQ(gw_push_pull(client_, &input, 1, nullptr, 0, nullptr), GW_OK);
    EXPECT_EQ(count_rows(), expected);
  }
  EXPECT_TRUE(IsRefused(gw_erase(parameter_, nullptr, 1), "must not be NULL"));
  ASSERT_EQ(gw_erase(parameter_, ids.data(), 1), GW_OK);
  EXPECT_EQ(count_rows(), 1);
}

TEST_F(CInterfaceTest, NullsAndWrongSizesAreRefused) {
  std::array<int32_t, 2> values = {1, 2};
  const auto open = [&](gw_dtype dtype, int64_t size, const void* initial) {
    return gw_open_tensor(client_, "w", dtype, &size, 1, initial, nullptr, &parameter_);
  };
  EXPECT_TRUE(IsRefused(open(6, 2, values.data()), "dtype 6"));
  EXPECT_TRUE(IsRefused(open(GW_INT32, -2, values.data()), "(-2,)"));
  EXPECT_TRUE(IsRefused(open(GW_INT32, INT64_MAX, values.data()), "elements"));
  EXPECT_TRUE(IsRefused(open(GW_INT32, 2, nullptr), "initial must not be NULL"));
  EXPECT_TRUE(IsRefused(gw_get_tensor(nullptr, "w", &parameter_), "client must not be NULL"));
  EXPECT_TRUE(IsRefused(gw_save(client_, nullptr), "path must not be NULL"));
  ASSERT_EQ(open(GW_INT32, 2, values.data()), GW_OK);

  const uint64_t id = 0;
  for (const auto& [input, words] : std::vector<std::pair<gw_input, const char*>>{
           {{nullptr, values.data(), 2}, "parameter must not be NULL"},
           {{parameter_, values.data(), 1}, "1 elements"},
           {{parameter_, values.data(), 2, &id, 1}, "takes no ids"}}) {
    EXPECT_TRUE(IsRefused(gw_assign(client_, &input, 1), words));
  }
  gw_dtype dtype = 0;
  const int64_t* shape = nullptr;
  size_t rank = 0;
  ASSERT_EQ(gw_describe(parameter_, &dtype, &shape, &rank), GW_OK);
  EXPECT_EQ(std::tuple(dtype, rank, shape[0]), std::tuple(GW_INT32, 1, 2));
}

TEST_F(CInterfaceTest, AnActionThatFailsIsRunAgain) {
  const gw_action give_up = [](void*) { return GW_TIMEOUT; };
  const gw_action misuse = [](void*) { return gw_load(nullptr, ""); };
  const gw_action succeed = [](void*) { return GW_OK; };
  bool ran = false;
  EXPECT_EQ(gw_once(client_, "x", give_up, nullptr, &ran), GW_TIMEOUT);
  EXPECT_TRUE(IsRefused(gw_once(client_, "x", misuse, nullptr, &ran), "must not be NULL"));
  for (const bool expected : {true, false}) {
    EXPECT_EQ(gw_once(client_, "x", succeed, nullptr, &ran), GW_OK);
    EXPECT_EQ(ran, expected);
  }
}

TEST_F(CInterfaceTest, BatchesOfRoundsHaveARoundAndASeed) {
  gw_dataset* data = nullptr;
  const auto options = Options({"batch_size=1", "consistency=sync", "round_size=2"});
  ASSERT_EQ(gw_open_counted_dataset(client_, "d", 3, options.data(), &data), GW_OK);
  EXPECT_EQ(gw_dataset_steps(data), 2U);
  std::map<uint32_t, int64_t> round_by_seed;
  for (gw_batch* batch = nullptr; gw_next(data, &batch) == GW_OK && batch != nullptr;
       gw_batch_free(batch)) {
    round_by_seed[gw_batch_seed(batch)] = gw_batch_round(batch);
    EXPECT_EQ(gw_batch_round(batch), round_by_seed.size() == 3 ? 1 : 0);
    EXPECT_EQ(gw_batch_skip(batch), GW_OK);
  }
  EXPECT_EQ(round_by_seed.size(), 3U);
  gw_dataset_free(data);
  EXPECT_TRUE(IsRefused(
      gw_open_counted_dataset(client_, "e", 3, Options({"consistency=bsp"}).data(), &data),
      "async, ssp or sync"));
}

TEST_F(CInterfaceTest, ABatchOutlivesItsDataset) {
  gw_dataset* data = nullptr;
  gw_batch* batch = nullptr;
  const auto options = Options({"batch_size=3", "passes=2", "shuffle=false"});
  ASSERT_EQ(gw_open_counted_dataset(client_, "d", 3, options.data(), &data), GW_OK);
  for (const uint32_t pass : {0, 1}) {
    gw_batch_free(batch);
    ASSERT_EQ(gw_next_in_pass(data, pass, &batch), GW_OK);
    EXPECT_EQ(gw_batch_pass(batch), pass);
    if (pass == 0) {
      ASSERT_EQ(gw_batch_skip(batch), GW_OK);
    }
  }
  EXPECT_FALSE(gw_dataset_ended(data));
  gw_dataset_free(data);
  EXPECT_EQ(gw_batch_indices(batch)[gw_batch_size(batch) - 1], 2);
  const char* text = nullptr;
  size_t size = 0;
  EXPECT_TRUE(IsRefused(gw_batch_record(batch, 0, &text, &size), "no files"));
  EXPECT_TRUE(IsRefused(gw_batch_skip(batch), "gone"));
  gw_batch_free(batch);
}

TEST_F(CInterfaceTest, EachDayHasItsScheduleItsStopAndItsOnceBlocks) {
  ASSERT_EQ(OpenTable({"kind=SGD", "lr=0:4,4:0,per_dataset"}, {"kind=Zeros"}), GW_OK);
  const uint64_t id = 7;
  std::array<float, 2> row{};
  const gw_input input = {parameter_, row.data(), 2, &id, 1};
  const gw_output output = {parameter_, row.data(), 2, &id, 1};
  const gw_action nothing = [](void*) { return GW_OK; };
  for (const int day : {1, 2}) {
    gw_dataset* data = nullptr;
    ASSERT_EQ(gw_open_counted_dataset(client_, std::to_string(day).c_str(), 4,
                                      Options({"batch_size=1", "passes=2"}).data(), &data),
              GW_OK);
    EXPECT_EQ(gw_dataset_batches(data), 4);
    for (int step = 0; step < 2; ++step) {
      gw_batch* batch = nullptr;
      ASSERT_EQ(gw_next_in_pass(data, 0, &batch), GW_OK);
      row = {-1, 0};
      EXPECT_EQ(gw_push_pull(client_, &input, 1, &output, 1, batch), GW_OK);
      gw_batch_free(batch);
    }
    EXPECT_EQ(row[0], static_cast<float>(day * (4 + 3)));
    EXPECT_TRUE(IsRefused(gw_drop(client_, "t"), "is training it"));
    EXPECT_EQ(gw_dataset_stop(data), GW_OK);
    bool answer = true;
    EXPECT_EQ(gw_dataset_has_pass(data, 1, &answer), GW_OK);
    EXPECT_FALSE(answer);
    gw_dataset_free(data);
    EXPECT_EQ(gw_once(client_, "save", nothing, nullptr, &answer), GW_OK);
    EXPECT_TRUE(answer);
    EXPECT_EQ(gw_once_forever(client_, "ever", nothing, nullptr, &answer), GW_OK);
    EXPECT_EQ(answer, day == 1);
  }
}

TEST_F(CInterfaceTest, AModelIsListedLoadedDroppedAndClosed) {
  const auto names = [&] {
    char** list = nullptr;
    EXPECT_EQ(gw_names(client_, &list), GW_OK);
    std::string joined;
    for (char** name = list; *name != nullptr; ++name) joined += *name;
    std::free(list);
    return joined;
  };
  const Scratch scratch;
  const std::string path = scratch.Path("model");
  const Client other = Client::Connect(cluster_.address());
  other.OpenTable("u", 1);
  other.OpenTable("t", 2, Adagrad{}).Push(std::vector<uint64_t>{1}, std::vector<float>{1, 1});
  other.Save(path);
  ASSERT_EQ(OpenTable({"kind=Adagrad"}), GW_OK);
  EXPECT_EQ(names(), "tu");
  EXPECT_EQ(gw_drop(client_, "u"), GW_OK);
  const auto count_steps = [&] {
    uint64_t steps = 2;
    EXPECT_EQ(gw_count_steps(parameter_, &steps), GW_OK);
    return steps;
  };
  EXPECT_EQ(count_steps(), 1);
  bool loaded = false;
  EXPECT_EQ(gw_load_with(client_, path.c_str(), Options({"t"}).data(),
                         Options({"reset_optimizer=true"}).data(), &loaded),
            GW_OK);
  EXPECT_TRUE(loaded);
  EXPECT_EQ(count_steps(), 0);
  EXPECT_EQ(names(), "t");
  EXPECT_TRUE(IsRefused(gw_named_checkpoint(client_, "a/b", nullptr), "no slash"));
  EXPECT_EQ(gw_close(client_), GW_OK);
  EXPECT_TRUE(IsRefused(gw_drop(client_, "t"), "closed"));
}

TEST_F(CInterfaceTest, LogChecksItsName) {
  EXPECT_EQ(gw_log(client_, "loss", 0.5), GW_OK);
  EXPECT_EQ(gw_log(client_, "", 0.5), GW_INVALID_ARGUMENT);
  EXPECT_EQ(gw_log(client_, nullptr, 0.5), GW_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace gradwell
