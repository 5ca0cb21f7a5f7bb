// What other frameworks give for RNN, and what must hold between its calls.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "dnnl_ops/ops/rnn.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

const OpContext kTraining = {true, true};

NDArray Wave(const TShape& shape, size_t phase) {
  Tensor tensor(shape, 0.0);
  for (dim_t i = 0; i < tensor.size(); ++i) {
    tensor[i] = std::sin(0.7 * static_cast<double>(i) + static_cast<double>(phase)) / 2;
  }
  return ToArray(tensor);
}

Attributes Layers(const std::string& mode, int size, int layers, Attributes more = {}) {
  more.insert({{"mode", mode}, {"state_size", Text(size)}, {"num_layers", Text(layers)}});
  return more;
}

// Input i is a wave of phase i.
Arrays WaveInputs(const Attributes& attributes, const TShape& data) {
  const NodeAttrs attrs = MakeAttrs("RNN", attributes);
  std::vector<TShape> shapes(ListInputs(attrs).size(), TShape::Unknown());
  shapes[0] = data;
  InferShape(attrs, &shapes);
  Arrays inputs;
  for (const TShape& shape : shapes) inputs.push_back(Wave(shape, inputs.size()));
  return inputs;
}

Arrays Forward(const Attributes& attributes, const Arrays& inputs, const OpContext& ctx = {}) {
  return Invoke(MakeAttrs("RNN", attributes), ctx, inputs);
}

// Finds the backward operator's inputs by their names.
Arrays Backward(const Attributes& attributes, const Arrays& inputs, const Arrays& outputs,
                const Arrays& output_grads) {
  const NodeAttrs forward = MakeAttrs("RNN", attributes);
  std::map<std::string, NDArray> named = {{"out_grad", output_grads[0]}};
  for (size_t i = 0; i < inputs.size(); ++i) named[ListInputs(forward)[i]] = inputs[i];
  for (size_t i = 0; i < outputs.size(); ++i) {
    named[ListOutputs(forward)[i]] = outputs[i];
    if (i < output_grads.size()) named[ListOutputs(forward)[i] + "_grad"] = output_grads[i];
  }
  const NodeAttrs backward = MakeAttrs("_backward_RNN", attributes);
  Arrays arguments;
  for (const std::string& name : ListInputs(backward)) arguments.push_back(named.at(name));
  return Invoke(backward, kTraining, arguments);
}

// Each array is summed up as its dot product with a wave.
void ExpectDigests(const Arrays& arrays, const Values& digests) {
  for (size_t i = 0; i < digests.size(); ++i) {
    const Values values = ValuesOf(arrays.at(i));
    const Values weights = ValuesOf(Wave(arrays[i].shape(), 9));
    EXPECT_NEAR(std::inner_product(values.begin(), values.end(), weights.begin(), 0.0), digests[i],
                2e-6)
        << "array " << i;
  }
}

SUITE_ON_EACH_ISA(RnnAnswers);

// From PyTorch 2.13 in float64, with packed sequences for the lengths. MXNet 1.9.1 gives the same
// for the rows without lengths or a projection. The outputs come first, and then the gradients.
TEST_P(RnnAnswers, MatchPyTorchAndMxnet) {
  const std::pair<std::string, std::string> lengths = {"use_sequence_length", "True"};
  const std::pair<std::string, std::string> projection = {"projection_size", "2"};
  const std::tuple<const char*, Attributes, Values> answers[] = {
      {"lstm",
       {},
       {0.2062389, 0.4691950, 1.0477527, 0.1401560, -1.0177439, -0.0503404, -0.5551685}},
      {"lstm",
       {lengths},
       {0.2788001, 0.4676025, 1.0532341, 0.1855482, -1.2097463, -0.0561089, -0.8367445}},
      {"lstm",
       {projection},
       {-0.0902749, -0.0424332, 0.8875562, 0.0453000, -1.8052081, 0.0443835, -0.4641062}},
      {"lstm",
       {projection, lengths},
       {-0.0102290, -0.0317500, 0.9363230, 0.0816672, -1.7983892, 0.0687744, -0.6617604}},
      {"gru", {}, {0.1574585, 0.2262709, 0.0926087, -0.1314046, 0.0690238}},
      {"gru", {lengths}, {0.0887746, 0.4179696, 0.0313352, -0.1991482, 0.0261984}},
      {"rnn_tanh", {}, {-0.1088521, 1.0468069, -0.4007986, 1.8484350, -0.2064760}},
      {"rnn_relu", {}, {0.3433634, 0.5489295, -0.0418018, 0.4313311, -0.0357005}}};
  for (auto [mode, more, digests] : answers) {
    SCOPED_TRACE(Text(mode, " with ", more.size(), " options"));
    more.insert({{"bidirectional", "True"}, {"state_outputs", "True"}});
    const Attributes attributes = Layers(mode, 3, 2, more);
    Arrays inputs = WaveInputs(attributes, {3, 2, 2});
    if (more.count(lengths.first) > 0) inputs.back() = ToArray({{2}, Values{2, 3}});
    Arrays results = Forward(attributes, inputs);
    Arrays output_grads;
    for (const NDArray& output : results) {
      output_grads.push_back(Wave(output.shape(), 4 + output_grads.size()));
    }
    for (const NDArray& gradient : Backward(attributes, inputs, results, output_grads)) {
      results.push_back(gradient);
    }
    ExpectDigests(results, digests);
  }
}

// From ONNX Runtime 1.32, with the sequence lengths 2 and 3.
TEST_P(RnnAnswers, MatchOnnx) {
  const std::tuple<const char*, Attributes, Values> answers[] = {
      {"lstm", {{"bidirectional", "1"}, {"use_peepholes", "1"}}, {0.052621, 0.263199, 0.408903}},
      {"lstm", {{"reverse", "1"}, {"use_peepholes", "1"}}, {0.105675, 0.167355, 0.261314}},
      {"gru", {{"bidirectional", "1"}, {"linear_before_reset", "0"}}, {-1.140106, -0.088020}},
      {"gru", {{"reverse", "1"}}, {0.054633, -0.438136}}};
  for (auto [mode, more, digests] : answers) {
    more.insert({{"gate_order", mode == std::string("lstm") ? "iofc" : "zrh"},
                 {"separate_parameters", "1"},
                 {"use_sequence_length", "1"},
                 {"state_outputs", "1"}});
    const Attributes attributes = Layers(mode, 3, 1, more);
    Arrays inputs = WaveInputs(attributes, {3, 2, 2});
    inputs.back() = ToArray({{2}, Values{2, 3}}, kInt32);
    ExpectDigests(Forward(attributes, inputs), digests);
  }
}

Values Joined(std::initializer_list<NDArray> arrays) {
  Values all;
  for (const NDArray& array : arrays) {
    for (const double value : ValuesOf(array)) all.push_back(value);
  }
  return all;
}

TEST_P(RnnAnswers, StackEqualsChainedLayers) {
  const Attributes stack = Layers("lstm", 10, 2, {{"state_outputs", "True"}});
  const Attributes one =
      Layers("lstm", 10, 1, {{"state_outputs", "1"}, {"separate_parameters", "1"}});
  const Arrays low = WaveInputs(one, {3, 1, 5});
  const Arrays low_out = Forward(one, low);
  Arrays high = WaveInputs(one, {3, 1, 10});
  high[0] = low_out[0];
  std::swap(high[3], high[4]);
  std::swap(high[5], high[6]);
  const Arrays high_out = Forward(one, high);
  const Arrays high_seeds = {Wave({3, 1, 10}, 1), Wave({1, 1, 10}, 2), Wave({1, 1, 10}, 3)};
  const Arrays high_grad = Backward(one, high, high_out, high_seeds);
  const Arrays low_seeds = {high_grad[0], Wave({1, 1, 10}, 4), Wave({1, 1, 10}, 5)};
  const Arrays low_grad = Backward(one, low, low_out, low_seeds);

  const auto parameters = [](const Arrays& a, const Arrays& b) {
    return Joined({a[1], a[2], b[1], b[2], a[3], a[4], b[3], b[4]});
  };
  const auto states = [](const Arrays& a, const Arrays& b, size_t i) {
    return ToArray({{2, 1, 10}, Joined({a[i], b[i]})});
  };
  const Values flat = parameters(low, high);
  const Arrays inputs = {low[0], ToArray({{static_cast<dim_t>(flat.size())}, flat}),
                         states(low, high, 5), states(low, high, 6)};
  const Arrays out = Forward(stack, inputs);
  EXPECT_EQ(Joined({out[0], out[1], out[2]}),
            Joined({high_out[0], states(low_out, high_out, 1), states(low_out, high_out, 2)}));
  const Arrays grad =
      Backward(stack, inputs, out,
               {high_seeds[0], states(low_seeds, high_seeds, 1), states(low_seeds, high_seeds, 2)});
  EXPECT_EQ(ValuesOf(grad[1]), parameters(low_grad, high_grad));
  EXPECT_EQ(Joined({grad[0], grad[2], grad[3]}),
            Joined({low_grad[0], states(low_grad, high_grad, 5), states(low_grad, high_grad, 6)}));
}

TEST_P(RnnAnswers, PackedWeightsAreNeverStale) {
  for (const char* separate : {"False", "True"}) {
    const Attributes attributes =
        Layers("lstm", 20, 1, {{"separate_parameters", separate}, {"projection_size", "7"}});
    const Arrays inputs = WaveInputs(attributes, {4, 2, 5});
    for (size_t i = 1; i < inputs.size(); ++i) {
      for (const bool through_view : {false, true}) {
        const Values before = ValuesOf(Forward(attributes, inputs)[0]);
        NDArray written = inputs[i];
        if (through_view) written = written.Reshape({static_cast<dim_t>(written.shape().Size())});
        written.Write().data<float>()[0] += 1;
        Arrays fresh;
        for (const NDArray& input : inputs)
          fresh.push_back(ToArray({input.shape(), ValuesOf(input)}));
        const Values after = ValuesOf(Forward(attributes, inputs)[0]);
        EXPECT_NE(after, before) << "input " << i;
        EXPECT_EQ(after, ValuesOf(Forward(attributes, fresh)[0])) << "input " << i;
      }
    }
  }
}

TEST(RnnPacks, OneServesEveryBatchSizeAndLength) {
  const SettingsGuard guard;
  const Attributes attributes = Layers("gru", 20, 2);
  const NDArray parameters = WaveInputs(attributes, {1, 1, 5})[1];
  int packings = 0;
  SetLogSink([&](const std::string& line) {
    packings += line.find("packed parameters") != std::string::npos ? 1 : 0;
  });
  SetVerbose(1);
  for (const TShape& data : {TShape{1, 1, 5}, TShape{30, 2, 5}, TShape{3, 200, 5}}) {
    Forward(attributes, {Wave(data, 0), parameters, Wave({2, data[1], 20}, 0)});
  }
  SetLogSink(nullptr);
  EXPECT_EQ(packings, 1);
}

// Two layers of one unit that pass their input on, so that the output shows what was dropped.
TEST(RnnDropout, FollowsTheSeedAndOnlyInTraining) {
  const Attributes attributes =
      Layers("rnn_relu", 1, 2, {{"p", "0.25"}, {"output_workspace", "1"}});
  const NDArray ones = ToArray({{40, 100, 1}, 1.0});
  const Arrays inputs = {ones, ToArray({{8}, Values{1, 0, 1, 0, 0, 0, 0, 0}}),
                         ToArray({{2, 100, 1}, 0.0})};
  SetRandomSeed(5);
  const Arrays outputs = Forward(attributes, inputs, kTraining);
  const Values first = ValuesOf(outputs[0]);
  const auto dropped = std::count(first.begin(), first.end(), 0.0);
  EXPECT_NEAR(static_cast<double>(dropped), 1000, 120);
  EXPECT_EQ(std::count(first.begin(), first.end(), 1 / 0.75f), 4000 - dropped);
  EXPECT_NE(ValuesOf(Forward(attributes, inputs, kTraining)[0]), first);
  EXPECT_EQ(ValuesOf(Backward(attributes, inputs, outputs, {ones})[0]), first);
  SetRandomSeed(5);
  const Arrays inferred = Forward(attributes, inputs);
  EXPECT_EQ(ValuesOf(inferred[0]), ValuesOf(ones));
  EXPECT_EQ(ValuesOf(Backward(attributes, inputs, inferred, {ones})[0]), ValuesOf(ones));
  EXPECT_EQ(ValuesOf(Forward(attributes, inputs, kTraining)[0]), first);
}

TEST(RnnErrors, NameTheAttribute) {
  const auto make = [](const char* mode, const Attributes& more) {
    MakeAttrs("RNN", Layers(mode, 3, 2, more));
  };
  EXPECT_ERROR(make("lstm", {{"state_size", "0"}}), "RNN", "state_size", "not 0");
  EXPECT_ERROR(make("lstm", {{"num_layers", "2000000000"}}), "num_layers", "2000000000");
  EXPECT_ERROR(make("lstm", {{"projection_size", "-1"}}), "projection_size", "-1");
  EXPECT_ERROR(make("lstm", {{"p", "1.5"}}), "p must be", "1.5");
  EXPECT_ERROR(make("gru", {{"projection_size", "2"}}), "projection_size", "mode=lstm");
  EXPECT_ERROR(make("gru", {{"gate_order", "iofc"}}), "gate_order", "zrh for gru");
  EXPECT_ERROR(make("lstm", {{"linear_before_reset", "0"}}), "linear_before_reset", "mode=gru");
  EXPECT_ERROR(make("lstm", {{"lstm_state_clip_max", "1"}}), "lstm_state_clip_min", "together");
  EXPECT_ERROR(make("lstm", {{"lstm_state_clip_min", "2"}, {"lstm_state_clip_max", "1"}}),
               "at most");
  EXPECT_ERROR(make("gru", {{"reverse", "1"}, {"bidirectional", "1"}}), "reverse", "bidirectional");
  EXPECT_ERROR(make("gru", {{"separate_parameters", "1"}}), "separate_parameters", "num_layers=1");
}

TEST(RnnErrors, NameTheArray) {
  const Attributes attributes = Layers("gru", 3, 2, {{"use_sequence_length", "1"}, {"p", "0.5"}});
  const Arrays good = WaveInputs(attributes, {4, 2, 5});
  const auto with = [&](size_t index, const NDArray& array) {
    Arrays inputs = good;
    inputs[index] = array;
    return inputs;
  };
  EXPECT_ERROR(Forward(attributes, with(0, Wave({4, 5}, 0))), "(steps, batch, features)", "(4,5)");
  EXPECT_ERROR(Forward(attributes, with(1, Wave({100}, 0))), "parameters", "(100", "(162");
  EXPECT_ERROR(Forward(attributes, with(2, good[2].AsType(kFloat64))), "state", "float64");
  EXPECT_ERROR(Forward(attributes, {good[0], good[1], good[2]}), "sequence_length", "got 3");
  for (const double length : {-1.0, 5.0, 1.5, std::nan("")}) {
    EXPECT_ERROR(Forward(attributes, with(3, ToArray({{2}, Values{4, length}}))),
                 "sequence_length[1]", "from 0 to 4");
  }
  const Arrays inputs = with(3, ToArray({{2}, 4.0}));
  const Arrays outputs = Forward(attributes, inputs, kTraining);
  EXPECT_ERROR(Backward(attributes, inputs, outputs, outputs), "output_workspace", "dropout_seed");
  EXPECT_ERROR(WaveInputs(attributes, {dim_t{1} << 30, dim_t{1} << 30, 1}), "too large");
}

}  // namespace
}  // namespace dnnl_ops::test
