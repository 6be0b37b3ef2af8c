#include "checkpoint/model_file.h"

#include <gtest/gtest.h>

#include "client/save.h"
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
    SaveModel(path_,
              {client_.OpenTensor("odd", Floats{1, 2, 3}),
               client_.OpenTensor("wide", std::vector<int64_t>{INT64_MAX})},
              {table_, client_.OpenTable("empty", 2)}, {{"note", "kept"}});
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
  EXPECT_EQ(model.file().metadata().at("note"), "kept");
}

TEST_F(ModelFileTest, IsRefusedWhereverItIsCutShort) {
  Save();
  const MappedFile whole(path_);
  for (size_t size = 0; size < whole.bytes().size(); ++size) {
    const std::string cut = scratch_.Write("cut", AsText(whole.bytes().first(size)));
    ASSERT_TRUE(FailsWith({cut}, [&] { const ModelFile model(cut); })) << size;
  }
}

TEST_F(ModelFileTest, AFailedSaveLeavesTheOldFileAndNoDraft) {
  Save();
  const Tensor w = client_.OpenTensor("w", Floats(300'000));
  cluster_.Restart(1);
  EXPECT_THROW(SaveModel(path_, {w}, {}, {}), DataLoss);
  EXPECT_EQ(ModelFile(path_).tables().size(), 2U);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch_.Path("")), {}), 1);
}

}  // namespace
}  // namespace gradwell
