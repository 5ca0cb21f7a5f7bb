#include "quantized.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace dnnl_ops::bench {
namespace {

bool HasVnni() {
  const std::vector<std::string> features = GetFeatures();
  return std::count(features.begin(), features.end(), "vnni") > 0;
}

}  // namespace

void MakeQuantizedInputs(Problem& problem) {
  std::vector<NDArray>& inputs = problem.inputs;
  if (inputs.size() != kOutputZero + 1) {
    throw std::runtime_error("a quantized layer is timed with a bias and an 8-bit output");
  }
  inputs[0] = RandomNormal(inputs[0].shape(), inputs[0].dtype(), 0, 1);
  for (const int zero : {kDataZero, kWeightZero, kOutputZero}) {
    inputs[zero] = Zeros(inputs[zero].layout(), inputs[zero].dtype());
  }
  const dim_t filters = inputs[1].shape()[0];
  const float depth = static_cast<float>(inputs[1].shape().Size()) / static_cast<float>(filters);
  inputs[kDataScale] = RandomNormal({1}, kFloat32, 0, 0.05f, 0);
  inputs[kWeightScale] = RandomNormal({filters}, kFloat32, 0, 0.1f, 0.01f);
  inputs[kOutputScale] = RandomNormal({1}, kFloat32, 0, 0.04f * std::sqrt(depth), 0);
}

std::optional<Case> Float32WithoutVnni(const Case& layer) {
  if (!layer.versus_float32 || HasVnni()) return std::nullopt;
  Case rival = layer;
  rival.op = layer.op.substr(std::string("Quantized").size());
  auto attributes = layer.attrs.dict;
  for (const char* key : {"out_type", "with_relu"}) attributes.erase(key);
  rival.attrs = MakeAttrs(rival.op, attributes);
  rival.types = {kFloat32};
  return rival;
}

std::optional<Case> Float32ForBlocks(const Case& layer) {
  if (!layer.versus_float32) return std::nullopt;
  Case rival = layer;
  rival.op = "FullyConnected";
  rival.attrs = MakeAttrs(
      rival.op, {{"num_hidden", layer.attrs.dict.at("num_hidden")}, {"flatten", "False"}});
  return rival;
}

}  // namespace dnnl_ops::bench
