#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "trainer.h"

namespace train {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kTrainImages = "train-images-idx3-ubyte";
constexpr const char* kTestImages = "t10k-images-idx3-ubyte";
constexpr const char* kTestLabels = "t10k-labels-idx1-ubyte";
constexpr uint32_t kHeight = 9;
constexpr uint32_t kWidth = 11;
constexpr uint32_t kClasses = 3;
constexpr uint32_t kTrainCount = 100;
constexpr uint32_t kTestCount = 21;

std::string Idx(const std::vector<uint32_t>& sizes, const std::string& values) {
  std::string bytes = {0, 0, 8, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

// A folder with a gzipped training set and a plain test set. The class is which third of a noisy
// image is brighter.
class TrainTest : public testing::Test {
 protected:
  void SetUp() override {
    folder_ = testing::TempDir() + "dnnl_ops_train_XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    WriteSet("train", kTrainCount, ".gz");
    WriteSet("t10k", kTestCount, "");
  }
  void TearDown() override { fs::remove_all(folder_); }

  fs::path Path(const std::string& name) const { return fs::path(folder_) / name; }

  void Write(const std::string& name, const std::string& bytes) const {
    gzFile file = gzopen(Path(name).c_str(), Path(name).extension() == ".gz" ? "wb" : "wbT");
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    ASSERT_EQ(gzclose(file), Z_OK);
  }

  std::string Fault() const {
    try {
      ReadDataset(folder_);
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "no error";
  }

  std::string folder_;

 private:
  void WriteSet(const std::string& set, uint32_t count, const std::string& suffix) const {
    std::mt19937 random(count);
    std::string pixels;
    std::string labels;
    for (uint32_t image = 0; image < count; ++image) {
      const uint32_t label = image % kClasses;
      labels += static_cast<char>(label);
      for (uint32_t pixel = 0; pixel < kHeight * kWidth; ++pixel) {
        const bool is_bright = pixel / kWidth * kClasses / kHeight == label;
        pixels += static_cast<char>(random() % 128 + (is_bright ? 100 : 0));
      }
    }
    Write(set + "-images-idx3-ubyte" + suffix, Idx({count, kHeight, kWidth}, pixels));
    Write(set + "-labels-idx1-ubyte" + suffix, Idx({count}, labels));
  }
};

TEST_F(TrainTest, LearnsAnEasyTaskInAFewSteps) {
  const Dataset dataset = ReadDataset(folder_);
  EXPECT_EQ(dataset.train.Count(), kTrainCount);
  EXPECT_EQ(dataset.classes, kClasses);
  EXPECT_EQ(TrainAndTest(dataset, {2, 16, 1}), 1.0);
}

TEST_F(TrainTest, NamesWhatIsMissing) {
  fs::remove(Path(kTestLabels));
  EXPECT_THAT(Fault(), HasSubstr("t10k-labels-idx1-ubyte: no such file"));
  fs::remove_all(folder_);
  EXPECT_THAT(Fault(), HasSubstr("no such folder"));
}

TEST_F(TrainTest, RefusesTruncatedFiles) {
  fs::resize_file(Path(kTestImages), 116);
  EXPECT_THAT(Fault(), HasSubstr("its data ends after 100 of 2079 bytes"));
  fs::resize_file(Path(kTestImages), 6);
  EXPECT_THAT(Fault(), HasSubstr("its header ends"));
  const fs::path gzipped = Path(kTrainImages + std::string(".gz"));
  for (const uintmax_t cut : {2, 100}) {
    fs::resize_file(gzipped, fs::file_size(gzipped) - cut);
    EXPECT_THAT(Fault(), HasSubstr("train-images-idx3-ubyte.gz: is truncated"));
  }
}

TEST_F(TrainTest, RefusesCorruptGzipData) {
  std::fstream(Path(kTrainImages + std::string(".gz"))).seekp(500) << "damage";
  EXPECT_THAT(Fault(), HasSubstr("train-images-idx3-ubyte.gz: "));
}

TEST_F(TrainTest, RefusesWrongHeaders) {
  Write(kTestImages, "<html>Not found</html>");
  EXPECT_THAT(Fault(), HasSubstr("is not an IDX file"));
  Write(kTestImages, Idx({0, kHeight, kWidth}, ""));
  EXPECT_THAT(Fault(), HasSubstr("is empty"));
  Write(kTestImages, Idx({kTestCount, 0xFFFFFFFF, 0xFFFFFFFF}, ""));
  EXPECT_THAT(Fault(), HasSubstr("the limit is 256x256"));
  Write(kTestImages, Idx({0xFFFFFFFF, kHeight, kWidth}, ""));
  Write(kTestLabels, Idx({0xFFFFFFFF}, ""));
  EXPECT_THAT(Fault(), HasSubstr("is truncated"));
}

TEST_F(TrainTest, RefusesFilesThatDisagree) {
  Write(kTestLabels, Idx({2}, std::string(2, 0)));
  EXPECT_THAT(Fault(), HasSubstr("has 2 labels for 21 images"));
  Write(kTestLabels, Idx({kTestCount}, std::string(kTestCount + 1, 0)));
  EXPECT_THAT(Fault(), HasSubstr("more data than its header says"));
  Write(kTestLabels, Idx({kTestCount}, std::string(kTestCount, 7)));
  EXPECT_THAT(Fault(), HasSubstr("has label 7, but the training labels end at 2"));
  Write(kTestImages, Idx({kTestCount, 2, 2}, ""));
  EXPECT_THAT(Fault(), HasSubstr("has images of 2x2, but the training images are 9x11"));
}

}  // namespace
}  // namespace train
