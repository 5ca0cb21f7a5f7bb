// Every family on float32 arrays of more than 2^31 elements, for `make test-large`. An input is
// mostly the shared page of zeros; an output takes up to 9 GB.
#include <sys/mman.h>

#include <cmath>

#include "harness/layers.h"
#include "harness/operand.h"
#include "harness/suite.h"

namespace dnnl_ops::test {
namespace {

constexpr dim_t kInt32Range = dim_t{1} << 31;

// Zeros, and then `tail` along axis 0.
NDArray EndingIn(const NDArray& tail, dim_t count) {
  TShape shape = tail.shape();
  shape[0] = count;
  const Layout layout = shape.ndim() == 4 ? Layout::ChannelsLast(shape) : Layout::Plain(shape);
  NDArray array = WrapGuarded(layout, tail.dtype(), false);
  madvise(array.Write().raw(), layout.Span() * TypeSize(tail.dtype()), MADV_HUGEPAGE);
  array.Slice(count - tail.shape()[0], count).CopyFrom(*tail.GetDNNLData());
  return array;
}

struct Batch {
  const char* op;
  Attributes attributes;
  // Those of the inputs that have the batch axis first, for one sample. The others are inferred.
  std::vector<TShape> samples;
  // False where the first output is a sum over the batch.
  bool per_sample = true;
  int dtype = kFloat32;
};
void PrintTo(const Batch& batch, std::ostream* stream) {
  *stream << Describe({batch.op, batch.attributes, nullptr, {}, {}});
}

std::vector<Batch> Batches() {
  const TShape image = {1, 8, 32, 32};
  const TShape row = {1, 1000};
  const TShape heads = {1, 32, 32};
  const Attributes window = {{"kernel", "(3,3)"}, {"stride", "(2,2)"}};
  Attributes average = window;
  average["pool_type"] = "avg";
  return {
      {"relu", {}, {row}},
      {"exp", {}, {row}},
      {"_backward_relu", {}, {row, row}},
      {"broadcast_mul", {}, {row, {1, 1}}},
      {"add_n", {{"num_args", "2"}}, {row, row}},
      {"_npi_where", {}, {row, row, row}},
      {"Cast", {{"dtype", "bfloat16"}}, {row}},
      {"Dropout", {{"bool_mask", "True"}}, {row}, true, kBfloat16},
      {"softmax", {}, {row}},
      {"_backward_softmax", {}, {row, row}},
      {"LayerNorm", {}, {row}},
      {"GroupNorm", {{"num_groups", "2"}}, {image}},
      {"BatchNorm", {}, {image}},
      {"LRN", {{"nsize", "3"}}, {image}},
      {"sum", {{"axis", "1"}}, {row}},
      {"sum", {{"axis", "0"}}, {row}, false},
      {"argmax", {{"axis", "1"}}, {row}},
      {"Pooling", window, {image}},
      {"Pooling", average, {image}},
      {"AdaptivePooling", {{"output_size", "(5,5)"}}, {image}},
      {"Resize", {{"sizes", "(31,33)"}, {"mode", "linear"}}, {image}},
      {"transpose", {{"axes", "(0,2,1)"}}, {{1, 30, 40}}},
      {"Concat", {{"num_args", "2"}}, {row, {1, 3}}},
      {"slice_axis", {{"axis", "1"}, {"begin", "1"}, {"end", "None"}}, {row}},
      {"Pad", {{"mode", "edge"}, {"pad_width", "(0,0,1,1)"}}, {row}},
      {"gather_elements", {{"axis", "1"}, {"mode", "clip"}}, {row, {1, 3}}},
      {"channel_shuffle", {{"num_group", "2"}}, {image}},
      {"QuantizeLinear", {}, {row}},
      {"QuantizedFullyConnected",
       {{"num_hidden", "2"}, {"out_type", "int32"}},
       {row},
       true,
       kUint8},
      {"QuantizedConvolution", SquareKernel(1, 1, {{"out_type", "int32"}}), {image}, true, kUint8},
      {"FullyConnected", {{"num_hidden", "16"}}, {{1, 16}}},
      {"batch_dot", {}, {{1, 16, 16}, {1, 16, 16}}},
      {"Attention", {}, {heads, heads, heads}},
      {"Convolution", SquareKernel(1, 8), {image}},
      {"Convolution", SquareKernel(3, 8, {{"num_group", "8"}}), {image}},
      {"Convolution", SquareKernel(3, 16), {{1, 16, 32, 32}}},
      {"Deconvolution", SquareKernel(2, 2, {{"stride", "(2,2)"}}), {image}},
      {"RNN",
       {{"mode", "rnn_relu"}, {"state_size", "1"}, {"num_layers", "1"}, {"batch_first", "True"}},
       {{1, 4, 1000}}}};
}

using ManySamples = testing::TestWithParam<Batch>;
INSTANTIATE_TEST_SUITE_P(, ManySamples, testing::ValuesIn(Batches()));

// The last samples lie wholly past 2^31, and must give what they give alone.
TEST_P(ManySamples, EndAsAFewDo) {
  constexpr dim_t kTail = 3;
  const Batch& batch = GetParam();
  const dim_t count = kInt32Range / static_cast<dim_t>(batch.samples[0].Size()) + 1 + kTail;
  const NodeAttrs attrs = MakeAttrs(batch.op, batch.attributes);
  const auto shapes_for = [&](dim_t samples) {
    std::vector<TShape> shapes = batch.samples;
    for (TShape& shape : shapes) shape[0] = samples;
    shapes.resize(std::max(shapes.size(), CountRequiredInputs(attrs)), TShape::Unknown());
    InferShape(attrs, &shapes);
    return shapes;
  };
  const std::vector<TShape> small_shapes = shapes_for(kTail);
  const std::vector<TShape> large_shapes = shapes_for(count);
  std::vector<int> types(batch.samples.size(), batch.dtype);
  types.resize(small_shapes.size(), -1);
  InferType(attrs, &types);

  Random random(1);
  Arrays small;
  Arrays large;
  for (size_t i = 0; i < types.size(); ++i) {
    Tensor values = random.Normal(small_shapes[i]);
    const bool sampled = i < batch.samples.size();
    const bool is_state = !sampled && small_shapes[i] != large_shapes[i];
    for (double& value : values.values) {
      if (!sampled || !IsFloating(types[i])) value = is_state ? 0 : std::abs(value) * 3;
    }
    small.push_back(ToArray(values, types[i]));
    large.push_back(sampled    ? EndingIn(small[i], count)
                    : is_state ? NDArray(large_shapes[i])
                               : small[i]);
  }
  const NDArray expected = Invoke(attrs, {}, small)[0];
  NDArray actual = Invoke(attrs, {}, large)[0];
  if (batch.per_sample) actual = actual.Slice(count - kTail, count);
  EXPECT_EQ(Mismatch(ValuesOf(actual), SumOfProducts({expected.shape(), ValuesOf(expected)}, 16),
                     kFloat32, Algorithm::kWinograd),
            "");
}

// One axis is that long. It holds zeros, and then a 30.
TEST(OneLongRow, IsReadToItsEnd) {
  constexpr dim_t kLength = kInt32Range + 100;
  const NDArray x = EndingIn(ToArray({{1}, 30.0}), kLength);
  const auto last = [](const char* op, const Attributes& attributes, const Arrays& inputs) {
    const NDArray y = Invoke(MakeAttrs(op, attributes), {}, inputs)[0].Reshape({-1});
    return ValuesOf(y.At(y.shape()[0] - 1))[0];
  };
  EXPECT_EQ(last("sum", {}, {x}), 30);
  EXPECT_EQ(last("max", {}, {x}), 30);
  EXPECT_EQ(last("dot", {}, {x, x}), 900);
  EXPECT_EQ(last("argmax", {{"out_dtype", "int64"}}, {x}), kLength - 1);
  EXPECT_EQ(last("take", {}, {x, ToArray({{1}, kLength - 1.0}, kInt64)}), 30);
  EXPECT_NEAR(last("softmax", {}, {x}), 1 / (1 + kLength * std::exp(-30.0)), 1e-5);
  EXPECT_NEAR(last("LayerNorm", {{"eps", "0"}}, {x, x, x}), 30 * std::sqrt(kLength) + 30, 20);
}

}  // namespace
}  // namespace dnnl_ops::test
