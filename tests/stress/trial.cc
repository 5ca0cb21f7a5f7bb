#include "stress/trial.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace dnnl_ops::test {
namespace {

bool IsNamed(const ArraySpec& array, std::initializer_list<const char*> parts) {
  for (const char* part : parts) {
    if (array.name.find(part) != std::string::npos) return true;
  }
  return false;
}

// Values that the operator is likely to accept, going by the array's name.
NDArray Filled(const ArraySpec& spec, Dice& dice) {
  constexpr size_t kPeriod = 997;
  const bool usual = !dice.OneIn(16);
  const float scale = spec.dtype == kInt8 || spec.dtype == kUint8 ? 60.0F : 1.0F;
  std::vector<float> values(spec.shape.Size());
  float* const first = values.data();
  for (size_t i = 0; i < values.size() && i < kPeriod; ++i) {
    const float size = static_cast<float>(1 + dice.Below(2000)) / 999;
    first[i] = (dice.OneIn(2) ? size : -size) * scale;
  }
  const auto make = [&](float (*change)(float)) {
    for (size_t i = 0; usual && i < values.size() && i < kPeriod; ++i) first[i] = change(first[i]);
  };
  if (IsNamed(spec, {"indices", "label"})) make([](float x) { return x > 1.9F ? 1.0F : 0.0F; });
  if (IsNamed(spec, {"length"})) make([](float /*x*/) { return 1.0F; });
  if (IsNamed(spec, {"scale", "var", "max_"})) make([](float x) { return x * x; });
  if (IsNamed(spec, {"min_"})) make([](float x) { return -x * x; });
  for (size_t i = kPeriod; i < values.size(); i *= 2)
    std::copy_n(first, std::min(i, values.size() - i), first + i);

  const NDArray array(spec.shape);
  array.SyncCopyFromCPU(first, values.size());
  const int64_t layout = spec.shape.ndim() < 2 || values.empty() ? 0 : dice.Below(8);
  if (layout < 4) return array.AsType(spec.dtype);
  if (layout == 4) return array.Transpose().AsType(spec.dtype).Reorder2Default().Transpose();
  return array.AsType(spec.dtype)
      .Reorder(layout == 5 ? Layout::Blocked(spec.shape, 8) : Layout::ChannelsLast(spec.shape));
}

}  // namespace

Trial::Trial(Problem problem, Way way, uint64_t seed) : problem_(std::move(problem)), way_(way) {
  Dice dice(seed);
  ctx_ = {false, dice.OneIn(3), dice.Pick({MathMode::kFast, MathMode::kStrict}), {}, seed};
  for (const ArraySpec& input : problem_.inputs) inputs_.push_back(Filled(input, dice));
  for (size_t i = 0; i < problem_.outputs.size(); ++i)
    req_.push_back(dice.Pick({kWriteTo, kWriteTo, kWriteInplace, kAddTo, kNullOp}));
  if (way != Way::kGraph) return;

  Graph graph;
  std::vector<Graph::Value> values;
  values.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i)
    values.push_back(i == 0 ? graph.AddInput("data") : graph.AddConstant(inputs_[i]));
  int count = 0;
  for (const Graph::Value value :
       graph.AddNode(MakeAttrs(problem_.op, problem_.attributes), values))
    graph.AddOutput(std::to_string(count++), value);
  graph_ = CompiledGraph(graph, {false, ctx_.math_mode}).WithSeed(seed);
}

std::vector<NDArray> Trial::Run(const NodeAttrs& attrs) const {
  if (graph_) return graph_->Run({inputs_.begin(), inputs_.begin() + (inputs_.empty() ? 0 : 1)});
  std::vector<NDArray> inputs = inputs_;
  const std::vector<size_t> states = DescribeTraits(attrs).modified_inputs;
  for (const size_t i : states) {
    if (i < inputs.size()) inputs[i] = inputs[i].AsType(inputs[i].dtype());
  }
  std::vector<NDArray> results;
  if (way_ == Way::kAllocating) {
    results = Invoke(attrs, ctx_, inputs);
  } else {
    for (const ArraySpec& output : problem_.outputs)
      results.emplace_back(output.shape, output.dtype);
    Invoke(attrs, ctx_, inputs, req_, results);
  }
  for (const size_t i : states) results.push_back(inputs[i]);
  return results;
}

std::string Trial::Outcome() const try {
  return Digest(Run(MakeAttrs(problem_.op, problem_.attributes)));
} catch (const std::runtime_error& error) {
  return kRefused + std::string(error.what());
}

std::string Trial::Digest(const std::vector<NDArray>& results) {
  std::string digest;
  for (const NDArray& result : results) {
    const size_t size = result.shape().Size();
    std::string bytes(size * TypeSize(result.dtype()), '\0');
    result.SyncCopyToCPU(bytes.data(), size);
    digest += std::to_string(std::hash<std::string>()(bytes)) + " ";
  }
  return digest;
}

}  // namespace dnnl_ops::test
