#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/block_quantization.h"
#include "harness/harness.h"
#include "harness/throws.h"
#include "operators/fusion_case.h"

namespace dnnl_ops::test {
namespace {

constexpr const char* kLayer = "BlockQuantizedFullyConnected";
const Types kTypes = {kFloat32, kFloat16, kFloat32, kBfloat16, kFloat32};

dim_t Pieces(dim_t total, dim_t size) { return (total + size - 1) / size; }

Tensor AnyBytes(Random& random, const TShape& shape) {
  Tensor bytes(shape, 0.0);
  bytes.dtype = kUint8;
  for (double& byte : bytes.values) byte = static_cast<double>(random.Int(0, 255));
  return bytes;
}

// Code `index` of those that start at byte `first`.
int CodeAt(const Values& bytes, dim_t first, dim_t index, int bits) {
  return static_cast<int>(bytes[first + index * bits / 8]) >> index * bits % 8 & ((1 << bits) - 1);
}

// Data that are multiples of their blocks' steps, plus less than half a step, so that the rounding
// is not in doubt. Returns the multiples.
Tensor DrawRoundableData(Random& random, dim_t features, dim_t block_size, Tensor* data) {
  Tensor rounded = *data;
  for (dim_t row = 0; row < data->size(); row += features) {
    for (dim_t first = row; first < row + features; first += block_size) {
      const dim_t end = std::min(first + block_size, row + features);
      const dim_t extreme = random.Int(first, end - 1);
      const double step = random.Pick({0x1p-6, 0x1p-6, 0x1p-7, 0x1p-9, 0.0});
      for (dim_t i = first; i < end; ++i) {
        const dim_t level = i == extreme ? random.Pick({-127, 127}) : random.Int(-126, 126);
        const double noise = std::abs(level) < 64 ? random.Pick({-0.25, 0.0, 0.25}) : 0;
        rounded[i] = step * static_cast<double>(level);
        (*data)[i] = rounded[i] + step * noise;
      }
    }
  }
  return rounded;
}

Call LayerCall(Random& random, TShape shape, dim_t features, dim_t outputs) {
  const int bits = random.Pick({4, 4, 4, 8, 8, 2});
  const auto block_size =
      random.Pick<dim_t>({16, 32, 32, 32, 64, 128, 48, random.Size(70), features + 1, 1024});
  const dim_t blocks = Pieces(features, block_size), block_bytes = Pieces(block_size * bits, 8);
  const dim_t zero_bytes = Pieces(blocks * bits, 8);
  const bool has_zeros = random.OneIn(2), real_zeros = has_zeros && random.OneIn(3);
  const bool has_table = bits == 4 && !has_zeros && random.OneIn(3);
  const bool quantizes = random.OneIn(2), has_bias = random.OneIn(2), has_sum = random.OneIn(2);
  const double middle = 1 << (bits - 1);
  Call call{kLayer,
            {{"num_hidden", Text(outputs)},
             {"bits", Text(bits)},
             {"block_size", Text(block_size)},
             {"with_zero_point", Flag(has_zeros)},
             {"quantize_data", Flag(quantizes)},
             {"no_bias", Flag(!has_bias)},
             {"with_sum", Flag(has_sum)}},
            DNNLBlockQuantizedFCForward,
            {},
            {}};
  const auto activate =
      random.OneIn(2) ? DrawActivation(random, &call.attributes) : [](double y) { return y; };
  const Tensor table = random.Normal({16}, 4);
  for (dim_t i = 0; i < table.size() && has_table; ++i)
    call.attributes["code_values"] += Text(i == 0 ? "(" : "", table[i], i == 15 ? ")" : ",");

  shape.push_back(features);
  Tensor x = random.Normal(shape);
  const Tensor seen = quantizes && !real_zeros && !has_table
                          ? DrawRoundableData(random, features, block_size, &x)
                          : x;
  const Tensor codes = AnyBytes(random, {outputs, blocks, block_bytes});
  Tensor scale = random.Normal({outputs, blocks}, 1 / middle);
  if (random.OneIn(3)) scale.dtype = kFloat32;
  if (random.dtype() == kFloat32 && random.OneIn(3)) scale = RoundTo(kBfloat16, scale);
  const Tensor zeros = real_zeros ? random.Normal({outputs, blocks}, 1, middle)
                                  : AnyBytes(random, {outputs, zero_bytes});
  shape[shape.ndim() - 1] = outputs;
  const Tensor bias = random.Normal({outputs}), sum = random.Normal(shape);
  call.inputs = {x, codes, scale};
  if (has_zeros) call.inputs.push_back(zeros);
  if (has_bias) call.inputs.push_back(bias);
  if (has_sum) call.inputs.push_back(sum);

  Tensor y(shape, 0.0);
  Values weights(features);
  for (dim_t n = 0; n < outputs; ++n) {
    for (dim_t k = 0; k < features; ++k) {
      const dim_t block = n * blocks + k / block_size;
      const int code = CodeAt(codes.values, block * block_bytes, k % block_size, bits);
      const double zero = !has_zeros   ? middle
                          : real_zeros ? zeros[block]
                                       : CodeAt(zeros.values, n * zero_bytes, k / block_size, bits);
      weights[k] = (has_table ? table[code] : code - zero) * scale[block];
    }
    for (dim_t i = n; i < y.size(); i += outputs) {
      double total = (has_bias ? bias[n] : 0) + (has_sum ? sum[i] : 0);
      for (dim_t k = 0; k < features; ++k) total += seen[i / outputs * features + k] * weights[k];
      y[i] = activate(total);
    }
  }
  call.outputs = {SumOfProducts(y, features + 2)};
  return call;
}

Arrays ArraysOf(const Call& call) {
  Arrays arrays;
  for (const Tensor& input : call.inputs)
    arrays.push_back(ToArray(input, input.dtype == kCaseType ? kFloat32 : input.dtype));
  return arrays;
}

SUITE_ON_EACH_BYTE_PRODUCT(BlockQuantized);

TEST_P(BlockQuantized, FewRows) {
  const auto generate = [](Random& random) {
    const TShape rows = random.OneIn(8) ? TShape{} : random.Shape(random.Pick({1, 2}), 11);
    return Case{LayerCall(random, rows, random.Size(300), random.Size(200))};
  };
  ExpectReached(CheckCases(80, generate, kTypes), {"blocks-int8", "blocks-float"});
}

TEST_P(BlockQuantized, ManyRows) {
  const auto generate = [](Random& random) {
    const bool deep = random.OneIn(3);
    return Case{LayerCall(random, {random.Int(12, deep ? 30 : 330)},
                          deep ? random.Int(800, 1700) : random.Size(100), random.Size(80))};
  };
  ExpectReached(CheckCases(30, generate, kTypes), {"blocks-int8", "blocks-float"});
}

TEST_P(BlockQuantized, EmptyAxes) {
  const auto generate = [](Random& random) {
    return Case{LayerCall(random, {random.Pick({0, 3, 20})}, random.Pick({0, 0, 5}), 3)};
  };
  CheckCases(10, generate, kTypes);
}

TEST_P(BlockQuantized, GivesARowTheSameBitsAmongAnyRows) {
  const std::string usual_tuning = GetTuning();
  for (const int number : CaseNumbers(30)) {
    SCOPED_TRACE(RerunCommand(number));
    Random random(CaseSeed(number));
    SetTuning(usual_tuning);
    SetTuning(DrawTuning(random));
    // Wide layers fill all the streams that one row reads side by side.
    const bool deep = random.OneIn(3);
    const dim_t rows = random.Int(25, 50), outputs = deep ? random.Size(80) : random.Int(100, 280);
    Call call = LayerCall(random, {rows}, deep ? 1100 : random.Size(200), outputs);
    call.inputs[0] = random.Normal(call.inputs[0].shape);
    const NodeAttrs attrs = MakeAttrs(kLayer, call.attributes);
    const Arrays whole = ArraysOf(call);
    const auto run = [&](dim_t begin, dim_t end) {
      SetNumThreads(random.Pick({1, 2, 3}));
      Arrays inputs = whole;
      inputs[0] = whole[0].Slice(begin, end);
      if (call.attributes["with_sum"] == Flag(true)) inputs.back() = whole.back().Slice(begin, end);
      return ValuesOf(Invoke(attrs, {}, inputs)[0]);
    };
    const Values all = run(0, rows);
    for (const dim_t count : {1, 2, 3, 4, 7, 17}) {
      const dim_t begin = random.Int(0, rows - count);
      const auto first = all.begin() + begin * outputs;
      ASSERT_EQ(BitMismatch(run(begin, begin + count), Values(first, first + count * outputs)), "")
          << count << " rows of " << Describe(call);
    }
  }
}

TEST_P(BlockQuantized, MayOverwriteDataThatAreAlsoTheSum) {
  for (const int number : CaseNumbers(12)) {
    SCOPED_TRACE(RerunCommand(number));
    Random random(CaseSeed(number));
    Call call = LayerCall(random, {random.Size(30)}, 160, 160);
    Arrays inputs = ArraysOf(call);
    if (call.attributes["with_sum"] == Flag(true)) inputs.pop_back();
    inputs.push_back(inputs[0]);
    call.attributes["with_sum"] = Flag(true);
    const NodeAttrs attrs = MakeAttrs(kLayer, call.attributes);
    const Values apart = ValuesOf(Invoke(attrs, {}, inputs)[0]);
    DNNLBlockQuantizedFCForward(attrs, {}, inputs, {kWriteInplace}, {inputs[0]});
    EXPECT_EQ(BitMismatch(ValuesOf(inputs[0]), apart), "") << Describe(call);
  }
}

// A layer of 64 features in blocks of 32, whose codes are all the largest and whose scales are 1.
Values RunOnLargestCodes(int bits, const Tensor& data) {
  const NodeAttrs attrs = MakeAttrs(
      kLayer,
      {{"num_hidden", "1"}, {"bits", Text(bits)}, {"no_bias", "1"}, {"quantize_data", "1"}});
  return ValuesOf(Invoke(attrs, {},
                         {ToArray(data), ToArray(Tensor({1, 2, dim_t{4} * bits}, 255.0), kUint8),
                          ToArray(Tensor({1, 2}, 1.0))})[0]);
}

TEST_P(BlockQuantized, SumsOfIntegersNeverSaturate) {
  for (const int bits : {4, 8}) {
    for (const double value : {127, -127}) {
      EXPECT_EQ(RunOnLargestCodes(bits, Tensor({13, 64}, value)),
                Values(13, 64 * value * ((1 << (bits - 1)) - 1)));
    }
  }
}

TEST_P(BlockQuantized, RoundingHidesNoNanOrInfinity) {
  Tensor data({4, 64}, 127.0);
  data[5] = NAN;
  data[64 + 63] = -INFINITY;
  std::fill_n(&data[128], 64, 1e-42);
  EXPECT_EQ(BitMismatch(RunOnLargestCodes(4, data), {NAN, NAN, 0, 64 * 127 * 7}), "");
}

TEST(BlockQuantizedWeights, AreNeverStale) {
  const NodeAttrs attrs = MakeAttrs(
      kLayer, {{"num_hidden", "1"}, {"bits", "8"}, {"no_bias", "1"}, {"with_zero_point", "1"}});
  const Arrays inputs = {ToArray(Tensor({32}, 1.0)), ToArray(Tensor({1, 1, 32}, 5.0), kUint8),
                         ToArray(Tensor({1, 1}, 1.0)), ToArray(Tensor({1, 1}, 1.0), kUint8)};
  const auto run = [&] { return ValuesOf(Invoke(attrs, {}, inputs)[0])[0] / 32; };
  EXPECT_EQ(run(), 5 - 1);
  const std::vector<uint8_t> threes(32, 3), zero(1, 0);
  const float half = 0.5;
  inputs[1].SyncCopyFromCPU(threes.data(), threes.size());
  EXPECT_EQ(run(), 3 - 1);
  inputs[2].SyncCopyFromCPU(&half, 1);
  EXPECT_EQ(run(), (3 - 1) * 0.5);
  inputs[3].SyncCopyFromCPU(zero.data(), 1);
  EXPECT_EQ(run(), 3 * 0.5);
}

// Weights that lie on a grid which reaches both ends of each block give back that grid.
Case QuantizeCase(Random& random) {
  const int bits = random.Pick({2, 4, 8}), last = (1 << bits) - 1;
  const bool has_zeros = random.OneIn(2);
  const dim_t rows = random.Size(40), block_size = 1 + random.Size(70), blocks = random.Size(6);
  const dim_t features = blocks * block_size - random.Int(0, block_size - 2);
  const dim_t block_bytes = Pieces(block_size * bits, 8), zero_bytes = Pieces(blocks * bits, 8);
  Tensor data({rows, features}, 0.0), scale({rows, blocks}, 0.0);
  Tensor codes({rows, blocks, block_bytes}, 0.0), zeros({rows, zero_bytes}, 0.0);
  codes.dtype = zeros.dtype = kUint8;
  const auto set = [&](Tensor& bytes, dim_t first, dim_t index, dim_t code) {
    bytes[first + index * bits / 8] += static_cast<double>(code << index * bits % 8);
  };
  for (dim_t block = 0; block < rows * blocks; ++block) {
    const dim_t row = block / blocks, first = block % blocks * block_size;
    const dim_t zero = has_zeros ? random.Int(0, last) : (last + 1) / 2;
    scale[block] = random.Pick({0.25, 2.0}) * (has_zeros || random.OneIn(2) ? 1 : -1);
    set(zeros, row * zero_bytes, block % blocks, zero);
    for (dim_t i = 0; i < std::min(block_size, features - first); ++i) {
      const dim_t code = i < 2 ? i * last : random.Int(1, last - 1);
      const double noise = i >= 2 && std::abs(code - zero) < 64 ? random.Pick({-0.25, 0.25}) : 0;
      data[row * features + first + i] = (static_cast<double>(code - zero) + noise) * scale[block];
      set(codes, block * block_bytes, i, code);
    }
  }
  Call call{"BlockQuantize",
            {{"bits", Text(bits)},
             {"block_size", Text(block_size)},
             {"with_zero_point", Flag(has_zeros)}},
            DNNLBlockQuantizeForward,
            {data},
            {Exactly(codes), Exactly(scale)}};
  if (has_zeros) call.outputs.push_back(Exactly(zeros));
  return {call};
}

TEST(BlockQuantize, FindsTheGridOfEachBlock) { CheckCases(40, QuantizeCase, kTypes); }

TEST(BlockQuantize, KeepsABlockOfZeros) {
  for (const char* with_zero_point : {"0", "1"}) {
    Attributes attributes = {{"with_zero_point", with_zero_point}};
    Arrays inputs = Invoke(MakeAttrs("BlockQuantize", attributes), {}, {NDArray({2, 40})});
    inputs.insert(inputs.begin(), ToArray(Tensor({40}, 1.0)));
    attributes.insert({{"num_hidden", "2"}, {"no_bias", "1"}});
    EXPECT_EQ(ValuesOf(Invoke(MakeAttrs(kLayer, attributes), {}, inputs)[0]), Values(2, 0));
  }
}

TEST(BlockQuantizedErrors, NameTheirCause) {
  const auto run = [](Attributes attributes, const Arrays& inputs) {
    attributes.insert({{"num_hidden", "3"}, {"no_bias", "1"}});
    Invoke(MakeAttrs(kLayer, attributes), {}, inputs);
  };
  const NDArray x({2, 70}), weight({3, 3, 16}, kUint8), scale({3, 3});
  const Attributes zeros = {{"with_zero_point", "1"}};
  EXPECT_ERROR(run({}, {NDArray({2, 64}), weight, scale}), "64 features", "of 32", "(3,2,16)");
  EXPECT_ERROR(run({{"bits", "8"}}, {x, weight, scale}), "weight", "8 bits", "(3,3,32)");
  EXPECT_ERROR(run({}, {x, weight, NDArray({3, 2})}), "scale", "(3,3)");
  EXPECT_ERROR(run(zeros, {x, weight, scale, NDArray({3, 1}, kUint8)}), "zero_point", "(3,2)");
  EXPECT_ERROR(run(zeros, {x, weight, scale, NDArray({3, 3}, kUint8)}), "zero_point", "(3,2)");
  EXPECT_ERROR(run(zeros, {x, weight, scale, NDArray({3, 2})}), "zero_point", "(3,3)");
  EXPECT_ERROR(run({}, {x, NDArray({3, 3, 16}, kInt8), scale}), "weight", "uint8");
  EXPECT_ERROR(run({}, {NDArray({2, 70}, kFloat64), weight, scale}), "not float64");
  EXPECT_ERROR(run({{"bits", "3"}}, {x, weight, scale}), "2, 4 or 8");
  EXPECT_ERROR(run({{"block_size", "0"}}, {x, weight, scale}), "block_size");
  EXPECT_ERROR(run({{"code_values", "(1,2)"}}, {x, weight, scale}), "16 entries");
  const NodeAttrs quantize = MakeAttrs("BlockQuantize", {});
  EXPECT_ERROR(Invoke(quantize, {}, {NDArray({4})}), "(outputs, features)");
  EXPECT_ERROR(Invoke(quantize, {}, {ToArray(Tensor({1, 2}, {0, INFINITY}))}), "finite",
               "column 1");
}

}  // namespace
}  // namespace dnnl_ops::test
