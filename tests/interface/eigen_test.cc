#include "dnnl_ops/eigen.h"

#include "harness/tensor.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

NDArray OneToSix() { return ToArray({{2, 3}, {1, 2, 3, 4, 5, 6}}); }

TEST(EigenViews, FollowStridesWithoutACopy) {
  const NDArray array = OneToSix();
  const auto matrix = AsMatrix<const float>(array.Transpose());
  EXPECT_EQ(matrix.rows(), 3);
  EXPECT_EQ(matrix(2, 0), 3);
  EXPECT_EQ(matrix.data(), array.Read().data<float>());
  AsVector<float>(array.Transpose().At(1)).setZero();
  EXPECT_EQ(ValuesOf(array), (Values{1, 0, 3, 4, 0, 6}));
  EXPECT_EQ(matrix(1, 1), 0);
}

TEST(EigenViews, OnlyMutableOnesRaiseTheVersion) {
  const NDArray array = OneToSix();
  const uint64_t start = array.version();
  EXPECT_EQ(AsMatrix<const float>(array)(1, 2), 6);
  EXPECT_EQ(array.version(), start);
  AsMatrix<float>(array)(1, 2) = 9;
  EXPECT_GT(array.version(), start);
}

TEST(EigenViews, PinTheLayoutAndHoldTheStorageWhileTheyLive) {
  const TShape shape = {1, 2, 3};
  NDArray array = ToArray({shape, {1, 2, 3, 4, 5, 6}});
  const auto tensor = AsTensor<const float, 3>(array);
  array.DNNLDataReorderAsync(Layout::ChannelsLast(shape));
  EXPECT_TRUE(array.IsDefaultData());
  array = NDArray();
  EXPECT_EQ((*tensor)(0, 1, 0), 4);
}

TEST(EigenViews, RefuseWhatTheyCannotMap) {
  EXPECT_ERROR(AsMatrix<double>(OneToSix()), "float32", "float64");
  EXPECT_ERROR(AsVector<float>(OneToSix()), "(2,3)");
  EXPECT_ERROR(AsMatrix<float>(NDArray(Layout::Blocked({2, 20}, 8))), "(2,20)");
  EXPECT_ERROR((AsTensor<float, 3>(NDArray(Layout::ChannelsLast({2, 3, 4})))), "channels-last");
}

}  // namespace
}  // namespace dnnl_ops::test
