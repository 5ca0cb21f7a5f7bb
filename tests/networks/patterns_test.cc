// Spelled-out operators are found, and what only resembles them is left alone.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "networks/builder.h"

namespace dnnl_ops::test {
namespace {

using Names = std::vector<std::string>;

class Patterns : public testing::Test, public Builder {
 protected:
  Symbol Number(double value) { return Constant({{}, value}); }
  Symbol Plus(const Symbol& a, const Symbol& b) { return Add("broadcast_add", {a, b}); }
  Symbol Times(const Symbol& a, const Symbol& b) { return Add("broadcast_mul", {a, b}); }
  Symbol Over(const Symbol& a, const Symbol& b) { return Add("broadcast_div", {a, b}); }
  Symbol Mean(const Symbol& x, int axis) {
    return Add("mean", {x}, {{"axis", Text(axis)}, {"keepdims", "True"}});
  }
  Symbol Linear(const Symbol& x, dim_t size) {
    return Add("matmul", {x, Weight({x.shape[x.shape.ndim() - 1], size})});
  }

  // Checks a graph with just this output.
  RunReport Report(const Symbol& output, double tolerance = 1e-5) {
    Builder copy = *this;
    copy.Output(output);
    return copy.Check({}, tolerance);
  }
  Names Steps(const Symbol& output, double tolerance = 1e-5) {
    return OperatorsOf(Report(output, tolerance));
  }
  bool Has(const Symbol& output, const std::string& op) {
    const Names steps = Steps(output);
    return std::count(steps.begin(), steps.end(), op) > 0;
  }
};

TEST_F(Patterns, Activations) {
  const Symbol x = Input({3, 20});
  const auto erf_gate = [&](double root) {
    return Plus(Add("erf", {Over(x, Number(root))}), Number(1));
  };
  EXPECT_EQ(Steps(Times(Times(x, erf_gate(1.4142135)), Number(0.5))), Names{"gelu"});
  EXPECT_EQ(Steps(Times(Add("_mul_scalar", {x}, {{"scalar", "0.5"}}), erf_gate(1.4142135))),
            Names{"gelu"});
  EXPECT_FALSE(Has(Times(Times(x, erf_gate(1.41)), Number(0.5)), "gelu"));
  EXPECT_FALSE(Has(Times(Times(Input({3, 20}), erf_gate(1.4142135)), Number(0.5)), "gelu"));

  const auto tanh_form = [&](double power) {
    const Symbol cubic =
        Plus(x, Times(Add("broadcast_power", {x, Number(power)}), Number(0.044715)));
    return Times(Times(x, Number(0.5)),
                 Plus(Number(1), Add("tanh", {Times(cubic, Number(0.7978845608))})));
  };
  EXPECT_EQ(Report(tanh_form(3)).steps.at(0).attributes.at("approximate"), "tanh");
  EXPECT_FALSE(Has(tanh_form(2), "gelu"));
  EXPECT_EQ(Steps(Times(Add("sigmoid", {x}), x)), Names{"silu"});
  EXPECT_EQ(Steps(Times(x, Add("hard_sigmoid", {x}, {{"alpha", "0.16666667"}}))),
            Names{"hard_swish"});
  EXPECT_FALSE(Has(Times(x, Add("hard_sigmoid", {x})), "hard_swish"));
}

TEST_F(Patterns, Snake) {
  for (const Layout& layout : {Layout::Plain({2, 5, 43}), Layout::ChannelsLast({1, 43, 5})}) {
    const Symbol x = Input(layout);
    const auto sine = [&](const Symbol& of) {
      return Add("sin", {Times(Weight({x.shape[1], 1}), of)});
    };
    const auto snake = [&](const Symbol& square) {
      return Plus(x, Times(Weight({1, x.shape[1], 1}), square));
    };
    EXPECT_EQ(Steps(snake(Add("broadcast_power", {sine(x), Number(2)}))), Names{"Snake"});
    EXPECT_FALSE(Has(snake(Times(sine(x), sine(x))), "Snake"));
    EXPECT_FALSE(Has(snake(Add("square", {sine(Input(layout))})), "Snake"));
  }
}

TEST_F(Patterns, Norms) {
  const Symbol x = Input({2, 12, 12});
  const auto normed = [&](int axis, int variance_axis) {
    const Symbol centered = Add("broadcast_sub", {x, Mean(x, axis)});
    return Over(centered,
                Add("sqrt", {Plus(Mean(Add("square", {centered}), variance_axis), Number(1e-3))}));
  };
  EXPECT_EQ(Steps(Plus(Times(normed(-1, 2), Weight({12})), Weight({12}))), Names{"LayerNorm"});
  EXPECT_EQ(Steps(Plus(Times(Weight({12, 1}), normed(1, 1)), Weight({1, 12, 1}))),
            Names{"LayerNorm"});
  EXPECT_EQ(Steps(Times(normed(1, 1), Weight({12}))), (Names{"LayerNorm", "broadcast_mul"}));
  EXPECT_EQ(Steps(Times(Plus(normed(2, 2), Weight({12})), Weight({12}))),
            (Names{"LayerNorm", "broadcast_mul"}));
  EXPECT_FALSE(Has(normed(1, 2), "LayerNorm"));
  EXPECT_EQ(Steps(Plus(Times(Input({1, 12, 1}), normed(2, 2)), Input({12, 1}))),
            Names{"InstanceNorm"});
  EXPECT_EQ(Steps(Times(Plus(normed(2, 2), Weight({12, 1})), Weight({12, 1}))),
            (Names{"InstanceNorm", "broadcast_mul"}));
  EXPECT_FALSE(Has(Times(normed(2, 2), Input({2, 12, 1})), "InstanceNorm"));
  const Symbol root = Add("sqrt", {Plus(Mean(Times(x, x), -1), Number(1e-6))});
  EXPECT_EQ(Steps(Times(Weight({12}), Times(x, Add("reciprocal", {root})))), Names{"RMSNorm"});
}

TEST_F(Patterns, Attention) {
  const auto heads = [&](const char* axes) {
    return Add("transpose", {Input({2, 5, 3, 8})}, {{"axes", axes}});
  };
  const Symbol scores = Add("matmul", {Times(heads("(0,2,1,3)"), Number(0.5)), heads("(0,2,3,1)")});
  const auto attend = [&](const Symbol& weights) {
    const Symbol joined =
        Add("transpose", {Add("matmul", {weights, heads("(0,2,1,3)")})}, {{"axes", "(0,2,1,3)"}});
    return Add("Reshape", {joined}, {{"shape", "(2,5,24)"}});
  };
  const auto softmax = [&](const Symbol& input, const char* axis = "-1") {
    return Add("softmax", {input}, {{"axis", axis}});
  };
  EXPECT_EQ(Steps(attend(softmax(Plus(Input({2, 1, 1, 5}), Over(scores, Number(3)))))),
            Names{"FusedAttention"});
  EXPECT_FALSE(Has(attend(softmax(scores, "2")), "FusedAttention"));
  EXPECT_FALSE(Has(attend(softmax(Times(Plus(scores, Input({5})), Number(2)))), "FusedAttention"));

  // Products on (batch * heads), with the mask on (batch, heads).
  const auto merged = [&](const Symbol& array) {
    return Add("Reshape", {array}, {{"shape", "(-3,-2)"}});
  };
  const Symbol x = merged(Input({2, 3, 5, 8}));
  const Symbol parted = Add("Reshape", {Add("batch_dot", {x, x}, {{"transpose_b", "True"}})},
                            {{"shape", "(2,3,5,5)"}});
  EXPECT_EQ(Steps(Add("batch_dot", {softmax(merged(Plus(parted, Input({2, 1, 1, 5})))), x})),
            Names{"FusedAttention"});

  // The guard against a row that is all hidden.
  Tensor mask({5, 5}, 0.0);
  std::fill_n(mask.values.begin(), 5, -HUGE_VAL);
  const Symbol weights = softmax(Plus(scores, Constant(mask)));
  EXPECT_EQ(Steps(attend(Add("_npi_where", {Add("isnan", {weights}), Number(0), weights}))),
            Names{"FusedAttention"});

  const auto index = [&](const char* axis) { return Add("gen_index", {scores}, {{"axis", axis}}); };
  const auto causal = [&](const char* comparison) {
    const RunReport report = Report(attend(softmax(Add(
        "_npi_where", {Add(comparison, {index("2"), index("3")}), scores, Number(-HUGE_VAL)}))));
    EXPECT_EQ(OperatorsOf(report), Names{"FusedAttention"});
    return report.steps[0].inputs.size() == 3;
  };
  EXPECT_TRUE(causal("_npi_greater_equal"));
  EXPECT_FALSE(causal("_npi_less_equal"));
  EXPECT_EQ(Report(attend(softmax(Plus(scores, Constant({{5}, 0.0}))))).steps.at(0).inputs.size(),
            3);
}

TEST_F(Patterns, RotaryEmbedding) {
  const Symbol x = Add("transpose", {Input({2, 5, 3, 8})}, {{"axes", "(0,2,1,3)"}});
  const auto part = [&](int begin, int end) {
    return Add("slice_axis", {x}, {{"axis", "-1"}, {"begin", Text(begin)}, {"end", Text(end)}});
  };
  const auto turned = [&](const Symbol& negated, const Symbol& kept, const TShape& table) {
    const Symbol swapped =
        Add("Concat", {Add("negative", {negated}), kept}, {{"num_args", "2"}, {"dim", "3"}});
    return Plus(Times(x, Input(table)), Times(Input(table), swapped));
  };
  EXPECT_EQ(Steps(turned(part(4, 8), part(0, 4), {2, 1, 5, 8})), Names{"RotaryEmbedding"});
  EXPECT_FALSE(Has(turned(part(0, 4), part(4, 8), {5, 8}), "RotaryEmbedding"));
  EXPECT_FALSE(Has(turned(part(3, 8), part(0, 3), {5, 8}), "RotaryEmbedding"));
  EXPECT_FALSE(Has(turned(part(4, 8), part(0, 4), {5, 1}), "RotaryEmbedding"));
}

TEST_F(Patterns, RepeatedKeyHeads) {
  const auto attended = [&](const char* single, const char* whole) {
    const auto repeated = [&] {
      const Symbol heads = Add("Reshape", {Input({2, 2, 7, 8})}, {{"shape", single}});
      return Add("Reshape", {Add("broadcast_to", {heads}, {{"shape", whole}})},
                 {{"shape", "(2,6,7,8)"}});
    };
    return Add("Attention", {Input({2, 6, 5, 8}), repeated(), repeated()});
  };
  EXPECT_EQ(Steps(attended("(2,2,1,7,8)", "(2,2,3,7,8)")), Names{"Attention"});
  // These heads take turns.
  EXPECT_GT(Steps(attended("(2,1,2,7,8)", "(2,3,2,7,8)")).size(), 1);
}

TEST_F(Patterns, AWindowedAttentionKeepsItsMaskAndOffset) {
  const Symbol x = Input({1, 2, 3, 4});
  const Symbol causal = Constant({{3, 3}, {0, -1e38, -1e38, 0, 0, -1e38, 0, 0, 0}});
  EXPECT_TRUE(Has(Add("Attention", {x, x, x, causal}, {{"use_mask", "True"}, {"left_window", "1"}}),
                  "Attention"));
  const Symbol offset = Input(ToArray({{1}, 1.0}, kInt64));
  EXPECT_TRUE(
      Has(Add("Attention", {x, x, x, offset}, {{"use_offset", "True"}, {"causal", "top_left"}}),
          "Attention"));
}

TEST_F(Patterns, GatedMlp) {
  const Symbol x = Input({2, 7, 16});
  const auto mlp = [&](const Symbol& other) {
    const Symbol gate = Linear(x, 40);
    return Linear(Times(Times(gate, Add("sigmoid", {gate})), Linear(other, 40)), 16);
  };
  EXPECT_EQ(Steps(mlp(x)), Names{"GatedMLP"});
  EXPECT_FALSE(Has(mlp(Input({2, 7, 16})), "GatedMLP"));
}

TEST_F(Patterns, SiblingProductsBeforeAttention) {
  for (const dim_t tokens : {1, 2, 37}) {
    const Symbol x = Input({1, tokens, 48});
    const auto heads = [&](const Symbol& projected) {
      const Symbol split = Add("Reshape", {projected}, {{"shape", "(0,0,-1,8)"}});
      return Add("transpose", {split}, {{"axes", "(0,2,1,3)"}});
    };
    // The keys have no bias, and there are more queries than keys and values.
    const Symbol query = heads(Plus(Linear(x, 48), Weight({48})));
    const Symbol key = heads(Linear(x, 24));
    const Symbol value =
        heads(Add("FullyConnected", {x}, {{"num_hidden", "24"}, {"flatten", "False"}}));
    const RunReport report = Report(Add("Attention", {query, key, value}));
    ASSERT_EQ(OperatorsOf(report), (Names{"JoinedFullyConnected", "Attention"}));
    // The plan holds the three weights, and no joined copy of them.
    ASSERT_EQ(report.steps[0].inputs.size(), 5);
    EXPECT_EQ(report.steps[0].inputs[2].layout.shape(), (TShape{48, 48}));
  }
}

TEST_F(Patterns, SiblingProductsJoinOnlyWhereTheirViewsAreRead) {
  const Symbol x = Input({5, 32});
  const Symbol a = Linear(x, 16);
  const Symbol b = Linear(x, 16);
  EXPECT_EQ(Steps(Times(a, b)), (Names{"JoinedFullyConnected", "broadcast_mul"}));
  EXPECT_FALSE(Has(Times(a, Linear(Input({5, 32}), 16)), "JoinedFullyConnected"));
  EXPECT_FALSE(Has(Times(a, Add("matmul", {x, Input({32, 16})})), "JoinedFullyConnected"));
  EXPECT_FALSE(Has(Times(a, Add("relu", {b})), "JoinedFullyConnected"));
  const auto flat = [&](const Symbol& matrix) {
    return Add("Reshape", {matrix}, {{"shape", "(-1)"}});
  };
  EXPECT_FALSE(Has(Times(flat(a), flat(b)), "JoinedFullyConnected"));
  Output(a);
  EXPECT_FALSE(Has(Times(a, b), "JoinedFullyConnected"));
}

// The joined pack is kept with the first weight, which here has two different siblings.
TEST_F(Patterns, SiblingProductsShareNoPackWithOtherSiblings) {
  const Symbol shared = Weight({32, 16});
  const auto pair = [&](const Symbol& x) {
    const Symbol first = Add("matmul", {x, shared});
    return Times(first, Linear(x, 16));
  };
  const Symbol one = pair(Input({5, 32}));
  const Symbol other = pair(Input({5, 32}));
  const Names steps = Steps(Times(one, other));
  EXPECT_EQ(std::count(steps.begin(), steps.end(), "JoinedFullyConnected"), 2);
}

TEST_F(Patterns, WeightsInBlocks) {
  const std::string single = "BlockQuantizedFullyConnected", joined = "Joined" + single;
  const auto layer = [&](const Symbol& x, dim_t size, Attributes attributes) {
    const Symbol weight = Weight({size, x.shape[x.shape.ndim() - 1]});
    std::vector<Symbol> arrays = AddAll("BlockQuantize", {weight}, attributes);
    arrays.insert(arrays.begin(), x);
    attributes.insert({{"num_hidden", Text(size)}, {"no_bias", "1"}, {"quantize_data", "1"}});
    return Add(single, arrays, attributes);
  };
  for (const dim_t tokens : {1, 15}) {
    const Symbol x = Input({1, tokens, 40});
    const Attributes form = {{"with_zero_point", Flag(tokens > 1)}};
    const auto biased = [&](dim_t size) { return Plus(layer(x, size, form), Weight({size})); };
    EXPECT_EQ(Steps(Add("relu", {Plus(x, biased(40))})), Names{single});
    EXPECT_EQ(Steps(Times(biased(40), Weight({40}))), (Names{single, "broadcast_mul"}));

    const Symbol hidden = Times(biased(90), Add("silu", {biased(90)}));
    EXPECT_EQ(Steps(Plus(layer(hidden, 40, form), x)), (Names{joined, single}));
    EXPECT_FALSE(Has(Times(layer(x, 90, {{"bits", "8"}}), Add("silu", {biased(90)})), joined));

    const auto heads = [&](dim_t size) {
      const Symbol split = Add("Reshape", {biased(size)}, {{"shape", "(0,0,-1,6)"}});
      return Add("transpose", {split}, {{"axes", "(0,2,1,3)"}});
    };
    EXPECT_EQ(Steps(Add("Attention", {heads(84), heads(42), heads(42)})),
              (Names{joined, "Attention"}));
    EXPECT_FALSE(Has(Times(layer(x, 8, {}), layer(x, 8, {{"block_size", "16"}})), joined));
  }
}

TEST(GatedMlpPack, FollowsAChangeOfEitherWeight) {
  Random random(1);
  const Arrays given = {ToArray(random.Normal({4, 16})), ToArray(random.Normal({24, 16})),
                        ToArray(random.Normal({24, 16})), ToArray(random.Normal({8, 24}))};
  const NodeAttrs attrs = MakeAttrs("GatedMLP");
  for (const size_t weight : {1, 2}) {
    const Values before = ValuesOf(Invoke(attrs, {}, given)[0]);
    Invoke(MakeAttrs("negative"), {}, {given[weight]}, {kWriteTo}, {given[weight]});
    Arrays copies;
    for (const NDArray& array : given)
      copies.push_back(array.Reorder(Layout::Plain(array.shape())));
    const Values after = ValuesOf(Invoke(attrs, {}, given)[0]);
    EXPECT_NE(after, before);
    EXPECT_EQ(after, ValuesOf(Invoke(attrs, {}, copies)[0]));
  }
}

TEST_F(Patterns, InvertedResidual) {
  // Large enough to outgrow any L2.
  const Symbol x = Input(Layout::ChannelsLast({1, 8, 128, 128}));
  const auto block = [&](const char* second_activation) {
    const Symbol wide =
        Add("relu", {Add("Convolution", {x}, {{"kernel", "(1,1)"}, {"num_filter", "64"}})});
    const Symbol mixed =
        Add("Convolution", {wide},
            {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "64"}, {"num_group", "64"}});
    return Plus(x, Add("Convolution", {Add(second_activation, {mixed})},
                       {{"kernel", "(1,1)"}, {"num_filter", "8"}}));
  };
  EXPECT_EQ(Steps(block("relu")), Names{"FusedInvertedResidual"});
  EXPECT_EQ(Steps(block("tanh")), Names(3, "FusedConvolution"));
}

TEST_F(Patterns, QuantizedLayers) {
  const auto typed = [&](Tensor tensor, int dtype) {
    tensor.dtype = dtype;
    return Constant(tensor);
  };
  const Symbol zero = typed({{}, 120.0}, kUint8);
  const auto pair = [&](const Symbol& x, double scale) {
    return Add("DequantizeLinear",
               {Add("QuantizeLinear", {x, Number(scale), zero}), Number(scale), zero});
  };
  const auto weight = [&](const TShape& shape, int axis) {
    const Symbol scales = Constant(random.Normal({shape[axis]}, 1e-4, 2e-3));
    return Add("DequantizeLinear",
               {typed(Random(1, kInt8).Normal(shape), kInt8), scales, typed({{}, 0.0}, kInt8)},
               {{"axis", Text(axis)}});
  };
  const Symbol x = pair(Input(Layout::ChannelsLast({1, 8, 6, 6})), 0.03);
  const Attributes filters = {{"kernel", "(3,3)"}, {"num_filter", "8"}};
  const Symbol y =
      pair(Add("relu", {Add("Convolution", {x, weight({8, 8, 3, 3}, 0)}, filters)}), 0.02);
  const Symbol pooled = pair(Add("Pooling", {y}, {{"kernel", "(4,4)"}}), 0.02);
  const Symbol z =
      Plus(Add("matmul", {pair(Add("Flatten", {pooled}), 0.02), weight({8, 5}, 1)}), Weight({5}));
  // A sum that falls on a tie may move by one step.
  EXPECT_EQ(Steps(z, 0.02), (Names{"QuantizeLinear", "QuantizedConvolution", "Pooling",
                                   "QuantizedFullyConnected"}));
  EXPECT_FALSE(
      Has(Add("Convolution", {x, weight({8, 8, 3, 3}, 1)}, filters), "QuantizedConvolution"));
}

}  // namespace
}  // namespace dnnl_ops::test
