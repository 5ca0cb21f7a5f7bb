#include "dnnl_ops/ops/matmul.h"

#include <algorithm>
#include <utility>

#include "kernels/elementwise/kernels.h"
#include "operator/matmul/product.h"
#include "primitive/matmul/matmul_loops.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  DotParam param;
  fields.Optional("transpose_a", param.transpose_a,
                  "Swaps the last two axes of lhs, if it has two.");
  fields.Optional("transpose_b", param.transpose_b,
                  "Swaps the last two axes of rhs, if it has two.");
  fields.Fill(param);
  return param;
}

// Which of a matrix's two axes an array has, and in which order.
enum class Axes { kRowsColumns, kColumnsRows, kRows, kColumns, kNone };

// An array as a stack of matrices. Axes that it lacks have size 1.
class Stack {
 public:
  Stack(const TShape& shape, Axes axes) : shape_(shape), depth_(shape.ndim()) {
    if (axes == Axes::kRowsColumns || axes == Axes::kColumns) column_axis_ = --depth_;
    if (axes != Axes::kColumns && axes != Axes::kNone) row_axis_ = --depth_;
    if (axes == Axes::kColumnsRows) column_axis_ = --depth_;
  }

  bool has_rows() const { return row_axis_ >= 0; }
  bool has_columns() const { return column_axis_ >= 0; }
  dim_t rows() const { return SizeOf(row_axis_); }
  dim_t columns() const { return SizeOf(column_axis_); }
  // The axes that count the matrices. `level` 0 is the innermost.
  int depth() const { return depth_; }
  dim_t Count(int level) const { return SizeOf(depth_ - 1 - level); }

  Stack Transposed() const {
    Stack stack = *this;
    std::swap(stack.row_axis_, stack.column_axis_);
    return stack;
  }

  dim_t Step(const Layout& layout, int level) const {
    return StrideOf(layout, depth_ - 1 - level, 0);
  }
  MatrixStrides Strides(const Layout& layout) const {
    return {0, StrideOf(layout, row_axis_, 1), StrideOf(layout, column_axis_, 1)};
  }

 private:
  dim_t SizeOf(int axis) const { return axis < 0 ? 1 : shape_[axis]; }
  dim_t StrideOf(const Layout& layout, int axis, dim_t if_single) const {
    return SizeOf(axis) == 1 ? if_single : layout.strides()[axis];
  }

  const TShape& shape_;
  int depth_;
  int row_axis_ = -1;
  int column_axis_ = -1;
};

struct Factor {
  int input;
  Stack stack;

  Factor Transposed() const { return {input, stack.Transposed()}; }
};

// rhs follows lhs among the inputs.
struct Factors {
  Factors(const Node& node, int lhs)
      : a(Describe(node, lhs, node.param<DotParam>().transpose_a, Axes::kColumns)),
        b(Describe(node, lhs + 1, node.param<DotParam>().transpose_b, Axes::kRows)) {}

  static Factor Describe(const Node& node, int input, bool transpose, Axes if_vector) {
    const TShape& shape = node.Shape(input);
    Require(shape.ndim() >= 1, "lhs and rhs must have at least one axis, but one is a scalar");
    const Axes if_matrix = transpose ? Axes::kColumnsRows : Axes::kRowsColumns;
    return {input, {shape, shape.ndim() == 1 ? if_vector : if_matrix}};
  }

  Axes ProductAxes() const {
    if (a.stack.has_rows()) return b.stack.has_columns() ? Axes::kRowsColumns : Axes::kRows;
    return b.stack.has_columns() ? Axes::kColumns : Axes::kNone;
  }

  Factor a;
  Factor b;
};

TShape ProductShape(const Node& node, int lhs) {
  const Factors factors(node, lhs);
  const Stack& a = factors.a.stack;
  const Stack& b = factors.b.stack;
  Require(a.columns() == b.rows(), "lhs ", node.Shape(lhs), " and rhs ", node.Shape(lhs + 1),
          " are summed over axes of sizes ", a.columns(), " and ", b.rows(),
          ", which must be equal");
  TShape shape;
  for (int level = std::max(a.depth(), b.depth()) - 1; level >= 0; --level) {
    Require(a.Count(level) == b.Count(level) || a.Count(level) == 1 || b.Count(level) == 1,
            "the leading axes of lhs ", node.Shape(lhs), " and rhs ", node.Shape(lhs + 1),
            " cannot be broadcast together");
    shape.push_back(a.Count(level) == 1 ? b.Count(level) : a.Count(level));
  }
  if (a.has_rows()) shape.push_back(a.rows());
  if (b.has_columns()) shape.push_back(b.columns());
  return shape;
}

// A factor is used where it lies if its rows or its columns are contiguous.
Form FormToRead(const Call& call, const Factor& factor) {
  const Layout* own = call.LayoutOf(factor.input);
  if (!own || own->block() > 1) return Form::Plain();
  const MatrixStrides strides = factor.stack.Strides(*own);
  return Min(strides.row, strides.column) == 1 ? Form::Like(*own) : Form::Plain();
}

// The layouts of both factors and of the result.
struct Layouts {
  const Layout &a, &b, &c;
};

// The sizes and strides of one product. Adds the loops round it to `loops`.
MatmulDesc DescribeProduct(const Stack& result, const Stack& a, const Stack& b, Layouts layouts,
                           MatmulLoops& loops) {
  for (int level = 0; level < std::max(a.depth(), b.depth()); ++level) {
    loops.Add({Max(a.Count(level), b.Count(level)), a.Step(layouts.a, level),
               b.Step(layouts.b, level), result.Step(layouts.c, level)});
  }
  MatmulDesc desc{};
  desc.m = result.rows();
  desc.n = result.columns();
  desc.k = a.columns();
  desc.a = a.Strides(layouts.a);
  desc.b = b.Strides(layouts.b);
  desc.c = {0, desc.n, 1};
  return desc;
}

void WriteIntegers(Call& call, const Stack& result, const Factor& a, const Factor& b) {
  const auto read = [&](const Factor& factor) {
    return static_cast<const int64_t*>(call.ReadAs(factor.input, Form::Plain(), kInt64));
  };
  const int64_t* a_elements = read(a);
  const int64_t* b_elements = read(b);
  MatmulLoops loops;
  const MatmulDesc desc =
      DescribeProduct(result, a.stack, b.stack,
                      {Layout::Plain(call.Shape(a.input)), Layout::Plain(call.Shape(b.input)),
                       Layout::Plain(*call.FindOutputShape(0))},
                      loops);
  const auto count = static_cast<int64_t>(call.FindOutputShape(0)->Size());
  auto* sums = call.scratch().Take<int64_t>(count);
  RunIntegerMatmulLoops(desc, loops, a_elements, b_elements, sums);
  ConvertIntegers(kInt64, sums, call.dtype(), call.Write(0, Form::Plain()), count);
}

// result = a * b, summed over the axes along which `result` is broadcast.
void WriteStack(Call& call, int output, const Stack& result, const Factor& a, const Factor& b,
                bool b_is_weights = false) {
  const Layout c_layout = Layout::Plain(*call.FindOutputShape(output));
  if (result.Strides(c_layout).column != 1) {
    return WriteStack(call, output, result.Transposed(), b.Transposed(), a.Transposed());
  }
  const Source a_source = call.ReadWithLayout(a.input, FormToRead(call, a));
  const Form b_form = FormToRead(call, b);
  const Layout b_layout = b_form.For(call.Shape(b.input));
  const Weights b_elements =
      b_is_weights ? call.ReadWeights(b.input, b_form) : Weights{call.Read(b.input, b_form)};

  MatmulLoops loops;
  MatmulDesc desc =
      DescribeProduct(result, a.stack, b.stack, {*a_source.layout, b_layout, c_layout}, loops);
  const bool sums =
      std::any_of(loops.begin(), loops.end(), [](const MatmulLoop& loop) { return loop.c == 0; });
  desc.math = call.math_mode();
  desc.dtype = call.dtype();
  // A sum of several products is rounded only at its end.
  desc.c_dtype = sums ? ComputeType(desc.dtype) : desc.dtype;
  const Sink sink = desc.c_dtype == desc.dtype
                        ? call.WriteOrAdd(output, Form::Plain())
                        : Sink{call.WriteAs(output, Form::Plain(), desc.c_dtype), nullptr, false};
  desc.accumulate = sink.accumulate ? 1 : 0;
  RunMatmulLoops(desc, loops, a_source.data, b_elements, sink.data);
}

void Forward(Call& call) {
  const Factors factors(call, 0);
  const Stack result{*call.FindOutputShape(0), factors.ProductAxes()};
  if (!IsFloat(call.dtype())) return WriteIntegers(call, result, factors.a, factors.b);
  WriteStack(call, 0, result, factors.a, factors.b, factors.b.stack.depth() == 0);
}

void ForwardTypes(Node& node) {
  const int dtype = node.FindType(0);
  const bool is_integer = dtype != kUnknownType && dtype != kBool && !IsFloat(dtype);
  is_integer ? SameTypes(node) : SameFloatTypes(node);
}

void Backward(Call& call) {
  const Factors factors(call, 1);
  const Factor out_grad{0, {call.Shape(0), factors.ProductAxes()}};
  if (call.Wants(0)) WriteStack(call, 0, factors.a.stack, out_grad, factors.b.Transposed());
  if (call.Wants(1)) WriteStack(call, 1, factors.b.stack, factors.a.Transposed(), out_grad);
}

}  // namespace

constexpr Op kMatMulOp = ProductOp<ProductShape>(
    "matmul", "_npi_matmul",
    "Matrix products over the last two axes, with the leading axes broadcast as in NumPy. A 1-D "
    "lhs is a row and a 1-D rhs a column, whose added axis the output lacks. Broadcast operands "
    "are not copied, and in inference a 2-D rhs is kept packed like a weight. It also takes "
    "integers of one type, without a vector kernel.",
    Parse, Forward, ForwardTypes);
constexpr Op kMatMulBackwardOp = ProductBackwardOp<ProductShape>(
    "_backward_matmul", "_backward_np_matmul",
    "The gradients of matmul, each summed over the axes along which its operand is broadcast.",
    Parse, Backward);

OpList MatMulOperators() { return {&kMatMulOp, &kMatMulBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLMatMulForward, kMatMulOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLMatMulBackward, kMatMulBackwardOp)

}  // namespace dnnl_ops
