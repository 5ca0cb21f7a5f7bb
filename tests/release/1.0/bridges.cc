// A user's program for the opt-in headers of release 1.0.
#include <dnnl_ops/dlpack.h>
#include <dnnl_ops/eigen.h>
#include <dnnl_ops/mxnet_compat.h>
#include <gtest/gtest.h>

namespace {

TEST(Release1_0, EigenAndDLPack) {
  const dnnl_ops::NDArray x(dnnl_ops::TShape{2, 2});
  dnnl_ops::AsMatrix<float>(x) << 1, 2, 3, 4;
  EXPECT_EQ(((*dnnl_ops::AsTensor<const float, 2>(x))(1, 0)), 3);
  DLManagedTensor* tensor = dnnl_ops::ToDLPack(x);
  EXPECT_EQ(dnnl_ops::AsVector<const float>(dnnl_ops::FromDLPack(tensor->dl_tensor).At(0))[1], 2);
  EXPECT_EQ(dnnl_ops::FromDLPack(tensor).shape(), x.shape());
}

TEST(Release1_0, MXNetCallSite) {
  using namespace mxnet;
  const nnvm::NodeAttrs attrs = dnnl_ops::MakeAttrs("Activation", {{"act_type", "relu"}});
  const auto& param = nnvm::get<op::ActivationParam>(attrs.parsed);
  const NDArray x(TShape{2}, Context::CPU(), false, mshadow::kFloat32);
  x.data().dptr<float>()[op::activation::kData] = -1;
  ASSERT_TRUE(SupportDNNL(x) && op::SupportDNNLAct(param, x));
  DNNLRun(op::DNNLActivationForward, attrs, OpContext(), x, kWriteInplace, x);
  DNNLStream::Get()->Submit();
  const dnnl::memory* result = x.GetDNNLData();
  EXPECT_EQ(*static_cast<float*>(result->data()), 0);
}

}  // namespace
