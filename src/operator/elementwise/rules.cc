#include "operator/elementwise/rules.h"

#include "base/error.h"

namespace dnnl_ops {
namespace {

int Promote(int a, int b) {
  if (a == b) return a;
  if (TypeClass(a) != TypeClass(b)) return TypeClass(a) > TypeClass(b) ? a : b;
  if (TypeSize(a) != TypeSize(b)) return TypeSize(a) > TypeSize(b) ? a : b;
  return IsFloat(a) ? kFloat32 : kInt32;
}

}  // namespace

TShape BroadcastShape(const Node& node, int first) {
  int longest = first;
  for (int i = first; i < node.input_count(); ++i) {
    if (node.Shape(i).ndim() > node.Shape(longest).ndim()) longest = i;
  }
  TShape result = node.Shape(longest);
  for (int i = first; i < node.input_count(); ++i) {
    const TShape& shape = node.Shape(i);
    for (int axis = 0; axis < shape.ndim(); ++axis) {
      dim_t& size = result[axis + result.ndim() - shape.ndim()];
      if (size == 1) size = shape[axis];
      if (shape[axis] == size || shape[axis] == 1) continue;
      std::string shapes;
      for (int j = first; j < node.input_count(); ++j) {
        shapes += StrCat(j > first ? " and " : "", node.InputName(j), " ", node.Shape(j));
      }
      Fail("the shapes of ", shapes, " do not broadcast: sizes ", size, " and ", shape[axis],
           " meet at axis ", axis - shape.ndim(), ", and must be equal or 1");
    }
  }
  return result;
}

void RequireBroadcastsTo(const char* name, const TShape& shape, const TShape& target) {
  bool fits = shape.ndim() <= target.ndim();
  for (int axis = 0; fits && axis < shape.ndim(); ++axis) {
    fits = shape[axis] == 1 || shape[axis] == target[axis + target.ndim() - shape.ndim()];
  }
  Require(fits, name, " has shape ", shape, ", which does not broadcast to ", target,
          ": counted from the last, each size must be the same or 1");
}

int TypeClass(int dtype) { return IsFloat(dtype) ? 2 : dtype == kBool ? 0 : 1; }

int PromoteInputs(Node& node, int first) {
  const int second = first + 1;
  if (node.FindType(first) == kUnknownType) node.InputTypeIs(first, node.Type(second));
  if (node.FindType(second) == kUnknownType) node.InputTypeIs(second, node.Type(first));
  const int a = node.Type(first), b = node.Type(second);
  if (a == b) return a;
  const auto is_scalar = [&](int input) {
    return node.FindShape(input) != nullptr && node.Shape(input).ndim() == 0;
  };
  if (TypeClass(a) == TypeClass(b) && is_scalar(first) != is_scalar(second)) {
    return is_scalar(first) ? b : a;
  }
  return Promote(a, b);
}

void ResultTypeIs(Node& node, int first, int dtype) {
  const int given = node.FindOutputType(0).value_or(dtype);
  for (int i = first; given != dtype && i < node.input_count(); ++i) {
    if (given == node.Type(i) && TypeClass(given) >= TypeClass(dtype)) return;
  }
  node.OutputTypeIs(0, dtype);
}

void GradientShapes(Node& node, int first) {
  for (int i = 0; i < node.output_count(); ++i) {
    const TShape* shape =
        first + i < node.input_count() ? &node.Shape(first + i) : node.FindOutputShape(i);
    if (shape == nullptr) shape = &node.Shape(0);
    node.OutputShapeIs(i, *shape);
    if (node.infers() || node.Requests(i)) {
      RequireBroadcastsTo("a gradient", *shape, node.Shape(0));
    }
  }
}

void GradientTypes(Node& node, int first) {
  const int dtype = node.Type(0);
  if (!IsFloat(dtype)) node.FloatType(0);
  for (int i = 0; i < node.output_count(); ++i) {
    if (first + i >= node.input_count()) {
      node.OutputTypeIs(i, node.FindOutputType(i).value_or(dtype));
      continue;
    }
    if (node.FindType(first + i) == kUnknownType) node.InputTypeIs(first + i, dtype);
    node.OutputTypeIs(i, node.Type(first + i));
  }
}

}  // namespace dnnl_ops
