#include "graph/passes/block_weights.h"

#include "base/error.h"
#include "dnnl_ops/ops/reduction.h"
#include "dnnl_ops/registry.h"
#include "graph/program/views.h"

namespace dnnl_ops::graph {
namespace {

int UnpackedBits(const Value* integers) {
  const Node* node = integers->producer;
  while (node != nullptr && (KeepsPlainOrder(*node) || PermutationOf(*node)))
    node = node->inputs[0]->producer;
  return node != nullptr && node->Is(Ops().unpack_bits) ? node->param<UnpackBitsParam>().bits : 8;
}

Value* WithTopBitFlipped(Program& program, Value* integers, int bits) {
  const int top = integers->dtype == kInt8 ? -(1 << (bits - 1)) : 1 << (bits - 1);
  return program.Add(Ops().bitwise_xor,
                     {integers, program.Numbers({}, {static_cast<double>(top)}, integers->dtype)});
}

// The low bits of a signed integer, with the top one flipped, are its distance from the least one.
Value* CodesOf(Program& program, Value* integers, int bits) {
  return integers->dtype == kInt8 ? WithTopBitFlipped(program, integers, bits) : integers;
}

// Whether they are all in the middle of the range, for which the kernels need none.
bool AreUsual(Program& program, Value* zero_points, int bits) {
  if (!zero_points->is_constant) return false;
  Value* offsets =
      zero_points->dtype == kInt8 ? zero_points : WithTopBitFlipped(program, zero_points, bits);
  return program.KeptNumbersOf(program.Add(Ops().max, {PackBits(program, offsets, bits)}))[0] == 0;
}

}  // namespace

Value* PackBits(Program& program, Value* codes, int bits) {
  return program.Add(Ops().pack_bits, {codes}, PackBitsParam{bits});
}

Value* UnpackBits(Program& program, Value* bytes, int bits, dim_t count, int dtype) {
  return program.Add(Ops().unpack_bits, {bytes}, UnpackBitsParam{{bits}, count, dtype});
}

Value* PackBlocks(Program& program, Value* codes, const BlockQuantizeParam& form) {
  const dim_t features = codes->shape[1].Pin();
  const dim_t blocks = (features + form.block_size - 1) / form.block_size;
  if (const dim_t missing = blocks * form.block_size - features; missing > 0) {
    codes = program.Add(&FindOperator("Pad"), {codes},
                        PadParam{pad_enum::kConstant, {0, 0, 0, missing}});
  }
  return PackBits(program, program.Reshape(codes, {codes->shape[0], blocks, form.block_size}),
                  form.bits);
}

int BitsOfIntegers(const Value* integers, const Value* zero_points) {
  return std::max({2, UnpackedBits(integers), zero_points ? UnpackedBits(zero_points) : 0});
}

BlockWeights BlockWeights::FromIntegers(Program& program, Value* integers, Value* scale,
                                        Value* zero_point, dim_t block_size, int bits) {
  const dim_t features = integers->shape[1].Pin();
  block_size = std::min(block_size, features);
  Require(block_size <= INT32_MAX, "blocks of ", block_size, " elements are too long");
  if (zero_point == nullptr) zero_point = program.Numbers({1, 1}, {0}, integers->dtype);
  const BlockQuantizeParam form{bits, static_cast<int>(block_size),
                                !AreUsual(program, zero_point, bits)};
  const SizeList blocks{integers->shape[0], (features + block_size - 1) / block_size};
  // A plain copy can leave memory once it is packed, which a transposed view's would not.
  Values arrays{PackBlocks(program, CodesOf(program, integers, bits), form),
                program.Add(Ops().copy, {program.BroadcastTo(scale, blocks)})};
  if (form.with_zero_point) {
    Value* codes = program.BroadcastTo(CodesOf(program, zero_point, bits), blocks);
    arrays.push_back(PackBits(program, codes, bits));
  }
  return {form, features, arrays};
}

Value* BlockWeights::Rows(Program& program, Value* indices, int mode) const {
  Values inputs = arrays;
  inputs.insert(inputs.begin(), indices);
  return program.Add(Ops().block_quantized_embedding, inputs,
                     BlockQuantizedEmbeddingParam{form, arrays[0]->shape[0].Pin(), features, mode});
}

Value* BlockWeights::Product(Program& program, Value* data, Value* bias,
                             BlockQuantizedFullyConnectedParam layer) const {
  static_cast<BlockQuantizeParam&>(layer) = form;
  layer.num_hidden = static_cast<int>(arrays[0]->shape[0].Pin());
  layer.no_bias = bias == nullptr;
  Values inputs = arrays;
  inputs.insert(inputs.begin(), data);
  if (bias != nullptr) inputs.push_back(bias);
  return program.Add(&FindOperator("BlockQuantizedFullyConnected"), inputs, layer);
}

}  // namespace dnnl_ops::graph
