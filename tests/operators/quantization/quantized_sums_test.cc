// QuantizedAdd and QuantizedPooling.
#include "dnnl_ops/ops/quantization.h"
#include "harness/throws.h"
#include "operators/quantization/quantized_values.h"
#include "operators/window/windows.h"

namespace dnnl_ops::test {
namespace {

int AnyByte(Random& random) { return random.Pick({kUint8, kInt8}); }

Case AddCase(Random& random) {
  const TShape shape = random.Shape(static_cast<int>(random.Int(1, 4)), 150'000);
  const Tensor a = Integers(random, AnyByte(random), shape);
  const Tensor b = Integers(random, AnyByte(random), shape);
  const ByteForm lhs(random, a.dtype, 0.03);
  const ByteForm rhs(random, b.dtype, 0.06);
  const ByteForm output(random, AnyByte(random), random.OneIn(8) ? 1e-12 : 0.12);
  const bool relu = random.OneIn(3);
  Tensor y = Typed(output.zero.dtype, a);
  for (dim_t i = 0; i < y.size(); ++i)
    y[i] = output.Rounded(lhs.StepsOf(a[i], output) + rhs.StepsOf(b[i], output), relu);
  return {{"QuantizedAdd",
           {{"with_relu", Flag(relu)}},
           DNNLQuantizedAddForward,
           {a, lhs.scale, lhs.zero, b, rhs.scale, rhs.zero, output.scale, output.zero},
           {Exactly(y)}}};
}

// Sets the attributes of random windows, some of which may lie wholly in the padding.
std::vector<WindowAxis> DrawWindows(Random& random, const TShape& data, Attributes* attributes) {
  const bool global = random.OneIn(3);
  const bool sums = random.OneIn(6);
  const bool counts_padding = random.OneIn(2);
  *attributes = {{"pool_type", sums ? "sum" : "avg"},
                 {"global_pool", Flag(global)},
                 {"count_include_pad", Flag(counts_padding)}};
  std::vector<WindowAxis> axes;
  std::map<std::string, TShape> tuples;
  for (int i = 2; i < data.ndim(); ++i) {
    const dim_t pad = global ? 0 : random.Int(0, 2);
    const dim_t stride = random.Int(1, 3);
    const dim_t dilation = global ? 1 : random.Int(1, 2);
    const dim_t kernel =
        global ? data[i] : std::min(random.Int(1, 4), (data[i] + 2 * pad - 1) / dilation + 1);
    for (const auto& [name, entry] :
         {std::pair("kernel", kernel), {"stride", stride}, {"dilate", dilation}, {"pad", pad}})
      tuples[name].push_back(entry);
    WindowAxis& axis = axes.emplace_back(WindowAxis{data[i]});
    for (dim_t first = -pad; first + (kernel - 1) * dilation < data[i] + pad; first += stride) {
      std::vector<Tap>& taps = axis.taps.emplace_back();
      for (dim_t at = first; at < first + kernel * dilation; at += dilation) {
        if (at >= 0 && at < data[i]) taps.push_back({at});
      }
      const dim_t counted = counts_padding ? kernel : static_cast<dim_t>(taps.size());
      axis.divisors.push_back(sums ? 1 : static_cast<double>(std::max<dim_t>(counted, 1)));
    }
  }
  for (const auto& [name, tuple] : tuples) (*attributes)[name] = Text(tuple);
  return axes;
}

Case PoolingCase(Random& random) {
  const Tensor x = Integers(random, AnyByte(random), DrawImages(random, 30'000));
  Call call{"QuantizedPooling", {}, DNNLQuantizedPoolingForward, {}, {}};
  const Windows windows(DrawWindows(random, x.shape, &call.attributes));
  const ByteForm input(random, x.dtype, 0.03);
  const ByteForm output(random, AnyByte(random), random.OneIn(8) ? 1e-12 : 0.015);
  const bool to_bytes = !random.OneIn(3);
  const double scale = to_bytes ? Single(input.scale[0] / output.scale[0]) : input.scale[0];
  Tensor y = Typed(to_bytes ? output.zero.dtype : kFloat32, {windows.OutputShape(x.shape), 0.0});
  windows.ForEach(x.shape,
                  [&](dim_t at, dim_t start, const std::vector<Tap>& taps, double divisor) {
                    for (const Tap& tap : taps) y[at] += x[start + tap.place] - input.zero[0];
                    y[at] = Single(Single(y[at]) * Single(scale / divisor));
                    if (to_bytes) y[at] = output.Rounded(y[at], false);
                  });
  call.inputs = {x, input.scale, input.zero, output.scale, output.zero};
  call.inputs.resize(to_bytes ? 5 : 3);
  call.outputs = {Exactly(y)};
  return {call};
}

SUITE_ON_EACH_ISA(QuantizedSums);

TEST_P(QuantizedSums, Add) { ExpectReached(CheckCases(30, AddCase, {kFloat32})); }

TEST_P(QuantizedSums, Pooling) { ExpectReached(CheckCases(50, PoolingCase, {kFloat32})); }

TEST(QuantizedSumErrors, NameTheCause) {
  const NDArray x = ToArray(Tensor({1, 2, 3}, 1.0), kUint8);
  const NDArray one = ToArray(Tensor({1}, 1.0), kFloat32);
  const NDArray tiny = ToArray(Tensor({1}, 1e-37), kFloat32);
  const NDArray zero = ToArray(Tensor({1}, 0.0), kUint8);
  const NodeAttrs add = MakeAttrs("QuantizedAdd", {});
  EXPECT_ERROR(Invoke(add, {}, {x, one, zero, zero, one, zero, one, zero}), "rhs", "shape");
  EXPECT_ERROR(Invoke(add, {}, {x, one, zero, x, one, zero, tiny, zero}), "lhs_scale", "finite");
  EXPECT_ERROR(MakeAttrs("QuantizedPooling", {{"global_pool", "True"}, {"pool_type", "max"}}),
               "avg or sum");
  std::vector<TShape> shapes{{1, 1, 4096, 2049}, {1}, {1}};
  EXPECT_ERROR(InferShape(MakeAttrs("QuantizedPooling", {{"global_pool", "True"}}), &shapes),
               "8388608 taps");
}

}  // namespace
}  // namespace dnnl_ops::test
