#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/attention.h"
#include "dnnl_ops/ops/group_query_attention.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// Turns one head in place, by a row of the tables.
void Turn(double* head, const Tensor& cos, const Tensor& sin, dim_t position, bool interleaved) {
  const dim_t pairs = cos.shape[1];
  for (dim_t i = 0; i < pairs; ++i) {
    double& a = head[interleaved ? 2 * i : i];
    double& b = head[interleaved ? 2 * i + 1 : i + pairs];
    const double c = cos[position * pairs + i], s = sin[position * pairs + i];
    std::tie(a, b) = std::pair(a * c - b * s, b * c + a * s);
  }
}

Case GroupQueryCase(Random& random) {
  const dim_t batch = random.Int(1, 2), key_heads = random.Int(1, 3);
  const dim_t heads = key_heads * random.Int(1, 3), size = random.Size(40);
  const dim_t tokens = random.OneIn(2) ? random.Int(1, 2) : random.Size(20);
  const dim_t cached = random.OneIn(4) ? 0 : random.Size(300);
  const dim_t total = tokens + (random.OneIn(2) ? cached : random.Int(0, cached));
  const dim_t capacity = std::max(cached, total);
  const dim_t window = random.OneIn(3) ? random.Int(0, 150) : total;
  const bool turns = random.OneIn(2), interleaved = random.OneIn(2), masks = random.OneIn(3);
  Tensor query = random.Normal({batch, tokens, heads * size});
  Tensor fresh[] = {random.Normal({batch, tokens, key_heads * size}),
                    random.Normal({batch, tokens, key_heads * size})};
  const Tensor past[] = {random.Normal({batch, key_heads, cached, size}),
                         random.Normal({batch, key_heads, cached, size})};
  Tensor last({batch}, 0.0);
  last.dtype = random.Pick({kInt32, kInt64});
  for (dim_t sample = 0; sample < batch; ++sample)
    last[sample] = static_cast<double>(random.OneIn(2) ? total - 1 : random.Int(0, total - 1));
  const Tensor mask = random.Normal({tokens, total});
  const Tensor cos = random.Normal({total, random.Int(0, size / 2)}, 0.7);
  const Tensor sin = random.Normal(cos.shape, 0.7);
  Call call{"GroupQueryAttention",
            {{"num_heads", Text(heads)},
             {"kv_num_heads", Text(key_heads)},
             {"total_length", Text(total)},
             {"left_window", Text(window)},
             {"use_mask", Flag(masks)},
             {"use_rotary", Flag(turns)},
             {"interleaved", Flag(interleaved)}},
            DNNLGroupQueryAttentionForward,
            {query, fresh[0], fresh[1], past[0], past[1], last},
            {}};
  if (masks) call.inputs.push_back(mask);
  if (turns) call.inputs.insert(call.inputs.end(), {cos, sin});

  const auto position_of = [&](dim_t token) {
    return std::max<dim_t>(0, static_cast<dim_t>(last[token / tokens]) + 1 - tokens) +
           token % tokens;
  };
  for (Tensor* turning : {&query, &fresh[0]}) {
    for (dim_t at = 0; turns && at < batch * tokens * turning->shape[2]; at += size)
      Turn(&(*turning)[at], cos, sin, position_of(at / turning->shape[2]), interleaved);
  }
  std::vector<Tensor> present(2, Tensor({batch, key_heads, capacity, size}, 0.0));
  for (int i = 0; i < 2; ++i) {
    for (dim_t at = 0; at < batch * key_heads * cached * size; ++at)
      present[i][at / (cached * size) * capacity * size + at % (cached * size)] = past[i][at];
    for (dim_t at = 0; at < batch * tokens * key_heads * size; ++at) {
      const dim_t token = at / size / key_heads;
      const dim_t group = token / tokens * key_heads + at / size % key_heads;
      present[i][(group * capacity + position_of(token)) * size + at % size] = fresh[i][at];
    }
  }
  Tensor output(query.shape, 0.0);
  Tensor log_sums({batch, heads, tokens}, 0.0);
  log_sums.dtype = random.dtype() == kFloat64 ? kFloat64 : kFloat32;
  for (dim_t row = 0; row < batch * tokens * heads; ++row) {
    const dim_t token = row / heads, sample = token / tokens, position = position_of(token);
    const dim_t first = (sample * key_heads + row % heads * key_heads / heads) * capacity * size;
    double sum = 0;
    for (dim_t key = std::max<dim_t>(0, position - window); key <= position; ++key) {
      double score = masks ? mask[token % tokens * total + key] : 0;
      for (dim_t i = 0; i < size; ++i)
        score += query[row * size + i] * present[0][first + key * size + i] / std::sqrt(size);
      sum += std::exp(score);
      for (dim_t i = 0; i < size; ++i)
        output[row * size + i] += std::exp(score) * present[1][first + key * size + i];
    }
    for (dim_t i = 0; i < size; ++i) output[row * size + i] /= sum;
    log_sums[(sample * heads + row % heads) * tokens + token % tokens] = std::log(sum);
  }
  // The new keys are rounded to the cache's type before they are read.
  call.outputs = {{output, total + size, 4},
                  turns ? SumOfProducts(present[0], 2) : Exactly(present[0]),
                  Exactly(present[1]),
                  {log_sums, total + size, 4, true, random.dtype()}};
  return {call};
}

SUITE_ON_EACH_PATH(CachedAttention);

TEST_P(CachedAttention, GroupQueryAttention) { CheckCases(42, GroupQueryCase); }

// Whatever the other queries are, and however many later keys there are.
TEST_P(CachedAttention, AQueryKeepsItsBits) {
  for (const int number : CaseNumbers(24)) {
    Random random(CaseSeed(number));
    const dim_t key_heads = random.Int(1, 3), length = random.Int(1, 400);
    const dim_t size = random.OneIn(2) ? random.Size(70) : 16 * random.Int(1, 4);
    const int dtype = random.Pick({kFloat32, kFloat32, kFloat16, kBfloat16});
    const NDArray query =
        ToArray(random.Normal({key_heads * random.Int(1, 4), length, size}), dtype);
    const NDArray key = ToArray(random.Normal({key_heads, length, size}), dtype);
    const NDArray value = ToArray(random.Normal({key_heads, length, random.Size(70)}), dtype);
    const NodeAttrs attrs = MakeAttrs(
        "Attention", {{"causal", "bottom_right"},
                      {"softcap", random.OneIn(4) ? "5" : "0"},
                      {"left_window", random.OneIn(3) ? Text(random.Int(0, 200)) : "None"}});
    const NDArray whole = Invoke(attrs, {}, {query, key, value})[0];
    for (int trial = 0; trial < 8; ++trial) {
      const dim_t end = random.Int(1, length);
      const dim_t begin = std::max<dim_t>(0, end - random.Pick({1, 1, 2, 3, 5, 8, 30}));
      SetNumThreads(static_cast<int>(random.Int(1, 5)));
      const NDArray part = Invoke(attrs, {},
                                  {query.SliceAxis(1, begin, end), key.SliceAxis(1, 0, end),
                                   value.SliceAxis(1, 0, end)})[0];
      ASSERT_EQ(BitMismatch(ValuesOf(part), ValuesOf(whole.SliceAxis(1, begin, end))), "")
          << RerunCommand(number);
    }
  }
}

TEST(GroupQueryAttentionCaches, MayTakeThePlaceOfTheNewKeysAndValues) {
  const NodeAttrs attrs = MakeAttrs(
      "GroupQueryAttention", {{"num_heads", "1"}, {"kv_num_heads", "1"}, {"total_length", "2"}});
  const NDArray key = ToArray({{1, 2, 1}, {1, 2}}, kFloat32);
  const NDArray value = ToArray({{1, 2, 1}, {3, 5}}, kFloat32);
  const NDArray none(TShape{1, 1, 0, 1});
  const NDArray output(TShape{1, 2, 1});
  DNNLGroupQueryAttentionForward(
      attrs, {},
      {ToArray({{1, 2, 1}, 0.0}, kFloat32), key, value, none, none, ToArray({{1}, 1.0}, kInt32)},
      {kWriteTo, kWriteTo, kWriteTo, kWriteTo},
      {output, key.Reshape({1, 1, 2, 1}), value.Reshape({1, 1, 2, 1}), NDArray(TShape{1, 1, 2})});
  EXPECT_EQ(ValuesOf(output), (Values{3, 4}));
  EXPECT_EQ(ValuesOf(key), (Values{1, 2}));
  EXPECT_EQ(ValuesOf(value), (Values{3, 5}));
}

TEST(GroupQueryAttentionErrors, NameTheirCause) {
  const auto run = [](dim_t total, double last, const TShape& past, dim_t table_rows) {
    const NodeAttrs attrs = MakeAttrs("GroupQueryAttention", {{"num_heads", "4"},
                                                              {"kv_num_heads", "2"},
                                                              {"total_length", Text(total)},
                                                              {"use_rotary", "True"}});
    const NDArray fresh(TShape{1, 2, 16});
    const NDArray table(TShape{table_rows, 4});
    Invoke(attrs, {},
           {NDArray(TShape{1, 2, 32}), fresh, fresh, NDArray(past), NDArray(past),
            ToArray({{1}, last}, kInt32), table, table});
  };
  run(7, 6, {1, 2, 5, 8}, 7);
  EXPECT_ERROR(run(7, 6, {1, 2, 5, 8}, 6), "position 6", "6 positions");
  EXPECT_ERROR(run(7, 7, {1, 2, 5, 8}, 9), "last position", "total length is 7");
  EXPECT_ERROR(run(8, 7, {1, 2, 5, 8}, 9), "total length 8", "cache of 5");
  EXPECT_ERROR(run(1, 0, {1, 2, 5, 8}, 9), "total length 1", "2 new tokens");
  EXPECT_ERROR(run(7, 6, {1, 3, 5, 8}, 9), "past_key", "(1,2,5,8)");
}

}  // namespace
}  // namespace dnnl_ops::test
