// Weights that are packed ahead of their first use.
#include "dnnl_ops/packing.h"

#include "harness/harness.h"
#include "harness/operand.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

struct Problem {
  const char* op;
  Attributes attributes;
  TShape data;
};

const Problem kProblems[] = {
    {"Convolution", {{"kernel", "(3,3)"}, {"num_filter", "32"}, {"pad", "(1,1)"}}, {1, 32, 14, 14}},
    {"Convolution", {{"kernel", "(3,3)"}, {"num_filter", "8"}, {"layout", "NHWC"}}, {1, 9, 9, 12}},
    {"Convolution",
     {{"kernel", "(2,2,2)"}, {"num_filter", "24"}, {"num_group", "2"}},
     {2, 20, 4, 5, 6}},
    {"Deconvolution",
     {{"kernel", "(2,2)"}, {"num_filter", "16"}, {"stride", "(2,2)"}},
     {1, 24, 5, 5}},
    {"FullyConnected", {{"num_hidden", "40"}}, {20, 50}}};

// The weight is wrapped, so that it can keep no pack itself.
Arrays InputsOf(const NodeAttrs& attrs, const TShape& data, int dtype) {
  std::vector<TShape> shapes(ListInputs(attrs).size(), TShape::Unknown());
  shapes[0] = data;
  InferShape(attrs, &shapes);
  Random random(1, dtype);
  Arrays inputs;
  for (const TShape& shape : shapes) inputs.push_back(ToArray(random.Normal(shape), dtype));
  const NDArray wrapped = WrapGuarded(Layout::Plain(shapes[1]), dtype, true);
  wrapped.CopyFrom(*inputs[1].GetDNNLData());
  inputs[1] = wrapped;
  return inputs;
}

Values InferLogged(const NodeAttrs& attrs, const Arrays& inputs, std::string* log) {
  const SettingsGuard guard;
  SetVerbose(1);
  SetLogSink([log](const std::string& line) { *log = line; });
  const NDArray output = Invoke(attrs, {}, inputs)[0];
  SetLogSink(nullptr);
  return ValuesOf(output);
}

SUITE_ON_EACH_PATH(ExplicitPacking);

TEST_P(ExplicitPacking, SparesTheFirstCallAndKeepsTheValues) {
  for (const Problem& problem : kProblems) {
    for (const int dtype : {kFloat32, kBfloat16}) {
      const NodeAttrs attrs = MakeAttrs(problem.op, problem.attributes);
      Arrays inputs = InputsOf(attrs, problem.data, dtype);
      const NDArray source = inputs[1];
      std::string log;
      inputs[1] = source.Reorder(source.layout());
      const Values expected = InferLogged(attrs, inputs, &log);
      EXPECT_NE(log.find("packed weight"), std::string::npos) << log;

      inputs[1] = PackWeights(attrs, source, problem.data);
      EXPECT_EQ(BitMismatch(InferLogged(attrs, inputs, &log), expected), "") << log;
      EXPECT_EQ(log.find("ed weight"), std::string::npos) << log;
      EXPECT_EQ(ValuesOf(inputs[1]), ValuesOf(source));

      inputs[1] = PackWeights(attrs, source);
      source.CopyFrom(*NDArray(source.shape(), dtype).GetDNNLData());
      EXPECT_EQ(BitMismatch(InferLogged(attrs, inputs, &log), expected), "") << log;
      inputs[1].CopyFrom(*source.GetDNNLData());
      EXPECT_NE(InferLogged(attrs, inputs, &log), expected) << log;
    }
  }
}

TEST(ExplicitPackingErrors, NameTheCause) {
  const NodeAttrs convolution =
      MakeAttrs("Convolution", {{"kernel", "(3,3)"}, {"num_filter", "4"}});
  EXPECT_ERROR(PackWeights(MakeAttrs("softmax"), NDArray(TShape{2, 2})), "PackWeights", "softmax");
  EXPECT_ERROR(PackWeights(convolution, NDArray()), "holds no array");
  EXPECT_ERROR(PackWeights(convolution, NDArray(TShape{4, 3})), "rank 4");
  EXPECT_ERROR(PackWeights(convolution, NDArray(TShape{4, 3, 3, 3}), {1, 5, 8, 8}), "(4,5,3,3)");
}

}  // namespace
}  // namespace dnnl_ops::test
