#include "modelfile/model_file.h"

#include <gtest/gtest.h>

#include "base/file_system.h"
#include "support/expect_error.h"
#include "support/scratch.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

using Floats = std::vector<float>;

class ModelFileTest : public testing::Test {
 protected:
  void Save() {
    table_.Assign(std::vector<int64_t>{7, -1}, Floats{1, 2, 3, 4, 5, 6});
    client_.OpenTensor("odd", Floats{1, 2, 3}, SGD{.lr = 0.5, .momentum = 0.25, .nesterov = true});
    client_.OpenTensor("wide", std::vector<int64_t>{INT64_MAX});
    client_.OpenTable("empty", 2);
    client_.Save(path_);
  }

  Scratch scratch_;
  std::string path_ = scratch_.Path("model.safetensors");
  TestCluster cluster_{2};
  Client client_ = cluster_.Connect();
  Table table_ = client_.OpenTable("t", 3, {}, Normal{.std = 0.1, .seed = UINT64_MAX});
};

TEST_F(ModelFileTest, ReadsAsTheLiveParametersDo) {
  Save();
  const ModelFile model(path_);
  const std::vector<uint64_t> ids = {7, 8, UINT64_MAX};
  Floats rows(9);
  model.table("t", 3).Read(ids, rows);
  EXPECT_EQ(rows, table_.Pull(ids)) << "the unseen id included";
  EXPECT_EQ(model.tensor("odd", 3)[2], 3);
  EXPECT_EQ(As<int64_t>(model.file().arrays().at("wide").bytes)[0], INT64_MAX);
  EXPECT_EQ(model.table("empty", 2).size(), 0U);
  EXPECT_EQ(model.specs().at("odd").rule,
            Rule::From(SGD{.lr = 0.5, .momentum = 0.25, .nesterov = true}));
}

TEST_F(ModelFileTest, IsRefusedWhereverItIsCutShort) {
  Save();
  const MappedFile whole(path_);
  for (size_t size = 0; size < whole.bytes().size(); ++size) {
    const std::string cut = scratch_.Write("cut", AsText(whole.bytes().first(size)));
    ASSERT_TRUE(FailsWith({cut}, [&] { const ModelFile model(cut); })) << size;
  }
}

TEST_F(ModelFileTest, IsRefusedWhereverAValueIsAltered) {
  Save();
  const SafetensorsFile whole(path_);
  for (size_t i = whole.header().size(); i < whole.bytes().size(); ++i) {
    std::string bytes(AsText(whole.bytes()));
    bytes[i] ^= 1;
    const std::string altered = scratch_.Write("altered", bytes);
    ASSERT_TRUE(FailsWith({altered, "checksum"}, [&] { client_.Load(altered); })) << i;
  }
}

TEST_F(ModelFileTest, AShapeThatIsNoWholeNumberIsRefused) {
  for (const std::string length : {"1.5", "2444444444444444444444"}) {
    std::string header = R"({"w":{"data_offsets":[0,4],"dtype":"F32","shape":[)" + length + "]}}";
    uint64_t size = 128;
    header.resize(size, ' ');
    const std::string path =
        scratch_.Write("odd", std::string(AsText(BytesOf(size))) + header + "1234");
    EXPECT_TRUE(FailsWith({path, "not a whole number"}, [&] { client_.Load(path); })) << length;
  }
}

TEST_F(ModelFileTest, LoadsIntoAnEmptyClusterThatThenSavesTheSameBytes) {
  client_.OpenTensor("long", Floats(2'500'000, 7), Adam{});
  client_.OpenTensor("gradwell.checksum", Floats{});
  Save();
  const TestCluster other(1, {"--shards=5"});
  other.Connect().Load(path_);
  other.Connect().Save(scratch_.Path("again"));
  EXPECT_TRUE(FileSystem::Local().ReadAll(path_) ==
              FileSystem::Local().ReadAll(scratch_.Path("again")));
}

TEST_F(ModelFileTest, LoadingUndoesLaterWritesAndKeepsTheLiveOptimizer) {
  Save();
  const std::vector<int64_t> ids = {7, 8, -1};
  const Floats saved = table_.Pull(ids);
  table_.Assign(ids, Floats(9, 5));
  const Tensor odd = client_.GetTensor("odd");
  odd.Assign(Floats(3));
  odd.SetLr(0);
  client_.Load(path_);
  odd.Push(Floats(3, 1));
  EXPECT_EQ(table_.Pull(ids), saved);
  EXPECT_EQ(odd.Pull(), Floats({1, 2, 3}));
}

TEST_F(ModelFileTest, FtrlGoesOnFromLoadedWeights) {
  const Ftrl ftrl = {.lr = 0.5, .l1 = 0.2, .l2 = 0.3};
  const std::vector<int64_t> id = {1};
  const Floats weights = {2, -1, 0};
  const Table table = client_.OpenTable("rows", 3, ftrl);
  const Tensor tensor = client_.OpenTensor("w", weights, ftrl);
  table.Assign(id, weights);
  client_.Save(path_);
  const Floats large = {5, 5, 5};
  const Floats none(3);
  client_.Push({{tensor, large}, {table, id, large}});
  client_.Load(path_);
  client_.Push({{tensor, none}, {table, id, none}});
  for (const Floats& found : {tensor.Pull(), table.Pull(id)}) {
    for (size_t i = 0; i < 3; ++i) EXPECT_NEAR(found[i], weights[i], 1e-6);
  }
}

TEST_F(ModelFileTest, AModelThatDoesNotFitChangesNothing) {
  Save();
  const TestCluster other(1);
  const Client client = other.Connect();
  const Tensor odd = client.OpenTensor("odd", Floats(3));
  client.OpenTensor("wide", Floats(2));
  EXPECT_TRUE(
      FailsWith({"wide", "int64, shape (1,)", "float32, shape (2,)"}, [&] { client.Load(path_); }));
  EXPECT_EQ(odd.Pull(), Floats(3));
  EXPECT_THROW(client.GetTable("empty"), InvalidArgument);
}

TEST_F(ModelFileTest, HoldsMoreParametersThanAPageLists) {
  const TestCluster small(1, {"--shards=1"});
  const Client client = small.Connect();
  client.Initialize([&] {
    for (int i = 0; i < 2500; ++i) client.OpenTensor(std::to_string(i), Floats{1});
  });
  client.Save(path_);
  EXPECT_EQ(ModelFile(path_).specs().size(), 2500U);
}

TEST_F(ModelFileTest, TwoParametersCannotShareAnEntry) {
  client_.OpenTensor("t.ids", Floats{1});
  EXPECT_TRUE(FailsWith({"t.ids"}, [&] { Save(); }));
}

TEST_F(ModelFileTest, AFailedSaveLeavesTheOldFileAndNoDraft) {
  Save();
  client_.OpenTensor("w", Floats(300'000));
  cluster_.Restart(1);
  EXPECT_THROW(client_.Save(path_), DataLoss);
  EXPECT_EQ(ModelFile(path_).tables().size(), 2U);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch_.Path("")), {}), 1);
}

}  // namespace
}  // namespace gradwell
