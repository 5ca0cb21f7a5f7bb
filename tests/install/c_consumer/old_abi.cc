// A host whose std::string is not the library's. Usage: old_abi dense.onnx
#include <dnnl_ops/c_api.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Array = std::shared_ptr<dnnl_ops_array>;

void Check(dnnl_ops_status status) {
  if (status != DNNL_OPS_OK) throw std::runtime_error(dnnl_ops_last_error());
}

Array WrapRow(std::vector<float>& values) {
  int64_t shape[] = {1, static_cast<int64_t>(values.size())};
  const DLTensor tensor{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  dnnl_ops_array* array = nullptr;
  Check(dnnl_ops_array_wrap(&tensor, &array));
  return {array, dnnl_ops_array_free};
}

bool RunsAnOperatorAndAModel(const std::string& path) {
  std::vector<float> x{-1, -2}, y(2);
  const Array x_array = WrapRow(x), y_array = WrapRow(y);
  dnnl_ops_array *input = x_array.get(), *output = y_array.get();

  dnnl_ops_operator* op = nullptr;
  Check(dnnl_ops_operator_create("abs", nullptr, nullptr, 0, &op));
  Check(dnnl_ops_operator_run(op, nullptr, &input, 1, &input, 1, nullptr));
  dnnl_ops_operator_free(op);

  dnnl_ops_model* model = nullptr;
  Check(dnnl_ops_model_load(path.c_str(), nullptr, nullptr, &model));
  Check(dnnl_ops_model_run(model, nullptr, &input, 1, &output, 1));
  dnnl_ops_model_free(model);
  return y == std::vector<float>{5, 11};
}

bool GetsErrorsAsText() {
  dnnl_ops_model* model = nullptr;
  return dnnl_ops_model_load("absent.onnx", nullptr, nullptr, &model) == DNNL_OPS_ERROR &&
         std::string(dnnl_ops_last_error()).find("absent.onnx") != std::string::npos;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && RunsAnOperatorAndAModel(argv[1]) && GetsErrorsAsText()) return 0;
  std::cerr << "The host with the old ABI got wrong results\n";
  return 1;
}
