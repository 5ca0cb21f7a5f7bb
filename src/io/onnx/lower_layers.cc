// Convolution, pooling and matrix products.
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

Values Convolution(const Lowering& l, const char* op, Attributes attributes) {
  Values arguments{l.Input(0), l.Input(1)};
  if (l.Optional(2) != nullptr) arguments.push_back(l.Input(2));
  attributes["no_bias"] = FlagText(arguments.size() == 2);
  return {l.Add(op, arguments, attributes)};
}

Values ConvTranspose(const Lowering& l) {
  const TShape& weight = l.Input(1)->shape;
  Attributes attributes = ConvolutionOf(l, l.Input(1));
  const int64_t groups = l.Int("group", 1);
  Require(groups >= 1 && groups <= INT32_MAX && weight[1] <= INT32_MAX, "group ", groups,
          " does not suit the weight ", weight);
  attributes["num_filter"] = StrCat(weight[1] * groups);
  attributes["adj"] = TupleText(l.Ints("output_padding"));
  if (Integers sizes = l.Ints("output_shape"); !sizes.empty()) {
    if (static_cast<int>(sizes.size()) == weight.ndim())
      sizes.erase(sizes.begin(), sizes.begin() + 2);
    attributes["target_shape"] = TupleText(sizes);
    attributes["pad"] = attributes["pad_end"] = "()";
    attributes.emplace("auto_pad", "same_lower");
  }
  return Convolution(l, "Deconvolution", attributes);
}

Values Pool(const Lowering& l, const char* kind) {
  Attributes attributes = {{"global_pool", "True"}};
  if (l.node.op.rfind("Global", 0) != 0) {
    attributes = WindowOf(l, l.Input(0)->rank() - 2);
    attributes["kernel"] = TupleText(l.Get("kernel_shape").integers);
    // Under VALID, the size that ceil_mode gives is the one without it.
    attributes["pooling_convention"] =
        l.Int("ceil_mode", 0) != 0 && l.Text("auto_pad", "") != "VALID" ? "ceil" : "valid";
  }
  attributes["pool_type"] = kind;
  attributes["count_include_pad"] = FlagText(l.Int("count_include_pad", 0) != 0);
  if (attributes["pool_type"] == "lp")
    attributes.insert(
        {{"p_value", l.opset == 1 ? ExactText(l.Float("p", 2)) : StrCat(l.Int("p", 2))},
         {"absolute", "True"}});
  if (l.Wants(1))
    attributes["indices"] = l.Int("storage_order", 0) == 0 ? "array" : "array_column_major";
  return l.AddAll("Pooling", {l.Input(0)}, attributes);
}

// A 16-bit product with one C for each column, which FullyConnected adds before it rounds.
Value* GemmAsLayer(const Lowering& l, Value* c) {
  Value* data = l.Int("transA", 0) != 0 ? l.program.Transpose(l.Input(0), {1, 0}) : l.Input(0);
  Value* weight = l.Int("transB", 0) != 0 ? l.Input(1) : l.program.Transpose(l.Input(1), {1, 0});
  const dim_t columns = weight->shape[0];
  return l.Add("FullyConnected", {data, weight, l.program.Reshape(c, {columns})},
               {{"num_hidden", StrCat(columns)}, {"flatten", "False"}});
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
  Value* c =
      l.Optional(2) != nullptr && beta != 0 ? l.Scaled(l.Widened(l.Input(2)), beta) : nullptr;
  // A product that is not yet the result must not be rounded to 16 bits.
  if (IsHalf(a->dtype) && (alpha != 1 || c != nullptr)) {
    const dim_t columns = b->shape[transposes_b ? 0 : 1];
    if (alpha == 1 && a->rank() == 2 && columns > 0 &&
        (c->shape == TShape{columns} || c->shape == TShape{1, columns}))
      return {GemmAsLayer(l, c)};
    a = l.Widened(a);
    b = l.Widened(b);
  }
  Value* y = l.Scaled(l.Add("matmul", {a, b},
                            {{"transpose_a", FlagText(l.Int("transA", 0) != 0)},
                             {"transpose_b", FlagText(transposes_b)}}),
                      alpha);
  if (c != nullptr) y = l.Add("broadcast_add", {y, c});
  return {l.program.Cast(y, l.Input(0)->dtype)};
}

}  // namespace

Attributes WindowOf(const Lowering& l, int rank) {
  Attributes attributes = {{"stride", TupleText(l.Ints("strides"))},
                           {"dilate", TupleText(l.Ints("dilations"))}};
  const std::string automatic = l.Text("auto_pad", "NOTSET");
  const Integers pads = l.Ints("pads");
  if (automatic == "SAME_UPPER" || automatic == "SAME_LOWER") {
    attributes["auto_pad"] = automatic == "SAME_UPPER" ? "same_upper" : "same_lower";
  } else if (automatic != "VALID") {
    Require(automatic == "NOTSET" || automatic.empty(), "auto_pad '", automatic,
            "' is not one of ONNX's");
    if (pads.empty()) return attributes;
    Require(static_cast<int64_t>(pads.size()) == int64_t{2} * rank, "it has ", pads.size(),
            " pads for ", rank, " spatial axes");
    attributes["pad"] = TupleText({pads.begin(), pads.begin() + rank});
    attributes["pad_end"] = TupleText({pads.begin() + rank, pads.end()});
  }
  return attributes;
}

Attributes ConvolutionOf(const Lowering& l, const Value* weight) {
  const TShape& shape = weight->shape;
  Require(shape.ndim() >= 3, "its weight ", shape, " must have at least three axes");
  const Integers kernel(shape.begin() + 2, shape.end());
  Require(l.Ints("kernel_shape").empty() || l.Ints("kernel_shape") == kernel, "its kernel_shape ",
          TupleText(l.Ints("kernel_shape")), " is not that of its weight ", shape);
  Attributes attributes = WindowOf(l, shape.ndim() - 2);
  attributes.insert({{"kernel", TupleText(kernel)},
                     {"num_filter", StrCat(shape[0])},
                     {"num_group", StrCat(l.Int("group", 1))}});
  return attributes;
}

LoweringRules LayerRules() {
  using L = const Lowering&;
  const auto average = [](L l) { return Pool(l, "avg"); };
  const auto largest = [](L l) { return Pool(l, "max"); };
  const auto norm = [](L l) { return Pool(l, "lp"); };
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
