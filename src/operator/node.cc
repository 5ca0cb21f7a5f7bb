#include "operator/node.h"

#include "base/error.h"

namespace dnnl_ops {
namespace {

[[noreturn]] void FailCount(const Ports& ports, const char* what, size_t given) {
  if (ports.count == Ports::kAnyCount) Fail("takes at least 1 ", what, ", but got none");
  constexpr int kMostNamed = 8;
  std::string names;
  for (int i = 0; i < std::min(ports.count, kMostNamed); ++i) {
    names += (i > 0 ? ", " : "") + ports.Name(i);
  }
  Fail("takes ", ports.short_count == ports.count ? "" : StrCat(ports.short_count, " or "),
       ports.count, " ", what, ports.count == 1 ? "" : "s", " (", names,
       ports.count > kMostNamed ? ", ..." : "", "), but got ", given);
}

int CheckedCount(const Ports& ports, const char* what, size_t given) {
  const auto count = static_cast<int64_t>(given);
  const bool valid = ports.count == Ports::kAnyCount
                         ? count > 0
                         : count == ports.count || count == ports.short_count;
  if (!valid) FailCount(ports, what, given);
  return static_cast<int>(count);
}

}  // namespace

Node::Node(const Op& op, const NodeAttrs& attrs, size_t input_count, const Inferred* inferred)
    : attrs_(attrs),
      signature_(op.signature(attrs)),
      input_count_(CheckedCount(signature_.inputs, "input", input_count)),
      inferred_(inferred) {}

Node::Node(const Op& op, const NodeAttrs& attrs, List<NDArray> inputs, List<OpReqType> req,
           List<NDArray> outputs)
    : Node(op, attrs, inputs.size, nullptr) {
  inputs_ = inputs.data;
  req_ = req.data;
  outputs_ = outputs.data;
  CheckedCount(signature_.outputs, "output", outputs.size);
  if (req.size != outputs.size) {
    Fail("req has ", req.size, " entries, but needs one for each of the ", outputs.size,
         " outputs");
  }
  for (int i = 0; i < input_count(); ++i) {
    if (inputs_[i].is_none()) Fail("input ", InputName(i), " holds no array (is_none() is true)");
  }
  for (int i = 0; i < output_count(); ++i) {
    const auto request = static_cast<unsigned>(req_[i]);
    if (request > kAddTo) Fail("req ", request, " of ", OutputName(i), " is not an OpReqType");
    if (request != kNullOp && outputs_[i].is_none()) {
      Fail("output ", OutputName(i),
           " holds no array (is_none() is true), so its req must be kNullOp");
    }
  }
}

int Node::FloatType(int input) const {
  const int dtype = Type(input);
  if (IsFloat(dtype) && !IsFloat8(dtype)) return dtype;
  Fail(InputName(input), " has type ", TypeName(dtype),
       ", but must be float32, float64, float16 or bfloat16");
}

int Node::ParameterType(int input, int dtype, int usual) {
  const int given = FindType(input);
  if (given != ComputeType(dtype)) InputTypeIs(input, given == kUnknownType ? usual : dtype);
  return Type(input);
}

void Node::FailUnknown(const char* what, int input) const {
  Fail("the ", what, " of ", InputName(input), " is unknown, and does not follow from the others");
}

std::string Node::OtherShapes(int except_input) const {
  constexpr int kMostShown = 4;
  std::string text;
  for (int i = 0; i < std::min(input_count(), kMostShown); ++i) {
    if (i == except_input || FindShape(i) == nullptr) continue;
    text += StrCat(text.empty() ? ", given " : ", ", InputName(i), " ", Shape(i));
  }
  return text;
}

void Node::SettleInputShape(int input, Sizes sizes) {
  if (FindShape(input) == nullptr) (*inferred_->input_shapes)[input] = sizes.ToShape();
  if (sizes.Equals(Shape(input))) return;
  Fail(InputName(input), " has shape ", Shape(input), ", but must have shape ", sizes.ToShape(),
       OtherShapes(input));
}

void Node::SettleOutputShape(int output, Sizes sizes) {
  if (!inferred_) {
    Fail(OutputName(output), " has shape ", OutputArray(output).shape(), ", but must have shape ",
         sizes.ToShape(), OtherShapes(-1));
  }
  (*inferred_->output_shapes)[output] = sizes.ToShape();
}

void Node::SettleInputType(int input, int dtype) {
  if (FindType(input) != kUnknownType) {
    Fail(InputName(input), " has type ", TypeName(Type(input)), ", but must have type ",
         TypeName(dtype), " to match the other inputs");
  }
  (*inferred_->input_types)[input] = dtype;
}

void Node::SettleOutputType(int output, int dtype) {
  if (!inferred_) {
    Fail(OutputName(output), " has type ", TypeName(OutputArray(output).dtype()),
         ", but must have type ", TypeName(dtype));
  }
  (*inferred_->output_types)[output] = dtype;
}

void SameShapes(Node& node) {
  int known = 0;
  while (known + 1 < node.input_count() && node.FindShape(known) == nullptr) ++known;
  const TShape& shape = node.Shape(known);
  for (int i = 0; i < node.input_count(); ++i) {
    if (i != known) node.InputShapeIs(i, shape);
  }
  for (int i = 0; i < node.output_count(); ++i) node.OutputShapeIs(i, shape);
}

void SameTypes(Node& node) {
  int known = 0;
  while (known + 1 < node.input_count() && node.FindType(known) == kUnknownType) ++known;
  const int dtype = node.Type(known);
  for (int i = 0; i < node.input_count(); ++i) node.InputTypeIs(i, dtype);
  for (int i = 0; i < node.output_count(); ++i) node.OutputTypeIs(i, dtype);
}

void SameFloatTypes(Node& node) {
  SameTypes(node);
  node.FloatType(0);
}

}  // namespace dnnl_ops
