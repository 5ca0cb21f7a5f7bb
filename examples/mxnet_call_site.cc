// A call site written with MXNet's names. Only the include and MakeAttrs are particular to
// dnnl_ops.
#include <dnnl_ops/mxnet_compat.h>

#include <iostream>
#include <vector>

namespace mxnet::op {

// A dense layer followed by an in-place activation.
void DenseActivationForward(const nnvm::NodeAttrs& dense, const nnvm::NodeAttrs& activation,
                            const OpContext& ctx, const std::vector<NDArray>& inputs,
                            const std::vector<NDArray>& outputs) {
  const auto& param = nnvm::get<FullyConnectedParam>(dense.parsed);
  CHECK_EQ(inputs.size(), param.no_bias ? 2U : 3U);
  DNNLFCForward(dense, ctx, inputs, {kWriteTo}, outputs);
  DNNLActivationForward(activation, ctx, outputs[0], kWriteInplace, outputs[0]);
}

}  // namespace mxnet::op

int main() {
  const auto array = [](const mxnet::TShape& shape, const std::vector<float>& values) {
    mxnet::NDArray result(shape, mxnet::Context::CPU());
    result.SyncCopyFromCPU(values.data(), values.size());
    return result;
  };
  const mxnet::NDArray data = array({1, 2}, {1, 2});
  const mxnet::NDArray weight = array({3, 2}, {1, 1, 1, -1, 2, 3});
  const mxnet::NDArray bias = array({3}, {0.5f, 0.5f, 0.5f});
  const mxnet::NDArray out(mxnet::TShape{1, 3}, mxnet::Context::CPU());

  mxnet::op::DenseActivationForward(dnnl_ops::MakeAttrs("FullyConnected", {{"num_hidden", "3"}}),
                                    dnnl_ops::MakeAttrs("Activation", {{"act_type", "relu"}}),
                                    mxnet::OpContext(), {data, weight, bias}, {out});

  const mxnet::TBlob blob = out.data();
  for (size_t index = 0; index < blob.Size(); ++index) {
    std::cout << blob.dptr<float>()[index] << ' ';  // 3.5 0 8.5
  }
  std::cout << '\n';
}
