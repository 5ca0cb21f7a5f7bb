// A tile is transformed kChunk floats of each cell at a time: column by column into a buffer in L1,
// then row by row out of it. The innermost loops run along the cells, over at most six pointers;
// a cell outside the masks points at zeros, or at a dump.
#include "kernels/conv/winograd/transforms.h"

#include "kernels/conv/winograd/matrices.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops::conv::winograd {
namespace {

using namespace simd;

constexpr int64_t kChunk = 64;
alignas(64) constexpr float kZeros[kChunk] = {};

struct Halfway {
  alignas(64) float cells[kMostPoints][kMostPoints][kChunk];
  alignas(64) float dump[kChunk];
};

// One chunk of one tile.
template <typename Float>
struct Cells {
  Float* first;
  int64_t row_step;
  int64_t column_step;
  uint32_t row_mask;
  uint32_t column_mask;
  // From here to the chunk to prefetch, or 0.
  int64_t ahead;
};

template <Transform kTransform, int kForm>
struct Product {
  static constexpr Matrix kMatrix = MatrixOf(kTransform, kForms[kForm]);
  static constexpr int kIn = kMatrix.columns;
  static constexpr int kOut = kMatrix.rows;

  DNNL_OPS_INLINE void Apply(const Vec* in, Vec* out) {
    if constexpr (kTransform == Transform::kInput && kIn == 6) {
      // The matrix's rows share the factor x^2 - 1, which saves 6 of their 20 operations.
      const Vec e0 = in[2] - in[0], e1 = in[3] - in[1], e2 = in[4] - in[2], e3 = in[5] - in[3];
      const Vec odd = Fma(Splat(1.5f), in[2], e1), even = Fma(Splat(1.5f), in[3], e2);
      out[0] = Fma(Splat(1.5f), e1, e2 - e0);
      out[1] = even + odd;
      out[2] = even - odd;
      out[3] = Fma(Splat(2), e1, e2);
      out[4] = Fma(Splat(-0.5f), e1, e2);
      out[5] = Fma(Splat(1.5f), e2, e3 - e1);
    } else {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kOut; ++i) {
        bool empty = true;
        DNNL_OPS_UNROLL
        for (int j = 0; j < kIn; ++j) {
          const float factor = kMatrix.at[i][j];
          if (factor == 0) continue;
          out[i] = empty          ? factor * in[j]
                   : factor == 1  ? out[i] + in[j]
                   : factor == -1 ? out[i] - in[j]
                                  : Fma(Splat(factor), in[j], out[i]);
          empty = false;
        }
      }
    }
  }
};

template <int kCells>
DNNL_OPS_INLINE void Prefetch(const float* first, int64_t step, int64_t ahead, int64_t floats) {
  if (ahead == 0) return;
  for (int64_t at = 0; at < floats; at += 16) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCells; ++i) __builtin_prefetch(first + ahead + i * step + at);
  }
}

// Calls body(offset, floats left), where the second is a constant for whole vectors.
template <typename Body>
DNNL_OPS_INLINE void ForEachVector(int64_t floats, Body body) {
  int64_t at = 0;
  for (; at + kLanes <= floats; at += kLanes) body(at, kLanes);
  if (at < floats) body(at, floats - at);
}

template <Transform kTransform, int kForm>
void TransformColumns(const Cells<const float>& shared, int columns, int64_t floats,
                      Halfway* halfway) {
  using P = Product<kTransform, kForm>;
  const Cells<const float> from = shared;  // Stores of vectors could alias the original.
  for (int column = 0; column < columns; ++column) {
    const uint32_t mask = (from.column_mask >> column & 1) != 0 ? from.row_mask : 0;
    const float* cells[P::kIn];
    DNNL_OPS_UNROLL
    for (int i = 0; i < P::kIn; ++i) {
      cells[i] = (mask >> i & 1) != 0 ? from.first + i * from.row_step + column * from.column_step
                                      : kZeros;
    }
    Prefetch<P::kIn>(from.first + column * from.column_step, from.row_step, from.ahead, floats);
    ForEachVector(
        floats, [&](int64_t at, int64_t left) __attribute__((always_inline)) {
          Vec in[P::kIn], out[P::kOut];
          DNNL_OPS_UNROLL
          for (int i = 0; i < P::kIn; ++i) {
            in[i] = LoadUpTo(cells[i] + at, left);
            KeepInRegister(in[i]);
          }
          P::Apply(in, out);
          DNNL_OPS_UNROLL
          for (int i = 0; i < P::kOut; ++i) Store(halfway->cells[i][column] + at, out[i]);
        });
  }
}

// What becomes of the results of a transform that finishes.
struct Ending {
  // Null stands for each cell's old value.
  const float* addend;
  bool has_sum;
  int64_t sum_distance;
  const float* bounds;
};

template <Transform kTransform, int kForm>
void TransformRows(Halfway* halfway, int rows, int64_t floats, const Cells<float>& shared,
                   const Ending& shared_ending) {
  using P = Product<kTransform, kForm>;
  constexpr bool kFinishes =
      kTransform == Transform::kOutput || kTransform == Transform::kFilterGradient;
  const Cells<float> to = shared;
  const Ending ending = shared_ending;
  const bool has_sum = kTransform == Transform::kOutput && ending.has_sum;
  const bool clamps = kTransform == Transform::kOutput && ending.bounds != nullptr;
  const float bounds[] = {clamps ? ending.bounds[0] : 0, clamps ? ending.bounds[1] : 0};
  for (int row = 0; row < rows; ++row) {
    if ((to.row_mask >> row & 1) == 0) continue;
    Prefetch<P::kOut>(to.first + row * to.row_step, to.column_step, to.ahead, floats);
    if (has_sum && ending.sum_distance != 0) {
      Prefetch<P::kOut>(AtDistance(to.first + row * to.row_step, ending.sum_distance),
                        to.column_step, to.ahead, floats);
    }
    float* cells[P::kOut];
    const float* sums[P::kOut];
    DNNL_OPS_UNROLL
    for (int j = 0; j < P::kOut; ++j) {
      cells[j] = (to.column_mask >> j & 1) != 0 ? to.first + row * to.row_step + j * to.column_step
                                                : halfway->dump;
      sums[j] = (to.column_mask >> j & 1) != 0 ? AtDistance(cells[j], ending.sum_distance) : kZeros;
    }
    ForEachVector(
        floats, [&](int64_t at, int64_t left) __attribute__((always_inline)) {
          Vec in[P::kIn], out[P::kOut];
          DNNL_OPS_UNROLL
          for (int j = 0; j < P::kIn; ++j) {
            in[j] = Load(halfway->cells[row][j] + at);
            KeepInRegister(in[j]);
          }
          P::Apply(in, out);
          if constexpr (kFinishes) {
            DNNL_OPS_UNROLL
            for (int j = 0; j < P::kOut; ++j) {
              const bool own = kTransform == Transform::kFilterGradient && ending.addend == nullptr;
              out[j] += LoadUpTo((own ? cells[j] : ending.addend) + at, left);
            }
            if (has_sum) {
              DNNL_OPS_UNROLL
              for (int j = 0; j < P::kOut; ++j) out[j] += LoadUpTo(sums[j] + at, left);
            }
            if (clamps) {
              DNNL_OPS_UNROLL
              for (int j = 0; j < P::kOut; ++j) out[j] = Clamped(out[j], bounds);
            }
          }
          DNNL_OPS_UNROLL
          for (int j = 0; j < P::kOut; ++j) StoreUpTo(cells[j] + at, out[j], left);
        });
  }
}

struct AxisKernels {
  void (*columns)(const Cells<const float>&, int, int64_t, Halfway*);
  void (*rows)(Halfway*, int, int64_t, const Cells<float>&, const Ending&);
  int in;
  int out;
};

template <Transform kTransform, int kForm = 0>
AxisKernels KernelsOfForm(int form) {
  if constexpr (kForm + 1 < kFormCount) {
    if (form != kForm) return KernelsOfForm<kTransform, kForm + 1>(form);
  }
  using P = Product<kTransform, kForm>;
  return {&TransformColumns<kTransform, kForm>, &TransformRows<kTransform, kForm>, P::kIn, P::kOut};
}

AxisKernels KernelsOf(Transform transform, int form) {
  switch (transform) {
    case Transform::kInput:
      return KernelsOfForm<Transform::kInput>(form);
    case Transform::kFilter:
      return KernelsOfForm<Transform::kFilter>(form);
    case Transform::kOutput:
      return KernelsOfForm<Transform::kOutput>(form);
    case Transform::kOutputGradient:
      return KernelsOfForm<Transform::kOutputGradient>(form);
    default:
      return KernelsOfForm<Transform::kFilterGradient>(form);
  }
}

// Only images are prefetched: transformed tiles are in the cache, and lie in order.
template <typename Float>
DNNL_OPS_INLINE Cells<Float> CellsOf(Float* data, const Tiles& tiles, const TransformArgs& args,
                                     int64_t tile, int64_t at) {
  if (tiles.spots == nullptr) {
    return {data + tile * tiles.tile_step + at, tiles.row_step, tiles.column_step, ~0U, ~0U, 0};
  }
  const Spot& spot = tiles.spots[tile];
  const int64_t to_next_tile =
      tile + 1 < args.count ? tiles.spots[tile + 1].offset - spot.offset - at : 0;
  const int64_t ahead = args.count == 1                  ? 0
                        : at + kChunk < args.cell_floats ? kChunk
                                                         : to_next_tile;
  return {data + spot.offset + at, tiles.row_step,   tiles.column_step,
          spot.row_mask,           spot.column_mask, ahead};
}

// The masks of outputs leave out only the last rows and columns.
void Activate(const Activation& function, const Cells<float>& to, int rows, int columns,
              int64_t floats) {
  const int inside = __builtin_ctz(~to.column_mask | 1U << columns);
  for (int row = 0; row < rows && (to.row_mask >> row & 1) != 0; ++row) {
    function.Apply(to.first + row * to.row_step, inside, floats, to.column_step);
  }
}

void Run(const TransformArgs& args) {
  const AxisKernels down = KernelsOf(args.transform, args.row_form);
  const AxisKernels across = KernelsOf(args.transform, args.column_form);
  Halfway halfway;

  for (int64_t at = 0; at < kChunk; at += kLanes) Store(halfway.dump + at, Vec{});
  Ending ending{nullptr, args.epilogue.sum != nullptr, args.epilogue.SumDistance(args.to),
                args.epilogue.bounds()};
  const Activation* function = args.epilogue.function();
  for (int64_t tile = 0; tile < args.count; ++tile) {
    for (int64_t at = 0; at < args.cell_floats; at += kChunk) {
      const int64_t floats = Min(kChunk, args.cell_floats - at);
      ending.addend = args.accumulate ? nullptr : args.bias != nullptr ? args.bias + at : kZeros;
      down.columns(CellsOf(args.from, args.from_tiles, args, tile, at), across.in, floats,
                   &halfway);
      const Cells<float> to = CellsOf(args.to, args.to_tiles, args, tile, at);
      across.rows(&halfway, down.out, floats, to, ending);
      if (function != nullptr) Activate(*function, to, down.out, across.out, floats);
    }
  }
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(TransformKernels, &Run)

}  // namespace dnnl_ops::conv::winograd
