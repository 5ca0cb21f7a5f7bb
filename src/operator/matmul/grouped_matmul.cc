// The products of a mixture of experts. The rows that chose a group are gathered, so that each
// group's weights are read once, by one GEMM.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "dnnl_ops/ops/indexing.h"
#include "dnnl_ops/ops/linalg.h"
#include "operator/indexing/indices.h"
#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/matmul/matmul.h"

namespace dnnl_ops {
namespace {

enum Input { kData, kWeight, kIndices, kBias };

std::any Parse(Fields& fields) {
  GroupedMatMulParam param;
  fields.Optional("transpose_b", param.transpose_b, "The weight is (groups, n, k).");
  fields.Optional("no_bias", param.no_bias, "There is no bias (groups, n).");
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  return {{"data weight:w indices bias:p", ParamOf<GroupedMatMulParam>(attrs).no_bias ? 3 : 4},
          {"output", 1}};
}

void Shapes(Node& node) {
  const bool transposed = node.param<GroupedMatMulParam>().transpose_b;
  const TShape& data = node.Shape(kData);
  Require(data.ndim() == 2, "data ", data, " must be a matrix");
  const TShape& weight = node.Shape(kWeight);
  Require(weight.ndim() == 3 && weight[transposed ? 2 : 1] == data[1], "weight ", weight,
          " must be ", transposed ? "(groups, n, k)" : "(groups, k, n)", " for data ", data);
  const TShape& indices = node.Shape(kIndices);
  Require(indices.ndim() == 2 && indices[0] == data[0], "indices ", indices,
          " must be a matrix with a row for each of data ", data);
  const dim_t columns = weight[transposed ? 1 : 2];
  if (node.input_count() > kBias) node.InputShapeIs(kBias, {weight[0], columns});
  node.OutputShapeIs(0, {data[0], indices[1], columns});
}

void Types(Node& node) {
  const int dtype = node.FloatType(kData);
  node.InputTypeIs(kWeight, dtype);
  IndexType(node, kIndices);
  if (node.input_count() > kBias) node.ParameterType(kBias, dtype, dtype);
  node.OutputTypeIs(0, dtype);
}

const int64_t* ReadGroups(Call& call) {
  int64_t* groups = ReadIndices(call, kIndices);
  ResolveIndices(call, index_enum::kRaise, call.Shape(kWeight)[0], groups, call.Size(kIndices));
  return groups;
}

// In the type that sums are taken in, or null if there is none.
const void* ReadBias(Call& call) {
  if (call.input_count() <= kBias) return nullptr;
  return call.ReadAs(kBias, Form::Plain(), ComputeType(call.dtype()));
}

void Forward(Call& call) {
  const int dtype = call.dtype(), sum_dtype = ComputeType(dtype);
  const int64_t count = call.Size(kIndices), choices = call.Shape(kIndices)[1];
  const int64_t k = call.Shape(kData)[1], n = (*call.FindOutputShape(0))[2];
  const int64_t row_bytes = k * ElementBytes(dtype), sum_bytes = n * ElementBytes(sum_dtype);
  const int64_t* groups = ReadGroups(call);
  auto* order = call.scratch().Take<int64_t>(count);
  std::iota(order, order + count, 0);
  std::sort(order, order + count, [groups](int64_t a, int64_t b) {
    return groups[a] != groups[b] ? groups[a] < groups[b] : a < b;
  });

  const void* data = call.Read(kData, Form::Plain());
  const void* weight = call.Read(kWeight, Form::Plain());
  const void* bias = ReadBias(call);
  void* output = call.WriteAs(0, Form::Plain(), sum_dtype);
  const MatrixStrides b = call.param<GroupedMatMulParam>().transpose_b ? MatrixStrides{0, 1, k}
                                                                       : MatrixStrides{0, n, 1};
  for (int64_t first = 0, m = 0; first < count; first += m) {
    const int64_t* chosen = order + first;
    const int64_t group = groups[*chosen];
    for (m = 1; first + m < count && groups[chosen[m]] == group;) ++m;
    Scratch scratch;
    void* rows = scratch.TakeBytes(m * row_bytes);
    void* sums = scratch.TakeBytes(m * sum_bytes);
    for (int64_t i = 0; i < m; ++i) {
      std::memcpy(Advance(rows, i * row_bytes), Advance(data, chosen[i] / choices * row_bytes),
                  row_bytes);
    }
    RunMatmul({1, m, n, k, {0, k, 1}, b, {0, n, 1}, dtype, 0}, rows,
              {Advance(weight, group * n * row_bytes)}, Advance(bias, group * sum_bytes), sums);
    for (int64_t i = 0; i < m; ++i) {
      std::memcpy(Advance(output, chosen[i] * sum_bytes), Advance(sums, i * sum_bytes), sum_bytes);
    }
  }
}

// With k = 0 only the bias is left.
void ForwardOnEmpty(Call& call) {
  const int64_t* groups = ReadGroups(call);
  const void* bias = ReadBias(call);
  if (bias == nullptr) return call.Broadcast(0, nullptr, 0);
  const int sum_dtype = ComputeType(call.dtype());
  const int64_t bytes = call.Shape(kBias)[1] * ElementBytes(sum_dtype);
  void* output = call.WriteAs(0, Form::Plain(), sum_dtype);
  for (int64_t at = 0; at < call.Size(kIndices); ++at) {
    std::memcpy(Advance(output, at * bytes), Advance(bias, groups[at] * bytes), bytes);
  }
}

}  // namespace

constexpr Op kGroupedMatMulOp = {
    "grouped_matmul",
    "",
    "output[i, j] = data[i] * weight[g] + bias[g], with g = indices[i, j], as in a mixture of "
    "experts. The data is (m, k) and the weight (groups, k, n). An index out of range is refused.",
    traits::kPlain,
    Parse,
    SignatureOf,
    Shapes,
    Types,
    Forward,
    ForwardOnEmpty};

OpList GroupedMatMulOperators() { return {&kGroupedMatMulOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLGroupedMatMulForward, kGroupedMatMulOp)

}  // namespace dnnl_ops
