#include "kernels/quantization/convert.h"

#include "kernels/matmul/int8/words.h"
#include "kernels/quantization/epilogue.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

template <typename Body>
DNNL_OPS_INLINE void WithRealType(int dtype, const Body& body) {
  if (dtype == kFloat32) return body(float{});
  dtype == kFloat16 ? body(Float16{}) : body(Bfloat16{});
}

// Calls body(from, to, scales, zeros) for steps of four whole vectors, the last on padded copies.
template <typename From, typename To, typename Body>
DNNL_OPS_INLINE void ForEachStep(const ConvertArgs& args, const Body& body) {
  struct {
    From src[kBytes];
    To dst[kBytes];
    float scales[kBytes];
    int32_t zeros[kBytes];
  } own;
  const auto* src = static_cast<const From*>(args.src);
  auto* dst = static_cast<To*>(args.dst);
  const float* scales = args.mapping.scales;
  const int32_t* zeros = args.mapping.zeros;
  const int64_t step = args.per_element ? kBytes : 0;
  if (step == 0) {
    for (int i = 0; i < kBytes; ++i) own.scales[i] = *scales;
    for (int i = 0; i < kBytes; ++i) own.zeros[i] = *zeros;
    scales = own.scales;
    zeros = own.zeros;
  }
  const auto pad = [](auto& copy, const auto*& from, int64_t count) DNNL_OPS_ALWAYS {
    __builtin_memset(static_cast<void*>(copy), 0, sizeof(copy));
    __builtin_memcpy(copy, from, count * sizeof(*from));
    from = copy;
  };
  for (int64_t left = args.count; left > 0; left -= kBytes) {
    const bool partial = __builtin_expect(left < kBytes, 0);
    if (partial) pad(own.src, src, left);
    if (partial && step != 0) {
      pad(own.scales, scales, left);
      pad(own.zeros, zeros, left);
    }
    body(src, partial ? own.dst : dst, scales, zeros);
    if (partial) return static_cast<void>(__builtin_memcpy(dst, own.dst, left * sizeof(To)));
    src += kBytes;
    dst += kBytes;
    scales += step;
    zeros += step;
  }
}

DNNL_OPS_INLINE IntVec RoundAway(Vec value) {
  const Vec half = FromBits(ToBits(Splat(0.5f)) | (ToBits(value) & kSignBit));
  return Truncate(Maximum(Minimum(value + half, Splat(256)), Splat(-127)));
}

template <typename Real>
void QuantizeFrom(const ConvertArgs& args, Rounding rounding) {
  const int flip = FlipOf(args.dst_dtype);
  const float origin = args.mapping.origin;
  ForEachStep<Real, uint8_t>(args, [&](const Real* from, uint8_t* to, const float* scales,
                                       const int32_t* zeros) DNNL_OPS_ALWAYS {
    IntVec rounded[4];
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Vec scale = Load(scales + i * kLanes);
      Vec value = LoadAsFloats(from + i * kLanes) - origin;
      value = rounding == Rounding::kDivideToEven ? value / scale : value * scale;
      value = value == value ? value : 0;
      rounded[i] = rounding == Rounding::kMultiplyAway
                       ? RoundAway(value)
                       : RoundToInts(Minimum(Maximum(value, Splat(-1024)), Splat(1024)));
      rounded[i] += LoadBits<IntVec>(zeros + i * kLanes);
    }
    StoreBits(to, SaturateToBytes(rounded, SplatWord(flip)) ^ SplatByte(flip));
  });
}

void Quantize(const ConvertArgs& args, Rounding rounding) {
  WithRealType(args.src_dtype, [&](auto real) { QuantizeFrom<decltype(real)>(args, rounding); });
}

template <typename Integer>
void DequantizeFrom(const ConvertArgs& args) {
  WithRealType(args.dst_dtype, [&](auto real) {
    using Real = decltype(real);
    const float origin = args.mapping.origin;
    ForEachStep<Integer, Real>(args, [&](const Integer* from, Real* to, const float* scales,
                                         const int32_t* zeros) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int64_t at = 0; at < kBytes; at += kLanes) {
        const IntVec quantized = LoadConverted<Integer, int32_t>(from + at, kLanes);
        const BitsVec steps = reinterpret_cast<BitsVec>(quantized) - LoadBits(zeros + at);
        const Vec value = __builtin_convertvector(reinterpret_cast<IntVec>(steps), Vec);
        StoreFloatsAs(to + at, value * Load(scales + at) + origin);
      }
    });
  });
}

void Dequantize(const ConvertArgs& args) {
  if (args.src_dtype == kInt32) return DequantizeFrom<int32_t>(args);
  args.src_dtype == kInt8 ? DequantizeFrom<int8_t>(args) : DequantizeFrom<uint8_t>(args);
}

template <typename T>
Extremes ExtremesOf(const T* src, int64_t count) {
  Pack<4> least(__builtin_inff());
  Pack<4> most(-__builtin_inff());
  IntVec unordered{};
  const auto include = [&](const Pack<4>& values) DNNL_OPS_ALWAYS {
    least = Minimum(values, least);
    most = Maximum(values, most);
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) unordered |= values[i] != values[i];
  };
  int64_t at = 0;
  for (; at + kBytes <= count; at += kBytes) {
    include(
        Pack<4>::Of([&](int i) DNNL_OPS_ALWAYS { return LoadAsFloats(src + at + i * kLanes); }));
  }
  for (; at < count; ++at) include(LoadAsFloats(src + at, 1)[0]);
  const Vec low = Minimum(Minimum(least[0], least[1]), Minimum(least[2], least[3]));
  const Vec high = Maximum(Maximum(most[0], most[1]), Maximum(most[2], most[3]));
  Extremes extremes{low[0], high[0]};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (unordered[lane] != 0) extremes.has_nan = true;
    if (low[lane] < extremes.least) extremes.least = low[lane];
    if (high[lane] > extremes.most) extremes.most = high[lane];
  }
  return extremes;
}

Extremes FindExtremes(int dtype, const void* src, int64_t count) {
  if (dtype == kInt32) return ExtremesOf(static_cast<const int32_t*>(src), count);
  Extremes extremes{};
  WithRealType(dtype, [&](auto real) {
    extremes = ExtremesOf(static_cast<const decltype(real)*>(src), count);
  });
  return extremes;
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::ConvertKernels, &simd::Quantize, &simd::Dequantize,
                        &simd::FindExtremes)

}  // namespace dnnl_ops
