#include "dnnl_ops/dlpack.h"

#include <gtest/gtest.h>

#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// Another library's 2x3 matrix, which counts its deletions.
struct Foreign {
  float values[7] = {0, 1, 2, 3, 4, 5, 6};
  int64_t shape[2] = {2, 3};
  int deletions = 0;
  DLManagedTensor managed{{values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0},
                          &deletions,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST(DLPack, ImportsWithoutACopyAndDeletesWithTheLastHandle) {
  Foreign foreign;
  foreign.managed.dl_tensor.byte_offset = sizeof(float);
  NDArray row = FromDLPack(&foreign.managed).At(1);
  EXPECT_EQ(row.Read().data<float>(), foreign.values + 4);
  EXPECT_EQ(foreign.deletions, 0);
  row = NDArray();
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, KeepsTypeLayoutAndAddressThereAndBack) {
  const Layout layout = Layout::ChannelsLast({2, 3, 4, 5});
  for (const int dtype : {kFloat32, kFloat64, kFloat16, kBfloat16, kFloat8E5M2, kFloat8E4M3, kInt8,
                          kUint8, kInt32, kInt64, kBool}) {
    const NDArray array(layout, dtype);
    const NDArray back = FromDLPack(ToDLPack(array));
    EXPECT_EQ(back.dtype(), dtype);
    EXPECT_EQ(back.layout(), layout);
    EXPECT_EQ(back.Read().raw(), array.Read().raw());
  }
}

TEST(DLPack, AnExportPinsTheLayoutAndCountsAsAWrite) {
  const TShape shape = {1, 2, 3};
  const NDArray array(shape);
  const uint64_t version = array.version();
  DLManagedTensor* exported = ToDLPack(array);
  array.DNNLDataReorderAsync(Layout::ChannelsLast(shape));
  EXPECT_TRUE(array.IsDefaultData());
  exported->deleter(exported);
  EXPECT_GT(array.version(), version);
}

TEST(DLPack, TakesPinnedHostMemory) {
  for (const DLDeviceType device : {kDLCUDAHost, kDLROCMHost}) {
    Foreign foreign;
    DLTensor& tensor = foreign.managed.dl_tensor;
    const NDArray usual = FromDLPack(tensor);
    tensor.device.device_type = device;
    EXPECT_EQ(FromDLPack(tensor).Read().raw(), usual.Read().raw());
  }
}

TEST(DLPack, RefusesWhatItCannotHoldAndStillDeletes) {
  Foreign foreign;
  DLTensor& tensor = foreign.managed.dl_tensor;
  int64_t strides[2] = {-3, 1};
  tensor.strides = strides;
  EXPECT_ERROR(FromDLPack(&foreign.managed), "negative");
  EXPECT_EQ(foreign.deletions, 1);
  foreign.shape[0] = 1;
  EXPECT_TRUE(FromDLPack(tensor).IsDefaultData());
  tensor.data = nullptr;
  EXPECT_ERROR(FromDLPack(tensor), "null");
  tensor.dtype = {kDLInt, 16, 1};
  EXPECT_ERROR(FromDLPack(tensor), "16 bits");
  tensor.device.device_type = kDLCUDA;
  EXPECT_ERROR(FromDLPack(tensor), "CPU");
  EXPECT_ERROR(ToDLPack(NDArray(Layout::Blocked({2, 20}, 8))), "blocked");
}

}  // namespace
}  // namespace dnnl_ops::test
