// Attention, the gated MLP and the broadcasting matmul, from oneDNN's matmul and its post-ops.
#include "dnnl_ops/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "dnnl_ops/ops/matmul.h"
#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

using dnnl::algorithm;
using dnnl::memory;

// What follows a product, fused into it.
struct Fusion {
  Fusion Then(algorithm kind, float alpha = 0) const {
    Fusion longer = *this;
    longer.steps.push_back({kind, alpha, {}});
    return longer;
  }
  Fusion Then(algorithm kind, const memory& operand) const {
    Fusion longer = *this;
    if (operand) longer.steps.push_back({kind, 0, operand});
    return longer;
  }

  struct Step {
    algorithm kind;
    float alpha;
    memory operand;
  };
  std::vector<Step> steps;
  // Multiplies the product first, unless it is absent.
  memory scale;
};

memory Viewed(const memory& array, const Desc& desc) {
  return {desc, Engine(), array.get_data_handle()};
}

Desc Transposed(const Desc& desc) {
  std::vector<int> axes(desc.get_ndims());
  std::iota(axes.begin(), axes.end(), 0);
  std::iter_swap(axes.end() - 2, axes.end() - 1);
  return desc.permute_axes(axes);
}
memory Transposed(const memory& array) { return Viewed(array, Transposed(array.get_desc())); }

// Stages that hand their results on through memory which all their candidates share.
class Chain {
 public:
  // Products and temporaries have this type.
  explicit Chain(int dtype = kFloat32) : dtype_(dtype) {}

  Desc PlainOf(const Dims& dims) const { return Typed(Plain(dims), dtype_); }
  memory Input(const NDArray& array, const Dims& dims) const {
    const Desc plain = Typed(Plain(dims), array.dtype());
    return workspace_->Input(array, plain, plain);
  }
  memory Weights(const NDArray& array, const Desc& plain, const Desc& wanted) const {
    return workspace_->Input(array, plain, wanted);
  }
  memory Temporary(const Dims& dims) const { return workspace_->New(PlainOf(dims)); }

  void BeginStage() { stages_.emplace_back(); }

  // Adds a candidate to the stage, unless oneDNN refuses it or has only reference code.
  void Offer(const StageBuilder::Describe& describe, const StageBuilder::Bind& bind) {
    StageBuilder builder(workspace_);
    builder.Offer(describe, bind);
    for (const Candidate& candidate : builder.Finish()) {
      if (!candidate.is_reference) stages_.back().push_back(candidate);
    }
  }

  // c = a * b, where find_b(layout) gives b. Without `c` the product is a result to compare.
  void OfferProduct(const memory& a, const Desc& b,
                    const std::function<memory(const Desc&)>& find_b, const memory& c,
                    const Desc& c_desc, const Fusion& fusion) {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    dnnl::post_ops post_ops;
    Program::Arguments arguments{{DNNL_ARG_SRC, a}};
    for (const Fusion::Step& step : fusion.steps) {
      if (step.operand) {
        arguments.emplace_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(post_ops.len()) | DNNL_ARG_SRC_1,
                               step.operand);
        post_ops.append_binary(step.kind, step.operand.get_desc());
      } else {
        post_ops.append_eltwise(step.kind, step.alpha, 0);
      }
    }
    attributes.set_post_ops(post_ops);
    if (fusion.scale) attributes.set_scales_mask(DNNL_ARG_WEIGHTS, 0);
    arguments.emplace_back(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, fusion.scale);
    Offer(
        [&] { return dnnl::matmul::primitive_desc(Engine(), a.get_desc(), b, c_desc, attributes); },
        [&](const Descriptor& descriptor, Program& program) {
          arguments.emplace_back(DNNL_ARG_WEIGHTS, find_b(descriptor.weights_desc(0)));
          arguments.emplace_back(DNNL_ARG_DST, c ? c : program.Output(c_desc));
          program.Add(descriptor, arguments);
        });
  }
  void OfferProduct(const memory& a, const memory& b, const memory& c, const Fusion& fusion = {}) {
    Dims dims = a.get_desc().get_dims();
    dims.back() = b.get_desc().get_dims().back();
    OfferProduct(
        a, b.get_desc(), [&](const Desc&) { return b; }, c, PlainOf(dims), fusion);
  }
  // With the weights packed beforehand, in either order, or as they are.
  void OfferLayer(const memory& a, const NDArray& weights, const Desc& plain, const memory& c,
                  const Fusion& fusion = {}) {
    const Dims dims = plain.get_dims();
    for (const Desc& layout : {Any(dims), Plain(dims), Transposed(Plain({dims[1], dims[0]}))}) {
      OfferProduct(
          a, layout, [&](const Desc& wanted) { return Weights(weights, plain, wanted); }, c,
          Plain({a.get_desc().get_dims()[0], dims[1]}), fusion);
    }
  }

  const Contender& stages() const { return stages_; }

 private:
  int dtype_;
  std::shared_ptr<Workspace> workspace_ = std::make_shared<Workspace>();
  Contender stages_;
};

// The query heads that share a head of keys are more rows of one matrix.
class AttentionChain {
 public:
  explicit AttentionChain(const Problem& problem)
      : chain_(problem.inputs[0].dtype()),
        problem_(problem),
        param_(problem.layer.Get<AttentionParam>()),
        query_shape_(problem.inputs[0].shape()),
        key_shape_(problem.inputs[1].shape()),
        rows_(query_shape_[1] / key_shape_[1] * query_shape_[2]),
        scale_(static_cast<float>(param_.scale.value_or(1 / std::sqrt(query_shape_[3])))),
        query_(ByRow(problem.inputs[0])),
        key_(chain_.Input(problem.inputs[1], DimsOf(key_shape_))),
        value_(chain_.Input(problem.inputs[2], DimsOf(problem.inputs[2].shape()))),
        probabilities_(chain_.Temporary(RowDims(key_shape_[2]))) {}

  Contender Forward() {
    AddProbabilities();
    chain_.BeginStage();
    chain_.OfferProduct(probabilities_, value_, {});
    return chain_.stages();
  }

  // It is given the probabilities, as an unfused forward pass would have kept them. oneDNN has only
  // reference code for the softmax's gradient on some CPUs, so post-ops form it.
  Contender Backward() {
    AddProbabilities();
    const auto given = static_cast<std::ptrdiff_t>(chain_.stages().size());
    for (const Stage& stage : chain_.stages()) stage.at(0).run();

    const memory out_grad = ByRow(problem_.output_gradient);
    const memory means = chain_.Temporary(RowDims(1));
    const memory score_grads = chain_.Temporary(RowDims(key_shape_[2]));
    AddRowDots(out_grad, ByRow(problem_.outputs[0]), means);
    chain_.BeginStage();
    const auto stacked = [&](const memory& array) {
      const Dims dims = array.get_desc().get_dims();
      return Viewed(array, chain_.PlainOf({1, dims[0] * dims[1], dims[2], dims[3]}));
    };
    chain_.OfferProduct(stacked(out_grad), Transposed(stacked(value_)), stacked(score_grads),
                        Fusion()
                            .Then(algorithm::binary_sub, stacked(means))
                            .Then(algorithm::binary_mul, stacked(probabilities_)));
    AddScaledProduct(score_grads, key_, {}, {{}});
    AddScaledProduct(Transposed(score_grads), query_, {}, {{}});
    chain_.BeginStage();
    chain_.OfferProduct(Transposed(probabilities_), out_grad, {});
    return {chain_.stages().begin() + given, chain_.stages().end()};
  }

 private:
  Dims RowDims(dim_t columns) const { return {key_shape_[0], key_shape_[1], rows_, columns}; }
  memory ByRow(const NDArray& array) const {
    return chain_.Input(array, RowDims(array.shape()[3]));
  }

  // The mask and the causal mask added together, at least as large as `dims`.
  memory Mask(Dims dims) const {
    const bool causal = param_.causal != attention_enum::kNotCausal;
    const NDArray given =
        param_.use_mask ? problem_.inputs[3].AsType(kFloat32) : NDArray(TShape{1, 1, 1, 1});
    const TShape& own = given.shape();
    if (own[0] > 1) dims[0] = key_shape_[0];
    if (own[1] > 1) dims[1] = key_shape_[1];
    if (own[1] > 1 || own[2] > 1 || causal) dims[2] = rows_;
    const dim_t queries = query_shape_[2];
    const dim_t diagonal = param_.causal == attention_enum::kTopLeft ? 0 : dims[3] - queries;
    const NDArray mask(TShape(dims.begin(), dims.end()));
    const ReadAccess from = given.Read();
    const WriteAccess to = mask.Write();
    for (dim_t row = 0; row < dims[0] * dims[1] * dims[2]; ++row) {
      const dim_t batch = row / dims[2] / dims[1];
      const dim_t head = row % (dims[1] * dims[2]) / queries;
      const dim_t position = row % queries;
      const float* addends =
          from.data<float>() +
          from.layout().Offset({batch % own[0], head % own[1], position % own[2], 0});
      for (dim_t key = 0; key < dims[3]; ++key) {
        const bool hidden = causal && key > position + diagonal;
        to.data<float>()[row * dims[3] + key] = hidden ? -INFINITY : addends[key % own[3]];
      }
    }
    return chain_.Input(mask, dims);
  }

  // A stage of c = scale * a * b + one of the masks.
  void AddScaledProduct(const memory& a, const memory& b, const memory& c,
                        const std::vector<memory>& masks) {
    const Fusion by_scales{{}, chain_.Input(RandomNormal({1}, kFloat32, 0, scale_, 0), {1})};
    chain_.BeginStage();
    for (const Fusion& fusion : {by_scales, Fusion().Then(algorithm::eltwise_linear, scale_)}) {
      for (const memory& mask : masks) {
        chain_.OfferProduct(a, b, c, fusion.Then(algorithm::binary_add, mask));
      }
    }
  }

  void AddProbabilities() {
    // oneDNN's fast kernels take only some kinds of broadcast.
    const dim_t keys = key_shape_[2];
    const bool sees_all = param_.causal == attention_enum::kNotCausal ||
                          (param_.causal == attention_enum::kBottomRight && query_shape_[2] == 1);
    std::vector<memory> masks(1);
    if (param_.use_mask || !sees_all) masks = {Mask({1, 1, 1, keys}), Mask(RowDims(keys))};
    AddScaledProduct(query_, Transposed(key_), probabilities_, masks);

    const Desc scores = probabilities_.get_desc();
    chain_.BeginStage();
    chain_.Offer(
        [&] {
          return dnnl::softmax_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference,
                                                       algorithm::softmax_accurate, scores, scores,
                                                       3, Attributes());
        },
        [&](const Descriptor& descriptor, Program& program) {
          program.Add(descriptor, {{DNNL_ARG_SRC, probabilities_}, {DNNL_ARG_DST, probabilities_}});
        });
  }

  void AddRowDots(const memory& a, const memory& b, const memory& dots) {
    const Desc rows = a.get_desc();
    const memory products = chain_.Temporary(rows.get_dims());
    chain_.BeginStage();
    chain_.Offer(
        [&] {
          return dnnl::binary::primitive_desc(Engine(), algorithm::binary_mul, rows, rows, rows,
                                              Attributes());
        },
        [&](const Descriptor& descriptor, Program& program) {
          program.Add(descriptor,
                      {{DNNL_ARG_SRC_0, a}, {DNNL_ARG_SRC_1, b}, {DNNL_ARG_DST, products}});
        });
    chain_.BeginStage();
    chain_.Offer(
        [&] {
          return dnnl::reduction::primitive_desc(Engine(), algorithm::reduction_sum, rows,
                                                 dots.get_desc(), 0, 0, Attributes());
        },
        [&](const Descriptor& descriptor, Program& program) {
          program.Add(descriptor, {{DNNL_ARG_SRC, products}, {DNNL_ARG_DST, dots}});
        });
    const dim_t size = rows.get_dims()[3];
    chain_.OfferProduct(
        products,
        chain_.Input(RandomNormal({size}, problem_.inputs[0].dtype(), 0, 1, 0), {1, 1, size, 1}),
        dots);
  }

  Chain chain_;
  const Problem& problem_;
  const AttentionParam& param_;
  TShape query_shape_;
  TShape key_shape_;
  dim_t rows_;
  float scale_;
  memory query_, key_, value_, probabilities_;
};

bool AllFloat32(const Problem& problem) {
  return std::all_of(problem.inputs.begin(), problem.inputs.end(),
                     [](const NDArray& input) { return input.dtype() == kFloat32; });
}

}  // namespace

Contender Attention(const Problem& problem, const StageBuilder& /*blank*/) {
  const bool four_axes =
      problem.inputs[0].shape().ndim() == 4 && problem.inputs.back().shape().ndim() == 4;
  const auto& param = problem.layer.Get<AttentionParam>();
  const bool lacks =
      param.softcap != 0 || param.left_window || param.right_window || param.use_offset;
  const int dtype = problem.inputs[0].dtype();
  if (!four_axes || (dtype != kFloat32 && dtype != kBfloat16) || lacks) return {};
  AttentionChain chain(problem);
  return problem.pass == Pass::kForward ? chain.Forward() : chain.Backward();
}

Contender GatedMLP(const Problem& problem, const StageBuilder& /*blank*/) {
  const auto& param = problem.layer.Get<GatedMLPParam>();
  if (!AllFloat32(problem) || !param.no_bias) return {};
  const TShape& gate = problem.inputs[1].shape();
  const dim_t rows = static_cast<dim_t>(problem.inputs[0].shape().Size()) / gate[1];
  Chain chain;
  const memory x = chain.Input(problem.inputs[0], {rows, gate[1]});
  const memory up = chain.Temporary({rows, gate[0]});
  const memory hidden = chain.Temporary({rows, gate[0]});
  const auto layer = [&](const memory& from, size_t weight, const memory& to,
                         const Fusion& fusion) {
    chain.BeginStage();
    chain.OfferLayer(from, problem.inputs[weight], Transposed(Plain(problem.inputs[weight])), to,
                     fusion);
  };
  constexpr algorithm kActivations[] = {algorithm::eltwise_swish, algorithm::eltwise_gelu_erf,
                                        algorithm::eltwise_gelu_tanh, algorithm::eltwise_relu};
  const float alpha = param.act_type == gated_mlp_enum::kSiLU ? 1 : 0;
  layer(x, 2, up, {});
  layer(x, 1, hidden,
        Fusion().Then(kActivations[param.act_type], alpha).Then(algorithm::binary_mul, up));
  layer(hidden, 3, {}, {});
  return chain.stages();
}

Contender MatMul(const Problem& problem, const StageBuilder& /*blank*/) {
  const auto& param = problem.layer.Get<DotParam>();
  const Dims y = DimsOf(problem.output_shapes[0]);
  const int b_rank = problem.inputs[1].shape().ndim();
  if (!AllFloat32(problem) || problem.inputs[0].shape().ndim() < 2 || b_rank < 2) return {};
  Chain chain;
  const auto factor = [&](const NDArray& array, bool transpose) {
    Dims dims = DimsOf(array.shape());
    dims.insert(dims.begin(), y.size() - dims.size(), 1);
    return transpose ? Transposed(chain.Input(array, dims)) : chain.Input(array, dims);
  };
  const memory a = factor(problem.inputs[0], param.transpose_a);
  const memory b = factor(problem.inputs[1], param.transpose_b);
  chain.BeginStage();
  chain.OfferProduct(a, b.get_desc(), [&](const Desc&) { return memory(b); }, {}, Plain(y), {});
  if (b_rank == 2 && !param.transpose_a) {
    const Desc weights = Plain(problem.inputs[1]);
    const dim_t depth = a.get_desc().get_dims().back();
    const auto rows = static_cast<dim_t>(problem.inputs[0].shape().Size()) / depth;
    chain.OfferLayer(Viewed(a, Plain({rows, depth})), problem.inputs[1],
                     param.transpose_b ? Transposed(weights) : weights, {});
  }
  return chain.stages();
}

}  // namespace dnnl_ops::bench::onednn
