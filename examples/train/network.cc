#include "network.h"

#include <algorithm>
#include <cmath>

namespace train {

using dnnl_ops::kNullOp;
using dnnl_ops::kWriteInplace;
using dnnl_ops::kWriteTo;
using dnnl_ops::MakeAttrs;
using dnnl_ops::NDArray;
using dnnl_ops::NodeAttrs;
using dnnl_ops::OpContext;
using dnnl_ops::TShape;

// A layer keeps its arrays from one step to the next. The library picks their layouts, so nothing
// is reordered between the first convolution and the last.
class Layer {
 public:
  virtual ~Layer() = default;
  // Either may overwrite its argument.
  virtual NDArray Forward(const OpContext& ctx, const NDArray& x) = 0;
  virtual NDArray Backward(const OpContext& ctx, const NDArray& dy) = 0;
};

namespace {

void NoteKernels(std::set<std::string>& kernels) {
  for (const std::string& name : dnnl_ops::LastKernels()) kernels.insert(name);
}

// What the layers share while the network is put together.
struct Blueprint {
  // Of the next layer's input.
  TShape shape;
  std::mt19937& random;
  std::vector<Parameter>& parameters;
  std::set<std::string>& kernels;

  Parameter AddParameter(const TShape& parameter_shape, float deviation) {
    std::normal_distribution<float> normal;
    const NDArray value(parameter_shape);
    const dnnl_ops::WriteAccess access = value.Write();
    std::generate_n(access.data<float>(), parameter_shape.Size(),
                    [&] { return deviation * normal(random); });
    return parameters.emplace_back(Parameter{value, NDArray(parameter_shape)});
  }
};

// A convolution or a fully connected layer, which are called alike.
class Weighted : public Layer {
 public:
  // The weights start with variance gain / inputs. A gain of 2 keeps the signal's size past a relu.
  Weighted(Blueprint& blueprint, NodeAttrs attrs, float gain)
      : attrs_(std::move(attrs)),
        is_convolution_(attrs_.dict.count("kernel") > 0),
        is_first_(blueprint.parameters.empty()),
        kernels_(blueprint.kernels) {
    std::vector<TShape> shapes = {blueprint.shape, TShape::Unknown(), TShape::Unknown()};
    blueprint.shape = y_shape_ = dnnl_ops::InferShape(attrs_, &shapes)[0];
    const auto inputs = static_cast<float>(shapes[1].ProdShape(1, shapes[1].ndim()));
    weight_ = blueprint.AddParameter(shapes[1], std::sqrt(gain / inputs));
    bias_ = blueprint.AddParameter(shapes[2], 0);
  }

  NDArray Forward(const OpContext& ctx, const NDArray& x) override {
    if (x_.is_none() || x_.shape() != x.shape()) {
      y_shape_[0] = x.shape()[0];
      y_ = NDArray(y_shape_);
      dx_ = NDArray(x.shape());
    }
    x_ = x;
    const auto forward =
        is_convolution_ ? dnnl_ops::DNNLConvolutionForward : dnnl_ops::DNNLFCForward;
    forward(attrs_, ctx, {x, weight_.value, bias_.value}, {kWriteTo}, {y_});
    NoteKernels(kernels_);
    return y_;
  }

  NDArray Backward(const OpContext& ctx, const NDArray& dy) override {
    // Nothing needs the gradient of the images.
    const std::vector<dnnl_ops::OpReqType> req = {is_first_ ? kNullOp : kWriteTo, kWriteTo,
                                                  kWriteTo};
    const std::vector<NDArray> gradients = {dx_, weight_.gradient, bias_.gradient};
    if (is_convolution_) {
      DNNLConvolutionBackward(attrs_, ctx, {dy, x_, weight_.value, bias_.value}, req, gradients);
    } else {
      DNNLFCBackward(attrs_, ctx, {dy, x_, weight_.value}, req, gradients);
    }
    NoteKernels(kernels_);
    return dx_;
  }

 private:
  NodeAttrs attrs_;
  bool is_convolution_;
  bool is_first_;
  std::set<std::string>& kernels_;
  Parameter weight_;
  Parameter bias_;
  TShape y_shape_;
  NDArray x_;
  NDArray y_;
  NDArray dx_;
};

NodeAttrs Convolution(int filters, int kernel, int stride) {
  const auto pair = [](int size) {
    return "(" + std::to_string(size) + "," + std::to_string(size) + ")";
  };
  return MakeAttrs("Convolution", {{"num_filter", std::to_string(filters)},
                                   {"kernel", pair(kernel)},
                                   {"stride", pair(stride)},
                                   {"pad", pair(kernel / 2)}});
}

class Relu : public Layer {
 public:
  explicit Relu(Blueprint& blueprint) : kernels_(blueprint.kernels) {}

  NDArray Forward(const OpContext& ctx, const NDArray& x) override {
    DNNLActivationForward(attrs_, ctx, x, kWriteInplace, x);
    NoteKernels(kernels_);
    return y_ = x;
  }

  NDArray Backward(const OpContext& ctx, const NDArray& dy) override {
    DNNLActivationBackward(attrs_, ctx, {dy, y_}, {kWriteInplace}, {dy});
    NoteKernels(kernels_);
    return dy;
  }

 private:
  NodeAttrs attrs_ = MakeAttrs("Activation", {{"act_type", "relu"}});
  std::set<std::string>& kernels_;
  NDArray y_;
};

// x + convolution(relu(convolution(x))). The second convolution starts at zero, so the block starts
// as the identity, and trains well without batch normalisation.
class Residual : public Layer {
 public:
  Residual(Blueprint& blueprint, int channels)
      : first_(blueprint, Convolution(channels, 3, 1), 2),
        relu_(blueprint),
        second_(blueprint, Convolution(channels, 3, 1), 0),
        kernels_(blueprint.kernels) {}

  NDArray Forward(const OpContext& ctx, const NDArray& x) override {
    return AddTo(ctx, second_.Forward(ctx, relu_.Forward(ctx, first_.Forward(ctx, x))), x);
  }

  NDArray Backward(const OpContext& ctx, const NDArray& dy) override {
    return AddTo(ctx, first_.Backward(ctx, relu_.Backward(ctx, second_.Backward(ctx, dy))), dy);
  }

 private:
  NDArray AddTo(const OpContext& ctx, const NDArray& branch, const NDArray& shortcut) {
    DNNLSumForward(sum_, ctx, {branch, shortcut}, {kWriteInplace}, {branch});
    NoteKernels(kernels_);
    return branch;
  }

  Weighted first_;
  Relu relu_;
  Weighted second_;
  NodeAttrs sum_ = MakeAttrs("elemwise_add");
  std::set<std::string>& kernels_;
};

OpContext ContextFor(bool is_train) {
  OpContext ctx;
  ctx.is_train = ctx.need_grad = is_train;
  return ctx;
}

}  // namespace

Network::Network(int64_t height, int64_t width, int classes, std::mt19937& random) {
  Blueprint blueprint{{1, 1, height, width}, random, parameters_, kernels_};
  // Each stage halves the image.
  for (const auto& [channels, kernel] : {std::pair(32, 5), std::pair(64, 3)}) {
    layers_.push_back(std::make_unique<Weighted>(blueprint, Convolution(channels, kernel, 2), 2));
    layers_.push_back(std::make_unique<Relu>(blueprint));
    layers_.push_back(std::make_unique<Residual>(blueprint, channels));
    layers_.push_back(std::make_unique<Relu>(blueprint));
  }
  layers_.push_back(std::make_unique<Weighted>(
      blueprint, MakeAttrs("FullyConnected", {{"num_hidden", std::to_string(classes)}}), 0.1f));
}

Network::~Network() = default;

NDArray Network::Forward(const NDArray& images, bool is_train) {
  const OpContext ctx = ContextFor(is_train);
  NDArray x = images;
  for (const auto& layer : layers_) x = layer->Forward(ctx, x);
  DNNLSoftmaxForward(softmax_, ctx, x, kWriteInplace, x);
  NoteKernels(kernels_);
  return x;
}

void Network::Backward(const NDArray& score_gradient) {
  const OpContext ctx = ContextFor(true);
  NDArray dy = score_gradient;
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    dy = (*layer)->Backward(ctx, dy);
  }
}

}  // namespace train
