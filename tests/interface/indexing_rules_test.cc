// Known answers and refusals of the operators that select, pad, cut and number elements.
#include <cmath>

#include "harness/call.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// 0, 1, 2, ...
NDArray Counting(const TShape& shape) {
  Tensor tensor(shape, 0.0);
  for (dim_t i = 0; i < tensor.size(); ++i) tensor[i] = static_cast<double>(i);
  return ToArray(tensor);
}
NDArray Vector(const Values& values, int dtype = kFloat32) {
  return ToArray({{static_cast<dim_t>(values.size())}, values}, dtype);
}

Values Result(const char* op, const Attributes& attributes, const Arrays& inputs, int output = 0) {
  return ValuesOf(Invoke(MakeAttrs(op, attributes), {}, inputs).at(output));
}
TShape ResultShape(const char* op, const Attributes& attributes, std::vector<TShape> inputs) {
  return InferShape(MakeAttrs(op, attributes), &inputs)[0];
}

TEST(IndexingRules, SliceClampsItsBounds) {
  const auto slice = [](const char* begin, const char* end, const char* step) {
    return Result("slice", {{"begin", begin}, {"end", end}, {"step", step}}, {Counting({5})});
  };
  EXPECT_EQ(slice("0", "9", "1"), (Values{0, 1, 2, 3, 4}));
  EXPECT_EQ(slice("9", "1", "-1"), (Values{4, 3, 2}));
  EXPECT_EQ(slice("(None,)", "(None,)", "-2"), (Values{4, 2, 0}));
  EXPECT_EQ(slice("4", "-1", "-1"), Values{});
  EXPECT_EQ(slice("-6", "(None,)", "-1"), Values{});
  EXPECT_EQ(slice("1", "9223372036854775807", "9223372036854775807"), Values{1});
  EXPECT_EQ(slice("-1", "-9223372036854775808", "-9223372036854775808"), Values{4});
}

TEST(IndexingRules, PadAndCropTogether) {
  const auto pad = [](const char* mode, const char* widths) {
    return Result("Pad", {{"mode", mode}, {"pad_width", widths}, {"constant_value", "9"}},
                  {Counting({4})});
  };
  EXPECT_EQ(pad("reflect", "(-2,3)"), (Values{2, 3, 2, 1, 0}));
  EXPECT_EQ(pad("wrap", "(-1,2)"), (Values{1, 2, 3, 1, 2}));
  EXPECT_EQ(pad("edge", "(-4,2)"), (Values{3, 3}));
  EXPECT_EQ(pad("constant", "(-6,4)"), (Values{9, 9}));
  EXPECT_EQ(pad("reflect", "(7,0)"), (Values{1, 0, 1, 2, 3, 2, 1, 0, 1, 2, 3}));
}

TEST(IndexingRules, DefaultsAreMxnets) {
  const NDArray x = Counting({5});
  const NDArray matrix = Counting({2, 3});
  EXPECT_EQ(Result("take", {}, {x, Vector({-1, 1.7, 7, -0.5})}), (Values{0, 1, 4, 0}));
  EXPECT_EQ(Result("take", {{"mode", "wrap"}}, {x, Vector({-1, 1.7, 7, -7})}),
            (Values{4, 1, 2, 3}));
  EXPECT_EQ(
      Result("Embedding", {{"input_dim", "2"}, {"output_dim", "3"}}, {Vector({2, -1}), matrix}),
      (Values{3, 4, 5, 0, 1, 2}));
  EXPECT_EQ(Result("gather_nd", {}, {matrix, ToArray({{2, 2}, {-1, 0, 1, -1}})}), (Values{4, 2}));
  EXPECT_EQ(Result("_split_v2", {{"indices", "()"}, {"sections", "3"}, {"axis", "0"}}, {x}, 1),
            (Values{2, 3}));
  EXPECT_EQ(Result("split", {{"num_outputs", "3"}}, {matrix}, 2), (Values{2, 5}));
  EXPECT_EQ(Result("_arange", {{"start", "3"}, {"ctx", "cpu(0)"}}, {}), (Values{0, 1, 2}));
  EXPECT_EQ(
      Result("_arange", {{"start", "0.5"}, {"stop", "4"}, {"step", "1.5"}, {"dtype", "int32"}}, {}),
      (Values{0, 1, 2}));
  EXPECT_EQ(Result("_contrib_arange_like", {{"repeat", "2"}}, {matrix}),
            (Values{0, 0, 1, 1, 2, 2}));
}

TEST(IndexingRules, ArangeCanTakeItsLengthFromTheOutput) {
  const NodeAttrs attrs = MakeAttrs("_arange", {{"start", "2"}, {"infer_range", "True"}});
  const NDArray y(TShape{3});
  Invoke(attrs, {}, {}, {kWriteTo}, {y});
  EXPECT_EQ(ValuesOf(y), (Values{2, 3, 4}));
  EXPECT_ERROR(Invoke(attrs, {}, {}), "_arange", "infer_range");
}

TEST(IndexingRules, Shapes) {
  EXPECT_EQ(ResultShape("squeeze", {}, {{1, 3, 1, 0}}), (TShape{3, 0}));
  EXPECT_EQ(ResultShape("squeeze", {}, {{1, 1}}), TShape{1});
  EXPECT_EQ(ResultShape("squeeze", {{"axis", "(0,1)"}, {"strict", "0"}}, {{1, 3, 1}}),
            (TShape{3, 1}));
  EXPECT_EQ(ResultShape("Reshape", {{"shape", "(0,7)"}, {"allow_zero", "1"}}, {{3, 0}}),
            (TShape{0, 7}));
  EXPECT_EQ(ResultShape("Reshape", {{"shape", "()"}, {"allow_zero", "1"}}, {{1, 1}}), TShape());
  EXPECT_EQ(ResultShape("_npx_reshape", {{"newshape", "(-3,-2,-6,2,-1,-4)"}}, {{1, 3, 8, 5}}),
            (TShape{3, 2, 4, 5}));
  EXPECT_EQ(
      ResultShape("_npx_reshape", {{"newshape", "(-1,-5)"}, {"reverse", "1"}}, {{2, 3, 4, 5}}),
      (TShape{6, 20}));
  EXPECT_EQ(ResultShape("_npx_reshape", {{"newshape", "(0,2)"}}, {{3, 0}}), (TShape{0, 2}));

  const NodeAttrs embedding =
      MakeAttrs("Embedding", {{"input_dim", "9"}, {"output_dim", "4"}, {"dtype", "float16"}});
  std::vector<TShape> shapes = {{2, 3}, TShape::Unknown()};
  EXPECT_EQ(InferShape(embedding, &shapes)[0], (TShape{2, 3, 4}));
  EXPECT_EQ(shapes[1], (TShape{9, 4}));
  std::vector<int> types = {kInt64, -1};
  EXPECT_EQ(InferType(embedding, &types)[0], kFloat16);
}

// In bfloat16 itself, a sum of ones would stop at 256.
TEST(IndexingRules, GradientsAddUpInFloat32) {
  for (const dim_t width : {1, 40}) {
    const NDArray dy = ToArray({{1024, width}, 1.0}, kBfloat16);
    EXPECT_EQ(Result("_backward_Embedding", {{"input_dim", "1"}, {"output_dim", Text(width)}},
                     {dy, ToArray({{1024}, 0.0}, kInt32)}, 1),
              Values(width, 1024));
    EXPECT_EQ(Result("_backward_Pad", {{"mode", "edge"}, {"pad_width", "(1023,0,0,0)"}}, {dy}),
              Values(width, 1024));
  }
}

TEST(IndexingRules, ChannelsLastIsKept) {
  const NDArray x = Counting({2, 4, 3, 5}).Reorder(Layout::ChannelsLast({2, 4, 3, 5}));
  const std::pair<const char*, Attributes> calls[] = {
      {"slice", {{"begin", "(0,1)"}, {"end", "(2,3)"}}},
      {"Pad", {{"mode", "edge"}, {"pad_width", "(0,0,0,0,1,1,1,1)"}}},
      {"split", {{"num_outputs", "2"}}},
      {"tile", {{"reps", "(2,2)"}}},
      {"channel_shuffle", {{"num_group", "2"}}}};
  for (const auto& [op, attributes] : calls) {
    EXPECT_TRUE(Invoke(MakeAttrs(op, attributes), {}, {x})[0].layout().IsChannelsLast()) << op;
  }
  EXPECT_TRUE(Invoke(MakeAttrs("take", {{"axis", "2"}}), {}, {x, Vector({0, 2})})[0]
                  .layout()
                  .IsChannelsLast());
}

TEST(IndexingRules, ABadIndexLeavesTheOutputsAlone) {
  const NDArray x = Counting({5});
  const NDArray y = Vector({7, 7});
  const auto run = [&](const char* op, const Attributes& attributes, const NDArray& data,
                       const NDArray& indices) {
    Invoke(MakeAttrs(op, attributes), {}, {data, indices}, {kWriteTo}, {y});
  };
  EXPECT_ERROR(run("take", {{"mode", "raise"}}, x, Vector({0, -1})), "take", "index -1", "size 5");
  EXPECT_ERROR(run("take", {{"mode", "from_end"}}, x, Vector({0, -6}, kInt32)), "take", "index -6");
  EXPECT_ERROR(run("take", {}, x, Vector({0, NAN})), "take", "NaN");
  EXPECT_ERROR(run("take", {}, x, Vector({0, 1}, kBool)), "take", "bool");
  EXPECT_ERROR(run("take", {{"mode", "wrap"}}, Counting({0}), Vector({0, 0})), "take", "size 0");
  EXPECT_ERROR(run("gather_elements", {}, x, Vector({0, 0x1p32}, kInt64)), "gather_elements",
               "4294967296");
  EXPECT_ERROR(run("gather_nd", {}, x, ToArray({{1, 2}, {0, 5}})), "gather_nd", "index 5");
  const NDArray dweight = ToArray({{2, 1}, 7.0});
  EXPECT_ERROR(Invoke(MakeAttrs("_backward_Embedding",
                                {{"input_dim", "2"}, {"output_dim", "1"}, {"mode", "raise"}}),
                      {}, {Counting({2, 1}), Vector({0, 2})}, {kWriteTo, kWriteTo}, {y, dweight}),
               "Embedding", "index 2");
  EXPECT_EQ(ValuesOf(y), (Values{7, 7}));
  EXPECT_EQ(ValuesOf(dweight), (Values{7, 7}));
}

TEST(IndexingRules, ErrorsNameTheCause) {
  struct Bad {
    const char* op;
    Attributes attributes;
    const char* word;
    std::vector<TShape> shapes = {{4, 6}};
  };
  const Bad cases[] = {
      {"slice", {{"begin", "(0,0)"}, {"end", "(1,)"}}, "one length"},
      {"slice", {{"begin", "0"}, {"end", "1"}, {"step", "0"}}, "step"},
      {"slice", {{"begin", "(0,0,0)"}, {"end", "(1,1,1)"}}, "(4,6)"},
      {"_backward_slice", {{"begin", "0"}, {"end", "1"}}, "out_grad", {{2, 6}, {4, 6}}},
      {"_backward_slice", {{"begin", "0"}, {"end", "1"}}, "shape is unknown"},
      {"slice_axis", {{"axis", "0"}, {"begin", "0"}, {"end", "5"}}, "clamp"},
      {"slice_axis", {{"axis", "0"}, {"begin", "-5"}, {"end", "2"}}, "clamp"},
      {"slice_axis", {{"axis", "0"}, {"begin", "2"}, {"end", "2"}}, "clamp"},
      {"SliceChannel", {{"num_outputs", "4"}}, "evenly"},
      {"SliceChannel", {{"num_outputs", "0"}}, "num_outputs"},
      {"SliceChannel", {{"num_outputs", "3"}, {"squeeze_axis", "1"}}, "squeeze_axis"},
      {"_backward_SliceChannel", {{"num_outputs", "2"}}, "output0_grad", {{4, 2}, {4, 4}}},
      {"_split_v2", {}, "exactly one"},
      {"_split_v2", {{"sections", "-1"}}, "sections"},
      {"_split_v2", {{"indices", "(1,3)"}}, "begin with 0"},
      {"_split_v2", {{"indices", "(0,7)"}}, "size 6"},
      {"_split_v2", {{"sizes", "(9223372036854775807,9223372036854775807,8)"}}, "add up to 6"},
      {"Pad", {{"mode", "edge"}, {"pad_width", "(1,1)"}}, "two for each axis"},
      {"Pad", {{"mode", "edge"}, {"pad_width", "(-3,-2,0,0)"}}, "more than all"},
      {"Pad", {{"mode", "wrap"}, {"pad_width", "(-4,2,0,0)"}}, "no element"},
      {"Pad", {{"mode", "edge"}, {"pad_width", "(9223372036854775807,2,0,0)"}}, "limit"},
      {"tile", {{"reps", "(-1,)"}}, "negative"},
      {"tile", {{"reps", "(9223372036854775807,)"}}, "overflows"},
      {"channel_shuffle", {{"num_group", "4"}}, "num_group=4"},
      {"SwapAxis", {{"dim2", "2"}}, "axis 2"},
      {"stack", {{"num_args", "2"}}, "arg1", {{4, 6}, {4, 5}}},
      {"squeeze", {{"axis", "0"}}, "size 1"},
      {"unsqueeze", {{"axes", "(0,-4)"}}, "twice"},
      {"_npx_reshape", {{"newshape", "(-3,-1)"}}, "size 1"},
      {"gather_elements", {}, "only along axis 0", {{4, 6}, {9, 7}}},
      {"gather_nd", {}, "tuples of 3", {{4, 6}, {3, 2}}},
      {"gather_nd", {{"batch_dims", "1"}}, "agree", {{4, 6}, {1, 3}}},
      {"Embedding", {{"input_dim", "3"}, {"output_dim", "2"}, {"padding_idx", "3"}}, "padding_idx"},
      {"_arange", {{"start", "1"}, {"step", "0"}}, "step", {}},
      {"_arange", {{"start", "1e30"}}, "limit", {}},
      {"_contrib_arange_like", {{"repeat", "0"}}, "repeat"}};
  for (const Bad& bad : cases)
    EXPECT_ERROR(ResultShape(bad.op, bad.attributes, bad.shapes), bad.op, bad.word);
}

}  // namespace
}  // namespace dnnl_ops::test
