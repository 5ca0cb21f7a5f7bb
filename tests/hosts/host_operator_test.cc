// Operators that the host registers. Their names have a dot, by which other tests pass them over.
#include "dnnl_ops/host_operator.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "dnnl_ops/io.h"
#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test {
namespace {

using Shapes = std::vector<TShape>;
using Names = std::vector<std::string>;

// Under a name that no earlier test has taken.
std::string Register(HostOperator op) {
  static std::atomic<int> count{0};
  op.name = Text("test.Op", count++);
  op.description = "For a test.";
  RegisterOperator(op);
  return op.name;
}

void Set(const NDArray& array, const Values& values) {
  array.CopyFrom(*ToArray({array.shape(), values}, array.dtype()).GetDNNLData());
}

// factor * a * b, and a itself.
HostOperator Product() {
  HostOperator op;
  op.inputs = {"a", "b"};
  op.outputs = {"product", "copy"};
  op.parse = [](const NodeAttrs& attrs) { return std::stod(attrs.dict.at("factor")); };
  op.forward = [](const NodeAttrs& attrs, const OpContext&, const Arrays& in, const Arrays& out) {
    // An output that overlapped an input would show here.
    Set(out[0], Values(out[0].shape().Size(), 0));
    Set(out[1], ValuesOf(in[0]));
    Values values = ValuesOf(in[0]);
    const Values b = ValuesOf(in[1]);
    for (size_t i = 0; i < b.size(); ++i) values[i] *= std::any_cast<double>(attrs.parsed) * b[i];
    Set(out[0], values);
  };
  op.backward = [](const NodeAttrs& attrs, const OpContext&, const Arrays& in, const Arrays& out) {
    const Values product_grad = ValuesOf(in[0]), copy_grad = ValuesOf(in[1]);
    for (const int side : {0, 1}) {
      if (out[side].is_none()) continue;
      Values values = ValuesOf(in[5 - side]);
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] *= std::any_cast<double>(attrs.parsed) * product_grad[i];
        values[i] += side == 0 ? copy_grad[i] : 0;
      }
      Set(out[side], values);
    }
  };
  return op;
}

// The elements of all its inputs, one after another, through the library's own operators.
HostOperator Join() {
  HostOperator op;
  op.inputs = {"part#"};
  op.infer_shape = [](const NodeAttrs&, const Shapes& inputs) {
    dim_t size = 0;
    for (const TShape& shape : inputs) size += static_cast<dim_t>(shape.Size());
    if (size > 1000) throw std::invalid_argument("that is too long");
    return Shapes{{size}};
  };
  op.forward = [](const NodeAttrs& attrs, const OpContext& ctx, const Arrays& in,
                  const Arrays& out) {
    Arrays flat;
    for (const NDArray& part : in) flat.push_back(part.Reshape({-1}));
    Invoke(MakeAttrs("Concat", {{"dim", "0"}, {"num_args", attrs.dict.at("num_args")}}), ctx, flat,
           {kWriteTo}, out);
  };
  return op;
}

HostOperator Doing(HostOperator::Function forward) {
  HostOperator op;
  op.forward = std::move(forward);
  return op;
}

Graph GraphOf(const NodeAttrs& attrs, size_t uses = 1) {
  Graph graph;
  const Graph::Value x = graph.AddNode(MakeAttrs("negative"), {graph.AddInput("x")})[0];
  const Graph::Value y = graph.AddNode(attrs, std::vector(uses, x))[0];
  graph.AddOutput("y", graph.AddNode(MakeAttrs("negative"), {y})[0]);
  return graph;
}

TEST(HostOperators, TakeEveryRequestLayoutAndOverlap) {
  for (const LayoutRule layout : {LayoutRule::kPlain, LayoutRule::kChannelsLast}) {
    HostOperator op = Product();
    op.layout = layout;
    op.forward = [layout, compute = op.forward](const NodeAttrs& attrs, const OpContext& ctx,
                                                const Arrays& in, const Arrays& out) {
      for (const Layout& own : {in[0].layout(), in[1].layout(), out[0].layout(), out[1].layout()})
        EXPECT_TRUE(layout == LayoutRule::kPlain ? own.IsPlain() : own.IsChannelsLast());
      compute(attrs, ctx, in, out);
    };
    const std::string name = Register(op);
    CheckCases(20, [&](Random& random) {
      TShape shape = random.Shape(static_cast<int>(random.Int(1, 4)), 100);
      if (random.OneIn(8)) shape[0] = 0;
      const Tensor a = random.Normal(shape), b = random.Normal(shape), dy = random.Normal(shape);
      Tensor y = a, da = a, db = a;
      for (dim_t i = 0; i < a.size(); ++i) {
        y[i] = 2 * a[i] * b[i];
        da[i] = 2 * dy[i] * b[i];
        db[i] = 2 * dy[i] * a[i];
      }
      const Attributes factor = {{"factor", "2"}};
      const Call forward{name, factor, nullptr, {a, b}, {{y, 1}, Exactly(a)}};
      const std::vector<Tensor> saved = {dy, Tensor(shape, 0.0), y, a, a, b};
      return Case{forward, Call{"_backward_" + name, factor, nullptr, saved, {{da, 1}, {db, 1}}}};
    });
  }
}

TEST(HostOperators, AreInTheRegistry) {
  const std::string name = Register(Product());
  const Names all = ListOperators();
  EXPECT_TRUE(std::binary_search(all.begin(), all.end(), name));
  EXPECT_TRUE(DescribeOperator("_backward_" + name).is_backward);
  const NodeAttrs backward = MakeAttrs("_backward_" + name, {{"factor", "1"}});
  EXPECT_EQ(ListInputs(backward), (Names{"out_grad", "copy_grad", "product", "copy", "a", "b"}));
  EXPECT_EQ(ListOutputs(backward), (Names{"a_grad", "b_grad"}));
  EXPECT_ERROR(MakeAttrs(name, {{"factor", "much"}}), name);
  EXPECT_ERROR(Invoke(MakeAttrs(name, {{"factor", "1"}}), {}, {NDArray({1})}), "takes 2 inputs");
  EXPECT_ERROR(MakeAttrs(Register(Join())), "num_args");
}

TEST(HostOperators, RefuseBadDescriptions) {
  const std::string taken = Register(Join());
  const auto with = [](const std::function<void(HostOperator&)>& change) {
    HostOperator op = Product();
    op.name = "test.Refused";
    change(op);
    RegisterOperator(op);
  };
  for (const std::string& name : Names{taken, "Convolution", "_npx_dropout"})
    EXPECT_ERROR(with([&](HostOperator& op) { op.name = name; }), name, "already");
  EXPECT_ERROR(with([&](HostOperator& op) { op.name = "_backward_" + taken; }), "gradients");
  EXPECT_ERROR(with([](HostOperator& op) { op.name = ""; }), "needs a name");
  EXPECT_ERROR(with([](HostOperator& op) { op.forward = nullptr; }), "no forward");
  EXPECT_ERROR(with([](HostOperator& op) { op.outputs = {}; }), "no output");
  EXPECT_ERROR(with([](HostOperator& op) { op.inputs = {"a b"}; }), "'a b'");
  EXPECT_ERROR(with([](HostOperator& op) { op.inputs = {"a#", "b"}; }), "'a#'");
  EXPECT_ERROR(with([](HostOperator& op) { op.outputs = {"a_grad"}; }), "clashes");
  EXPECT_ERROR(with([](HostOperator& op) { op.layout = LayoutRule::kStrided; }), "layout");
  EXPECT_ERROR(DescribeOperator("_backward_test.Refused"), "unknown operator");

  HostOperator op = Product();
  op.infer_shape = [](const NodeAttrs&, const Shapes& inputs) { return Shapes{inputs[0]}; };
  const NDArray x({1});
  EXPECT_ERROR(Invoke(MakeAttrs(Register(op), {{"factor", "1"}}), {}, {x, x}), "gave 1 results");
}

TEST(HostOperators, FollowAGraphsChangingSizes) {
  const std::string name = Register(Join());
  const CompiledGraph graph(GraphOf(MakeAttrs(name, {{"num_args", "3"}}), 3));
  for (const dim_t rows : {5, 9, 2, 150}) {
    RunReport report;
    EXPECT_EQ(ValuesOf(graph.Run({ToArray({{rows, 2}, 4})}, &report)[0]), Values(6 * rows, 4));
    EXPECT_EQ(report.compile_seconds > 0, rows == 5);
    EXPECT_ERROR(graph.Run({NDArray({400, 2})}), name, "too long");
  }
}

TEST(HostOperators, HaveGradientsInAGraph) {
  Graph graph;
  const Graph::Value x = graph.AddInput("x");
  const Graph::Value y =
      graph.AddNode(MakeAttrs(Register(Product()), {{"factor", "3"}}), {x, x})[0];
  graph.AddOutput("x_grad", graph.AddGradients({y}, {x})[0]);
  EXPECT_EQ(ValuesOf(CompiledGraph(graph).Run({ToArray({{2}, {1, 2}})})[0]), (Values{6, 12}));
}

TEST(HostOperators, PassOnTheirExceptionsAndKeepWhatTheyHold) {
  struct Own {};
  const auto kept = std::make_shared<Arrays>();
  const CompiledGraph graph(GraphOf(MakeAttrs(Register(
      Doing([kept](const NodeAttrs&, const OpContext&, const Arrays& in, const Arrays& out) {
        kept->push_back(in[0].Slice(1, 3));
        if (ValuesOf(in[0])[0] == -1) throw Own();
        Set(out[0], ValuesOf(in[0]));
      })))));
  EXPECT_THROW(graph.Run({ToArray({{100}, 1})}), Own);
  for (const double value : {2, 3})
    EXPECT_EQ(ValuesOf(graph.Run({ToArray({{100}, value})})[0]), Values(100, value));
  for (const int run : {0, 1, 2}) EXPECT_EQ(ValuesOf(kept->at(run)), Values(2, -1 - run));
  kept->clear();
}

TEST(HostOperators, ThatAreRandomGetSeedsAndAreNotFolded) {
  HostOperator op = Doing([](const NodeAttrs&, const OpContext& ctx, const Arrays&,
                             const Arrays& out) { Set(out[0], {1.0 * (ctx.seed.value() >> 44)}); });
  op.is_random = true;
  Graph source;
  source.AddOutput("y",
                   source.AddNode(MakeAttrs(Register(op)), {source.AddConstant(NDArray({1}))})[0]);
  const CompiledGraph graph(source);
  EXPECT_NE(ValuesOf(graph.Run({})[0]), ValuesOf(graph.Run({})[0]));
  EXPECT_EQ(ValuesOf(graph.WithSeed(1).Run({})[0]), ValuesOf(graph.WithSeed(1).Run({})[0]));
}

TEST(HostOperators, RunOutsideTheTeamOfAGraph) {
  const NodeAttrs copy = MakeAttrs(
      Register(Doing([](const NodeAttrs&, const OpContext&, const Arrays& in, const Arrays& out) {
        EXPECT_EQ(omp_get_level(), 0);
        out[0].CopyFrom(*in[0].GetDNNLData());
      })));
  Graph source;
  Graph::Value x = source.AddInput("x");
  for (int i = 0; i < 6; ++i) x = source.AddNode(MakeAttrs("sin"), {x})[0];
  source.AddOutput("y", source.AddNode(copy, {x})[0]);
  const CompiledGraph graph(source, {false, std::nullopt, true, {2}});
  for (int run = 0; run < 3; ++run) graph.Run({NDArray({1 << 18})});
}

TEST(HostOperators, AreRegisteredAndRunByManyThreads) {
  const CompiledGraph shared(GraphOf(MakeAttrs(Register(Join()), {{"num_args", "2"}}), 2));
  std::vector<std::thread> threads;
  for (const dim_t size : {1, 2, 3, 4}) {
    threads.emplace_back([&shared, size] {
      for (const double round : {0, 1, 2, 3, 4}) {
        const NDArray x = ToArray({{size}, round});
        const NodeAttrs own = MakeAttrs(Register(Join()), {{"num_args", "2"}});
        EXPECT_EQ(ValuesOf(Invoke(own, {}, {x, x})[0]), Values(2 * size, round));
        EXPECT_EQ(ValuesOf(shared.Run({x})[0]), Values(2 * size, round));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(HostOperators, StandForOnnxNodes) {
  using namespace onnx;
  const auto seen = std::make_shared<Attributes>();
  HostOperator op = Join();
  op.parse = [seen](const NodeAttrs& attrs) { return *seen = attrs.dict; };
  const std::string type = Register(op).substr(std::string("test.").size());
  const auto model = [&](const Names& inputs, const Names& outputs, const std::string& more = "") {
    return ParseOnnx(Model(Input("x", {-1}) + Floats("w", {{2}, {7, 8}}) +
                           Node(type, inputs, outputs, Field(7, "test") + more) + Output("y")));
  };
  const std::string list_of_one = Field(5, Field(1, "one") + Field(8, 4) + Field(20, 7));
  const CompiledGraph graph(model({"x", "w", ""}, {"y", ""},
                                  Int("count", -3) + Float("gain", 0.5) + Ints("axes", {1, 2}) +
                                      String("mode", "near") + list_of_one));
  EXPECT_EQ(*seen, (test::Attributes{{"count", "-3"},
                                     {"gain", "0.5"},
                                     {"axes", "(1, 2)"},
                                     {"mode", "near"},
                                     {"one", "(4,)"},
                                     {"num_args", "2"}}));
  EXPECT_EQ(ValuesOf(graph.Run({ToArray({{1}, 5})})[0]), (Values{5, 7, 8}));
  EXPECT_EQ(ValuesOf(graph.Run({ToArray({{2}, 6})})[0]), (Values{6, 6, 7, 8}));
  EXPECT_ERROR(model({"", "x"}, {"y"}), type, "left out");
  EXPECT_ERROR(model({"x"}, {"y", "z"}), type, "2 outputs");
  EXPECT_ERROR(model({"x"}, {"y"}, Subgraph("body", Output("x"))), type, "'body'");
}

}  // namespace
}  // namespace dnnl_ops::test
