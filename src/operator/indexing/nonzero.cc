#include <algorithm>
#include <cstring>

#include "dnnl_ops/ops/selection.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

void Shapes(Node& node) {
  node.OutputShapeIs(0, {node.Shape(0).ndim(), static_cast<dim_t>(node.Shape(0).Size())});
  node.OutputShapeIs(1, {1});
}

void Types(Node& node) {
  node.Type(0);
  node.OutputTypeIs(0, kInt64);
  node.OutputTypeIs(1, kInt64);
}

// Writes the positions of the bytes that are not 0, and returns how many they are. It may write one
// more, but never more than `length`.
int64_t FindMarks(const uint8_t* marks, int64_t length, int64_t* positions) {
  constexpr int64_t kWord = sizeof(uint64_t);
  int64_t count = 0;
  for (int64_t begin = 0; begin < length; begin += kWord) {
    uint64_t word = 1;
    if (begin + kWord <= length) std::memcpy(&word, marks + begin, kWord);
    if (word == 0) continue;
    for (int64_t i = begin, end = std::min(begin + kWord, length); i < end; ++i) {
      positions[count] = i;
      count += marks[i] != 0 ? 1 : 0;
    }
  }
  return count;
}

// Divides ascending positions by the size of an axis, and leaves the remainders in their place.
void SplitOff(int64_t size, int64_t count, int64_t* positions, int64_t* quotients) {
  // Where most neighbours share a quotient, a branch that skips the division is well predicted.
  const bool skips = count > 0 && positions[count - 1] / size < count / 8;
  for (int64_t j = 0, quotient = 0; j < count; ++j) {
    if (!skips || positions[j] - quotient * size >= size) quotient = positions[j] / size;
    positions[j] -= quotient * size;
    quotients[j] = quotient;
  }
}

void Forward(Call& call) {
  const TShape& shape = call.Shape(0);
  const int64_t size = call.Size(0);
  const auto* marks = static_cast<const uint8_t*>(call.ReadAs(0, Form::Plain(), kBool));
  int64_t count = 0;
  if (auto* indices = static_cast<int64_t*>(call.Write(0, Form::Plain()))) {
    const int last = shape.ndim() - 1;
    count = FindMarks(marks, size, indices + last * size);
    for (int axis = last; axis > 0; --axis)
      SplitOff(shape[axis], count, indices + axis * size, indices + (axis - 1) * size);
    for (int axis = 0; axis <= last; ++axis)
      std::memset(indices + axis * size + count, 0, (size - count) * sizeof(int64_t));
  } else {
    count = size - std::count(marks, marks + size, 0);
  }
  call.Broadcast(1, &count, 0);
}

}  // namespace

constexpr Op kNonZeroOp = {
    "nonzero",
    "",
    "The indices of the elements that are not 0, in plain order, for any type. indices has a row "
    "for each axis and a column for each element. The first count columns are in use, and the rest "
    "are 0. Both are int64.",
    traits::kPlain.WithGradient(Gradient::kZero),
    ParseNoAttributes,
    [](const NodeAttrs& /*attrs*/) {
      return Signature{{"data", 1}, {"indices count", 2}};
    },
    Shapes,
    Types,
    Forward};

OpList NonZeroOperators() { return {&kNonZeroOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLNonZeroForward, kNonZeroOp)

}  // namespace dnnl_ops
