#include "harness/harness.h"
#include "operators/rnn/rnn_case.h"

namespace dnnl_ops::test {
namespace {

// Any options, for layers of the given sizes.
RnnLayers Draw(Random& random, dim_t steps, dim_t batch, dim_t input, dim_t hidden,
               dim_t most_layers) {
  RnnLayers net{random.Pick({"lstm", "lstm", "lstm", "gru", "gru", "rnn_tanh", "rnn_relu"}), steps,
                batch, input, hidden};
  net.separate = random.OneIn(3);
  net.layers = net.separate ? 1 : random.Int(1, most_layers);
  net.bidirectional = random.OneIn(3);
  net.reverse = !net.bidirectional && random.OneIn(4);
  net.batch_first = random.OneIn(4);
  net.state_outputs = random.OneIn(2);
  net.lengths = random.OneIn(4);
  net.bias = !random.OneIn(5);
  net.workspace = random.OneIn(2);
  if (random.OneIn(4)) net.dropout = random.Pick({0.25, 0.5, 0.5, 1.0});
  if (net.mode == "gru") {
    net.resets_first = random.OneIn(2);
    net.gate_order = random.Pick({"", "rzh", "zrh", "zrh"});
  }
  if (net.mode == "lstm") {
    if (random.OneIn(3)) net.projection = random.Size(hidden + 2);
    if (random.OneIn(4)) net.clip = 0.375;
    net.clips_nan = random.OneIn(2);
    net.peepholes = random.OneIn(3);
    net.gate_order = random.Pick({"", "ifco", "iofc", "iofc"});
  }
  return net;
}

RnnLayers DrawSmall(Random& random) {
  return Draw(random, random.Size(10), random.Size(7), random.Size(20), random.Size(36), 3);
}

Coverage Check(int count, RnnLayers (*draw)(Random&), const Types& types = kComputeTypes) {
  return CheckCases(
      count, [&](Random& random) { return RnnCase(draw(random), random); }, types);
}

const Types kVectorTypes = {kFloat32, kBfloat16, kFloat32, kFloat16};

SUITE_ON_EACH_PATH(Rnn);

TEST_P(Rnn, AnyOptions) { ExpectReached(Check(56, DrawSmall), {"rnn", "rnn:float64"}); }

// Threads share the units of each step, and walk the weights in both directions.
TEST_P(Rnn, FewSequencesOfManyUnits) {
  const auto draw = [](Random& random) {
    return Draw(random, random.Int(3, 10), random.Int(1, 4), random.Size(8), random.Int(90, 150),
                1);
  };
  ExpectReached(Check(8, draw, kVectorTypes));
}

// Several chunks of time in both passes, and several blocks of rows.
TEST_P(Rnn, LongOrManySequences) {
  const auto draw = [](Random& random) {
    const dim_t batch = random.Pick({13, 30, 110, 400});
    return Draw(random, 1100 / batch + random.Int(1, 3), batch, random.Size(4), random.Size(5), 2);
  };
  Check(6, draw, {kFloat32});
}

// Products that are summed in several chunks of their depth.
TEST_P(Rnn, DeepProducts) {
  const auto draw = [](Random& random) {
    RnnLayers net = Draw(random, 3, random.Pick({1, 2, 5}), random.Int(513, 1100), 17, 1);
    if (net.mode == "lstm") net.projection = random.Int(513, 600);
    return net;
  };
  Check(6, draw, kVectorTypes);
}

// The gradient of the input weights is taken in bands, here with and without rows left over.
TEST_P(Rnn, LargeWeightGradient) {
  const auto draw = [](Random& random) {
    RnnLayers net{"lstm", 2, 65, random.Int(256, 270), random.Pick({96, 97})};
    net.projection = 3;
    return net;
  };
  Check(1, draw, {kFloat32});
}

// The sequences are short, since unbounded activations make errors grow from step to step.
TEST_P(Rnn, OtherActivationsAndClippedOrCoupledGates) {
  Check(42, [](Random& random) {
    RnnLayers net =
        Draw(random, random.Int(1, 2), random.Size(3), random.Size(6), random.Size(20), 1);
    net.workspace = false;
    net.input_forget = net.mode == "lstm" && random.OneIn(2);
    if (random.OneIn(2)) net.gate_clip = 0.75;
    if (random.OneIn(5)) return net;
    for (dim_t i = 0; i < net.Directions() * net.Activations(); ++i) {
      net.activations.emplace_back(
          random.Pick({"relu", "tanh", "sigmoid", "affine", "leaky_relu", "thresholded_relu",
                       "scaled_tanh", "hard_sigmoid", "elu", "softsign", "softplus"}));
    }
    return net;
  });
}

TEST_P(Rnn, NonFiniteData) {
  Check(15, [](Random& random) {
    RnnLayers net = DrawSmall(random);
    net.poisoned = true;
    return net;
  });
}

TEST_P(Rnn, EmptyArrays) {
  Check(15, [](Random& random) {
    RnnLayers net = DrawSmall(random);
    *random.Pick({&net.steps, &net.batch, &net.input}) = 0;
    return net;
  });
}

}  // namespace
}  // namespace dnnl_ops::test
