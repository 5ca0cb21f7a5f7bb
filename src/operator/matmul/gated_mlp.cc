#include <cstring>

#include "dnnl_ops/ops/attention.h"
#include "operator/matmul/joined_weights.h"
#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/elementwise/binary.h"
#include "primitive/elementwise/eltwise.h"

namespace dnnl_ops {
namespace {

// The biases follow in the order of the weights.
enum Input { kData, kGate, kUp, kDown };
constexpr int kLayers = 3;

// By gated_mlp_enum::ActType.
constexpr EltwiseKind kActivations[] = {EltwiseKind::kSilu, EltwiseKind::kGelu,
                                        EltwiseKind::kTanhGelu, EltwiseKind::kRelu};

std::any Parse(Fields& fields) {
  GatedMLPParam param;
  fields.Optional("act_type", param.act_type,
                  "The gate's activation. gelu and gelu_tanh are those of LeakyReLU.",
                  {{"silu", gated_mlp_enum::kSiLU},
                   {"gelu", gated_mlp_enum::kGELU},
                   {"gelu_tanh", gated_mlp_enum::kGELUTanh},
                   {"relu", gated_mlp_enum::kReLU}});
  fields.Optional("no_bias", param.no_bias, "Leaves out the three biases.");
  fields.Fill(param);
  return param;
}

Signature Arrays(const NodeAttrs& attrs) {
  const auto& param = ParamOf<GatedMLPParam>(attrs);
  Require(param.act_type >= gated_mlp_enum::kSiLU && param.act_type <= gated_mlp_enum::kReLU,
          "act_type must be silu, gelu, gelu_tanh or relu, not ", param.act_type);
  return {{"data gate_weight:w up_weight:w down_weight:w gate_bias:p up_bias:p down_bias:p",
           1 + (param.no_bias ? 1 : 2) * kLayers},
          {"output", 1}};
}

bool HasBiases(const Node& node) { return !node.param<GatedMLPParam>().no_bias; }

void Shapes(Node& node) {
  TShape shape = node.Shape(kData);
  const TShape& gate = node.Shape(kGate);
  const TShape& down = node.Shape(kDown);
  Require(shape.ndim() >= 1, "data must have at least one axis, but has shape ", shape);
  Require(gate.ndim() == 2 && down.ndim() == 2, "gate_weight ", gate, " and down_weight ", down,
          " must have rank 2");
  dim_t& features = shape[shape.ndim() - 1];
  node.InputShapeIs(kGate, {gate[0], features});
  node.InputShapeIs(kUp, gate);
  node.InputShapeIs(kDown, {down[0], gate[0]});
  for (int weight = kGate; weight <= kDown && HasBiases(node); ++weight) {
    node.InputShapeIs(weight + kLayers, {node.Shape(weight)[0]});
  }
  features = down[0];
  node.OutputShapeIs(0, shape);
}

void Types(Node& node) {
  const int dtype = node.FloatType(kData);
  for (int weight = kGate; weight <= kDown; ++weight) {
    node.InputTypeIs(weight, dtype);
    if (HasBiases(node)) node.ParameterType(weight + kLayers, dtype, dtype);
  }
  node.OutputTypeIs(0, dtype);
}

// A block of rows, or room for one.
template <typename Pointer>
struct Block {
  Pointer data;
  int dtype;
  MatrixStrides strides;

  Block From(int64_t row) const {
    return {Advance(data, row * strides.row * ElementBytes(dtype)), dtype, strides};
  }
};

// One layer, or several on the same data with their outputs side by side.
class Layers {
 public:
  Layers(Call& call, int first_weight, int count)
      : dtype_(call.dtype()), math_(call.math_mode()), weights_(call, first_weight, count) {
    if (!HasBiases(call)) return;
    const int bias_type = ComputeType(dtype_);
    const auto read = [&](int weight) {
      return call.ReadAs(weight + kLayers, Form::Plain(), bias_type);
    };
    if (count == 1) {
      bias_ = read(first_weight);
      return;
    }
    void* next = call.scratch().TakeBytes(width() * ElementBytes(bias_type));
    bias_ = next;
    for (int weight = first_weight; weight < first_weight + count && width() > 0; ++weight) {
      const int64_t bytes = call.Size(weight + kLayers) * ElementBytes(bias_type);
      next = Advance(std::memcpy(next, read(weight), bytes), bytes);
    }
  }

  int64_t width() const { return weights_.outputs(); }

  // `to` is dense.
  void Run(int64_t rows, const Block<const void*>& from, const Block<void*>& to) const {
    if (weights_.features() == 0) return WriteBias(rows, to);
    MatmulDesc desc{1, rows, 0, 0, from.strides, {}, to.strides, dtype_, 0};
    desc.c_dtype = to.dtype;
    desc.math = math_;
    desc.float32_a = from.dtype != dtype_ ? 1 : 0;
    weights_.Multiply(desc, from.data, bias_, to.data);
  }

 private:
  void WriteBias(int64_t rows, const Block<void*>& to) const {
    const Layout row = Layout::Plain({width()});
    const Layout block = Layout::Plain({rows, width()});
    const Constant zero(0, kFloat32);
    RunCopy(bias_ ? MapInput{bias_, ComputeType(dtype_), &row} : zero.input(),
            {to.data, to.dtype, &block});
  }

  int dtype_;
  MathMode math_;
  JoinedWeights weights_;
  const void* bias_ = nullptr;
};

// Enough rows to pay for reading the weights again, and more while they are small.
int64_t BlockRows(int64_t rows, int64_t hidden_size) {
  constexpr int64_t kHiddenElements = int64_t{1} << 20;
  return EvenChunk(rows, Clamp(kHiddenElements / Max(1, hidden_size), 256, 1024));
}

void Forward(Call& call) {
  const Matrices data = ReadMatrices(call, kData, 0, call.Shape(kData).ndim() - 1);
  const Layers gate_and_up(call, kGate, 2);
  const Layers down(call, kDown, 1);
  const int64_t width = gate_and_up.width() / 2;
  const int dtype = ComputeType(call.dtype());
  const int output_dtype = call.Adds(0) ? dtype : call.dtype();
  const Block<const void*> x{data.elements.data, call.dtype(), data.strides};
  const Block<void*> y{
      call.WriteAs(0, Form::Plain(), output_dtype), output_dtype, {0, down.width(), 1}};

  const int64_t block_rows = BlockRows(data.rows, width);
  const auto take_block = [&](int64_t columns) {
    return Block<void*>{call.scratch().TakeBytes(block_rows * columns * ElementBytes(dtype)),
                        dtype,
                        {0, columns, 1}};
  };
  const Block<void*> products = take_block(2 * width);
  const Block<void*> hidden = take_block(width);
  const Eltwise activation{kActivations[call.param<GatedMLPParam>().act_type]};
  for (int64_t row = 0; row < data.rows; row += block_rows) {
    const int64_t rows = Min(block_rows, data.rows - row);
    if (width > 0) {
      const Layout half = Layout::Strided({rows, width}, {2 * width, 1});
      const Layout dense = Layout::Plain({rows, width});
      const MapInput raised{Advance(products.data, width * ElementBytes(dtype)), dtype, &half};
      const MapOutput gated{hidden.data, dtype, &dense};
      gate_and_up.Run(rows, x.From(row), products);
      RunEltwise(activation, {products.data, dtype, &half}, gated);
      RunBinary(BinaryKind::kMul, 0, dtype, {hidden.data, dtype, &dense}, raised, gated);
    }
    down.Run(rows, {hidden.data, dtype, hidden.strides}, y.From(row));
  }
}

}  // namespace

constexpr Op kGatedMLPOp = {
    "GatedMLP",
    "",
    "down(act(gate(data)) * up(data)), where each layer multiplies the last axis by its transposed "
    "weight and adds its bias. gate_weight and up_weight are (hidden, features), and down_weight "
    "is (outputs, hidden). The hidden values exist only for a block of rows at a time, and are "
    "float32 for 16-bit data, whose biases may be float32 too. There is no backward operator.",
    traits::kStridedInputs,
    Parse,
    Arrays,
    Shapes,
    Types,
    Forward,
    Forward};

OpList GatedMLPOperators() { return {&kGatedMLPOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLGatedMLPForward, kGatedMLPOp)

}  // namespace dnnl_ops
