// ONNX Runtime's operators on weights of a few bits, which have a scale for each block.
#include "io/onnx/lower_blocks.h"

#include <algorithm>
#include <numeric>

#include "graph/passes/block_weights.h"
#include "graph/passes/match.h"
#include "io/onnx/four_bits.h"
#include "operator/matmul/block_quantized.h"

namespace dnnl_ops::io::onnx {
namespace {

using graph::BlockWeights;
using graph::PackBits;
using graph::PackBlocks;
using graph::UnpackBits;

// Files give such an input that shape, or merge some of its axes. A table that is tied to a product
// is a reshape of that one's array, which is undone so that the two stay one.
Value* Shaped(const Lowering& l, size_t input, const char* name, const SizeList& shape,
              const std::string& reason) {
  Value* value = l.Input(input);
  Require(value->size() == shape.Product(0, shape.ndim()) &&
              (value->rank() <= 1 || shape.ndim() == 1 || value->shape[0] == shape[0]),
          "its ", name, " has shape ", value->shape, ", but must have shape ", shape, " for ",
          reason);
  return l.program.Reshape(graph::Unreshaped(value), shape);
}

// The attributes that the two products share.
struct Matrix {
  Matrix(const Lowering& l, int bits)
      : columns(l.SmallInt("N")), depth(l.SmallInt("K")), form{bits, l.SmallInt("block_size")} {
    Require(columns >= 1 && depth >= 0, "its N must be positive and its K not negative, but they ",
            "are ", columns, " and ", depth);
    CheckBlocks(form);
    const SizeList& data = l.Input(0)->shape;
    Require(data.ndim() >= 1 && data.back() == depth, "its A has shape ", data,
            ", but must end with K=", depth);
  }
  std::string Text() const {
    return StrCat("N=", columns, ", K=", depth, ", block_size=", form.block_size, " and ",
                  form.bits, " bits");
  }

  dim_t columns;
  dim_t depth;
  BlockQuantizeParam form;
};

Value* TakeColumns(const Lowering& l, Value* x, const Integers& columns) {
  return l.Add("take", {x, l.program.Integers({static_cast<dim_t>(columns.size())}, columns)},
               TakeParam{-1, index_enum::kRaise});
}

// g_idx names each feature's block. Sorted by it, GPTQ's features fill the blocks in turn. Any
// other assignment gives each feature a block of its own. Returns the data in the new order.
Value* SortFeatures(const Lowering& l, Value* g_idx, BlockWeights* weights) {
  Require(g_idx->is_constant, "its g_idx must be a constant");
  const Integers block_of = l.program.IntegersOf(g_idx);
  BlockQuantizeParam& form = weights->form;
  Values& arrays = weights->arrays;
  const dim_t blocks = arrays[1]->shape[1].Pin();
  Integers order(block_of.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return block_of[a] < block_of[b]; });
  Integers sorted;
  bool fills_blocks = true;
  for (const int64_t feature : order) {
    const int64_t block = block_of[feature];
    Require(block >= 0 && block < blocks, "its g_idx names block ", block, ", but there are ",
            blocks);
    fills_blocks = fills_blocks && block == static_cast<int64_t>(sorted.size()) / form.block_size;
    sorted.push_back(block);
  }
  if (fills_blocks && std::is_sorted(order.begin(), order.end())) return l.Input(0);

  Value* codes = l.program.Reshape(UnpackBits(l.program, arrays[0], form.bits, form.block_size),
                                   {arrays[0]->shape[0], blocks * form.block_size});
  if (!fills_blocks) {
    form.block_size = 1;
    arrays[1] = TakeColumns(l, arrays[1], sorted);
    if (form.with_zero_point && arrays[2]->dtype == kUint8) {
      Value* points = TakeColumns(l, UnpackBits(l.program, arrays[2], form.bits, blocks), sorted);
      arrays[2] = PackBits(l.program, points, form.bits);
    } else if (form.with_zero_point) {
      arrays[2] = TakeColumns(l, arrays[2], sorted);
    }
  }
  arrays[0] = PackBlocks(l.program, TakeColumns(l, codes, order), form);
  return TakeColumns(l, l.Input(0), order);
}

Values MatMulNBits(const Lowering& l) {
  const Matrix matrix(l, l.SmallInt("bits", 4));
  const BlockSizes sizes(matrix.form, matrix.depth);
  const dim_t n = matrix.columns;
  const std::string reason = matrix.Text();
  BlockWeights weights{matrix.form,
                       matrix.depth,
                       {Shaped(l, 1, "B", {n, sizes.blocks, sizes.block_bytes}, reason),
                        Shaped(l, 2, "scales", {n, sizes.blocks}, reason)}};
  if (const Value* points = l.Optional(3)) {
    const dim_t length = points->dtype == kUint8 ? sizes.zero_point_bytes : sizes.blocks;
    weights.form.with_zero_point = true;
    weights.arrays.push_back(Shaped(l, 3, "zero_points", {n, length}, reason));
  }
  Value* data = l.Optional(4) == nullptr
                    ? l.Input(0)
                    : SortFeatures(l, Shaped(l, 4, "g_idx", {matrix.depth}, reason), &weights);
  Value* bias = l.Optional(5) != nullptr ? Shaped(l, 5, "bias", {n}, reason) : nullptr;
  BlockQuantizedFullyConnectedParam layer;
  layer.quantize_data = l.Int("accuracy_level", 0) == 4 && l.Optional(4) == nullptr;
  return {weights.Product(l.program, data, bias, layer)};
}

// What bitsandbytes' codes stand for: FP4, and NF4, which are quantiles of the normal distribution.
constexpr double kCodeValues[2][16] = {
    {0, 1 / 192.0, 2 / 3.0, 1, 1 / 3.0, 0.5, 1 / 6.0, 0.25, 0, -1 / 192.0, -2 / 3.0, -1, -1 / 3.0,
     -0.5, -1 / 6.0, -0.25},
    {-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0, 0.0795803,
     0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1}};

// Its blocks run through the flattened matrix, so they are cut to a length that also divides a row.
Values MatMulBnb4(const Lowering& l) {
  const Matrix matrix(l, 4);
  const dim_t n = matrix.columns, count = n * matrix.depth, given = matrix.form.block_size;
  Require(count > 0, "its K must be positive");
  const BlockQuantizeParam form{4, static_cast<int>(std::gcd(matrix.depth, given))};
  const auto rows_of = [&](Value* flat, dim_t length) {
    if (flat->size() != n * length)
      flat = l.Add("slice_axis", {flat}, SliceAxisParam{0, 0, n * length});
    return l.program.Reshape(flat, {n, length});
  };

  // A byte's first code is in its high bits.
  Value* bytes = Shaped(l, 1, "B", {(count + 1) / 2}, matrix.Text());
  Require(bytes->dtype == kUint8, "its B must be uint8, not ", TypeName(bytes->dtype));
  Value* four = l.Scalar(4, kUint8);
  bytes = l.Add("_npi_bitwise_or", {l.Add("_npi_bitwise_left_shift", {bytes, four}),
                                    l.Add("_npi_bitwise_right_shift", {bytes, four})});
  Value* codes = rows_of(UnpackBits(l.program, bytes, 4, count), matrix.depth);
  Value* scales = Shaped(l, 2, "absmax", {(count + given - 1) / given}, matrix.Text());
  if (form.block_size != given)
    scales = l.Add("repeat", {scales}, RepeatParam{std::min(given, count) / form.block_size, 0});
  const BlockWeights weights{
      form,
      matrix.depth,
      {PackBlocks(l.program, codes, form), rows_of(scales, matrix.depth / form.block_size)}};
  BlockQuantizedFullyConnectedParam layer;
  const auto& values = kCodeValues[l.Flag("quant_type") ? 1 : 0];
  layer.code_values.assign(std::begin(values), std::end(values));
  return {weights.Product(l.program, l.Input(0), nullptr, layer)};
}

// The table of a GatherBlockQuantized.
class Table {
 public:
  explicit Table(const Lowering& l)
      : l_(l),
        data_(l.Input(0)),
        is_packed_(data_->dtype == kUint8 && !l.Has(kFourBitType)),
        bits_(l.SmallInt("bits", 4)),
        gather_axis_(l.Axis("gather_axis", 0, data_->rank())),
        block_axis_(l.Axis("quantize_axis", 1, data_->rank())),
        shape_(data_->shape.Pin()),
        block_size_(l.SmallInt("block_size", 128)) {
    Require(is_packed_ || l.Has(kFourBitType) || IsFloat8(data_->dtype),
            "its data must be uint8, int4, uint4 or float8, not ", TypeName(data_->dtype));
    Require(shape_.Size() > 0, "its data ", shape_, " is empty");
    Require(block_size_ >= (IsFloat8(data_->dtype) ? 0 : 1), "its block_size ", block_size_,
            " is too small");
    if (is_packed_) shape_[last()] *= 8 / bits_;
    if (block_size_ == 0) block_size_ = shape_[block_axis_];
    blocks_ = shape_;
    blocks_[block_axis_] = (shape_[block_axis_] + block_size_ - 1) / block_size_;

    scales_ = l.Input(2);
    if (IsFloat8(data_->dtype) && scales_->rank() == data_->rank())
      scales_ = l.program.BroadcastTo(scales_, blocks_);
    RequireShape(scales_, "scales", blocks_);
    if (const Value* points = l.Optional(3)) {
      Require(points->dtype == data_->dtype, "its zero_points must have the type of its data");
      TShape stored = blocks_;
      if (is_packed_) stored[last()] = (stored[last()] * bits_ + 7) / 8;
      RequireShape(points, "zero_points", stored);
    }
  }

  dim_t length() const { return shape_[gather_axis_]; }
  int gather_axis() const { return gather_axis_; }

  // For indices from -length() to length() - 1.
  Value* Gather(Value* indices) const {
    const bool has_rows = last() == 1 && gather_axis_ == 0 && block_axis_ == 1;
    if (has_rows && is_packed_ && shape_[1] % block_size_ == 0 && block_size_ * bits_ % 8 == 0)
      return AsGiven().Rows(l_.program, indices, index_enum::kFromEnd);
    Value* codes = data_;
    Value* points = l_.Optional(3);
    if (is_packed_) {
      codes = UnpackBits(l_.program, codes, bits_, shape_[last()]);
      points = points != nullptr
                   ? UnpackBits(l_.program, points, bits_, blocks_[last()])
                   : l_.program.Numbers(TShape(shape_.ndim(), 1), {0.5 * (1 << bits_)}, kUint8);
    }
    if (has_rows && !IsFloat8(codes->dtype)) {
      return BlockWeights::FromIntegers(l_.program, codes, scales_, points, block_size_,
                                        is_packed_ ? bits_ : 4)
          .Rows(l_.program, indices, index_enum::kFromEnd);
    }
    Value* y = Take(codes, indices, gather_axis_);
    if (points != nullptr) y = l_.Add("broadcast_sub", {y, ForEachElement(points, indices)});
    return l_.program.Cast(l_.Add("broadcast_mul", {y, ForEachElement(scales_, indices)}),
                           scales_->dtype);
  }

 private:
  int last() const { return shape_.ndim() - 1; }

  void RequireShape(const Value* value, const char* name, const TShape& shape) const {
    Require(value->shape == SizeList(shape), "its ", name, " has shape ", value->shape,
            ", but must have shape ", shape, " for blocks of ", block_size_, " in a table ",
            shape_);
  }

  BlockWeights AsGiven() const {
    const BlockQuantizeParam form{bits_, static_cast<int>(block_size_), l_.Optional(3) != nullptr};
    const SizeList shape{shape_[0], blocks_[1], block_size_ * bits_ / 8};
    Values arrays{l_.program.Reshape(graph::Unreshaped(data_), shape), scales_};
    if (form.with_zero_point) arrays.push_back(l_.Input(3));
    return {form, shape_[1], arrays};
  }

  Value* Take(Value* x, Value* indices, int axis) const {
    return l_.program.Cast(l_.Add("take", {x, indices}, TakeParam{axis, index_enum::kFromEnd}),
                           kFloat32);
  }

  // The scale or zero point of each element of the result.
  Value* ForEachElement(Value* x, Value* indices) const {
    x = l_.program.BroadcastTo(x, blocks_);
    Value* block_of = l_.Add("broadcast_div", {l_.Positions(0, shape_[block_axis_]),
                                               l_.program.Integers({}, {block_size_})});
    if (block_axis_ == gather_axis_)
      return Take(x, l_.Add("take", {block_of, indices}, TakeParam{0, index_enum::kFromEnd}),
                  gather_axis_);
    return Take(Take(x, indices, gather_axis_), block_of,
                block_axis_ + (block_axis_ > gather_axis_ ? indices->rank() - 1 : 0));
  }

  const Lowering& l_;
  Value* data_;
  // Whether several codes share each uint8 along the last axis.
  bool is_packed_;
  int bits_;
  int gather_axis_;
  int block_axis_;
  // In elements, and in blocks.
  TShape shape_;
  TShape blocks_;
  dim_t block_size_;
  Value* scales_;
};

// An index that is out of range gives zeros, by which models leave room for the tokens of images.
Values GatherBlockQuantized(const Lowering& l) {
  const Table table(l);
  Value* indices = l.Input(1);
  Require(indices->dtype == kInt32 || indices->dtype == kInt64,
          "its indices must be int32 or int64, not ", TypeName(indices->dtype));
  const auto length = static_cast<double>(table.length());
  Value* inside = l.Add("broadcast_maximum", {indices, l.Scalar(-length, indices->dtype)});
  inside = l.Add("broadcast_minimum", {inside, l.Scalar(length - 1, indices->dtype)});
  Value* y = table.Gather(inside);
  SizeList spread = indices->shape;
  spread.resize(y->rank() - table.gather_axis(), 1);
  Value* is_valid = l.program.Reshape(l.Add("_npi_equal", {inside, indices}), spread);
  return {l.Add("_npi_where", {is_valid, y, l.Scalar(0, y->dtype)})};
}

}  // namespace

Value* DequantizedMatrix(const Lowering& l, int output_type) {
  Value* integers = l.Input(0);
  const int64_t block_size = l.Int("block_size", 0);
  const auto is_constant = [](const Value* input) { return !input || input->is_constant; };
  if (l.node.op != "DequantizeLinear" || block_size <= 0 || integers->rank() != 2 ||
      (integers->dtype != kInt8 && integers->dtype != kUint8) ||
      !std::all_of(l.inputs.begin(), l.inputs.end(), is_constant) || integers->shape.HasZero())
    return nullptr;
  const int axis = l.Axis("axis", 1, 2);
  SizeList blocks = integers->shape;
  blocks[axis] = (blocks[axis] - 1) / block_size + 1;
  Value* scale = l.Input(1);
  Value* points = l.Optional(2);
  if (scale->shape != blocks ||
      (points != nullptr && (points->shape != blocks || points->dtype != integers->dtype)))
    return nullptr;
  if (scale->dtype != output_type || !IsHalf(output_type)) scale = l.program.Cast(scale, kFloat32);
  const auto turned = [&](Value* value) {
    return value != nullptr && axis == 0 ? l.program.Transpose(value, {1, 0}) : value;
  };
  Value* rows =
      BlockWeights::FromIntegers(l.program, turned(integers), turned(scale), turned(points),
                                 block_size, graph::BitsOfIntegers(integers, points))
          .Rows(l.program, l.Positions(0, blocks[1 - axis]), index_enum::kRaise);
  return turned(l.program.Cast(rows, output_type));
}

LoweringRules BlockRules() {
  return {{"com.microsoft.GatherBlockQuantized", 4,
           "bits=2|4|8 block_size gather_axis quantize_axis", GatherBlockQuantized},
          {"com.microsoft.MatMulBnb4", 3, "K N block_size quant_type=0|1 training_mode transB=1",
           MatMulBnb4},
          {"com.microsoft.MatMulNBits", 6,
           "K N accuracy_level=0|1|2|3|4 bits=2|4|8 block_size weight_prepacked=0", MatMulNBits}};
}

}  // namespace dnnl_ops::io::onnx
