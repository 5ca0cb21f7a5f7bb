// The operators that move or add elements, in every type.
#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/movement.h"
#include "harness/harness.h"
#include "harness/operand.h"

namespace dnnl_ops::test {
namespace {

// Now and then empty, and now and then large enough for several threads.
TShape DrawShape(Random& random, int least_rank = 0, dim_t large = 100'000) {
  const int rank = static_cast<int>(random.Int(least_rank, random.OneIn(8) ? 7 : 4));
  TShape shape = random.Shape(rank, random.OneIn(12) ? large : random.Pick({60, 1500}));
  if (rank > 0 && random.OneIn(25)) shape[static_cast<int>(random.Int(0, rank - 1))] = 0;
  return shape;
}

Tensor DrawData(Random& random, const TShape& shape) {
  Tensor tensor = random.Normal(shape);
  if (IsFloating(random.dtype()) && random.dtype() != kFloat64 && random.OneIn(4)) {
    random.Poison(&tensor);
  }
  return tensor;
}

Case CopyCase(Random& random) {
  const Tensor x = DrawData(random, DrawShape(random));
  const Tensor dy = random.Normal(x.shape);
  return {{random.Pick({"_copy", "identity"}), {}, Unary<DNNLCopy>, {x}, {Exactly(x)}},
          Call{"_backward_copy", {}, Unary<DNNLCopy>, {dy}, {Exactly(dy)}}};
}

Expected Sum(const std::vector<Tensor>& terms) {
  Tensor sum(terms[0].shape, 0.0);
  for (const Tensor& term : terms) {
    for (dim_t i = 0; i < sum.size(); ++i) sum[i] += term[i];
  }
  return SumOfProducts(sum, static_cast<dim_t>(terms.size()));
}

Case SumCase(Random& random) {
  const TShape shape = DrawShape(random);
  const int count = shape.Size() > 2000 ? 2 : random.Pick({1, 2, 2, 3, 4, 5, 9, 20});
  std::vector<Tensor> inputs(count);
  for (Tensor& input : inputs) input = DrawData(random, shape);
  if (count != 2 || random.OneIn(2)) {
    return {{random.Pick({"add_n", "ElementWiseSum"}),
             {{"num_args", Text(count)}},
             DNNLSumForward,
             inputs,
             {Sum(inputs)}}};
  }
  const Tensor dy = random.Normal(shape);
  return {{random.Pick({"elemwise_add", "_add", "_plus", "_Plus"}),
           {},
           DNNLSumForward,
           inputs,
           {Sum(inputs)}},
          Call{"_backward_add", {}, nullptr, {dy}, {Exactly(dy), Exactly(dy)}}};
}

Tensor Gather(const Tensor& from, const TShape& shape, const TShape& strides, dim_t start = 0) {
  Values values;
  for (const dim_t position : Offsets(shape, strides, start)) values.push_back(from[position]);
  return {shape, values};
}

// Cuts the result into the inputs, as the backward pass does with the gradient.
Case ConcatCase(Random& random) {
  const TShape shape = DrawShape(random, 1, 400'000);
  const int rank = shape.ndim();
  const int axis = rank > 1 && random.OneIn(2) ? 1 : static_cast<int>(random.Int(0, rank - 1));
  const int count = random.Pick({1, 2, 2, 3, 4, 11});
  Attributes attributes = {{"num_args", Text(count)}};
  const char* key = count == 3 ? "axis" : "dim";
  if (axis != 1 || random.OneIn(2)) attributes[key] = Text(random.OneIn(2) ? axis : axis - rank);

  const Tensor y = DrawData(random, shape);
  const Tensor dy = random.Normal(shape);
  Call forward = {
      random.Pick({"Concat", "concat"}), attributes, DNNLConcatForward, {}, {Exactly(y)}};
  Call backward = {"_backward_Concat", attributes, DNNLConcatBackward, {dy}, {}};
  const TShape strides = PlainStrides(shape);
  dim_t begin = 0;
  for (int left = count; left > 0; --left) {
    TShape part = shape;
    const dim_t rest = shape[axis] - begin;
    part[axis] = left == 1 ? rest : random.Int(0, std::min(rest, 2 * rest / left + 1));
    forward.inputs.push_back(Gather(y, part, strides, begin * strides[axis]));
    backward.outputs.push_back(Exactly(Gather(dy, part, strides, begin * strides[axis])));
    begin += part[axis];
  }
  backward.infers_outputs = random.OneIn(2);
  if (backward.infers_outputs) {
    backward.inputs.insert(backward.inputs.end(), forward.inputs.begin(), forward.inputs.end());
  }
  return {forward, backward};
}

Case TransposeCase(Random& random) {
  const Tensor x = DrawData(random, DrawShape(random));
  const int rank = x.shape.ndim();
  TShape axes = random.Permutation(rank);
  Attributes attributes = {{"axes", Text(axes)}};
  if (random.OneIn(4)) {
    for (int i = 0; i < rank; ++i) axes[i] = rank - 1 - i;
    attributes.clear();
  }
  const Tensor y = Gather(x, Permute(x.shape, axes), Permute(PlainStrides(x.shape), axes));
  return {{"transpose", attributes, Unary<DNNLTransposeForward>, {x}, {Exactly(y)}}};
}

Case ReshapeCase(Random& random) {
  const Tensor x = DrawData(random, DrawShape(random, 1));
  const int rank = x.shape.ndim();
  Call forward = {"Flatten", {}, Unary<DNNLReshapeForward>, {x}, {}};
  TShape shape = {x.shape[0], static_cast<dim_t>(x.shape.ProdShape(1, rank))};
  if (x.size() != 0 && !random.OneIn(3)) {
    shape = Permute(x.shape, random.Permutation(rank));
    forward.op = "Reshape";
    forward.attributes = {{"shape", Text(shape)}};
  } else if (random.OneIn(2)) {
    const int axis = static_cast<int>(random.Int(0, rank));
    shape = x.shape;
    shape.push_back(1);
    std::rotate(shape.begin() + axis, shape.end() - 1, shape.end());
    forward.op = "expand_dims";
    forward.attributes = {{"axis", Text(random.OneIn(2) ? axis : axis - rank - 1)}};
  }
  forward.outputs = {Exactly({shape, x.values})};

  const Tensor dy = random.Normal(shape);
  Call backward = {forward.op == "Flatten" ? "_backward_copy" : "_backward_reshape",
                   {},
                   Unary<DNNLReshapeForward>,
                   {dy},
                   {Exactly({x.shape, dy.values})}};
  backward.infers_outputs = false;
  return {forward, backward};
}

SUITE_ON_EACH_ISA(Movement);

TEST_P(Movement, Copy) { ExpectReached(CheckCases(150, CopyCase, kAllTypes)); }
TEST_P(Movement, Sum) { ExpectReached(CheckCases(120, SumCase, kAllTypes)); }
TEST_P(Movement, Concat) { ExpectReached(CheckCases(120, ConcatCase, kAllTypes)); }
TEST_P(Movement, Transpose) { ExpectReached(CheckCases(250, TransposeCase, kAllTypes)); }
TEST_P(Movement, Reshape) { CheckCases(100, ReshapeCase, kAllTypes); }

// DNNLSum takes memory objects and no request, so it does not fit a Call.
TEST_P(Movement, SumOfMemoryObjects) {
  for (const int number : CaseNumbers(100)) {
    SCOPED_TRACE(RerunCommand(number));
    Random random(CaseSeed(number), kAllTypes[number % kAllTypes.size()]);
    SetNumThreads(random.Pick({1, 2, 3, 7}));
    const TShape shape = DrawShape(random);
    const std::vector<Tensor> terms = {DrawData(random, shape), DrawData(random, shape)};
    std::vector<Operand> operands;
    for (int i = 0; i < 3; ++i) {
      const Layout layout = RandomLayout(random, shape);
      operands.push_back(Operand::Whole(random.OneIn(2)
                                            ? NDArray(layout, random.dtype())
                                            : WrapGuarded(layout, random.dtype(), true)));
      operands[i].Write(terms[i % 2].values);
      operands[i].Remember();
    }
    const Operand& out = operands[random.Int(0, 2)];
    const Layout layout = out.array().layout();
    DNNLSum(*operands[0].array().GetDNNLData(), *operands[1].array().GetDNNLData(),
            *out.array().GetDNNLData());
    ASSERT_EQ(Mismatch(out.Read(), Sum(terms), random.dtype()), "");
    ASSERT_EQ(out.array().layout(), layout);
    for (const Operand& operand : operands) {
      ASSERT_EQ(&operand == &out ? operand.CheckWritten() : operand.CheckUntouched(), "");
    }
  }
}

// Doubles, which the harness carries values in, cannot hold these.
TEST_P(Movement, KeepsEveryBitOfInt64) {
  const std::vector<int64_t> values = {INT64_MAX, INT64_MIN, INT64_MAX - 2, 1, -1, INT64_MIN + 3};
  const NDArray x(TShape{2, 3}, kInt64);
  x.SyncCopyFromCPU(values.data(), values.size());
  const NDArray turned = Invoke(MakeAttrs("transpose"), {}, {x})[0];
  std::vector<int64_t> sum(values.size());
  Invoke(MakeAttrs("elemwise_add"), {}, {turned, ToArray({{3, 2}, 1.0}, kInt64)})[0].SyncCopyToCPU(
      sum.data(), sum.size());
  EXPECT_EQ(sum,
            (std::vector<int64_t>{INT64_MIN, 2, INT64_MIN + 1, 0, INT64_MAX - 1, INT64_MIN + 4}));
}

}  // namespace
}  // namespace dnnl_ops::test
