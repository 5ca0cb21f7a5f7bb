// RotaryEmbedding and LinearAttention.
#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/attention.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

Case RotaryCase(Random& random) {
  const int rank = static_cast<int>(random.Int(0, 4));
  const TShape heads = rank == 0 ? TShape{} : random.Shape(rank, random.OneIn(6) ? 900 : 30);
  const dim_t pairs = random.Size(40);
  const dim_t size = 2 * pairs + (random.OneIn(3) ? random.Size(9) : 0);
  const bool interleaved = random.OneIn(2);
  const dim_t entries = random.Pick({pairs, 2 * pairs});
  TShape table(heads.begin() + random.Int(0, rank), heads.end());
  for (dim_t& axis : table) axis = random.OneIn(3) ? 1 : axis;
  TShape strides(rank, 0);
  for (int i = 0; i < table.ndim(); ++i) {
    if (table[i] > 1) strides[rank - table.ndim() + i] = PlainStrides(table)[i] * entries;
  }
  table.push_back(entries);
  TShape shape = heads;
  shape.push_back(size);

  const Tensor x = random.Normal(shape);
  Tensor cos = random.Normal(table);
  Tensor sin = random.Normal(table);
  if (random.dtype() != kFloat64 && random.OneIn(2)) cos.dtype = sin.dtype = kFloat32;
  Tensor y = x;
  dim_t head = 0;
  for (const dim_t row : Offsets(heads, strides)) {
    for (dim_t i = 0; i < 2 * pairs; ++i) {
      const dim_t partner = interleaved ? i ^ 1 : (i + pairs) % (2 * pairs);
      const dim_t entry = row + (entries > pairs ? i : interleaved ? i / 2 : i % pairs);
      y[head + i] =
          x[head + i] * cos[entry] + (i < partner ? -1 : 1) * x[head + partner] * sin[entry];
    }
    head += size;
  }
  const Attributes attributes = {{"interleaved", Flag(interleaved)},
                                 {"rotary_size", Text(size == 2 * pairs ? 0 : 2 * pairs)}};
  return {{"RotaryEmbedding",
           attributes,
           DNNLRotaryEmbeddingForward,
           {x, cos, sin},
           {SumOfProducts(y, 2)}}};
}

Case LinearCase(Random& random) {
  const dim_t batch = random.Int(1, 2), steps = random.Int(0, 6), key_heads = random.Int(1, 2);
  const dim_t heads = key_heads * random.Int(1, 2);
  const dim_t query_heads = random.Pick({key_heads, heads, 3 * heads});
  const dim_t output_heads = std::max(heads, query_heads);
  const dim_t size = random.Size(20), width = random.Size(80);
  const bool decays = random.OneIn(2), has_beta = random.OneIn(2), all = random.OneIn(3);
  const double scale = random.OneIn(2) ? 0.5 : 1 / std::sqrt(size);
  const Tensor query = random.Normal({batch, steps, query_heads, size});
  const Tensor key = random.Normal({batch, steps, key_heads, size}, 1 / std::sqrt(size));
  const Tensor value = random.Normal({batch, steps, heads, width});
  const Tensor decay =
      random.Normal({batch, steps, heads, random.Pick<dim_t>({1, size})}, 0.1, 0.8);
  const Tensor beta = random.Normal({batch, steps, random.Pick<dim_t>({1, heads})}, 0.1, 0.5);
  Tensor state = random.Normal({batch, heads, size, width});
  if (random.dtype() != kFloat64 && random.OneIn(2)) state.dtype = kFloat32;
  Call call{
      "LinearAttention",
      {{"use_decay", Flag(decays)}, {"use_beta", Flag(has_beta)}, {"output_all_states", Flag(all)}},
      DNNLLinearAttentionForward,
      {query, key, value, state},
      {}};
  if (scale == 0.5) call.attributes["scale"] = "0.5";
  if (decays) call.inputs.push_back(decay);
  if (has_beta) call.inputs.push_back(beta);

  Tensor output({batch, steps, output_heads, width}, 0.0);
  Tensor states({batch, steps, heads, size, width}, 0.0);
  states.dtype = state.dtype;
  for (dim_t step = 0; step < batch * steps; ++step) {
    for (dim_t column = 0; column < heads * width; ++column) {
      const dim_t head = column / width;
      const auto s = [&](dim_t i) -> double& {
        return state[((step / steps * heads + head) * size + i) * width + column % width];
      };
      const auto k = [&](dim_t i) {
        return key[(step * key_heads + head * key_heads / heads) * size + i];
      };
      double update = value[step * heads * width + column];
      for (dim_t i = 0; i < size; ++i) {
        if (decays) s(i) *= decay[(step * heads + head) * decay.shape[3] + i % decay.shape[3]];
        if (has_beta) update -= k(i) * s(i);
      }
      if (has_beta) update *= beta[step * beta.shape[2] + head % beta.shape[2]];
      for (dim_t i = 0; i < size; ++i) {
        states[((step * heads + head) * size + i) * width + column % width] = s(i) += k(i) * update;
        for (dim_t out = 0; out < output_heads; ++out) {
          if (out * heads / output_heads != head) continue;
          const double q =
              query[(step * query_heads + out * query_heads / output_heads) * size + i];
          output[(step * output_heads + out) * width + column % width] += scale * q * s(i);
        }
      }
    }
  }
  const dim_t terms = (steps + 1) * (size + 2);
  call.outputs = {{output, terms, 2 * scale * std::sqrt(size)}, {state, terms, 2}};
  if (all) call.outputs.push_back({states, terms, 2});
  return {call};
}

SUITE_ON_EACH_ISA(RotaryAndLinear);

TEST_P(RotaryAndLinear, RotaryEmbedding) { CheckCases(56, RotaryCase); }
TEST_P(RotaryAndLinear, LinearAttention) { CheckCases(42, LinearCase); }

TEST(RotaryAndLinearErrors, NameTheirCause) {
  const auto run = [](const char* op, const Attributes& attributes,
                      const std::vector<TShape>& shapes) {
    Invoke(MakeAttrs(op, attributes), {}, Arrays(shapes.begin(), shapes.end()));
  };
  const TShape x{2, 3, 4, 8};
  EXPECT_ERROR(run("RotaryEmbedding", {}, {{7}, {3}, {3}}), "even", "not 7");
  EXPECT_ERROR(run("RotaryEmbedding", {{"rotary_size", "10"}}, {x, {5}, {5}}), "8 elements",
               "not 10");
  EXPECT_ERROR(run("RotaryEmbedding", {}, {x, {4, 3}, {4, 3}}), "(4,3)", "4 or 8");
  EXPECT_ERROR(run("RotaryEmbedding", {}, {x, {3, 4}, {3, 4}}), "(3,4)", "broadcast");
  EXPECT_ERROR(run("RotaryEmbedding", {}, {x, {4, 4}, {4, 8}}), "sin", "(4,8)");
  EXPECT_ERROR(run("LinearAttention", {}, {x, {2, 3, 3, 8}, x, {2, 4, 8, 8}}), "shared evenly");
  EXPECT_ERROR(run("LinearAttention", {}, {x, x, x, x}), "state", "(2,4,8,8)");
  EXPECT_ERROR(run("LinearAttention", {{"use_beta", "True"}}, {x, x, x, {2, 4, 8, 8}, {2, 3, 2}}),
               "rate (2,3,2)");
}

}  // namespace
}  // namespace dnnl_ops::test
