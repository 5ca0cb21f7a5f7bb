// Products of bytes whose sums start in 16 bits, at and past the weights for which those suffice.
#include "operators/quantization/quantized_layer_case.h"

namespace dnnl_ops::test {
namespace {

using namespace quantized;

SUITE_ON_EACH_BYTE_PRODUCT(Chains);

// Other CPUs compute the same cases with other kernels.
void ExpectChains(const Coverage& coverage) {
  if (GetIsa() >= Isa::kAvx2 && ByteProduct().empty()) ExpectReached(coverage, {"int8-chains"});
}

// The deviations give no outliers, a few in long chains, and many in short ones.
TEST_P(Chains, BellShapedWeights) {
  ExpectChains(CheckCases(60,
                          [](Random& random) {
                            const Layer layer = random.OneIn(3) ? AnyConvolution(random, false)
                                                                : AnyProduct(random);
                            Case drawn = LinearCase(random, layer, random.Pick({6, 17, 26, 34}));
                            drawn.forward.is_train = false;
                            return drawn;
                          },
                          {kFloat32}));
}

// Every word of a chain gets weights of one sign that add up to 128, and a few one more. Data of
// 255 then takes the words to +-32640, and would take those few to +-32895.
Tensor WeightsAtTheBound(Random& random, const Layer& layer, dim_t chain_units) {
  Tensor w = Typed(kInt8, Tensor(layer.WeightShape(), 0.0));
  const dim_t rarity = random.Pick({8, 50, 1'000'000});
  for (dim_t chain = 0; chain < w.size(); chain += 4 * chain_units) {
    for (const dim_t word : {chain, chain + 2}) {
      const double sign = random.OneIn(2) ? 1 : -1;
      for (dim_t left = random.OneIn(rarity) ? 129 : 128; left > 0;) {
        double& weight = w[word + 4 * random.Int(0, chain_units - 1) + random.Int(0, 1)];
        const dim_t room = (sign > 0 ? 127 : 128) - static_cast<dim_t>(std::abs(weight));
        const dim_t part = std::min({left, room, random.Pick<dim_t>({20, 64, 128})});
        weight += sign * static_cast<double>(part);
        left -= part;
      }
    }
  }
  return w;
}

TEST_P(Chains, WeightsAtTheBound) {
  const auto draw = [](Random& random) {
    const Layer layer{random.Int(1, 70), 1, 16 * random.Int(8, 20), random.Int(30, 140), {}};
    const Tensor w = WeightsAtTheBound(random, layer, random.Pick({1, 2, 2, 4, 4}));
    Tensor x = Typed(random.Pick({kUint8, kInt8}), Tensor(layer.DataShape(), 0.0));
    for (double& value : x.values) value = random.OneIn(20) ? Lowest(x.dtype) : Highest(x.dtype);
    const Tensor zero = Scalar(kInt8, 0);
    Call call = layer.MakeCall("", "QuantizedFullyConnected", true);
    call.attributes["out_type"] = "int32";
    call.inputs = {x, w, Scalar(x.dtype, 0), zero};
    call.outputs = {Exactly(Sums(layer, x, 0, w, zero))};
    call.is_train = false;
    return Case{call};
  };
  ExpectChains(CheckCases(30, draw, {kFloat32}));
}

// Weights that change may need other chains, or none.
TEST_P(Chains, AreChosenAgainForNewWeights) {
  constexpr dim_t kDepth = 256;
  constexpr dim_t kFilters = 32;
  NDArray w = ToArray(Tensor({kFilters, kDepth}, 0.0), kInt8);
  const NDArray x = ToArray(Tensor({8, kDepth}, 255.0), kUint8);
  const NodeAttrs attrs =
      MakeAttrs("QuantizedFullyConnected",
                {{"num_hidden", Text(kFilters)}, {"no_bias", "True"}, {"out_type", "int32"}});
  for (const int weight : {16, 17, 32, 33, -16, -17, -32, -33, 64, 65, -128, 1}) {
    const std::vector<int8_t> all(kFilters * kDepth, static_cast<int8_t>(weight));
    w.SyncCopyFromCPU(all.data(), all.size());
    const Arrays y = Invoke(
        attrs, {}, {x, w, ToArray(Tensor({1}, 0.0), kUint8), ToArray(Tensor({1}, 0.0), kInt8)});
    EXPECT_EQ(ValuesOf(y[0]), Values(8 * kFilters, 255.0 * weight * kDepth)) << weight;
  }
}

}  // namespace
}  // namespace dnnl_ops::test
