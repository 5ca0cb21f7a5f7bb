// unique sorts the slices by their keys, which brings equal ones together.
#include <algorithm>
#include <numeric>

#include "dnnl_ops/ops/selection.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "primitive/indexing/indexed_rows.h"
#include "primitive/indexing/order.h"

namespace dnnl_ops {
namespace {

enum Output { kValues, kIndices, kInverse, kOccurrences, kCount };

std::any Parse(Fields& fields) {
  UniqueParam param;
  fields.Optional("axis", param.axis,
                  "The axis whose slices are compared. None compares the elements of the flattened "
                  "array.");
  fields.Optional("sorted", param.sorted,
                  "The results are in ascending order, not in that of their first occurrences.");
  fields.Fill(param);
  return param;
}

void Shapes(Node& node) {
  const AlongAxis along(node.Shape(0), node.param<UniqueParam>().axis);
  node.OutputShapeIs(kValues, along.shape);
  for (const int output : {kIndices, kInverse, kOccurrences})
    node.OutputShapeIs(output, {along.size()});
  node.OutputShapeIs(kCount, {1});
}

void Types(Node& node) {
  node.OutputTypeIs(kValues, node.Type(0));
  for (int output = kIndices; output <= kCount; ++output) node.OutputTypeIs(output, kInt64);
}

// Lists the slices in ascending order, and gives each the first slice that is equal to it.
void SortSlices(Call& call, const AxisShape& table, int64_t* order, int64_t* firsts) {
  const int dtype = IsFloat(call.Type(0)) ? kFloat64 : kInt64;
  const void* data = table.size() > 0 ? call.ReadAs(0, Form::Plain(), dtype) : nullptr;
  auto* keys = call.scratch().Take<uint64_t>(table.size());
  MakeOrderingKeys(dtype, data, table.size(), keys);
  const int64_t outer_size = table.inner > 0 ? table.outer : 0;
  const auto compare = [&](int64_t a, int64_t b) {
    for (int64_t outer = 0; outer < outer_size; ++outer) {
      const uint64_t* left = keys + (outer * table.axis + a) * table.inner;
      const uint64_t* right = keys + (outer * table.axis + b) * table.inner;
      const auto [x, y] = std::mismatch(left, left + table.inner, right);
      if (x != left + table.inner) return *x < *y ? -1 : 1;
    }
    return 0;
  };
  if (table.rows() == 1) {
    OrderRow(dtype, data, table.axis, table.axis, SortOrder::kAscending, order);
  } else {
    std::iota(order, order + table.axis, 0);
    std::sort(order, order + table.axis, [&](int64_t a, int64_t b) {
      const int sign = compare(a, b);
      return sign != 0 ? sign < 0 : a < b;
    });
  }
  for (int64_t j = 0; j < table.axis; ++j) {
    const bool repeats = j > 0 && compare(order[j - 1], order[j]) == 0;
    firsts[order[j]] = repeats ? firsts[order[j - 1]] : order[j];
  }
}

void Forward(Call& call) {
  const auto& param = call.param<UniqueParam>();
  const AlongAxis along(call.Shape(0), param.axis);
  const AxisShape table = Form::Plain().RowsAlong(along.shape, along.axis);
  const auto zeros = [&] {
    auto* list = call.scratch().Take<int64_t>(table.axis);
    std::fill_n(list, table.axis, 0);
    return list;
  };
  int64_t* order = zeros();
  int64_t* firsts = zeros();
  SortSlices(call, table, order, firsts);

  int64_t* indices = zeros();
  int64_t* inverse = zeros();
  int64_t* occurrences = zeros();
  int64_t count = 0;
  for (int64_t j = 0; j < table.axis; ++j) {
    // In either order, a slice's first occurrence comes before its others.
    const int64_t slice = param.sorted ? order[j] : j;
    const bool is_first = firsts[slice] == slice;
    inverse[slice] = is_first ? count : inverse[firsts[slice]];
    if (is_first) indices[count++] = slice;
    ++occurrences[inverse[slice]];
  }
  if (call.Wants(kValues)) {
    const void* data = call.Read(0, Form::Plain());
    RunGatherRows(call.dtype(), {table, indices, table.axis}, data,
                  call.Write(kValues, Form::Plain()));
  }
  call.Broadcast(kIndices, indices, 0);
  call.Broadcast(kInverse, inverse, 0);
  call.Broadcast(kOccurrences, occurrences, 0);
  call.Broadcast(kCount, &count, 0);
}

}  // namespace

constexpr Op kUniqueOp = {
    "unique",
    "",
    "The distinct elements or slices, for any type, with the index of each one's first occurrence "
    "and the number of its occurrences. The first count are in use. After them those two are 0, "
    "and "
    "output repeats the data's first slice. inverse has the place in output of each of the data's "
    "slices. All NaNs are equal. Every result but output is int64.",
    traits::kPlain,
    Parse,
    [](const NodeAttrs& /*attrs*/) {
      return Signature{{"data", 1}, {"output indices inverse occurrences count", 5}};
    },
    Shapes,
    Types,
    Forward,
    Forward};

OpList UniqueOperators() { return {&kUniqueOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLUniqueForward, kUniqueOp)

}  // namespace dnnl_ops
