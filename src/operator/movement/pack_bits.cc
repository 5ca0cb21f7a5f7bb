// Codes of a few bits, between a byte for each and several in a byte. Graphs do this to constants,
// once, so it has no vector kernel.
#include "dnnl_ops/ops/block_embedding.h"
#include "operator/prelude.h"
#include "operator/quantization/arguments.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

using quantization::kByteTypes;

void DeclareBits(Fields& fields, PackBitsParam& param) {
  fields.Optional("bits", param.bits, "The bits of a code: 1, 2, 4 or 8.");
}

std::any ParsePack(Fields& fields) {
  PackBitsParam param;
  DeclareBits(fields, param);
  fields.Fill(param);
  return param;
}

std::any ParseUnpack(Fields& fields) {
  UnpackBitsParam param;
  DeclareBits(fields, param);
  fields.Optional("count", param.count, "The codes in a row. None takes all that its bytes hold.");
  fields.Optional("out_type", param.out_type, "With int8, the codes are in two's complement.",
                  quantization::ChoicesOf(kByteTypes));
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const PackBitsParam& param) {
  Require(param.bits >= 1 && 8 % param.bits == 0, "bits must be 1, 2, 4 or 8, not ", param.bits);
  return {{"data", 1}, {"output", 1}};
}

dim_t RowLength(const Node& node) {
  const TShape& shape = node.Shape(0);
  Require(shape.ndim() >= 1, "data must have at least one axis, but has shape ", shape);
  return shape[shape.ndim() - 1];
}

void OutputRowsHave(Node& node, dim_t length) {
  TShape shape = node.Shape(0);
  shape[shape.ndim() - 1] = length;
  node.OutputShapeIs(0, shape);
}

dim_t BytesFor(dim_t codes, int bits) { return codes == 0 ? 0 : (codes - 1) / (8 / bits) + 1; }

dim_t UnpackedLength(const Node& node) {
  const auto& param = node.param<UnpackBitsParam>();
  const dim_t bytes = RowLength(node);
  Require(bytes <= INT64_MAX / 8, "rows of ", bytes, " bytes are too long");
  const dim_t count = param.count.value_or(bytes * (8 / param.bits));
  Require(count >= 0 && BytesFor(count, param.bits) == bytes, "count=", count, " codes of ",
          param.bits, " bits do not suit rows of ", bytes, " bytes");
  return count;
}

void Pack(Call& call) {
  const int bits = call.param<PackBitsParam>().bits;
  const int64_t per_byte = 8 / bits, length = RowLength(call), bytes = BytesFor(length, bits);
  const auto* codes = static_cast<const uint8_t*>(call.Read(0, Form::Plain()));
  auto* packed = static_cast<uint8_t*>(call.Write(0, Form::Plain()));
  ParallelForOuter(call.Size(0) / length, bytes, 3 * call.Size(0), [=](int64_t row, Range part) {
    for (int64_t byte = part.begin; byte < part.end; ++byte) {
      const int64_t first = byte * per_byte;
      int sum = 0;
      for (int64_t at = Min(first + per_byte, length) - 1; at >= first; --at)
        sum = sum << bits | (codes[row * length + at] & ((1 << bits) - 1));
      packed[row * bytes + byte] = static_cast<uint8_t>(sum);
    }
  });
}

void Unpack(Call& call) {
  const auto& param = call.param<UnpackBitsParam>();
  const int bits = param.bits, sign = param.out_type == kInt8 ? 1 << (bits - 1) : 0;
  const int64_t bytes = RowLength(call), rows = call.Size(0) / bytes, length = UnpackedLength(call);
  const auto* packed = static_cast<const uint8_t*>(call.Read(0, Form::Plain()));
  auto* codes = static_cast<uint8_t*>(call.Write(0, Form::Plain()));
  ParallelForOuter(rows, length, 3 * rows * length, [=](int64_t row, Range part) {
    for (int64_t at = part.begin; at < part.end; ++at) {
      const int code =
          packed[row * bytes + (at * bits >> 3)] >> (at * bits & 7) & ((1 << bits) - 1);
      codes[row * length + at] = static_cast<uint8_t>((code ^ sign) - sign);
    }
  });
}

constexpr Op kPackOp = {
    "pack_bits",
    "",
    "Packs the low bits of int8 or uint8 codes into uint8 along the last axis. A byte's first code "
    "lies in its low bits, and zeros fill the last byte of a row.",
    traits::kPlain,
    ParsePack,
    [](const NodeAttrs& attrs) { return SignatureOf(ParamOf<PackBitsParam>(attrs)); },
    [](Node& node) {
      OutputRowsHave(node, BytesFor(RowLength(node), node.param<PackBitsParam>().bits));
    },
    [](Node& node) {
      quantization::TypeAmong(node, 0, kByteTypes, kUint8);
      node.OutputTypeIs(0, kUint8);
    },
    Pack};

constexpr Op kUnpackOp = {
    "unpack_bits",
    "",
    "Undoes pack_bits: gives each code along the last axis of a uint8 array a byte of its own.",
    traits::kPlain,
    ParseUnpack,
    [](const NodeAttrs& attrs) {
      const auto& param = ParamOf<UnpackBitsParam>(attrs);
      quantization::CheckOutType(param.out_type, {kInt8, kUint8});
      return SignatureOf(param);
    },
    [](Node& node) { OutputRowsHave(node, UnpackedLength(node)); },
    [](Node& node) {
      node.InputTypeIs(0, kUint8);
      node.OutputTypeIs(0, node.param<UnpackBitsParam>().out_type);
    },
    Unpack};

}  // namespace

OpList PackBitsOperators() { return {&kPackOp, &kUnpackOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLPackBitsForward, kPackOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLUnpackBitsForward, kUnpackOp)

}  // namespace dnnl_ops
