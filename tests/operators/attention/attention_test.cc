#include "dnnl_ops/ops/attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

struct Sizes {
  // The axes before the length. The last counts the heads of keys.
  TShape groups;
  dim_t sharing;
  dim_t queries;
  dim_t keys;
  dim_t size;
  dim_t value_size;

  TShape OfKeys(std::initializer_list<dim_t> last) const {
    TShape shape = groups;
    for (const dim_t axis : last) shape.push_back(axis);
    return shape;
  }
  TShape OfQueries(std::initializer_list<dim_t> last) const {
    TShape shape = OfKeys(last);
    if (groups.ndim() > 0) shape[groups.ndim() - 1] *= sharing;
    return shape;
  }
};

struct Layer {
  Sizes sizes;
  Tensor query, key, value, out_grad;
  std::optional<Tensor> mask = std::nullopt;
  double scale = 1;
  double softcap = 0;
  // Query i stands at key i + first_query, or i + its sample's offset, and sees so far to each
  // side.
  dim_t first_query = 0;
  std::optional<Tensor> offset = std::nullopt;
  dim_t left = INT32_MAX;
  dim_t right = INT32_MAX;
};

double Dot(const Tensor& a, dim_t a_row, const Tensor& b, dim_t b_row, dim_t size) {
  double sum = 0;
  for (dim_t i = 0; i < size; ++i) sum += a[a_row * size + i] * b[b_row * size + i];
  return sum;
}

// An array whose rows are sums of other rows, weighted.
struct WeightedRows {
  WeightedRows(const TShape& shape, dim_t row_size)
      : tensor(shape, 0.0), size(row_size), squares(size == 0 ? 0 : tensor.size() / size) {}

  // `before_cancelling` is the size of what the weight was computed from.
  void Add(dim_t row, double weight, double before_cancelling, const Tensor& from, dim_t from_row) {
    for (dim_t i = 0; i < size; ++i) tensor[row * size + i] += weight * from[from_row * size + i];
    if (size > 0 && std::isfinite(before_cancelling))
      squares[row] += std::pow(before_cancelling, 2);
  }
  Expected Finish(dim_t terms) const {
    const double largest = squares.empty() ? 0 : *std::max_element(squares.begin(), squares.end());
    return {tensor, terms, std::sqrt(largest)};
  }

  Tensor tensor;
  dim_t size;
  Values squares;
};

// For each score, the position of its element of the mask.
std::vector<dim_t> MaskOffsets(const TShape& mask, const TShape& scores) {
  TShape strides(scores.ndim(), 0);
  for (int axis = 0; axis < mask.ndim(); ++axis) {
    strides[scores.ndim() - mask.ndim() + axis] = mask[axis] == 1 ? 0 : PlainStrides(mask)[axis];
  }
  return Offsets(scores, strides);
}

// The reference, which holds a whole row of scores.
Case CaseOf(const Layer& layer, const Attributes& attributes, int dtype) {
  const Sizes& sizes = layer.sizes;
  const Tensor mask = layer.mask.value_or(Tensor(TShape{}, 0.0));
  const std::vector<dim_t> mask_at =
      MaskOffsets(mask.shape, sizes.OfQueries({sizes.queries, sizes.keys}));
  Tensor offset = layer.offset.value_or(Tensor(TShape{}, static_cast<double>(layer.first_query)));
  const TShape samples(sizes.groups.begin(),
                       sizes.groups.begin() + std::max(0, sizes.groups.ndim() - 1));
  const std::vector<dim_t> offset_at = MaskOffsets(offset.shape, samples);
  const Tensor one({1}, 1.0);
  WeightedRows output(layer.out_grad.shape, sizes.value_size);
  WeightedRows query_grad(layer.query.shape, sizes.size);
  WeightedRows key_grad(layer.key.shape, sizes.size);
  WeightedRows value_grad(layer.value.shape, sizes.value_size);
  WeightedRows mask_grad(mask.shape, 1);
  Tensor log_sums(sizes.OfQueries({sizes.queries}), -INFINITY);
  Tensor saved = output.tensor;

  Values scores(sizes.keys);
  Values slopes(sizes.keys);
  for (dim_t row = 0; row < log_sums.size(); ++row) {
    const dim_t first_key = row / sizes.queries / sizes.sharing * sizes.keys;
    const dim_t sample = row / (log_sums.size() / static_cast<dim_t>(offset_at.size()));
    const dim_t position = row % sizes.queries + static_cast<dim_t>(offset[offset_at[sample]]);
    for (dim_t j = 0; j < sizes.keys; ++j) {
      const double product =
          layer.scale * Dot(layer.query, row, layer.key, first_key + j, sizes.size);
      const bool capped = layer.softcap != 0;
      scores[j] = capped ? layer.softcap * std::tanh(product / layer.softcap) : product;
      slopes[j] = layer.scale * (capped ? std::pow(std::cosh(product / layer.softcap), -2) : 1);
      const double addend = mask[mask_at[row * sizes.keys + j]];
      scores[j] += mask.dtype == kBool ? std::log(addend) : addend;
      if (j < position - layer.left || j > position + layer.right) scores[j] = -INFINITY;
    }
    if (std::all_of(scores.begin(), scores.end(), [](double s) { return s == -INFINITY; }))
      continue;
    const double largest = *std::max_element(scores.begin(), scores.end());
    double sum = 0;
    for (const double score : scores) sum += std::exp(score - largest);
    log_sums[row] = largest + std::log(sum);
    for (dim_t j = 0; j < sizes.keys; ++j) {
      scores[j] = std::exp(scores[j] - largest) / sum;
      output.Add(row, scores[j], scores[j], layer.value, first_key + j);
    }
    for (dim_t i = row * sizes.value_size; i < (row + 1) * sizes.value_size; ++i) {
      saved[i] = RoundTo(dtype, output.tensor[i]);
    }
    const double mean = Dot(layer.out_grad, row, saved, row, sizes.value_size);
    for (dim_t j = 0; j < sizes.keys; ++j) {
      const double p = scores[j];
      const double p_grad = Dot(layer.out_grad, row, layer.value, first_key + j, sizes.value_size);
      const double gradient = p * (p_grad - mean);
      const double parts = p * (std::sqrt(sizes.value_size) + std::abs(p_grad) + std::abs(mean));
      value_grad.Add(first_key + j, p, p, layer.out_grad, row);
      query_grad.Add(row, gradient * slopes[j], parts * layer.scale, layer.key, first_key + j);
      key_grad.Add(first_key + j, gradient * slopes[j], parts * layer.scale, layer.query, row);
      mask_grad.Add(mask_at[row * sizes.keys + j], gradient, parts, one, 0);
    }
  }

  if (dtype != kFloat64) log_sums.dtype = kFloat32;
  // Every result carries the error of the scores, which are sums themselves.
  const dim_t terms = sizes.keys + sizes.size + sizes.value_size;
  const dim_t key_terms = terms + sizes.queries * sizes.sharing;
  Call forward{"Attention",
               attributes,
               DNNLAttentionForward,
               {layer.query, layer.key, layer.value},
               {output.Finish(terms), {log_sums, terms, 1}}};
  Call backward{
      "_backward_Attention",
      attributes,
      DNNLAttentionBackward,
      {layer.out_grad, layer.query, layer.key, layer.value, saved, log_sums},
      {query_grad.Finish(terms), key_grad.Finish(key_terms), value_grad.Finish(key_terms)}};
  if (layer.mask) {
    forward.inputs.push_back(mask);
    backward.inputs.push_back(mask);
    const dim_t uses = static_cast<dim_t>(mask_at.size()) / std::max<dim_t>(1, mask.size());
    backward.outputs.push_back(mask.dtype == kBool ? Exactly({mask.shape, 0.0})
                                                   : mask_grad.Finish(terms + uses));
    backward.outputs.back().tensor.dtype = mask.dtype;
  }
  if (layer.offset) {
    forward.inputs.push_back(offset);
    backward.inputs.push_back(offset);
    offset.values.assign(offset.values.size(), 0);
    backward.outputs.push_back(Exactly(offset));
  }
  return {forward, backward, mask.dtype != kBool && !layer.offset};
}

// Hides keys at random, or at both ends of each row as padding and sliding windows do.
Tensor DrawMask(Random& random, const TShape& scores) {
  TShape shape(scores.begin() + (random.OneIn(2) ? 0 : random.Int(0, scores.ndim())), scores.end());
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (random.OneIn(axis + 1 == shape.ndim() ? 8 : 2)) shape[axis] = 1;
  }
  const bool is_bool = random.OneIn(3);
  Tensor mask = is_bool ? Tensor(shape, 1.0) : random.Normal(shape);
  if (is_bool) mask.dtype = kBool;
  if (!is_bool && random.dtype() != kFloat64 && random.OneIn(2)) mask.dtype = kFloat32;

  const dim_t keys = shape.ndim() == 0 ? 1 : shape[shape.ndim() - 1];
  const bool scattered = random.OneIn(3);
  const dim_t run = random.Pick({1, 16, 70}) * keys;
  dim_t begin = 0;
  dim_t end = 0;
  for (dim_t i = 0; i < mask.size(); ++i) {
    if (i % run == 0) {
      begin = random.OneIn(2) ? 0 : random.Int(0, keys);
      end = random.OneIn(2) ? keys : random.Int(begin, keys);
    }
    const bool hidden = scattered ? random.OneIn(3) : i % keys < begin || i % keys >= end;
    if (hidden) mask[i] = is_bool ? 0 : -INFINITY;
  }
  return mask;
}

Layer DrawArrays(Random& random, const Sizes& sizes) {
  return {sizes, random.Normal(sizes.OfQueries({sizes.queries, sizes.size})),
          random.Normal(sizes.OfKeys({sizes.keys, sizes.size})),
          random.Normal(sizes.OfKeys({sizes.keys, sizes.value_size})),
          random.Normal(sizes.OfQueries({sizes.queries, sizes.value_size}))};
}

Case AttentionCase(Random& random, const Sizes& sizes) {
  Layer layer = DrawArrays(random, sizes);
  Attributes attributes;
  layer.scale = 1 / std::sqrt(std::max<dim_t>(1, sizes.size));
  if (random.OneIn(3)) attributes["scale"] = Text(layer.scale *= random.Pick({0.5, -1.0, 1.25}));
  if (random.OneIn(5)) attributes["softcap"] = Text(layer.softcap = random.Pick({0.75, 3.0, 50.0}));
  if (random.OneIn(3))
    attributes["left_window"] = Text(layer.left = random.Size(sizes.keys + 2) - 1);
  if (random.OneIn(4))
    attributes["right_window"] = Text(layer.right = random.Size(sizes.keys + 2) - 1);
  if (random.OneIn(4)) {
    attributes["use_offset"] = "True";
    const int samples = std::max(0, sizes.groups.ndim() - 1);
    TShape shape(sizes.groups.begin() + random.Int(0, samples) / 2, sizes.groups.begin() + samples);
    if (shape.ndim() > 0 && random.OneIn(4)) shape[0] = 1;
    layer.offset = Tensor(shape, 0.0);
    layer.offset->dtype = kInt64;
    for (double& entry : layer.offset->values)
      entry = static_cast<double>(random.Int(-sizes.queries, sizes.keys));
  }
  if (random.OneIn(2)) {
    const bool top_left = random.OneIn(2);
    attributes["causal"] = top_left ? "top_left" : "bottom_right";
    layer.right = 0;
    layer.first_query = top_left ? 0 : sizes.keys - sizes.queries;
  }
  if (random.OneIn(2)) {
    attributes["use_mask"] = "True";
    layer.mask = DrawMask(random, sizes.OfQueries({sizes.queries, sizes.keys}));
  }
  return CaseOf(layer, attributes, random.dtype());
}

Sizes WithHeads(Random& random, dim_t most_groups, dim_t queries, dim_t keys, dim_t most_size) {
  const int rank = random.Pick({0, 1, 2, 2, 3});
  const dim_t size = random.Size(most_size);
  return {rank == 0 ? TShape{} : random.Shape(rank, most_groups),
          rank == 0 ? 1 : random.Pick({1, 1, 2, 3}),
          queries,
          keys,
          size,
          random.OneIn(2) ? size : random.Size(most_size)};
}

Sizes Small(Random& random) { return WithHeads(random, 10, random.Size(24), random.Size(40), 20); }
Sizes SeveralBlocks(Random& random) {
  return WithHeads(random, 1, random.Int(70, 200), random.Int(130, 300), 6);
}
Sizes WideHeads(Random& random) {
  return {{}, 1, random.Int(60, 150), random.Size(12), random.Int(64, 600), random.Int(64, 300)};
}
Sizes Decoding(Random& random) {
  return WithHeads(random, 3, random.Int(1, 3), random.Size(300), 140);
}
Sizes LongCache(Random& random) {
  return WithHeads(random, 2, random.Pick({1, 1, 2, 7}), random.Int(1024, 1700), 9);
}
// The kernels read and write such heads where they lie.
Sizes WholeVectors(Random& random) {
  const dim_t size = random.Pick({16, 32, 80});
  return {
      random.Shape(1, 2), random.Pick({1, 1, 2}), random.Size(10), random.Size(150), size, size};
}
Sizes Empty(Random& random) {
  Sizes sizes{{2, 2}, 2, random.Size(12), random.Size(9), 3, 4};
  *random.Pick({&sizes.groups[0], &sizes.groups[1], &sizes.sharing, &sizes.queries, &sizes.keys,
                &sizes.size, &sizes.value_size}) = 0;
  return sizes;
}

Coverage Check(int count, Sizes (*draw)(Random&)) {
  return CheckCases(count, [&](Random& random) { return AttentionCase(random, draw(random)); });
}

SUITE_ON_EACH_PATH(Attention);

TEST_P(Attention, Small) { ExpectReached(Check(100, Small), {"attention"}); }
TEST_P(Attention, SeveralBlocks) { ExpectReached(Check(21, SeveralBlocks)); }
TEST_P(Attention, WideHeads) { Check(3, WideHeads); }
TEST_P(Attention, Decoding) { Check(42, Decoding); }
TEST_P(Attention, LongCache) { ExpectReached(Check(14, LongCache)); }
TEST_P(Attention, WholeVectors) { Check(28, WholeVectors); }
TEST_P(Attention, Empty) { Check(42, Empty); }

TEST_P(Attention, Bfloat16GradientsInPairs) {
  if (!MultipliesPairs() || HasAmx()) GTEST_SKIP();
  const auto generate = [](Random& random) {
    Sizes sizes = WithHeads(random, 2, random.Int(9, 150), random.Size(150), 12);
    sizes.size *= 2;
    sizes.value_size *= 2;
    Case made = AttentionCase(random, sizes);
    made.backward->math = MathMode::kFast;
    return made;
  };
  ExpectReached(CheckCases(12, generate, {kBfloat16}), {"attention-pairs"});
}

TEST_P(Attention, NonFiniteData) {
  CheckCases(42, [](Random& random) {
    Layer layer = DrawArrays(random, random.OneIn(8) ? LongCache(random) : Small(random));
    layer.scale = 1 / std::sqrt(layer.sizes.size);
    random.Poison(random.Pick({&layer.query, &layer.key, &layer.value}));
    return Case{CaseOf(layer, {}, random.dtype()).forward};
  });
}

// Every score is 0, so each output is the mean of the values that its query sees.
Call MeanOfSeenValues(const Attributes& attributes, const Values& means, const Values& counts) {
  const auto queries = static_cast<dim_t>(means.size());
  Tensor log_sums({queries}, counts);
  for (double& value : log_sums.values) value = std::log(value);
  return {"scaled_dot_product_attention",
          attributes,
          DNNLAttentionForward,
          {Tensor({queries, 2}, 0.0), Tensor({3, 2}, 1.0), Tensor({3, 1}, {1, 3, 8})},
          {{Tensor({queries, 1}, means), 3}, {log_sums, 3, 1}}};
}

TEST_P(Attention, CausalMasksStartFromTheirCorner) {
  CheckCall(MeanOfSeenValues({{"causal", "top_left"}}, {1, 2}, {1, 2}));
  CheckCall(MeanOfSeenValues({{"causal", "top_left"}}, {1, 2, 4, 4, 4}, {1, 2, 3, 3, 3}));
  CheckCall(MeanOfSeenValues({{"causal", "bottom_right"}}, {2, 4}, {2, 3}));
  CheckCall(MeanOfSeenValues({{"causal", "bottom_right"}}, {0, 0, 1, 2, 4}, {0, 0, 1, 2, 3}));
}

TEST_P(Attention, WindowsCountKeysBesideTheQuerysOwn) {
  CheckCall(MeanOfSeenValues({{"causal", "bottom_right"}, {"left_window", "1"}}, {2, 5.5}, {2, 2}),
            4);
  CheckCall(
      MeanOfSeenValues({{"left_window", "0"}, {"right_window", "1"}}, {2, 5.5, 8, 0}, {2, 2, 1, 0}),
      4);
}

// The first queries see only padding, so their weight is spread over all keys, the later ones too.
TEST_P(Attention, AFiniteCausalFillBesidePaddingIsAScore) {
  for (const dim_t padding : {0, 2}) {
    Tensor mask({6}, 0.0);
    std::fill_n(mask.values.begin(), padding, -0x1p100);
    const Values means =
        padding == 0 ? Values{1, 1.5, 2, 2.5, 3, 3.5} : Values{3.5, 3.5, 3, 3.5, 4, 4.5};
    CheckCall({"FusedAttention",
               {{"causal", "top_left"}, {"use_mask", "True"}, {"causal_fill", Text(-0x1p100)}},
               nullptr,
               {Tensor({6, 1}, 0.0), Tensor({6, 1}, 1.0), Tensor({6, 1}, {1, 2, 3, 4, 5, 6}), mask},
               {{Tensor({6, 1}, means), 6}}},
              4);
  }
}

TEST_P(Attention, TheLowestFloatIsAScoreAndMinusInfinityIsNone) {
  for (const dim_t queries : {1, 9}) {
    Call call = MeanOfSeenValues({{"use_mask", "True"}}, Values(queries, 4.5), Values(queries, 2));
    call.inputs.emplace_back(TShape{3}, Values{-FLT_MAX, -INFINITY, -FLT_MAX});
    call.outputs[1].tensor = Tensor({queries}, -FLT_MAX);
    CheckCall(call, 4);
  }
}

TEST_P(Attention, ScoresMayBeFarFromZero) {
  for (const dim_t queries : {1, 9}) {
    Call call =
        MeanOfSeenValues({{"scale", "1"}}, Values(queries, 2.1196709543022583), Values(queries, 1));
    call.inputs[0] = Tensor({queries, 1}, 1.0);
    call.inputs[1] = Tensor({3, 1}, {-1000, -1001, -1002});
    call.outputs[1].tensor = Tensor({queries}, -999.5923940355556);
    CheckCall(call, 4);
  }
}

// The values are PyTorch 2.13's. Two query heads share each key head, and one query sees nothing.
TEST_P(Attention, GroupedHeadsAgreeWithPyTorch) {
  const Tensor query({4, 2, 1}, {1, 2, -1, 0.5, 0, 1, 2, -2});
  const Tensor key({2, 2, 1}, {1, -1, 0.5, 2});
  const Tensor value({2, 2, 1}, {1, 3, -2, 4});
  const Tensor mask({2, 2}, {0, 0.5, -INFINITY, -INFINITY});
  const Tensor output(query.shape, {1.36485105, 0, 2.84828364, 0, 1.73475599, 0, 3.82412662, 0});
  const Tensor log_sums({4, 2}, {1.20141328, -INFINITY, 1.57888973, -INFINITY, 0.974076984,
                                 -INFINITY, 4.52975042, -INFINITY});
  const auto near = [](const TShape& shape, const Values& values) {
    return Expected{{shape, values}, 4, 1};
  };
  CheckCall({"Attention",
             {{"use_mask", "True"}},
             DNNLAttentionForward,
             {query, key, value, mask},
             {{output, 2}, {log_sums, 2}}},
            4);
  CheckCall({"_backward_Attention",
             {{"use_mask", "True"}},
             DNNLAttentionBackward,
             {Tensor(query.shape, 1.0), query, key, value, output, log_sums, mask},
             {near(query.shape, {-0.596585808, 0, -0.280414866, 0, 2.11503341, 0, 0.256077215, 0}),
              near(key.shape, {-0.158085471, 0.158085471, -0.341436287, 0.341436287}),
              near(value.shape, {0.893432656, 1.10656734, 0.4068529, 1.5931471}),
              near(mask.shape, {-2.01924075, 2.01924075, 0, 0})}},
            4);
}

TEST(AttentionErrors, NameTheirCause) {
  const auto run = [](const Attributes& attributes, const std::vector<TShape>& shapes,
                      int last_type = kFloat32) {
    Arrays inputs(shapes.begin(), shapes.end());
    inputs.back() = NDArray(shapes.back(), last_type);
    Invoke(MakeAttrs("Attention", attributes), {}, inputs);
  };
  const TShape x{2, 4, 5, 8};
  const Attributes masked = {{"use_mask", "True"}};
  EXPECT_ERROR(run({}, {{8}, {8}, {8}}), "Attention", "rank, of at least 2");
  EXPECT_ERROR(run({}, {x, {2, 4, 5, 7}, x}), "(2,4,5,7)", "same size in the last axis");
  EXPECT_ERROR(run({}, {x, x, {2, 4, 6, 8}}), "(2,4,6,8)", "only in the last axis");
  EXPECT_ERROR(run({}, {{3, 4, 5, 8}, x, x}), "(3,4,5,8)", "before the heads");
  EXPECT_ERROR(run({}, {{2, 6, 5, 8}, x, x}), "6 heads", "4 heads");
  EXPECT_ERROR(run({}, {x, x, x}, kFloat16), "value", "float16");
  EXPECT_ERROR(run(masked, {x, x, x}), "4 inputs", "mask");
  EXPECT_ERROR(run(masked, {x, x, x, {2, 5, 5}}), "mask (2,5,5)", "(2,4,5,5)");
  EXPECT_ERROR(run(masked, {x, x, x, {5}}, kInt32), "mask", "int32");
  EXPECT_ERROR(run({{"left_window", "-1"}}, {x, x, x}), "left_window", "-1");
  EXPECT_ERROR(run({{"use_offset", "True"}}, {x, x, x, {4}}, kInt64), "offset (4",
               "before the heads");
  EXPECT_ERROR(run({{"softcap", "-1"}}, {x, x, x}), "softcap", "-1");
  EXPECT_ERROR(run({{"scale", "1e39"}}, {x, x, x}), "scale", "finite");
}

}  // namespace
}  // namespace dnnl_ops::test
