// The depth is cut into parts whose sums fit an int32 (split-K). The usual kernels compute each
// part, and the parts are added up in 64 bits.
#include "primitive/conv/int8_long_sums.h"

#include <algorithm>
#include <cmath>

#include "base/element_type.h"
#include "kernels/dispatch.h"
#include "kernels/epilogue.h"
#include "primitive/conv/convolution.h"
#include "primitive/conv/int8_convolution.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

using int8::Operands;
using int8::Problem;

// 255 * 255 times as many terms fit an int32.
constexpr int64_t kPartDepth = 32768;

int64_t LargestMagnitude(const int32_t* values, int64_t count) {
  int32_t lowest = 0;
  int32_t highest = 0;
#pragma omp simd reduction(min : lowest) reduction(max : highest)
  for (int64_t i = 0; i < count; ++i) {
    lowest = values[i] < lowest ? values[i] : lowest;
    highest = values[i] > highest ? values[i] : highest;
  }
  return std::max<int64_t>(-int64_t{lowest}, highest);
}

const int32_t* SignedBias(const Operands& operands) {
  return reinterpret_cast<const int32_t*>(operands.bias);
}

// Leaves only this part of the depth to the problem. A matrix product is narrowed to it. A
// convolution gets a copy of its weights in which all others are their filter's zero point.
void NarrowTo(Range part, Scratch& scratch, Problem& problem, Operands& operands) {
  const int64_t depth = problem.Depth();
  const int64_t filters = problem.shape.dst_channels;
  if (IsMatrixProduct(problem.shape)) {
    problem.shape.src_channels = part.size();
    operands.src += part.begin;
    operands.weights += part.begin;
    return;
  }
  const int32_t shift = problem.weight_dtype == kUint8 ? int8::kByteSign : 0;
  auto* weights = scratch.Take<uint8_t>(filters * depth);
  for (int64_t filter = 0; filter < filters; ++filter) {
    const int32_t zero = operands.weight_zeros != nullptr ? operands.weight_zeros[filter] : 0;
    std::fill_n(weights + filter * depth, depth, static_cast<uint8_t>(zero + shift));
    const int64_t first = filter * depth + part.begin;
    std::copy_n(operands.weights + first, part.size(), weights + first);
  }
  operands.weights = weights;
}

// The arithmetic of EpilogueKernels::finish, for a row that starts at element `at`.
void FinishFloats(const int8::Epilogue& epilogue, int64_t at, float* values, int64_t count,
                  void* dst) {
  for (int64_t i = 0; i < count; ++i) {
    if (epilogue.sum != nullptr) values[i] += static_cast<const float*>(epilogue.sum)[at + i];
    if (epilogue.relu && values[i] < 0) values[i] = 0;
  }
  if (epilogue.activation != nullptr) epilogue.activation->Apply(values, 1, count, count);
  std::copy_n(values, count, static_cast<float*>(dst) + at);
}

void FinishBytes(const int8::Epilogue& epilogue, int64_t at, const float* values, int64_t count,
                 void* dst) {
  const int8::ByteForm& form = epilogue.bytes;
  Scratch scratch;
  uint8_t* const output = static_cast<uint8_t*>(dst) + at;
  uint8_t* bytes = epilogue.sum != nullptr ? scratch.Take<uint8_t>(count) : output;
  for (int64_t i = 0; i < count; ++i) {
    const float value = form.relu && values[i] < 0 ? 0 : std::nearbyint(values[i]);
    bytes[i] =
        static_cast<uint8_t>(Saturate<uint8_t>(value + static_cast<float>(form.zero)) ^ form.flip);
  }
  if (epilogue.sum == nullptr) return;
  KernelsFor<int8::EpilogueKernels>(GetIsa()).add(
      epilogue.addition, bytes, static_cast<const uint8_t*>(epilogue.sum) + at, output, count);
}

}  // namespace

bool MayOverflowInt32(const Problem& problem, const Operands& operands) {
  const int64_t filters = problem.shape.dst_channels;
  const int64_t source = Max(operands.src_zero, UINT8_MAX - operands.src_zero);
  const int64_t weight =
      int8::kByteSign +
      (operands.weight_zeros != nullptr ? LargestMagnitude(operands.weight_zeros, filters) : 0);
  return problem.Depth() * source * weight + LargestMagnitude(SignedBias(operands), filters) >
         INT32_MAX;
}

void RunInt8LongSums(const Problem& problem, const Operands& operands) {
  const int64_t filters = problem.shape.dst_channels;
  const int64_t count = problem.shape.batch * problem.shape.DstPixels() * filters;
  Scratch scratch;
  auto* sums = scratch.Take<int64_t>(count);
  auto* part_sums = scratch.Take<int32_t>(count);
  auto* no_bias = scratch.Take<int8::Sum>(filters + int8::kColumnSlack);
  std::fill_n(no_bias, filters + int8::kColumnSlack, 0);
  for (int64_t at = 0; at < count; at += filters)
    std::copy_n(SignedBias(operands), filters, sums + at);

  ForEachPiece({0, operands.src != nullptr ? problem.Depth() : 0}, kPartDepth, [&](Range depth) {
    Problem part = problem;
    part.dst_dtype = kInt32;
    part.keeps_packs = part.has_sum = 0;
    Operands arrays{
        operands.src, operands.src_zero, operands.weights, operands.weight_zeros, no_bias,
        {},           part_sums};
    Scratch room;
    NarrowTo(depth, room, part, arrays);
    RunInt8Convolution(part, arrays, nullptr);
    for (int64_t at = 0; at < count; ++at) sums[at] += part_sums[at];
  });
  const int8::Epilogue& epilogue = operands.epilogue;
  auto* values = scratch.Take<float>(filters);
  for (int64_t at = 0; at < count; at += filters) {
    for (int64_t i = 0; i < filters; ++i) {
      values[i] = static_cast<float>(sums[at + i]) * epilogue.scales[i];
      if (epilogue.biases != nullptr) values[i] += epilogue.biases[i];
    }
    epilogue.dtype == kFloat32 ? FinishFloats(epilogue, at, values, filters, operands.dst)
                               : FinishBytes(epilogue, at, values, filters, operands.dst);
  }
}

}  // namespace dnnl_ops
