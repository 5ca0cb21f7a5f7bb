// Graph::AddGradients and Graph::Differentiate, against finite differences.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/builder.h"

namespace dnnl_ops::test {
namespace {

using Names = std::vector<std::string>;
using Symbols = std::vector<Symbol>;
using Positions = std::vector<size_t>;

NDArray Doubles(Random& random, const TShape& shape, double deviation = 1, double mean = 0) {
  return ToArray(random.Normal(shape, deviation, mean), kFloat64);
}

Symbol Input(Builder& b, const TShape& shape) { return b.Input(Doubles(b.random, shape)); }

Arrays CopiesOf(const Arrays& arrays) {
  Arrays copies;
  for (const NDArray& array : arrays)
    copies.push_back(ToArray({array.shape(), ValuesOf(array)}, array.dtype()));
  return copies;
}

Names InputNames(const Positions& positions) {
  Names names;
  for (const size_t position : positions) names.push_back(Text("input", position));
  return names;
}

// The arrays that a backward graph takes after the gradients.
Arrays Saved(const GradientGraphs& graphs, Arrays inputs, const Arrays& outputs) {
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  Arrays saved;
  for (const size_t position : graphs.saved) saved.push_back(inputs.at(position));
  return saved;
}

struct Passes {
  Passes(const Graph& graph, const Positions& wanted, const CompileOptions& options)
      : graphs(graph.Differentiate(graph.output_names(), InputNames(wanted))),
        forward(graphs.forward, options),
        backward(graphs.backward, options) {}

  Arrays Run(const Arrays& inputs, Arrays gradients, RunReport* report = nullptr) const {
    for (const NDArray& array : Saved(graphs, inputs, forward.Run(inputs)))
      gradients.push_back(array);
    return backward.Run(gradients, report);
  }

  GradientGraphs graphs;
  CompiledGraph forward;
  CompiledGraph backward;
};

// Every run starts from the same random numbers and the same running statistics.
void ExpectSlopes(const CompiledGraph& graph, const Arrays& inputs, const Arrays& weights,
                  const Positions& wanted, const Arrays& gradients) {
  constexpr double kStep = 1e-6;
  Random random(7);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const NDArray& input = inputs[wanted[i]];
    ASSERT_EQ(gradients.at(i).shape(), input.shape());
    const Tensor direction = random.Normal(input.shape());
    const auto loss_at = [&](double step) {
      Tensor moved{input.shape(), ValuesOf(input)};
      for (dim_t j = 0; j < moved.size(); ++j) moved[j] += step * direction[j];
      Arrays arrays = CopiesOf(inputs);
      arrays[wanted[i]] = ToArray(moved, kFloat64);
      SetRandomSeed(5);
      const Arrays outputs = graph.Run(arrays);
      double loss = 0;
      for (size_t k = 0; k < weights.size(); ++k) {
        const Values values = ValuesOf(outputs[k]);
        loss = std::inner_product(values.begin(), values.end(), ValuesOf(weights[k]).begin(), loss);
      }
      return loss;
    };
    const double slope = (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
    const Values gradient = ValuesOf(gradients[i]);
    EXPECT_NEAR(std::inner_product(gradient.begin(), gradient.end(), direction.values.begin(), 0.0),
                slope, 1e-6 * (1 + std::abs(slope)))
        << "for input " << wanted[i];
  }
}

// Checks both forms, for all of `inputs` together and for each alone.
void ExpectGradients(Builder b, const Symbols& outputs, const Symbols& inputs,
                     const Positions& positions, bool is_train = true) {
  for (const Symbol& output : outputs) b.Output(output);
  const CompiledGraph plain(b.graph, {is_train});
  Arrays weights;
  for (const Symbol& output : outputs) weights.push_back(Doubles(b.random, output.shape));
  for (size_t alone = 0; alone <= inputs.size(); ++alone) {
    Positions wanted;
    std::vector<Graph::Value> values;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (alone != i && alone != inputs.size()) continue;
      wanted.push_back(positions[i]);
      values.push_back(inputs[i].value);
    }
    const CompileOptions options{is_train, std::nullopt, alone != 0};
    SetRandomSeed(5);
    ExpectSlopes(plain, b.inputs, weights, wanted,
                 Passes(b.graph, wanted, options).Run(CopiesOf(b.inputs), weights));

    Builder joined = b;
    std::vector<Graph::Value> results;
    std::vector<Graph::Value> given;
    for (size_t i = 0; i < outputs.size(); ++i) {
      results.push_back(outputs[i].value);
      given.push_back(joined.Input(weights[i]).value);
    }
    for (const Graph::Value gradient : joined.graph.AddGradients(results, values, given))
      joined.Output({gradient, {}});
    SetRandomSeed(5);
    const Arrays all = CompiledGraph(joined.graph, options).Run(CopiesOf(joined.inputs));
    ExpectSlopes(plain, b.inputs, weights, wanted,
                 {all.begin() + static_cast<ptrdiff_t>(outputs.size()), all.end()});
  }
}

void ExpectGradients(const Builder& b, const Symbols& outputs, const Symbols& first_inputs) {
  Positions positions(first_inputs.size());
  std::iota(positions.begin(), positions.end(), 0);
  ExpectGradients(b, outputs, first_inputs, positions);
}

const Attributes& Filters() {
  static const Attributes filters{{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "6"}};
  return filters;
}

// Inputs 0 to 6 are the image and the parameters, and 7 and 8 the running statistics.
struct Network {
  Network() {
    for (const TShape& shape : std::vector<TShape>{{2, 6, 5, 5}, {6, 6, 3, 3}, {6}, {6}, {6}})
      inputs.push_back(Input(b, shape));
    inputs.push_back(Input(b, {3, 6}));
    inputs.push_back(Input(b, {3}));
    const Symbol mean = Input(b, {6});
    const Symbol variance = b.Input(Doubles(b.random, {6}, 0.1, 1));
    Symbol y = b.Add("Convolution", {inputs[0], inputs[1], inputs[2]}, Filters());
    y = b.Add("BatchNorm", {y, inputs[3], inputs[4], mean, variance}, {{"fix_gamma", "False"}});
    y = b.Add("tanh", {b.Add("elemwise_add", {y, inputs[0]})});
    y = b.Add("Pooling", {y}, {{"global_pool", "True"}, {"pool_type", "avg"}});
    y = b.Add("Dropout", {b.Add("Flatten", {y})}, {{"p", "0.4"}});
    scores = b.Add("FullyConnected", {y, inputs[5], inputs[6]}, {{"num_hidden", "3"}});
  }

  Builder b;
  Symbols inputs;
  Symbol scores;
};

TEST(Gradients, OfANetworkWithBatchNormAndDropout) {
  const Network net;
  for (const bool is_train : {true, false})
    ExpectGradients(net.b, {net.scores}, net.inputs, {0, 1, 2, 3, 4, 5, 6}, is_train);
}

TEST(Gradients, AddUpOverReadersAndAreZeroWithoutAny) {
  Builder b;
  const Symbol x = Input(b, {2, 6});
  const Symbol w = Input(b, {6, 6});
  const Symbol unused = Input(b, {4});
  Symbol state = x;
  for (int step = 0; step < 3; ++step)
    state = b.Add("tanh", {b.Add("add_n", {b.Add("dot", {state, w}), x, x}, {{"num_args", "3"}})});
  const Symbol middle = b.AddAll("SliceChannel", {state}, {{"num_outputs", "3"}})[1];
  const Symbol mask = b.Add("_greater_scalar", {x}, {{"scalar", "0"}});
  ExpectGradients(b, {middle, middle, b.Add("broadcast_mul", {mask, state}), x}, {x, w, unused});
}

// These are the operators that are given placeholders for what they do not read.
TEST(Gradients, OfOperatorsThatReadOnlySomeValues) {
  struct Case {
    const char* op;
    std::vector<TShape> shapes;
    Attributes attributes = {};
  };
  const Attributes scalar{{"scalar", "3"}};
  for (const auto& [op, shapes, attributes] :
       std::vector<Case>{{"Deconvolution", {{1, 2, 3, 3}, {2, 6, 3, 3}}, Filters()},
                         {"batch_dot", {{2, 3, 4}, {2, 4, 5}}},
                         {"matmul", {{2, 3, 4}, {4, 5}}},
                         {"broadcast_mul", {{2, 1, 4}, {3, 1}}},
                         {"broadcast_add", {{2, 1, 4}, {3, 1}}},
                         {"broadcast_sub", {{2, 1, 4}, {3, 1}}},
                         {"Reshape", {{2, 6}}, {{"shape", "(4,-1)"}}},
                         {"transpose", {{2, 6}}},
                         {"slice_axis", {{2, 6}}, {{"axis", "1"}, {"begin", "1"}, {"end", "4"}}},
                         {"broadcast_to", {{2, 1}}, {{"shape", "(2,5)"}}},
                         {"Cast", {{5}}, {{"dtype", "float64"}}},
                         {"negative", {{5}}},
                         {"_div_scalar", {{5}}, scalar},
                         {"_mul_scalar", {{5}}, scalar},
                         {"_minus_scalar", {{5}}, scalar},
                         {"_rminus_scalar", {{5}}, scalar},
                         {"_plus_scalar", {{}}, scalar}}) {
    SCOPED_TRACE(op);
    Builder b;
    Symbols inputs;
    for (const TShape& shape : shapes) inputs.push_back(Input(b, shape));
    const Symbol y = b.Add(op, inputs, attributes);
    ExpectGradients(b, {y}, inputs);
  }
  for (const char* op : {"take", "pick", "gather_nd", "gather_elements"}) {
    SCOPED_TRACE(op);
    Builder b;
    const Symbol x = Input(b, {3, 3});
    const TShape shape = op == std::string("pick") ? TShape{3} : TShape{1, 3};
    const Symbol y = b.Add(op, {x, b.Input(ToArray({shape, {2, 0, 2}}, kInt64))});
    ExpectGradients(b, {y}, {x});
  }
}

TEST(Gradients, OfAnRnnUseTheForwardPassesDropout) {
  Builder b;
  const Symbols inputs{Input(b, {3, 2, 2}), Input(b, {24}), Input(b, {2, 2, 2})};
  const Symbol y =
      b.Add("RNN", inputs,
            {{"mode", "rnn_tanh"}, {"state_size", "2"}, {"num_layers", "2"}, {"p", "0.5"}});
  ExpectGradients(b, {y}, inputs);
}

TEST(Gradients, ServeChangingSizesAndComputedAttributes) {
  Builder b;
  const Symbol x = Input(b, {2, 3});
  const Symbol w = Input(b, {3});
  const Symbol flat = b.Add("Reshape", {b.Add("broadcast_mul", {x, w})}, {{"shape", "(-1,)"}});
  const Graph::Value shape = b.Add("shape_array", {x}).value;
  const Graph::Value y =
      b.graph.AddNode(MakeAttrs("Reshape"), {b.Add("sin", {flat}).value}, {{"shape", shape}})[0];
  b.graph.AddOutput("y", y);
  const Passes passes(b.graph, {0, 1}, {});
  for (const dim_t rows : {2, 5, 7, 1, 0}) {
    const Arrays inputs{Doubles(b.random, {rows, 3}), b.inputs[1]};
    const Arrays weights{Doubles(b.random, {rows, 3})};
    RunReport report;
    ExpectSlopes(passes.forward, inputs, weights, {0, 1}, passes.Run(inputs, weights, &report));
    EXPECT_TRUE(rows != 7 || report.compile_seconds == 0);
  }
}

TEST(Gradients, ThatAreNotWantedCostNothing) {
  Network net;
  net.b.Output(net.scores);
  const auto saved_elements = [&](const Passes& passes) {
    size_t count = 0;
    const Arrays& inputs = net.b.inputs;
    for (const NDArray& array : Saved(passes.graphs, inputs, passes.forward.Run(inputs)))
      count += array.shape().Size();
    return count;
  };
  const Passes head(net.b.graph, {5, 6}, {true});
  RunReport report;
  head.Run(net.b.inputs, {Doubles(net.b.random, {2, 3})}, &report);
  ASSERT_EQ(OperatorsOf(report), Names{"_backward_FullyConnected"});
  EXPECT_EQ(report.steps[0].outputs.size(), 2);
  EXPECT_EQ(saved_elements(head), 2 * 6);

  // The data's gradient needs the filters, but not the data.
  net.b = Builder();
  const Symbols inputs{Input(net.b, {2, 6, 5, 5}), Input(net.b, {6, 6, 3, 3}), Input(net.b, {6})};
  net.b.Output(net.b.Add("Convolution", inputs, Filters()));
  const Passes saliency(net.b.graph, {0}, {true});
  EXPECT_EQ(saved_elements(saliency), 6 * 6 * 3 * 3);
  saliency.Run(
      net.b.inputs,
      {ToArray(net.b.random.Normal({2, 6, 5, 5}), Layout::ChannelsLast({2, 6, 5, 5}), kFloat64)},
      &report);
  EXPECT_EQ(OperatorsOf(report), Names{"_backward_Convolution"});
}

TEST(Gradients, UpdateRunningStatisticsOnceWhateverIsWanted) {
  for (const size_t wanted : {1, 5}) {
    Network net;
    const Arrays by_hand = CopiesOf(net.b.inputs);
    const NDArray y =
        Invoke(MakeAttrs("Convolution", Filters()), {}, {by_hand[0], by_hand[1], by_hand[2]})[0];
    Invoke(MakeAttrs("BatchNorm", {{"update_in_forward", "True"}}), {true, true},
           {y, by_hand[3], by_hand[4], by_hand[7], by_hand[8]});
    for (int pass = 0; pass < 2; ++pass)
      net.b.Output(
          {net.b.graph.AddGradients({net.scores.value}, {net.inputs[wanted].value})[0], {}});
    CompiledGraph(net.b.graph, {true}).Run(net.b.inputs);
    for (const size_t state : {7, 8}) {
      EXPECT_TRUE(net.b.graph.inputs()[state].is_modified);
      const Values actual = ValuesOf(net.b.inputs[state]);
      const Values expected = ValuesOf(by_hand[state]);
      for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-10);
    }
  }
}

TEST(Gradients, StartFromOnesOrALossLayerAndStopAtBlockGrad) {
  Builder b;
  const Symbol x = b.Input(ToArray({{1, 2}, {3, 3}}));
  const Symbol inner = b.Add("square", {x});
  const Symbol product = b.Add("broadcast_mul", {inner, b.Add("BlockGrad", {x})});
  const Symbol loss = b.Add("SoftmaxOutput", {x, b.Input(ToArray({TShape{1}, 1.0}))});
  for (const auto gradient : b.graph.AddGradients({product.value}, {x.value, inner.value}))
    b.Output({gradient, {}});
  b.Output({b.graph.AddGradients({loss.value}, {x.value})[0], {}});
  b.Output(product);
  const Arrays results = CompiledGraph(b.graph).Run(b.inputs);
  EXPECT_EQ(ValuesOf(results[0]), (Values{18, 18}));
  EXPECT_EQ(ValuesOf(results[1]), (Values{3, 3}));
  EXPECT_EQ(ValuesOf(results[2]), (Values{0.5, -0.5}));
  EXPECT_EQ(ValuesOf(results[3]), (Values{27, 27}));
}

TEST(Gradients, StopAtIntegers) {
  Builder b;
  const Symbol x = b.Input(ToArray({{1, 3}, {0.5, 1.25, 0.75}}, kFloat64));
  const Symbol table = Input(b, {4});
  const Symbol whole = b.Add("Cast", {x}, {{"dtype", "int32"}});
  const Symbol fraction =
      b.Add("broadcast_sub", {x, b.Add("Cast", {whole}, {{"dtype", "float64"}})});
  const Symbol best = b.Add("topk", {x}, {{"dtype", "int64"}});
  const auto after = [&](const Symbol& index) {
    return b.Add("take", {table, b.Add("_plus_scalar", {index}, {{"scalar", "1"}})});
  };
  const Symbols outputs{b.Add("broadcast_mul", {fraction, after(whole)}), after(best)};
  ExpectGradients(b, outputs, {x, table});
}

TEST(Gradients, SeeAStateAsTheForwardPassDid) {
  Builder b;
  const Symbols inputs{Input(b, {4, 3}), Input(b, {3}), Input(b, {3}), Input(b, {3}),
                       b.Input(Doubles(b.random, {3}, 0.1, 2))};
  const Symbols outputs{b.Add("broadcast_mul", {inputs[0], inputs[3]}),
                        b.Add("BatchNorm", inputs, {{"use_global_stats", "True"}}),
                        b.Add("BatchNorm", inputs)};
  ExpectGradients(b, outputs, {inputs[0]});
}

TEST(Gradients, ThroughAComputedAttributeAreRefused) {
  Builder b;
  const Symbol x = b.Input({2, 2});
  const Symbol number = b.Input(TShape{1});
  for (const auto& [op, key] : {std::pair{"_mul_scalar", "scalar"}, {"full_like", "fill_value"}}) {
    const Graph::Value y =
        b.graph.AddNode(MakeAttrs(op, {{key, "0"}}), {x.value}, {{key, number.value}})[0];
    EXPECT_ERROR(b.graph.AddGradients({y}, {number.value}), Text("its attribute '", key, "'"));
    EXPECT_EQ(b.graph.AddGradients({y}, {x.value}).size(), 1);
  }
}

TEST(Gradients, ErrorsNameTheCause) {
  Builder b;
  const Symbol x = b.Input({2, 2});
  const Symbol scale = b.Input(TShape{1});
  const Symbol count = b.Input(ToArray({TShape{1}, 1.0}, kInt32));
  const Symbol y = b.Add("broadcast_mul", {b.Add("_linalg_det", {x}), scale});
  const Symbol mean = b.AddAll("LayerNorm", {x})[1];
  b.Output(y);
  Graph& graph = b.graph;
  EXPECT_ERROR(graph.AddGradients({y.value}, {x.value}), "node '_linalg_det3' has no gradient");
  EXPECT_ERROR(graph.AddGradients({mean.value}, {x.value}), "LayerNorm's output 'mean'");
  EXPECT_ERROR(graph.AddGradients({y.value}, {x.value}, {y.value, y.value}), "1 outputs, but 2");
  EXPECT_ERROR(graph.AddGradients({y.value}, {Graph().AddInput("x")}), "not one of this graph's");
  EXPECT_ERROR(graph.Differentiate({"output0"}, {"w"}), "no input 'w'", "'input0'");
  EXPECT_ERROR(graph.Differentiate({"y"}, {"input1"}), "no output 'y'", "'output0'");
  EXPECT_ERROR(Passes(graph, {1}, {}).Run(b.inputs, {NDArray(TShape{3})}), "the gradient of",
               "but must be float32");
  EXPECT_ERROR(Passes(graph, {2}, {}).Run(b.inputs, {NDArray(y.shape)}), "'input2' has type int32");
  const Graph::Value gradient = graph.AddGradients({y.value}, {scale.value})[0];
  EXPECT_ERROR(graph.AddGradients({gradient}, {x.value}), "has no gradient");
  b.Output({gradient, {}});
  b.Output(count);
  b.Check();
}

}  // namespace
}  // namespace dnnl_ops::test
