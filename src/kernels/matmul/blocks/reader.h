// Walks through the runs of packed panels. For *.simd.cc files.
#pragma once

#include "kernels/matmul/blocks/kernels.h"
#include "kernels/matmul/int8/words.h"

namespace dnnl_ops::blocks {

constexpr int64_t kPanelWidth = kPanelVectors * simd::kLanes;
constexpr int64_t kSumStride = kSumPanels * kPanelWidth;
constexpr int64_t kLineBytes = 64;

// The low or the high nibble of each byte.
DNNL_OPS_INLINE simd::BitsVec Nibbles(simd::BitsVec word, int half) {
  return word >> 4 * half & 0x0f0f0f0f;
}

// The scales and zero points of some vectors of columns, in one block.
template <int kVectors = kPanelVectors>
struct Factors {
  simd::Vec scales[kVectors];
  simd::Vec zeros[kVectors];
};

// One run of one panel.
struct PackedRun {
  // 32 bits of codes for each column of a vector.
  [[gnu::always_inline]] simd::BitsVec Word(int64_t index, int vector) const {
    return simd::LoadBits(codes + (index * kPanelVectors + vector) * simd::kBytes);
  }

  template <int kVectors = kPanelVectors>
  [[gnu::always_inline]] Factors<kVectors> FactorsFrom(int first) const {
    Factors<kVectors> factors;
    const auto load = [&](auto type, const uint8_t* from, simd::Vec* to) DNNL_OPS_ALWAYS {
      const auto* elements = reinterpret_cast<const decltype(type)*>(from);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kVectors; ++i)
        to[i] = simd::LoadAsFloats(elements + (first + i) * simd::kLanes);
    };
    if (scales == Scales::kFloat32) {
      load(float{}, header, factors.scales);
    } else if (scales == Scales::kBfloat16) {
      load(Bfloat16{}, header, factors.scales);
    } else {
      load(Float16{}, header, factors.scales);
    }
    if (__builtin_expect(zeros == Zeros::kMiddle, 1)) {
      for (simd::Vec& zero : factors.zeros) zero = simd::Splat(*middle);
    } else if (zeros == Zeros::kBytes) {
      load(uint8_t{}, header + scale_bytes, factors.zeros);
    } else {
      load(float{}, header + scale_bytes, factors.zeros);
    }
    return factors;
  }

  // Fetches what follows these bytes of the codes a little later in the same stream.
  [[gnu::always_inline]] void Fetch(int64_t begin, int64_t end) const {
    DNNL_OPS_UNROLL
    for (int64_t at = begin; at < end; at += kLineBytes)
      __builtin_prefetch(codes + kFetchDistance + at);
  }
  // For the whole run, with a line to spare for a header.
  template <int kBits>
  [[gnu::always_inline]] void FetchAhead() const {
    Fetch(-kLineBytes, kPanelWidth * kLongRun * kBits / 8);
  }

  const uint8_t* header;
  const uint8_t* codes;
  Scales scales;
  Zeros zeros;
  int64_t scale_bytes;
  const float* middle;
};

// Calls body(run, panel, packed) for each run in turn, and for each kTogether of the panels in
// `which`. The last panel fills a group that is short. Runs count from the first that is read.
// Returns the offset in a panel at which the reading ended.
template <int kTogether = 1, typename Body>
DNNL_OPS_INLINE int64_t ForEachRun(const Panels& panels, Range which, const Body& body) {
  const PackLayout& layout = *panels.layout;
  const Scales scales = panels.scales;
  const Zeros zeros = layout.zeros;
  const int64_t header_bytes = layout.HeaderBytes(scales);
  const int64_t scale_bytes = layout.ScaleBytes(scales);
  const int64_t run_bytes = layout.run_bytes;
  const int64_t per_block = layout.runs_per_block;
  const int64_t count = panels.runs.size();
  int64_t done = panels.runs.begin % per_block;
  int64_t header = panels.runs.begin / per_block * (header_bytes + per_block * run_bytes);
  int64_t codes = header + header_bytes + done * run_bytes;
  for (int64_t run = 0; run < count; ++run, ++done, codes += run_bytes) {
    if (done == per_block) {
      done = 0;
      header = codes;
      codes += header_bytes;
    }
    for (int64_t panel = which.begin; panel < which.end; panel += kTogether) {
      PackedRun packed[kTogether];
      DNNL_OPS_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const uint8_t* start = panels.starts[Min(panel + i, which.end - 1)];
        packed[i] = {start + header, start + codes, scales, zeros, scale_bytes, &layout.middle};
      }
      body(run, panel, packed);
    }
  }
  return codes;
}

}  // namespace dnnl_ops::blocks
