#include "operator/attention/binder.h"

#include <cfloat>
#include <cmath>

#include "base/error.h"

namespace dnnl_ops::attention {
namespace {

bool Suits(const Layout& layout, Role role) {
  if (layout.IsPlain()) return true;
  if (layout.block() > 1) return false;
  const int last = layout.shape().ndim() - 1;
  const dim_t stride = layout.strides()[last];
  return role == Role::kStatistics || layout.shape()[last] == 1 || stride == 1 ||
         (role == Role::kMask && stride == 0);
}

}  // namespace

void CheckRanges(const AttentionParam& param) {
  const double scale = param.scale.value_or(1);
  Require(std::abs(scale) <= FLT_MAX, "scale must be a finite float32, not ", scale);
  Require(param.softcap == 0 || (param.softcap >= FLT_MIN && param.softcap <= FLT_MAX),
          "softcap must be 0 or a positive, normal float32, not ", param.softcap);
  Require(
      param.causal >= attention_enum::kNotCausal && param.causal <= attention_enum::kBottomRight,
      "causal must be none, top_left or bottom_right, not ", param.causal);
  const dim_t least = Min(param.left_window.value_or(0), param.right_window.value_or(0));
  Require(least >= 0, "left_window and right_window must be None or at least 0, not ", least);
}

void ApplySettings(const AttentionParam& param, Problem& problem) {
  problem.scale = param.scale ? *param.scale : 1 / std::sqrt(Max(1, problem.key_size));
  problem.softcap = param.softcap;
  const bool is_causal = param.causal != attention_enum::kNotCausal;
  const bool from_end = param.causal == attention_enum::kBottomRight && !param.use_offset;
  const int64_t first_query = from_end ? problem.keys - problem.queries : 0;
  const auto reach = [](std::optional<dim_t> window) {
    return Min(window.value_or(Band::kUnbounded), Band::kUnbounded);
  };
  // An empty array may have an axis of any size, and needs no band.
  if (Max(problem.keys, problem.queries) > Band::kUnbounded / 2) return;
  problem.lower_diagonal = first_query - reach(param.left_window);
  problem.diagonal = first_query + (is_causal ? 0 : reach(param.right_window));
}

Binder::Binder(Call& call, const AttentionParam& param, Inputs inputs, Problem& problem)
    : call_(call), problem_(problem), rank_(call.Shape(inputs.query).ndim()) {
  const TShape& query = call.Shape(inputs.query);
  const TShape& value = call.Shape(inputs.value);
  const int heads = rank_ - 3;
  problem.group_shape = TShape(value.begin(), value.end() - 2);
  problem.groups = static_cast<int64_t>(problem.group_shape.Size());
  problem.sharing = heads < 0 || value[heads] == 0 ? 1 : query[heads] / value[heads];
  problem.queries = query[rank_ - 2];
  problem.keys = value[rank_ - 2];
  problem.key_size = query[rank_ - 1];
  problem.value_size = value[rank_ - 1];
  ApplySettings(param, problem);
  Read(inputs.query, Role::kQueries, problem.query);
  Read(inputs.key, Role::kKeys, problem.key);
  Read(inputs.value, Role::kKeys, problem.value);
  if (param.use_mask) Read(inputs.mask, Role::kMask, problem.mask);
  if (param.use_offset) Read(call.input_count() - 1, Role::kOffset, problem.offset);
}

void Binder::Read(int input, Role role, Operand& operand) const {
  operand.rows = {nullptr, call_.Type(input), 1, 0, 0};
  if (call_.Size(input) == 0) return;
  const Layout* own = call_.LayoutOf(input);
  const Source source =
      call_.ReadWithLayout(input, own && Suits(*own, role) ? Form::Like(*own) : Form::Plain());
  Bind(const_cast<void*>(source.data), *source.layout, role, operand);
}

void Binder::Write(int output, Role role, Operand& operand) const {
  if (!call_.Wants(output)) return;
  const TShape& shape = *call_.FindOutputShape(output);
  Form form = call_.OutputForm(output, Form::Plain());
  if (role == Role::kMask || !Suits(form.For(shape), role)) form = Form::Plain();
  // What is still to be added to is not rounded before that.
  const int dtype = *call_.FindOutputType(output);
  operand.rows.dtype = role == Role::kMask || call_.Adds(output) ? ComputeType(dtype) : dtype;
  Bind(call_.WriteAs(output, form, operand.rows.dtype), form.For(shape), role, operand);
}

void Binder::Bind(void* data, const Layout& layout, Role role, Operand& operand) const {
  const int own_rank = layout.shape().ndim();
  const int missing = role == Role::kMask     ? rank_ - own_rank
                      : role == Role::kOffset ? rank_ - 3 - own_rank
                                              : 0;
  const auto stride = [&](int axis) {
    axis -= missing;
    const bool steps = axis >= 0 && axis < own_rank && layout.shape()[axis] != 1;
    return steps ? layout.strides()[axis] : 0;
  };
  const int heads = rank_ - 3;
  const int64_t sharing = role == Role::kKeys ? 1 : problem_.sharing;
  operand.rows = {data, operand.rows.dtype, sharing, stride(heads), stride(rank_ - 2)};
  for (int axis = 0; axis <= heads; ++axis) {
    operand.group_strides[axis] = stride(axis) * (axis == heads ? sharing : 1);
  }
  operand.column_stride = stride(rank_ - 1);
}

}  // namespace dnnl_ops::attention
