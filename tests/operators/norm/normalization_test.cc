#include "dnnl_ops/ops/normalization.h"

#include <cmath>

#include "harness/harness.h"
#include "harness/rows.h"
#include "harness/throws.h"
#include "norm_case.h"

namespace dnnl_ops::test {
namespace {

// Sets a flag that is off by default, now and then.
bool DrawFlag(const char* key, int one_in, Random& random, Norm* norm) {
  const bool set = random.OneIn(one_in);
  if (set) norm->attributes[key] = "True";
  return set;
}

void DrawCommon(Random& random, Norm* norm) {
  if (random.OneIn(2)) {
    norm->eps = random.Pick({0x1p-17, 0x1p-10, 0.5});
    norm->attributes["eps"] = Text(norm->eps);
  }
  norm->has_gamma = !DrawFlag("no_gamma", 6, random, norm);
  norm->has_beta = norm->centred && !DrawFlag("no_beta", 6, random, norm);
  norm->float32_parameters = random.OneIn(2);
  norm->float32_statistics = norm->has_gamma && norm->float32_parameters;
}

// A last beta may be left out, if gamma tells what it would.
void DrawLastBeta(Random& random, Norm* norm) {
  if (!norm->has_gamma || random.OneIn(2)) norm->backward_inputs.emplace_back("beta");
}

Norm DrawRowNorm(Norm norm, bool empty, Random& random) {
  auto [shape, axis, spelling] = DrawRows(random);
  if (empty) shape = {0, shape[axis]}, axis = 1, spelling = "1";
  if (axis != shape.ndim() - 1 || random.OneIn(2)) norm.attributes["axis"] = spelling;
  const int end = DrawFlag("trailing_axes", 4, random, &norm) ? shape.ndim() : axis + 1;
  TShape rows = shape;
  for (int i = axis; i < end; ++i) rows[i] = 1;
  norm.shape = shape;
  norm.eps = 1e-5;
  norm.statistic = Across(shape, axis, end, rows);
  norm.parameter = Along(shape, axis, end, TShape(shape.begin() + axis, shape.begin() + end));
  DrawCommon(random, &norm);
  DrawLastBeta(random, &norm);
  if (DrawFlag("save_inverse", 3, random, &norm)) norm.saved = Saved::kInverse;
  if (DrawFlag("float32_stats", 3, random, &norm)) norm.float32_statistics = true;
  return norm;
}

Norm DrawLayerNorm(bool empty, Random& random) {
  Norm norm = {"LayerNorm",
               DNNLLayerNormForward,
               DNNLLayerNormBackward,
               {"out_grad", "data", "gamma", "mean", "spread"}};
  DrawFlag("output_mean_var", 2, random, &norm);
  return DrawRowNorm(norm, empty, random);
}

Norm DrawRmsNorm(bool empty, Random& random) {
  Norm norm = {
      "RMSNorm", DNNLRMSNormForward, DNNLRMSNormBackward, {"out_grad", "data", "gamma", "spread"}};
  norm.centred = false;
  return DrawRowNorm(norm, empty, random);
}

// Now and then with channels that are too long, or too many, to be summed in one piece.
TShape DrawImages(dim_t channels, Random& random) {
  if (channels <= 6 && random.OneIn(4))
    return {random.Int(1, 2), channels, random.Int(16'400, 17'000)};
  TShape shape = {random.Size(5), channels};
  const dim_t most = 1 + random.Pick({500, 5000, 40'000}) / (shape[0] * channels);
  for (const dim_t size : random.Shape(static_cast<int>(random.Int(0, 3)), most)) {
    shape.push_back(size);
  }
  return shape;
}

dim_t DrawChannels(Random& random) {
  return random.OneIn(25) ? random.Int(4097, 4200) : random.Size(random.Pick({6, 40, 200}));
}

Norm DrawBatchNorm(bool empty, Random& random) {
  Norm norm = {
      "BatchNorm",
      DNNLBatchNormForward,
      DNNLBatchNormBackward,
      {"out_grad", "mean", "spread", "data", "gamma", "beta", "moving_mean", "moving_var"}};
  norm.shape = DrawImages(DrawChannels(random), random);
  int axis = 1;
  if (!empty && random.OneIn(3)) {
    const ShapeAndAxis rows = DrawRows(random);
    norm.shape = rows.shape;
    axis = rows.axis;
    norm.attributes["axis"] = rows.spelling;
  }
  if (empty) norm.shape[0] = 0;
  const dim_t channels = norm.shape[axis];
  norm.statistic = norm.parameter = Along(norm.shape, axis, axis + 1, {channels});
  norm.eps = 1e-3;
  norm.saved = Saved::kInverse;
  DrawCommon(random, &norm);
  norm.float32_statistics = !norm.has_gamma || norm.float32_parameters;
  norm.fix_gamma = random.OneIn(4);
  if (!norm.fix_gamma) norm.attributes["fix_gamma"] = "False";
  norm.is_train = !random.OneIn(4);
  norm.has_moving = !DrawFlag("no_moving_stats", 6, random, &norm);
  norm.uses_moving =
      norm.has_moving && (DrawFlag("use_global_stats", 8, random, &norm) || !*norm.is_train);
  norm.update_in_forward = DrawFlag("update_in_forward", 2, random, &norm);
  norm.unbiased = static_cast<dim_t>(norm.shape.Size()) > channels &&
                  DrawFlag("unbiased_moving_var", 2, random, &norm);
  if (random.OneIn(2)) norm.attributes["momentum"] = Text(norm.momentum = random.Pick({0.0, 0.7}));
  return norm;
}

Norm DrawGroups(Norm norm, dim_t groups, dim_t group, bool empty, Random& random) {
  norm.shape = DrawImages(groups * group, random);
  if (empty) norm.shape[0] = 0;
  const auto pixels = static_cast<dim_t>(norm.shape.ProdShape(2, norm.shape.ndim()));
  const TShape split = {norm.shape[0], groups, group, pixels};
  norm.statistic = Along(split, 0, 2, {split[0], groups});
  norm.parameter =
      random.OneIn(4) ? Along(split, 1, 2, {groups}) : Along(split, 1, 3, {groups * group});
  DrawCommon(random, &norm);
  DrawLastBeta(random, &norm);
  return norm;
}

Norm DrawGroupNorm(bool empty, Random& random) {
  Norm norm = {"GroupNorm",
               DNNLGroupNormForward,
               DNNLGroupNormBackward,
               {"out_grad", "data", "gamma", "mean", "spread"}};
  norm.eps = 1e-5;
  const dim_t group = random.Size(random.Pick({3, 20}));
  const dim_t groups = 1 + DrawChannels(random) / group;
  if (groups > 1) norm.attributes["num_groups"] = Text(groups);
  if (DrawFlag("save_inverse", 3, random, &norm)) norm.saved = Saved::kInverse;
  return DrawGroups(norm, groups, group, empty, random);
}

Norm DrawInstanceNorm(bool empty, Random& random) {
  Norm norm = {"InstanceNorm",
               DNNLInstanceNormForward,
               DNNLInstanceNormBackward,
               {"out_grad", "mean", "spread", "data", "gamma"}};
  norm.eps = 1e-3;
  norm.saved = Saved::kVariance;
  return DrawGroups(norm, DrawChannels(random), 1, empty, random);
}

void CheckNorm(Norm (*draw)(bool empty, Random& random), int count) {
  const auto check = [&](int cases, NormData data) {
    return CheckCases(cases, [&](Random& random) {
      return MakeNormCase(draw(data == NormData::kEmpty, random), data, random);
    });
  };
  ExpectReached(check(count, NormData::kCentred));
  check(count / 4, NormData::kFarFromZero);
  check(count / 4, NormData::kNonFinite);
  check(7, NormData::kEmpty);
}

SUITE_ON_EACH_ISA(Normalization);

TEST_P(Normalization, Layer) { CheckNorm(DrawLayerNorm, 120); }
TEST_P(Normalization, Rms) { CheckNorm(DrawRmsNorm, 50); }
TEST_P(Normalization, Batch) { CheckNorm(DrawBatchNorm, 100); }
TEST_P(Normalization, Group) { CheckNorm(DrawGroupNorm, 60); }
TEST_P(Normalization, Instance) { CheckNorm(DrawInstanceNorm, 35); }

const OpContext kTraining = {true, true};

NDArray Vector(const Values& values) {
  return ToArray({{static_cast<dim_t>(values.size())}, values});
}

void ExpectNear(const NDArray& array, const Values& expected, double tolerance = 1e-5) {
  const Values actual = ValuesOf(array);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], tolerance) << "at " << i;
  }
}

TEST_P(Normalization, VarianceDoesNotCancel) {
  const auto check = [](const Values& channel, const Values& expected) {
    const auto size = static_cast<dim_t>(channel.size());
    const Attributes bare = {{"eps", "1e-5"}, {"no_gamma", "True"}, {"no_beta", "True"}};
    const auto with = [&](const char* key, const char* value) {
      Attributes attributes = bare;
      attributes[key] = value;
      return attributes;
    };
    Values both = channel;
    both.insert(both.end(), channel.begin(), channel.end());
    Values twice = expected;
    twice.insert(twice.end(), expected.begin(), expected.end());
    const Tensor x({1, 2, size}, both);
    for (const NodeAttrs& attrs :
         {MakeAttrs("BatchNorm", with("no_moving_stats", "True")), MakeAttrs("GroupNorm", bare),
          MakeAttrs("GroupNorm", with("num_groups", "2")), MakeAttrs("InstanceNorm", bare),
          MakeAttrs("LayerNorm", bare)}) {
      for (const Layout& layout : {Layout::Plain(x.shape), Layout::ChannelsLast(x.shape)}) {
        ExpectNear(Invoke(attrs, kTraining, {ToArray(x, layout)})[0], twice);
      }
    }
  };
  check({40000, 40001, 40002, 40003}, {-1.34164, -0.44721, 0.44721, 1.34164});
  for (const double value : {1234.0, 1234.567, -3e-7, 7.7e8, 1e20}) {
    check(Values(256, value), Values(256, 0));
    check(Values(1001, value), Values(1001, 0));
  }
}

// One training step of one channel. Returns the outputs, and then the moving statistics.
Arrays Step(const Values& batch, Attributes attributes, bool backward) {
  attributes["eps"] = "1e-5";
  const NodeAttrs attrs = MakeAttrs("BatchNorm", attributes);
  const NDArray x = ToArray({{static_cast<dim_t>(batch.size()), 1}, batch});
  const Arrays inputs = {x, Vector({5}), Vector({0}), Vector({0}), Vector({1})};
  Arrays results = Invoke(attrs, kTraining, inputs);
  if (backward) {
    DNNLBatchNormBackward(
        attrs, kTraining,
        {x, results[1], results[2], x, inputs[1], inputs[2], inputs[3], inputs[4]},
        {kNullOp, kNullOp, kNullOp}, {NDArray(), NDArray(), NDArray()});
  }
  ExpectNear(inputs[1], {5}, 0);  // fix_gamma leaves gamma alone.
  results.insert(results.end(), {inputs[3], inputs[4]});
  return results;
}

TEST_P(Normalization, MovingStatisticsOfEachFramework) {
  const Attributes pytorch = {{"update_in_forward", "True"}, {"unbiased_moving_var", "True"}};
  ExpectNear(Step({0, 4}, {}, false)[4], {1});
  ExpectNear(Step({0, 4}, {}, true)[4], {1.3});
  ExpectNear(Step({0, 4}, {{"update_in_forward", "True"}}, false)[4], {1.3});
  ExpectNear(Step({0, 4}, pytorch, false)[4], {1.7});
  const Arrays results = Step({1, 2, 3, 6}, pytorch, true);
  ExpectNear(results[1], {3});
  ExpectNear(results[2], {0.53452});
  ExpectNear(results[3], {0.3});
  ExpectNear(results[4], {1.36667});
}

TEST_P(Normalization, BatchNormBackwardObeysEachRequest) {
  const NodeAttrs attrs = MakeAttrs("BatchNorm", {{"fix_gamma", "False"}, {"eps", "0"}});
  // The mean is 2 and the variance 4, so that n = -1, 1, -1, 1.
  const Arrays inputs = {ToArray({{4, 1}, {1, 2, 3, 6}}),
                         Vector({2}),
                         Vector({0.5}),
                         ToArray({{4, 1}, {0, 4, 0, 4}}),
                         Vector({2}),
                         Vector({0}),
                         Vector({0}),
                         Vector({1})};
  const auto run = [&](double prior, OpReqType req) {
    Arrays outputs = {ToArray({{4, 1}, prior}), Vector({prior}), Vector({prior})};
    for (int i = 0; i < 2; ++i) {
      DNNLBatchNormBackward(attrs, kTraining, inputs, Requests(3, req), outputs);
    }
    return outputs;
  };
  const Arrays added = run(10, kAddTo);
  ExpectNear(added[0], {8, 6, 12, 14});
  ExpectNear(added[1], {18});
  ExpectNear(added[2], {34});
  const Arrays written = run(NAN, kWriteTo);
  ExpectNear(written[0], {-1, -2, 1, 2});
  ExpectNear(written[1], {4});
  ExpectNear(written[2], {12});
}

// Outputs this large are written with streaming stores.
TEST_P(Normalization, PastTheCaches) {
  const TShape shape = {6, 48, 128, 128};
  const NodeAttrs attrs = MakeAttrs(
      "BatchNorm",
      {{"eps", "0"}, {"no_gamma", "True"}, {"no_beta", "True"}, {"no_moving_stats", "True"}});
  std::vector<float> values(shape.Size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? -1 : 3;
  NDArray x(shape);
  x.SyncCopyFromCPU(values.data(), values.size());
  for (const NDArray& data : {x, x.Reorder(Layout::ChannelsLast(shape))}) {
    Invoke(attrs, kTraining, {data})[0].SyncCopyToCPU(values.data(), values.size());
    size_t wrong = 0;
    for (size_t i = 0; i < values.size(); ++i) wrong += values[i] != (i % 2 == 0 ? -1 : 1);
    EXPECT_EQ(wrong, 0);
  }
}

TEST(NormalizationRules, ArraysFollowTheAttributes) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(ListInputs(MakeAttrs("_backward_BatchNorm", {{"no_gamma", "True"}})),
            (Names{"out_grad", "mean", "var", "data", "beta", "moving_mean", "moving_var"}));
  EXPECT_EQ(ListOutputs(MakeAttrs("_backward_GroupNorm", {{"no_gamma", "True"}})),
            (Names{"data_grad", "beta_grad"}));
  std::vector<int> types = {kFloat16, -1, -1, -1, -1};
  EXPECT_EQ(InferType(MakeAttrs("BatchNorm"), &types), (Types{kFloat16, kFloat32, kFloat32}));
  EXPECT_EQ(types, (Types{kFloat16, kFloat32, kFloat32, kFloat32, kFloat32}));
  std::vector<TShape> shapes = {{2, 6, 5}, TShape::Unknown(), TShape::Unknown()};
  EXPECT_EQ(InferShape(MakeAttrs("GroupNorm", {{"num_groups", "3"}}), &shapes)[1], (TShape{2, 3}));
  EXPECT_EQ(shapes[2], TShape{6});
}

TEST(NormalizationRules, ErrorsNameTheCause) {
  const NDArray x(TShape{1, 6});
  const NDArray six(TShape{6});
  const auto invoke = [](const char* op, const Attributes& attributes, const Arrays& inputs) {
    Invoke(MakeAttrs(op, attributes), kTraining, inputs);
  };
  EXPECT_ERROR(MakeAttrs("BatchNorm", {{"eps", "-1"}}), "BatchNorm", "eps", "-1");
  EXPECT_ERROR(MakeAttrs("BatchNorm", {{"no_moving_stats", "1"}, {"use_global_stats", "1"}}),
               "use_global_stats", "no_moving_stats");
  EXPECT_ERROR(MakeAttrs("GroupNorm", {{"num_groups", "0"}}), "num_groups", "0");
  EXPECT_ERROR(invoke("BatchNorm", {{"axis", "2"}}, {x, six, six, six, six}), "axis", "(1,6)");
  EXPECT_ERROR(invoke("BatchNorm", {}, {x, six, six}), "5 inputs", "moving_var");
  EXPECT_ERROR(invoke("BatchNorm", {{"update_in_forward", "1"}, {"unbiased_moving_var", "1"}},
                      {x, six, six, NDArray(TShape{6}), NDArray(TShape{6})}),
               "BatchNorm", "more than one value", "(1,6)");
  EXPECT_ERROR(invoke("GroupNorm", {{"num_groups", "4"}}, {x, six, six}), "6 channels",
               "num_groups=4");
  EXPECT_ERROR(invoke("GroupNorm", {{"num_groups", "2"}}, {x, NDArray(TShape{2}), six}), "beta",
               "(6)", "(2)");
  EXPECT_ERROR(invoke("InstanceNorm", {}, {six, six, six}), "InstanceNorm", "channel axis");
  EXPECT_ERROR(invoke("RMSNorm", {}, {x.AsType(kFloat16), six.AsType(kBfloat16)}), "gamma",
               "bfloat16");
}

}  // namespace
}  // namespace dnnl_ops::test
