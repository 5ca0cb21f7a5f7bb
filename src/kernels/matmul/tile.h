// The contract of the batch-reduce GEMM microkernel, which is generated (generator.x86.cc) or
// precompiled (tile.simd.cc). It keeps a tile of C, a few rows by a few vectors, in registers:
//
//   C = clamp(bias + sum over taps of A_tap[rows x depth] * B_tap[depth x columns] + addend)
//
// Only the tile is fixed in a kernel. All sizes and strides are arguments, counted in elements.
// A generated kernel can also read a B of float16 or bfloat16, which it widens in registers, or
// take both operands as pairs of bfloat16 (widen.h).
#pragma once

#include <cstdint>

#include "runtime/target.h"

namespace dnnl_ops::brgemm {

// How a kernel finds A.
enum class Addressing {
  kRowMajor,     // A(i, k) = a[i * a_stride + k]
  kColumnMajor,  // A(i, k) = a[i + k * a_stride]
  kGathered,     // A(i, k) = a[table[i] + depth_offsets[k]]
  kTable,        // Rows of A and C lie anywhere, and there are taps; see TileArgs::table.
};

struct TileArgs {
  const float* a;
  int64_t a_stride;
  // Rows of B are read in whole vectors, even if `columns` ends within one.
  const float* b;
  int64_t b_stride;
  float* c;
  int64_t c_stride;
  int64_t depth;
  const float* bias = nullptr;
  int64_t accumulate = 0;

  // One call does `repeats` tiles, at least one, and moves on by these steps after each.
  int64_t repeats = 1;
  int64_t a_step = 0;
  int64_t b_step = 0;
  int64_t c_step = 0;
  int64_t bias_step = 0;

  // For kTable, tile after tile: each row's offset from `c`; the number of taps; and for each tap
  // its offset from `b`, then each row's offset from `a`.
  // For kGathered, just each row's offset from `a`.
  const int64_t* table = nullptr;
  const int64_t* depth_offsets = nullptr;

  // What will be needed next. It is fetched at `prefetch_step` bytes for every kUnroll of depth,
  // but no faster than B is read. Null fetches nothing.
  const void* prefetch = nullptr;
  int64_t prefetch_step = 0;
  // With `prefetch`, and unless 0: each row of a row-major or listed A is also fetched this far on.
  int64_t a_ahead = 0;

  // With `accumulate`, what is added lies this many bytes from C.
  int64_t addend_distance = 0;
  // Unless null, results are clamped to [bounds[0], bounds[1]]. NaN stays.
  const float* bounds = nullptr;

  // Only for pairs, and not for kTable: what an element takes in the strides and steps of A, and
  // of C. With 2, a row-major A may have any stride, and C and the addend are bfloat16.
  int64_t a_bytes = sizeof(float);
  int64_t c_bytes = sizeof(float);
  // 1 if the last pair of each row of such an A lacks its second half, which is then not read.
  int64_t odd_depth = 0;

  // Set by PanelKernel.
  int64_t columns = 0;

  [[gnu::always_inline]] void SkipA(int64_t elements) {
    a = reinterpret_cast<const float*>(reinterpret_cast<const char*>(a) + elements * a_bytes);
  }
  [[gnu::always_inline]] void SkipC(int64_t elements) {
    c = reinterpret_cast<float*>(reinterpret_cast<char*>(c) + elements * c_bytes);
  }
};

using TileFunction = void (*)(const TileArgs* args);

// In place of the type of B: each float of A and of B is two bfloat16 that adjoin in the depth.
constexpr int kBfloat16Pairs = -2;

constexpr int kUnroll = 4;
// Each row takes a general register.
constexpr int kMostRows = 8;

// Vectors across the usual tile. One more is allowed, so that no panel is a single vector wide.
[[gnu::always_inline]] constexpr int UsualVectors(Isa isa) { return VectorRegisters(isa) / 8; }

// Beside the sums, registers hold a row of B and one broadcast element of A.
[[gnu::always_inline]] constexpr int MostRows(Isa isa, int vectors) {
  const int rows = (VectorRegisters(isa) - 1 - vectors) / vectors;
  return rows < kMostRows ? rows : kMostRows;
}

// The kernels for one width, indexed by rows - 1.
struct TileFamily {
  TileFunction by_rows[kMostRows];
};

struct PrecompiledTiles {
  TileFamily (*family)(Addressing addressing, int vectors);

  template <Isa>
  static const PrecompiledTiles& For();
};

// False if the system refuses executable memory.
bool GenerateTiles(Target target, Addressing addressing, int columns, int b_dtype,
                   TileFamily* family);

}  // namespace dnnl_ops::brgemm
