// Uses what has to cross the library's boundary: arrays, parsed attributes and errors.
#include <dnnl_ops/dnnl_ops.h>

#include <iostream>
#include <stdexcept>

int main() {
  using namespace dnnl_ops;
  const float values[] = {1, 2, 3};
  const NDArray x(TShape{1, 3});
  x.SyncCopyFromCPU(values, 3);
  const NodeAttrs attrs = MakeAttrs("FullyConnected", {{"num_hidden", "1"}, {"no_bias", "True"}});
  float product = 0;
  Invoke(attrs, OpContext(), {x, x})[0].SyncCopyToCPU(&product, 1);
  std::cout << product << ' ' << std::any_cast<const FullyConnectedParam&>(attrs.parsed).num_hidden;
  try {
    Invoke(attrs, OpContext(), {x});
  } catch (const std::runtime_error&) {
    std::cout << " caught\n";
  }
}
