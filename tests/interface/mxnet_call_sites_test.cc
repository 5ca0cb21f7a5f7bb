// Each family, dispatched in the form that MXNet's FComputeEx functions have at the revision which
// mxnet_compat.h follows, and on MXNet's lists of arrays. The results must be those of Invoke.
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <unordered_map>

#include "dnnl_ops/mxnet_compat.h"

#if MXNET_USE_ONEDNN == 1
namespace mxnet::op {

// MXNet defines this one beside its call site.
bool SupportDNNLFC(const NDArray& input) {
  return SupportDNNL(input) && SupportStorageDNNL(input.storage_type());
}

namespace {

using Arrays = std::vector<NDArray>;
using Requests = std::vector<OpReqType>;
using Blobs = std::vector<TBlob>;
using Site = void (*)(const nnvm::NodeAttrs&, const OpContext&, const Arrays&, const Requests&,
                      const Arrays&);

#define SITE_PARAMETERS                                                                      \
  const nnvm::NodeAttrs &attrs, const OpContext &ctx, const Arrays &in, const Requests &req, \
      const Arrays &out

template <typename Device, typename Attributes = nnvm::NodeAttrs>
void HostsOwn(const Attributes&, const OpContext&, const Blobs&, const Requests&, const Blobs&) {
  ADD_FAILURE() << "the call site fell back on the host's operator";
}

template <typename Param>
const Param& Parsed(const nnvm::NodeAttrs& attrs) {
  return nnvm::get<Param>(attrs.parsed);
}

// The usual form. The arguments are those of DNNLRun after the context.
#define SITE(supported, function, ...)                                                 \
  [](SITE_PARAMETERS) {                                                                \
    if (!(supported)) return FallBackCompute(HostsOwn<cpu>, attrs, ctx, in, req, out); \
    DNNL_OPCHECK_INIT(false, out.size(), in, out);                                     \
    DNNLRun(function, attrs, ctx, __VA_ARGS__);                                        \
    DNNL_OPCHECK_RUN(HostsOwn<cpu>, attrs, ctx, in, req, out);                         \
    DNNL_OPCHECK_COPY_RESULT(out, std::vector<size_t>{1});                             \
  }
#define LIST_SITE(supported, function) SITE(supported, function, in, req, out)
#define UNARY_SITE(supported, function) SITE(supported, function, in[0], req[0], out[0])

void DenseSite(SITE_PARAMETERS) {
  if (in[fullc::kWeight].storage_type() == kRowSparseStorage ||
      !common::ContainsOnlyStorage(in, kDefaultStorage) || !SupportDNNLFC(in[fullc::kData]))
    return LogUnimplementedOp(attrs, ctx, in, req, out);
  DNNLRun(DNNLFCForward, attrs, ctx, in, req, out);
}

void PoolingSite(SITE_PARAMETERS) {
  const auto& param = Parsed<PoolingParam>(attrs);
  ASSERT_TRUE(SupportDNNLPooling(param, in[pool_enum::kData]));
  const NDArray* workspace = DNNLRequireWorkspace(param) ? &out.at(pool_enum::kMask) : nullptr;
  DNNLPoolingCompute(ctx, param, in[0], req[0], out[0], workspace);
}

void PoolingGradientSite(SITE_PARAMETERS) {
  const auto& param = Parsed<PoolingParam>(attrs);
  const bool has_workspace = DNNLRequireWorkspace(param);
  CHECK_EQ(in.size(), has_workspace ? 5U : 3U);
  DNNLPoolingGradCompute(ctx, param, in[0], in[has_workspace ? 2 : 1],
                         has_workspace ? &in[4] : nullptr, req[0], out[0]);
}

template <bool kFuseRelu>
void NormSite(SITE_PARAMETERS) {
  ASSERT_TRUE(SupportDNNLBN(in[0], Parsed<BatchNormParam>(attrs)) && !batchnorm::disable_mkl);
  DNNL_REAL_TYPE_SWITCH(in[batchnorm::kData].dtype(), DTYPE,
                        { DNNLBatchNormForward<DTYPE>(attrs, ctx, in, req, out, kFuseRelu); });
}

template <bool kFuseRelu>
void NormGradientSite(SITE_PARAMETERS) {
  DNNLBatchNormBackward<float>(attrs, ctx, in, req, out, kFuseRelu);
}

std::vector<float> Contents(const NDArray& array) {
  std::vector<float> values(array.shape().Size());
  array.SyncCopyToCPU(values.data(), values.size());
  return values;
}

NDArray Wave(const TShape& shape, float phase, float mean = 0) {
  std::vector<float> values(shape.Size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = mean + std::sin(phase + 1.7F * static_cast<float>(i));
  NDArray array(shape, Context::CPU());
  array.SyncCopyFromCPU(values.data(), values.size());
  return array;
}

Arrays Like(const Arrays& arrays) {
  Arrays blanks;
  for (const NDArray& array : arrays) blanks.emplace_back(array.shape(), Context::CPU());
  return blanks;
}

void ExpectSame(const Arrays& actual, const Arrays& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::vector<float> values = Contents(actual.at(i));
    const std::vector<float> wanted = Contents(expected[i]);
    for (size_t j = 0; j < wanted.size(); ++j)
      ASSERT_NEAR(values.at(j), wanted[j], 1e-5) << "in array " << i;
  }
}

OpContext Training() {
  OpContext ctx;
  ctx.need_grad = ctx.is_train = true;
  ctx.seed = 3;
  return ctx;
}

// One operator's arrays, with the results and the gradients that a graph gives.
struct Problem {
  Problem(const std::string& op, const std::unordered_map<std::string, std::string>& dict,
          const std::vector<TShape>& shapes, bool then_relu = false)
      : attrs(dnnl_ops::MakeAttrs(op, dict)) {
    dnnl_ops::Graph graph;
    std::vector<dnnl_ops::Graph::Value> values;
    for (const TShape& shape : shapes) {
      x.push_back(Wave(shape, static_cast<float>(x.size()), x.size() == 4 ? 2 : 0));
      values.push_back(graph.AddInput(std::to_string(x.size())));
    }
    y = dnnl_ops::Invoke(attrs, Training(), x);
    auto output = graph.AddNode(attrs, values)[0];
    if (then_relu) {
      output = graph.AddNode(dnnl_ops::MakeAttrs("relu"), {output})[0];
      y[0] = dnnl_ops::Invoke(dnnl_ops::MakeAttrs("relu"), {}, {y[0]})[0];
    }
    dy = Wave(y[0].shape(), 0.5);
    // A batch norm's last two inputs are its running statistics.
    if (op == "BatchNorm") values.resize(3);
    for (const auto gradient : graph.AddGradients({output}, values, {graph.AddConstant(dy)}))
      graph.AddOutput("gradient", gradient);
    dx = dnnl_ops::CompiledGraph(graph, {true}).Run(x);
  }

  // `more` are the hidden outputs that only MXNet has. They follow the results in `y` afterwards.
  void Forward(Site site, const Arrays& more = {}) {
    Arrays outputs = Like(y);
    outputs.insert(outputs.end(), more.begin(), more.end());
    site(attrs, Training(), x, Requests(outputs.size(), kWriteTo), outputs);
    ExpectSame(outputs, y);
    y = outputs;
  }

  void Backward(Site site, const Arrays& inputs) const {
    const Arrays outputs = Like(dx);
    site(attrs, Training(), inputs, Requests(outputs.size(), kAddTo), outputs);
    ExpectSame(outputs, dx);
  }

  nnvm::NodeAttrs attrs;
  Arrays x;
  Arrays y;
  NDArray dy;
  Arrays dx;
};

TShape Image() { return {2, 4, 6, 6}; }

TEST(MxnetCallSite, Layers) {
  Problem p("FullyConnected", {{"num_hidden", "3"}}, {{2, 4}, {3, 4}, {3}});
  p.Forward(DenseSite);
  p.Backward(LIST_SITE(SupportDNNLFC(in[0]), DNNLFCBackward), {p.dy, p.x[0], p.x[1]});

  p = {"Convolution", {{"kernel", "(3,3)"}, {"num_filter", "4"}}, {Image(), {4, 4, 3, 3}, {4}}};
  p.Forward(LIST_SITE(SupportDNNLConv(Parsed<ConvolutionParam>(attrs), in[conv::kData]),
                      DNNLConvolutionForward));
  p.Backward(LIST_SITE(SupportDNNL(in[0]), DNNLConvolutionBackward),
             {p.dy, p.x[0], p.x[1], p.x[2]});

  p = {"Deconvolution", {{"kernel", "(2,2)"}, {"num_filter", "3"}}, {Image(), {4, 3, 2, 2}}};
  p.Forward(LIST_SITE(SupportDNNLDeconv(Parsed<DeconvolutionParam>(attrs), in[deconv::kData]),
                      DNNLDeconvolutionForward));
  p.Backward(LIST_SITE(SupportDNNL(in[0]), DNNLDeconvolutionBackward), {p.dy, p.x[0], p.x[1]});

  p = {"batch_dot", {}, {{2, 3, 4}, {2, 4, 5}}};
  p.Forward(LIST_SITE(SupportDNNLBatchDot(in, out[0]), DNNLBatchDotForward));
}

TEST(MxnetCallSite, Activations) {
  Problem p("Activation", {{"act_type", "tanh"}}, {Image()});
  p.Forward(
      UNARY_SITE(SupportDNNLAct(Parsed<ActivationParam>(attrs), in[0]), DNNLActivationForward));
  EXPECT_EQ(activation::GradNumInputs(activation::kTanh), 3);
  p.Backward(LIST_SITE(SupportDNNL(in[0]), DNNLActivationBackward), {p.dy, p.y[0], p.x[0]});

  p = {"LeakyReLU", {{"act_type", "elu"}}, {Image()}};
  p.Forward(
      UNARY_SITE(SupportDNNLLeakyRelu(Parsed<LeakyReLUParam>(attrs), in[0]), DNNLLeakyReluForward));
  p.Backward(SITE(SupportDNNL(in[0]), DNNLLeakyReluBackward, Arrays{in[0], in[1]}, req, out),
             {p.dy, p.x[0], p.y[0]});

  p = {"softmax", {}, {{3, 5}}};
  p.Forward(UNARY_SITE(SupportDNNLSoftmax(Parsed<SoftmaxParam>(attrs), in[0], out[0]),
                       DNNLSoftmaxForward));
  p.Backward(LIST_SITE(SupportDNNL(in[1]), DNNLSoftmaxBackward), {p.dy, p.y[0]});

  p = {"log_softmax", {}, {{3, 5}}};
  p.Forward(UNARY_SITE(SupportDNNLLogSoftmax(Parsed<SoftmaxParam>(attrs), in[0], out[0]),
                       DNNLLogSoftmaxForward));
  p.Backward(LIST_SITE(SupportDNNL(in[1]), DNNLLogSoftmaxBackward), {p.dy, p.y[0]});

  p = {"SoftmaxOutput", {}, {{3, 5}, {3, 5}}};
  p.Forward(LIST_SITE(SupportDNNLSoftmaxOutput(Parsed<SoftmaxOutputParam>(attrs)),
                      DNNLSoftmaxOutputForward));
}

TEST(MxnetCallSite, Pooling) {
  Problem p("Pooling", {{"kernel", "(3,3)"}, {"stride", "(2,2)"}}, {Image()});
  p.Forward(PoolingSite, {NDArray(p.dy.shape(), mshadow::kInt32)});
  p.Backward(PoolingGradientSite, {p.dy, p.y[1], p.x[0], p.y[0], p.y[1]});

  p = {"Pooling", {{"global_pool", "True"}, {"pool_type", "avg"}}, {Image()}};
  p.Forward(PoolingSite);
  p.Backward(PoolingGradientSite, {p.dy, p.x[0], p.y[0]});

  // MXNet gives these no workspace, so their call sites must not look for one.
  p = {"Pooling", {{"global_pool", "True"}}, {Image()}};
  EXPECT_FALSE(SupportDNNLPooling(Parsed<PoolingParam>(p.attrs)));
  p = {"Pooling", {{"kernel", "(2,2)"}, {"pool_type", "lp"}, {"p_value", "2"}}, {Image()}};
  EXPECT_FALSE(SupportDNNLPooling(Parsed<PoolingParam>(p.attrs)));
  p.Backward(PoolingGradientSite, {p.dy, p.dy, p.x[0], p.dy, p.dy});
}

TEST(MxnetCallSite, Norms) {
  for (const bool relu : {false, true}) {
    Problem p("BatchNorm", {{"fix_gamma", "False"}}, {Image(), {4}, {4}, {4}, {4}}, relu);
    p.Forward(relu ? NormSite<true> : NormSite<false>, relu ? Like({p.dy}) : Arrays());
    Arrays inputs{p.dy, p.y[batchnorm::kMean], p.y[batchnorm::kVar]};
    inputs.insert(inputs.end(), p.x.begin(), p.x.end());
    inputs.insert(inputs.end(), p.y.begin() + 3, p.y.end());
    const std::vector<float> before = Contents(p.x[batchnorm::kInMovingMean]);
    p.Backward(relu ? NormGradientSite<true> : NormGradientSite<false>, inputs);
    EXPECT_NE(Contents(p.x[batchnorm::kInMovingMean]), before);
    if (!relu) p.Forward(LIST_SITE(SupportDNNL(in[0]), DNNLBatchNormForward));
  }

  Problem p("LayerNorm", {}, {{3, 5}, {5}, {5}});
  p.Forward(
      LIST_SITE(SupportDNNLLayerNorm(Parsed<LayerNormParam>(attrs), in), DNNLLayerNormForward));
  p.Backward(LIST_SITE(SupportDNNL(in[0]), DNNLLayerNormBackward),
             {p.dy, p.x[0], p.x[1], p.y[layernorm::kMean], p.y[layernorm::kStd], p.x[2]});

  p = {"LRN", {{"nsize", "3"}, {"alpha", "0.5"}}, {Image()}};
  p.Forward(LIST_SITE(SupportDNNL(in[0]), DNNLLRNForward));
  p.Forward(UNARY_SITE(SupportDNNL(in[lrn_enum::kData]), DNNLLRNForward), Like(p.x));
  p.Backward(LIST_SITE(SupportDNNL(in[0]), DNNLLRNBackward),
             {p.dy, p.x[0], p.y[lrn_enum::kTmpNorm]});
}

TEST(MxnetCallSite, Movement) {
  Problem p("Concat", {{"num_args", "2"}}, {{2, 3}, {2, 4}});
  p.Forward(LIST_SITE(!common::ContainsStorageType(in, kCSRStorage) && SupportDNNLConcat(in),
                      DNNLConcatForward));
  p.Backward(LIST_SITE(SupportDNNLConcat(in), DNNLConcatBackward), {p.dy, p.x[0], p.x[1]});
  p = {"elemwise_add", {}, {Image(), Image()}};
  p.Forward(LIST_SITE(SupportDNNLSum(in[0]) && SupportDNNLSum(in[1]), DNNLSumForward));
  p = {"_copy", {}, {Image()}};
  p.Forward(UNARY_SITE(in[0].storage_type() == kDefaultStorage, DNNLCopy));
  p = {"transpose", {}, {Image()}};
  p.Forward(
      UNARY_SITE(SupportDNNLTranspose(Parsed<TransposeParam>(attrs), in[0]), DNNLTransposeForward));
  p = {"Flatten", {}, {Image()}};
  p.Forward(UNARY_SITE(SupportDNNLReshape(in[0], out[0]), DNNLReshapeForward));
  p = {"slice", {{"begin", "(0,1)"}, {"end", "(2,3)"}}, {Image()}};
  p.Forward(UNARY_SITE(SupportDNNL(in[0]), DNNLSlice));
}

TEST(MxnetCallSite, RnnWithItsState) {
  const Problem p("RNN", {{"mode", "gru"}, {"state_size", "2"}, {"num_layers", "1"}},
                  {{4, 3, 2}, {36}, {1, 3, 2}});
  const auto& param = Parsed<RNNParam>(p.attrs);
  const NDArray& data = p.x[rnn_enum::kData];
  ASSERT_TRUE(Context::CPU().dev_type == kCPU && SupportDNNLRnn(param, data.dtype()));
  const OpStatePtr state =
      OpStatePtr::Create<DNNLRnnOp>(param, data.shape()[0], data.shape()[1], data.shape()[2]);
  for (const OpContext& ctx : {Training(), OpContext()}) {
    const Arrays y = Like(p.y);
    const Arrays dx = Like(p.dx);
    if (!SupportDNNLRnn(data))
      FallBackCompute(HostsOwn<cpu, OpStatePtr>, state, ctx, p.x, {kWriteTo}, y);
    state.get_state<DNNLRnnOp>().Forward(ctx, p.x, {kWriteTo}, y);
    state.get_state<DNNLRnnOp>().Backward(ctx, {data, p.x[1], p.x[2], y[0], p.dy},
                                          Requests(3, kWriteTo), dx);
    ExpectSame(y, p.y);
    ExpectSame(dx, p.dx);
  }
}

}  // namespace
}  // namespace mxnet::op
#else
#error "MXNet's call sites are compiled only where MXNET_USE_ONEDNN is 1"
#endif
