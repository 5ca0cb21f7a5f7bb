// The reference takes one sequence at a time. Its gradients come from automatic differentiation, so
// they share no derivation with the library's.
#include "operators/rnn/rnn_case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>

#include "dnnl_ops/ops/rnn.h"

namespace dnnl_ops::test {
namespace {

constexpr const char* kDropoutSeed = "77";

// A run of numbers with their gradients.
struct Span {
  Span Part(dim_t first, dim_t count) const { return {value + first, gradient + first, count}; }

  double* value = nullptr;
  double* gradient = nullptr;
  dim_t size = 0;
};

class Graph {
 public:
  Span New(const Values& values) {
    double* first = memory_.emplace_back(values).data();
    return {first, memory_.emplace_back(values.size()).data(), static_cast<dim_t>(values.size())};
  }
  Span Zeros(dim_t size) { return New(Values(size)); }

  // to += weights * x
  void AddProduct(Span to, Span weights, Span x) {
    for (dim_t i = 0; i < to.size; ++i) {
      for (dim_t k = 0; k < x.size; ++k) to.value[i] += weights.value[i * x.size + k] * x.value[k];
    }
    undo_.emplace_back([=] {
      for (dim_t i = 0; i < to.size; ++i) {
        for (dim_t k = 0; k < x.size; ++k) {
          weights.gradient[i * x.size + k] += to.gradient[i] * x.value[k];
          x.gradient[k] += to.gradient[i] * weights.value[i * x.size + k];
        }
      }
    });
  }
  // to += scale * x, unless x is empty.
  Span Add(Span to, Span x, double scale = 1) {
    for (dim_t i = 0; i < x.size; ++i) to.value[i] += scale * x.value[i];
    undo_.emplace_back([=] {
      for (dim_t i = 0; i < x.size; ++i) x.gradient[i] += scale * to.gradient[i];
    });
    return to;
  }
  Span Sum(Span a, Span b, double scale = 1) { return Add(Add(Zeros(a.size), a), b, scale); }
  Span Times(Span a, Span b) {
    const Span to = Zeros(a.size);
    for (dim_t i = 0; i < a.size; ++i) AddProduct(to.Part(i, 1), a.Part(i, 1), b.Part(i, 1));
    return to;
  }
  Span Sigmoid(Span x) {
    return Map(
        x, [](double v) { return 1 / (1 + std::exp(-v)); }, [](double y) { return y * (1 - y); });
  }
  Span Tanh(Span x) {
    return Map(
        x, [](double v) { return std::tanh(v); }, [](double y) { return 1 - y * y; });
  }
  Span Clip(Span x, double low, double high, bool clips_nan) {
    const auto clip = [&](double v) {
      // An exact 0 is one in float32 too.
      if (v != 0) near_kink_ |= std::min(std::abs(v - low), std::abs(v - high)) < 1e-5;
      return std::isnan(v) && clips_nan ? low : std::clamp(v, low, high);
    };
    return Map(x, clip, [=](double y) { return y > low && y < high ? 1.0 : 0.0; });
  }

  // It has no gradient.
  Span Varied(const std::string& name, Span x, double bound) {
    const auto function = [&](double unbounded) {
      const double v = std::clamp(unbounded, -bound, bound);
      if (name == "relu") return std::max(v, 0.0);
      if (name == "tanh") return std::tanh(v);
      if (name == "sigmoid") return 1 / (1 + std::exp(-v));
      if (name == "affine") return v / 2 + 0.25;
      if (name == "leaky_relu") return std::max(v, v / 2);
      if (name == "thresholded_relu") return v > 0.5 ? v : 0;
      if (name == "scaled_tanh") return std::tanh(v / 4) / 2;
      if (name == "hard_sigmoid") return std::clamp(v / 2 + 0.25, 0.0, 1.0);
      if (name == "elu") return v < 0 ? std::expm1(v) / 2 : v;
      return name == "softsign" ? v / (1 + std::abs(v)) : std::log1p(std::exp(v));
    };
    return Map(x, function, function);
  }

  void Differentiate() {
    for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
  }
  // Whether rounding could put a value on the other side of a bound.
  bool near_kink() const { return near_kink_; }

 private:
  using Scalar = std::function<double(double)>;
  Span Map(Span x, const Scalar& function, const Scalar& slope_at_result) {
    const Span y = Zeros(x.size);
    std::transform(x.value, x.value + x.size, y.value, function);
    undo_.emplace_back([=] {
      for (dim_t i = 0; i < x.size; ++i)
        x.gradient[i] += y.gradient[i] * slope_at_result(y.value[i]);
    });
    return y;
  }

  std::deque<Values> memory_;
  std::vector<std::function<void()>> undo_;
  bool near_kink_ = false;
};

enum Parameter { kWx, kWh, kProjection, kPeepholes, kBx, kBh, kParameterCount };
using Parameters = std::array<Span, kParameterCount>;

struct State {
  Span h, c;
};

State Step(Graph& graph, const RnnLayers& net, const Parameters& p, dim_t direction, Span x,
           State state) {
  const dim_t size = net.hidden;
  const std::string order = !net.gate_order.empty() ? net.gate_order
                            : net.mode == "lstm"    ? "ifco"
                                                    : "rzh";
  const auto affine = [&](Parameter weights, Parameter bias, char gate, Span source) {
    const auto index = static_cast<dim_t>(net.Gates() == 1 ? 0 : order.find(gate));
    const Span sum = graph.Zeros(size);
    graph.AddProduct(sum, p[weights].Part(index * size * source.size, 0), source);
    return net.bias ? graph.Add(sum, p[bias].Part(index * size, size)) : sum;
  };
  const auto sum = [&](char gate) {
    return graph.Sum(affine(kWx, kBx, gate, x), affine(kWh, kBh, gate, state.h));
  };
  const auto squash = [&](dim_t place, const std::string& usual, Span v) {
    if (net.IsVaried()) {
      return graph.Varied(
          net.activations.empty() ? usual : net.activations[direction * net.Activations() + place],
          v, place < 2 ? net.gate_clip.value_or(INFINITY) : INFINITY);
    }
    return usual == "relu"   ? graph.Clip(v, 0, INFINITY, false)
           : usual == "tanh" ? graph.Tanh(v)
                             : graph.Sigmoid(v);
  };
  if (net.Gates() == 1) return {squash(0, net.mode.substr(4), sum('h')), {}};
  if (net.mode == "gru") {
    const Span r = squash(0, "sigmoid", sum('r'));
    const Span z = squash(0, "sigmoid", sum('z'));
    const Span recurrent = net.resets_first ? affine(kWh, kBh, 'h', graph.Times(r, state.h))
                                            : graph.Times(r, affine(kWh, kBh, 'h', state.h));
    const Span n = squash(1, "tanh", graph.Sum(affine(kWx, kBx, 'h', x), recurrent));
    return {graph.Sum(graph.Sum(n, graph.Times(z, n), -1), graph.Times(z, state.h)), {}};
  }
  const auto open = [&](char gate, Span cell) {
    if (!net.peepholes) return squash(0, "sigmoid", sum(gate));
    const auto index = static_cast<dim_t>(std::string(order == "ifco" ? "ifo" : "iof").find(gate));
    const Span seen = graph.Times(p[kPeepholes].Part(index * size, size), cell);
    return squash(0, "sigmoid", graph.Sum(sum(gate), seen));
  };
  const Span taken = open('i', state.c);
  const Span kept =
      net.input_forget ? graph.Sum(graph.New(Values(size, 1.0)), taken, -1) : open('f', state.c);
  Span c = graph.Sum(graph.Times(kept, state.c), graph.Times(taken, squash(1, "tanh", sum('c'))));
  if (net.clip) c = graph.Clip(c, -*net.clip, 2 * *net.clip, net.clips_nan);
  const Span h = graph.Times(open('o', c), squash(2, "tanh", c));
  if (net.projection == 0) return {h, c};
  const Span projected = graph.Zeros(net.projection);
  graph.AddProduct(projected, p[kProjection], h);
  return {projected, c};
}

// The factors that dropout applies to a layer's output, as (steps, batch, units). They show in a
// stack of the same sizes in which that layer gives ones, and the next passes its input on.
Values DropoutFactors(const RnnLayers& net, dim_t layer) {
  RnnLayers probe{"rnn_relu", net.steps, net.batch, 1, net.StateSize(), layer + 2};
  probe.bidirectional = net.bidirectional;
  probe.dropout = net.dropout;
  const NodeAttrs attrs = MakeAttrs("RNN", probe.ToAttributes());
  std::vector<TShape> shapes = {{net.steps, net.batch, 1}, TShape::Unknown(), TShape::Unknown()};
  InferShape(attrs, &shapes);
  const dim_t size = probe.hidden;
  const dim_t width = net.Directions() * size;
  Tensor parameters(shapes[1], 0.0);
  const dim_t biases = parameters.size() - probe.layers * 2 * width;
  for (dim_t unit = 0; unit < width; ++unit) {
    const dim_t direction = unit / size;
    parameters[biases + layer * 2 * width + direction * size + unit] = 1;
    const dim_t weights = biases - (net.Directions() - direction) * size * (width + size);
    parameters[weights + unit % size * width + unit] = 1;
  }
  const Arrays inputs = {ToArray({shapes[0], 0.0}, kFloat64), ToArray(parameters, kFloat64),
                         ToArray({shapes[2], 0.0}, kFloat64)};
  return ValuesOf(Invoke(attrs, {true, true}, inputs)[0]);
}

class Reference {
 public:
  Reference(const RnnLayers& net, Random& random) : net_(net), random_(random) {
    Tensor x = random.Normal(SequenceShape(net.input));
    if (net.poisoned && x.size() > 0) random.Poison(&x);
    Tensor lengths({net.batch}, static_cast<double>(net.steps));
    lengths.dtype = random.Pick<int>({kInt32, kInt64, kFloat32});
    for (dim_t n = 0; net.lengths && n < net.batch; ++n) {
      const dim_t length = random.OneIn(3) ? net.steps : random.Int(0, net.steps);
      lengths[n] = static_cast<double>(length);
      for (dim_t t = length; t < net.steps; ++t) {
        std::fill_n(x.values.begin() + Row(t, n) * net.input, net.input, NAN);
      }
    }
    Span sequence = AddInput(x);
    net.separate ? DrawSeparateParameters() : DrawFlatParameters();

    const dim_t count = net.layers * net.Directions();
    const TShape h_shape = MaybeSqueezed({count, net.batch, net.StateSize()});
    const TShape c_shape = MaybeSqueezed({count, net.batch, net.hidden});
    initial_.h = AddInput(random.Normal(h_shape));
    if (net.mode == "lstm") initial_.c = AddInput(random.Normal(c_shape));
    if (net.lengths) AddInput(lengths);
    final_ = {graph_.Zeros(initial_.h.size), graph_.Zeros(initial_.c.size)};
    for (dim_t layer = 0; layer < net.layers; ++layer) {
      sequence = RunLayer(layer, sequence, lengths);
      if (layer + 1 < net.layers && net.dropout > 0) sequence = Drop(layer, sequence);
    }
    AddOutput(SequenceShape(net.Directions() * net.StateSize()), sequence);
    if (net.state_outputs) AddOutput(h_shape, final_.h);
    if (net.state_outputs && net.mode == "lstm") AddOutput(c_shape, final_.c);
  }

  Case Finish() {
    Call forward{"RNN", net_.ToAttributes(), DNNLRNNForward, inputs_, outputs_};
    if (net_.dropout > 0) forward.is_train = true;
    Call backward = forward;
    backward.op = "_backward_RNN";
    backward.function = DNNLRNNBackward;
    // MXNet's order: each output and its gradient follow the state that it belongs to.
    auto at = backward.inputs.end() - (net_.lengths ? 1 : 0) - (net_.mode == "lstm" ? 1 : 0);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      at = backward.inputs.insert(at + (i == 2 ? 1 : 0),
                                  {RoundTo(random_.dtype(), outputs_[i].tensor), seeds_[i]}) +
           2;
    }
    if (net_.workspace) {
      backward.inputs.push_back(Workspace(forward));
      forward.outputs.push_back({backward.inputs.back(), 1, 1, false});
    }
    if (net_.poisoned || net_.IsVaried() || graph_.near_kink()) return {forward};

    graph_.Differentiate();
    backward.outputs.clear();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Tensor gradient = inputs_[i];
      std::copy_n(spans_[i].gradient, gradient.size(), gradient.values.begin());
      backward.outputs.push_back(Rounded(gradient, net_.Gates() * net_.hidden + net_.batch));
    }
    return {forward, backward, false};
  }

 private:
  dim_t Row(dim_t t, dim_t n) const {
    return net_.batch_first ? n * net_.steps + t : t * net_.batch + n;
  }
  TShape SequenceShape(dim_t features) const {
    return net_.batch_first ? TShape{net_.batch, net_.steps, features}
                            : TShape{net_.steps, net_.batch, features};
  }
  TShape MaybeSqueezed(const TShape& shape) {
    const bool squeezed = net_.separate && shape[0] == 1 && random_.OneIn(2);
    return squeezed ? TShape(shape.begin() + 1, shape.end()) : shape;
  }
  // Each step of each layer adds a sum of `terms` to what an element depends on.
  Expected Rounded(const Tensor& tensor, dim_t terms) const {
    double largest = 1;
    for (const double value : tensor.values) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    return {tensor, (terms + net_.input + net_.hidden) * (net_.steps + 1) * net_.layers, largest};
  }

  Span AddInput(const Tensor& tensor) {
    inputs_.push_back(tensor);
    return spans_.emplace_back(graph_.New(tensor.values));
  }
  void AddOutput(const TShape& shape, Span span) {
    outputs_.push_back(Rounded({shape, Values(span.value, span.value + span.size)}, 0));
    seeds_.push_back(random_.Normal(shape));
    std::copy_n(seeds_.back().values.begin(), span.size, span.gradient);
  }

  // Empty if the layers lack it. The first axis is that of the directions.
  std::optional<Tensor> Draw(int parameter, dim_t layer, dim_t directions) {
    const dim_t rows = net_.Gates() * net_.hidden;
    const auto matrix = [&](dim_t height, dim_t width) {
      return random_.Normal(MaybeSqueezed({directions, height, width}), 1 / std::sqrt(width + 2));
    };
    const dim_t input = layer == 0 ? net_.input : net_.Directions() * net_.StateSize();
    if (parameter == kWx) return matrix(rows, input);
    if (parameter == kWh) return matrix(rows, net_.StateSize());
    if (parameter == kProjection && net_.projection > 0)
      return matrix(net_.projection, net_.hidden);
    if ((parameter == kPeepholes && net_.peepholes) || (parameter >= kBx && net_.bias)) {
      const dim_t size = parameter == kPeepholes ? 3 * net_.hidden : rows;
      return random_.Normal(MaybeSqueezed({directions, size}), 0.3);
    }
    return std::nullopt;
  }

  void DrawSeparateParameters() {
    parameters_.resize(net_.Directions());
    for (int parameter = 0; parameter < kParameterCount; ++parameter) {
      const std::optional<Tensor> tensor = Draw(parameter, 0, net_.Directions());
      if (!tensor) continue;
      const Span whole = AddInput(*tensor);
      const dim_t size = whole.size / net_.Directions();
      for (dim_t d = 0; d < net_.Directions(); ++d) {
        parameters_[d][parameter] = whole.Part(d * size, size);
      }
    }
  }

  void DrawFlatParameters() {
    parameters_.resize(net_.layers * net_.Directions());
    Values flat;
    std::vector<Span*> order;
    for (const auto& [first, end] : {std::pair(kWx, kBx), std::pair(kBx, kParameterCount)}) {
      for (dim_t i = 0; i < net_.layers * net_.Directions(); ++i) {
        for (int parameter = first; parameter < end; ++parameter) {
          const Tensor part = Draw(parameter, i / net_.Directions(), 1).value_or(Tensor());
          flat.insert(flat.end(), part.values.begin(), part.values.end());
          order.emplace_back(&parameters_[i][parameter])->size = part.size();
        }
      }
    }
    Span rest = AddInput({{static_cast<dim_t>(flat.size())}, flat});
    for (Span* part : order) {
      *part = rest.Part(0, part->size);
      rest = rest.Part(part->size, 0);
    }
  }

  Span RunLayer(dim_t layer, Span input, const Tensor& lengths) {
    const dim_t size = net_.StateSize();
    const dim_t cell_size = net_.mode == "lstm" ? net_.hidden : 0;
    const dim_t width = net_.Directions() * size;
    const dim_t features = layer == 0 ? net_.input : width;
    const Span output = graph_.Zeros(net_.steps * net_.batch * width);
    for (dim_t d = 0; d < net_.Directions(); ++d) {
      const dim_t index = layer * net_.Directions() + d;
      for (dim_t n = 0; n < net_.batch; ++n) {
        const auto own = [&, row = index * net_.batch + n](const State& all) {
          return State{all.h.Part(row * size, size), all.c.Part(row * cell_size, cell_size)};
        };
        State state = own(initial_);
        const auto length = static_cast<dim_t>(lengths[n]);
        for (dim_t step = 0; step < length; ++step) {
          const dim_t row = Row(d == 1 || net_.reverse ? length - 1 - step : step, n);
          state = Step(graph_, net_, parameters_[index], d, input.Part(row * features, features),
                       state);
          graph_.Add(output.Part(row * width + d * size, size), state.h);
        }
        graph_.Add(own(final_).h, state.h);
        graph_.Add(own(final_).c, state.c);
      }
    }
    return output;
  }

  Span Drop(dim_t layer, Span sequence) {
    const Values factors = DropoutFactors(net_, layer);
    const dim_t width = net_.Directions() * net_.StateSize();
    const Span mask = graph_.Zeros(sequence.size);
    for (dim_t row = 0; row < net_.steps * net_.batch; ++row) {
      std::copy_n(factors.begin() + row * width, width,
                  mask.value + Row(row / net_.batch, row % net_.batch) * width);
    }
    return graph_.Times(sequence, mask);
  }

  // Its contents are the library's own affair, and are judged by the gradients that they give.
  Tensor Workspace(const Call& forward) const {
    Arrays arrays;
    for (const Tensor& input : inputs_) {
      arrays.push_back(ToArray(input, input.dtype == kCaseType ? random_.dtype() : input.dtype));
    }
    const NDArray array = Invoke(MakeAttrs("RNN", forward.attributes), {true, true}, arrays).back();
    Tensor workspace(array.shape(), ValuesOf(array));
    workspace.dtype = random_.dtype() == kFloat64 ? kFloat64 : kFloat32;
    return workspace;
  }

  const RnnLayers& net_;
  Random& random_;
  Graph graph_;
  std::vector<Tensor> inputs_;
  std::vector<Span> spans_;
  std::vector<Expected> outputs_;
  // The gradients of the outputs.
  std::vector<Tensor> seeds_;
  std::vector<Parameters> parameters_;
  State initial_, final_;
};

}  // namespace

Attributes RnnLayers::ToAttributes() const {
  Attributes attributes = {
      {"mode", mode}, {"state_size", Text(hidden)}, {"num_layers", Text(layers)}};
  const auto set = [&](bool wanted, const char* key, const std::string& value = "True") {
    if (wanted) attributes[key] = value;
  };
  set(projection > 0, "projection_size", Text(projection));
  set(bidirectional, "bidirectional");
  set(reverse, "reverse");
  set(batch_first, "batch_first");
  set(state_outputs, "state_outputs");
  set(lengths, "use_sequence_length");
  set(separate, "separate_parameters");
  set(!bias, "no_bias");
  set(peepholes, "use_peepholes");
  set(resets_first, "linear_before_reset", "False");
  set(workspace, "output_workspace");
  set(!gate_order.empty(), "gate_order", gate_order);
  set(clip.has_value(), "lstm_state_clip_min", Text(-clip.value_or(0)));
  set(clip.has_value(), "lstm_state_clip_max", Text(2 * clip.value_or(0)));
  set(clips_nan, "lstm_state_clip_nan");
  set(dropout > 0, "p", Text(dropout));
  set(dropout > 0, "dropout_seed", kDropoutSeed);
  set(gate_clip.has_value(), "gate_clip", Text(gate_clip.value_or(0)));
  set(input_forget, "input_forget");
  const auto list = [&](const char* key, const char* entry) {
    std::string text;
    for (const std::string& name : activations) text += Text(entry != nullptr ? entry : name, ",");
    set(!activations.empty(), key, "(" + text + ")");
  };
  list("activations", nullptr);
  list("activation_alpha", "0.5");
  list("activation_beta", "0.25");
  return attributes;
}

Case RnnCase(const RnnLayers& layers, Random& random) { return Reference(layers, random).Finish(); }

}  // namespace dnnl_ops::test
