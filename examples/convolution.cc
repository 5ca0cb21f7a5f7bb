// One operator call: a 3x3 box filter over a 3x3 image of ones.
#include <dnnl_ops/dnnl_ops.h>

#include <iostream>

int main() {
  using namespace dnnl_ops;
  const TShape shape{1, 1, 3, 3};
  const NDArray x(shape), weight(shape), bias(TShape{1}), y(shape);  // float32 zeros
  std::vector<float> values(9, 1);
  x.SyncCopyFromCPU(values.data(), values.size());
  weight.SyncCopyFromCPU(values.data(), values.size());

  const NodeAttrs attrs =
      MakeAttrs("Convolution", {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "1"}});
  DNNLConvolutionForward(attrs, OpContext(), {x, weight, bias}, {kWriteTo}, {y});

  y.SyncCopyToCPU(values.data(), values.size());
  for (const float value : values) std::cout << value << ' ';  // 4 6 4 6 9 6 4 6 4
  std::cout << '\n';
}
