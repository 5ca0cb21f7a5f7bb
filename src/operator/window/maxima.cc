#include "operator/window/maxima.h"

#include "base/error.h"
#include "dnnl_ops/ops/pooling.h"
#include "primitive/elements.h"
#include "primitive/window/indices.h"

namespace dnnl_ops {
namespace {

using namespace pool_enum;

Numbering NumberingOf(int indices) {
  return indices == kWindow ? Numbering::kWindow : Numbering::kPlane;
}

Numbering SmallestNumbering(const WindowProblem& problem) {
  int64_t taps = 1;
  for (const AxisMap& map : problem.axes) {
    taps *= Min(map.kernel, kMostNumberedTaps + 1);
    if (map.kind != AxisMap::Kind::kSliding || taps > kMostNumberedTaps) return Numbering::kPlane;
  }
  return Numbering::kWindow;
}

void* TakeOutputs(Call& call, const WindowProblem& problem, int dtype) {
  return call.scratch().TakeBytes(problem.OutputSize() * ElementBytes(dtype));
}

}  // namespace

void DeclareIndices(Fields& fields, int& indices) {
  fields.Optional(
      "indices", indices,
      "Gives max pooling a second output, which says where each maximum is. plane: an int64 offset "
      "in its channel's unpadded plane. array: that plus (n * channels + c) * the plane's size. "
      "array_column_major: the same with the first spatial axis running fastest. All three give -1 "
      "for an empty window. window: the uint8 number of the tap in its padded window, or 255; it "
      "is the fastest for training, and takes a kernel of up to 255 taps.",
      {{"none", kNoIndices},
       {"plane", kPlane},
       {"array", kArray},
       {"array_column_major", kArrayColumnMajor},
       {"window", kWindow}});
}

void CheckIndices(int indices, int pool_type) {
  Require(indices >= kNoIndices && indices <= kWindow, "indices ", indices, " is not a choice");
  Require(indices == kNoIndices || pool_type == kMaxPooling, "only pool_type=max has indices");
}

Signature PoolingSignature(int indices) {
  return {{"data", 1}, {"output indices", indices == kNoIndices ? 1 : 2}};
}

void PoolingShapes(Node& node, const Spatial& spatial) {
  const TShape output = spatial.OutputShape();
  for (int i = 0; i < node.output_count(); ++i) node.OutputShapeIs(i, output);
}

void PoolingTypes(Node& node, int indices) {
  node.OutputTypeIs(0, FloatOrByteType(node));
  if (indices != kNoIndices) node.OutputTypeIs(1, IndexType(NumberingOf(indices)));
}

void PoolingBackwardShapes(Node& node, const Spatial& spatial) {
  const TShape output = spatial.OutputShape();
  for (int i = 0; i < node.input_count(); ++i) {
    if (i != 1) node.InputShapeIs(i, output);
  }
  node.OutputShapeIs(0, spatial.data());
}

void PoolingBackwardTypes(Node& node, int indices) {
  const int dtype = node.FloatType(node.input_count() > 1 && node.FindType(0) == kUnknownType);
  for (int i = 0; i < node.input_count(); ++i) {
    const bool holds_indices = indices != kNoIndices && i + 1 == node.input_count();
    node.InputTypeIs(i, holds_indices ? IndexType(NumberingOf(indices)) : dtype);
  }
  node.OutputTypeIs(0, dtype);
}

void MaxForward(Call& call, const WindowProblem& problem, Form form, int indices) {
  const void* x = call.Read(0, form);
  void* y = call.Wants(0) ? call.Write(0, form) : nullptr;
  void* places = call.Write(1, form);
  if (!y && !places) return;
  RunMaxPooling(problem, x, y, NumberingOf(indices), places);
  if (places && (indices == kArray || indices == kArrayColumnMajor)) {
    NumberThroughArray(problem, indices == kArrayColumnMajor, static_cast<int64_t*>(places));
  }
}

void MaxBackward(Call& call, const WindowProblem& problem, Form form, int indices) {
  const bool saved = indices == kPlane || indices == kWindow;
  const Numbering numbering = saved ? NumberingOf(indices) : SmallestNumbering(problem);
  const void* places = saved ? call.Read(call.input_count() - 1, form) : nullptr;
  if (indices == kPlane) {
    if (const auto stray = FindStrayIndex(problem, static_cast<const int64_t*>(places))) {
      call.Refuse(StrCat("indices holds ", *stray, ", but a plane of data ", call.Shape(1), " has ",
                         problem.InputPixels(), " elements"));
    }
  } else if (!saved) {
    void* found = TakeOutputs(call, problem, IndexType(numbering));
    const void* x = call.Read(1, form);
    RunMaxPooling(problem, x, nullptr, numbering, found);
    places = found;
  }
  RunMaxPoolingBackward(problem, call.Read(0, form), numbering, places, call.Write(0, form));
}

}  // namespace dnnl_ops
