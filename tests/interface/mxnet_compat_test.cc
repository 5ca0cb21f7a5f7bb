// Call sites in the style of MXNet's own, in its namespace and with none of this library's names
// but MakeAttrs.
#include "dnnl_ops/mxnet_compat.h"

#include <gtest/gtest.h>

namespace mxnet::op {
namespace {

using Floats = std::vector<float>;

NDArray Filled(const TShape& shape, const Floats& values) {
  NDArray array(shape, Context::CPU(), false, mshadow::kFloat32);
  array.SyncCopyFromCPU(values.data(), values.size());
  return array;
}

Floats Contents(const NDArray& array) {
  const NDArray plain = array.Reorder2Default();
  const TBlob blob = plain.data();
  return {blob.dptr<float>(), blob.dptr<float>() + blob.Size()};
}

TEST(MxnetCompat, DispatchesAsMxnetDoes) {
  const nnvm::NodeAttrs attrs = dnnl_ops::MakeAttrs("Activation", {{"act_type", "relu"}});
  const ActivationParam& param = nnvm::get<ActivationParam>(attrs.parsed);
  const NDArray x = Filled({1, 2}, {-1, 2});
  const NDArray y(x.shape());
  EXPECT_EQ(param.act_type, activation::kReLU);
  ASSERT_TRUE(SupportDNNLAct(param, x));
  DNNLRun(DNNLActivationForward, attrs, OpContext(), x, kWriteTo, y);
  DNNLRun(DNNLActivationBackward, attrs, OpContext(), {x, y}, {kAddTo}, {y});
  EXPECT_EQ(Contents(y), (Floats{0, 4}));
  EXPECT_FALSE(SupportDNNLAct(param, x.AsType(mshadow::kInt32)));
}

TEST(MxnetCompat, SumsMemoryObjects) {
  const NDArray x = Filled({2}, {1, 2});
  const dnnl::memory* memory = x.GetDNNLData();
  DNNLSum(*memory, *memory, *memory);
  DNNLStream::Get()->Submit();
  EXPECT_EQ(Contents(x), (Floats{2, 4}));
}

TEST(MxnetCompat, FallsBackOnPlainCopies) {
  const NDArray x = Filled({2, 2}, {1, 2, 3, 4});
  const NDArray y = Filled({2, 2}, {10, 20, 30, 40});
  const auto accumulate = [](const nnvm::NodeAttrs&, const OpContext&, const std::vector<TBlob>& in,
                             const std::vector<OpReqType>&, const std::vector<TBlob>& out) {
    for (int i = 0; i < 3; ++i) out[0].dptr<float>()[i] += in[0].dptr<float>()[i];
  };
  FallBackCompute(accumulate, {}, {}, {x}, {kAddTo}, {y.Transpose()});
  EXPECT_EQ(Contents(y), (Floats{11, 23, 32, 40}));
}

TEST(MxnetCompat, ErrorsAreDmlcErrors) {
  EXPECT_THROW(dnnl_ops::MakeAttrs("Activation"), dmlc::Error);
  EXPECT_THROW(nnvm::get<ConvolutionParam>(dnnl_ops::MakeAttrs("softmax").parsed), dmlc::Error);
}

}  // namespace
}  // namespace mxnet::op
