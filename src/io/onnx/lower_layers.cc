// Convolution, pooling and matrix products.
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// The fields of a window that convolution and pooling share, for `rank` spatial axes.
template <typename Param>
Param WindowOf(const Lowering& l, int rank) {
  Param param;
  param.stride = TupleOf(l.Ints("strides"));
  param.dilate = TupleOf(l.Ints("dilations"));
  const std::string automatic = l.Text("auto_pad", "NOTSET");
  const Integers pads = l.Ints("pads");
  if (automatic == "SAME_UPPER" || automatic == "SAME_LOWER") {
    param.auto_pad = automatic == "SAME_UPPER" ? kSameUpper : kSameLower;
  } else if (automatic != "VALID") {
    Require(automatic == "NOTSET" || automatic.empty(), "auto_pad '", automatic,
            "' is not one of ONNX's");
    if (pads.empty()) return param;
    Require(static_cast<int64_t>(pads.size()) == int64_t{2} * rank, "it has ", pads.size(),
            " pads for ", rank, " spatial axes");
    param.pad = TShape(pads.begin(), pads.begin() + rank);
    param.pad_end = TShape(pads.begin() + rank, pads.end());
  }
  return param;
}

// All but num_filter and no_bias.
template <typename Param>
Param FiltersOf(const Lowering& l, const TShape& weight) {
  Require(weight.ndim() >= 3, "its weight ", weight, " must have at least three axes");
  const Integers kernel(weight.begin() + 2, weight.end());
  Require(l.Ints("kernel_shape").empty() || l.Ints("kernel_shape") == kernel, "its kernel_shape ",
          TupleText(l.Ints("kernel_shape")), " is not that of its weight ", weight);
  auto param = WindowOf<Param>(l, weight.ndim() - 2);
  param.kernel = TupleOf(kernel);
  param.num_group = l.SmallInt("group", 1);
  return param;
}

template <typename Param>
Values Convolution(const Lowering& l, const char* op, Param param) {
  Values arguments{l.Input(0), l.Input(1)};
  param.no_bias = l.Optional(2) == nullptr;
  if (!param.no_bias) arguments.push_back(l.Input(2));
  return {l.Add(op, arguments, param)};
}

Values ConvTranspose(const Lowering& l) {
  const TShape weight = l.Input(1)->shape.Pin();
  auto param = FiltersOf<DeconvolutionParam>(l, weight);
  Require(param.num_group >= 1 && weight[1] <= INT32_MAX, "group ", param.num_group,
          " does not suit the weight ", weight);
  param.num_filter = Narrowed(weight[1] * param.num_group, "number of filters");
  param.adj = TupleOf(l.Ints("output_padding"));
  if (Integers sizes = l.Ints("output_shape"); !sizes.empty()) {
    if (static_cast<int>(sizes.size()) == weight.ndim())
      sizes.erase(sizes.begin(), sizes.begin() + 2);
    param.target_shape = TupleOf(sizes);
    param.pad = param.pad_end = TShape();
    if (param.auto_pad == kNoAutoPad) param.auto_pad = kSameLower;
  }
  return Convolution(l, "Deconvolution", param);
}

Values Pool(const Lowering& l, int kind) {
  const bool is_global = l.node.op.rfind("Global", 0) == 0;
  PoolingParam param =
      is_global ? PoolingParam() : WindowOf<PoolingParam>(l, l.Input(0)->rank() - 2);
  param.global_pool = is_global;
  if (!is_global) param.kernel = TupleOf(l.Get("kernel_shape").integers);
  // Under VALID, the size that ceil_mode gives is the one without it.
  if (l.Flag("ceil_mode") && l.Text("auto_pad", "") != "VALID")
    param.pooling_convention = pool_enum::kCeil;
  param.pool_type = kind;
  param.count_include_pad = l.Flag("count_include_pad");
  if (kind == pool_enum::kLpPooling) {
    param.p_value = l.opset == 1 ? l.Float("p", 2) : static_cast<double>(l.Int("p", 2));
    param.absolute = true;
  }
  if (l.Wants(1))
    param.indices = l.Flag("storage_order") ? pool_enum::kArrayColumnMajor : pool_enum::kArray;
  return l.AddAll("Pooling", {l.Input(0)}, param);
}

// A 16-bit product with one C for each column, which FullyConnected adds before it rounds.
Value* GemmAsLayer(const Lowering& l, Value* c) {
  Value* data = l.Int("transA", 0) != 0 ? l.program.Transpose(l.Input(0), {1, 0}) : l.Input(0);
  Value* weight = l.Int("transB", 0) != 0 ? l.Input(1) : l.program.Transpose(l.Input(1), {1, 0});
  const Size columns = weight->shape[0];
  return l.Add("FullyConnected", {data, weight, l.program.Reshape(c, {columns})},
               LastAxisLayer(weight));
}

Values Gemm(const Lowering& l) {
  Value* a = l.Input(0);
  Value* b = l.Input(1);
  // Opset 29 lets A have any rank from 1 on, as matmul does.
  Require((a->rank() == 2 || l.opset >= 29) && b->rank() == 2, "its A ", a->shape, " and B ",
          b->shape, " must be matrices");
  const double alpha = l.Float("alpha", 1);
  const double beta = l.Float("beta", 1);
  const bool transposes_b = l.Int("transB", 0) != 0;
  // Integers are multiplied as such. Factors other than 1 apply in float64, and fractions are
  // dropped.
  const auto scaled = [&](Value* term, double factor) {
    return l.Scaled(IsFloat(term->dtype) || factor == 1 ? term : l.program.Cast(term, kFloat64),
                    factor);
  };
  Value* c = l.Optional(2) != nullptr && beta != 0 ? scaled(l.Widened(l.Input(2)), beta) : nullptr;
  // A product that is not yet the result must not be rounded to 16 bits.
  if (IsHalf(a->dtype) && (alpha != 1 || c != nullptr)) {
    const Size columns = b->shape[transposes_b ? 0 : 1];
    if (alpha == 1 && a->rank() == 2 && columns > 0 &&
        (Matches(c->shape, {columns}) || Matches(c->shape, {1, columns})))
      return {GemmAsLayer(l, c)};
    a = l.Widened(a);
    b = l.Widened(b);
  }
  Value* y = scaled(l.Add("matmul", {a, b}, DotParam{l.Flag("transA"), transposes_b}), alpha);
  if (c != nullptr) y = l.Add("broadcast_add", {y, c});
  return {l.program.Cast(y, l.Input(0)->dtype)};
}

}  // namespace

ConvolutionParam ConvolutionOf(const Lowering& l, const Value* weight) {
  auto param = FiltersOf<ConvolutionParam>(l, weight->shape.Pin());
  param.num_filter = Narrowed(weight->shape[0].Pin(), "number of filters");
  return param;
}

FullyConnectedParam LastAxisLayer(const Value* weight) {
  FullyConnectedParam param;
  param.num_hidden = Narrowed(weight->shape[0].Pin(), "number of columns");
  param.flatten = false;
  return param;
}

LoweringRules LayerRules() {
  using L = const Lowering&;
  const auto average = [](L l) { return Pool(l, pool_enum::kAvgPooling); };
  const auto largest = [](L l) { return Pool(l, pool_enum::kMaxPooling); };
  const auto norm = [](L l) { return Pool(l, pool_enum::kLpPooling); };
  return {
      {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       average},
      {"Conv", 3, "auto_pad dilations group kernel_shape pads strides",
       [](L l) { return Convolution(l, "Convolution", ConvolutionOf(l, l.Input(1))); }},
      {"ConvTranspose", 3,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       ConvTranspose},
      {"Gemm", 3, "alpha beta transA transB broadcast", Gemm},
      {"GlobalAveragePool", 1, "", average},
      {"GlobalLpPool", 1, "p", norm},
      {"GlobalMaxPool", 1, "", largest},
      {"LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", norm},
      {"MatMul", 2, "",
       [](L l) {
         return Values{l.Add("matmul", {l.Input(0), l.Input(1)})};
       }},
      {"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       largest},
  };
}

}  // namespace dnnl_ops::io::onnx
