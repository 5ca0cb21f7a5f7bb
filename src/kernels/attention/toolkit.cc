#include "kernels/attention/toolkit.h"

#include <algorithm>

namespace dnnl_ops::attention {

Buffer TakeBuffer(Scratch& scratch, int64_t rows, int64_t columns) {
  const int64_t stride = brgemm::SpreadStride(columns);
  return {scratch.Take<float>(rows * stride), stride};
}

Buffer TakeZeros(Scratch& scratch, int64_t rows, int64_t columns) {
  const Buffer buffer = TakeBuffer(scratch, rows, columns);
  std::fill_n(buffer.data, rows * buffer.stride, 0.0f);
  return buffer;
}

Buffer TakeStage(Scratch& scratch, const Operand& array, int64_t keys, int64_t size, Walk walk) {
  // A column of rows that are further apart crowds a few sets of L1.
  constexpr int64_t kCloseRows = 128;
  // The widest vector.
  constexpr int64_t kLineFloats = 16;
  const bool crowds = walk != Walk::kRows && array.rows.position_stride > kCloseRows;
  const bool overruns = walk == Walk::kVectors && size % kLineFloats != 0;
  return crowds || overruns || array.rows.dtype != kFloat32 ? TakeBuffer(scratch, keys, size)
                                                            : Buffer{};
}

Toolkit::Toolkit(Target target, bool pairs)
    : tuning_(*target.tuning),
      panel_(KernelsFor<PanelKernels>(target.isa)),
      decode_(KernelsFor<DecodeKernels>(target.isa)),
      few_gradients_(KernelsFor<FewGradientKernels>(target.isa)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      lanes_(VectorLanes(target.isa)),
      panel_width_(lanes_ * brgemm::UsualVectors(target.isa)) {
  for (int64_t width = lanes_; width <= panel_width_; width += lanes_) {
    row_major_.emplace_back(target, brgemm::Addressing::kRowMajor, width);
    column_major_.emplace_back(target, brgemm::Addressing::kColumnMajor, width);
    if (pairs)
      pairs_.emplace_back(target, brgemm::Addressing::kRowMajor, width, brgemm::kBfloat16Pairs);
  }
}

void Toolkit::Multiply(const MatrixView& a, Buffer b, Buffer c, int64_t rows, int64_t columns,
                       int64_t depth, bool accumulate, Lookahead& ahead) const {
  MultiplyWith(a.column_stride == 1 ? row_major_ : column_major_, a, b, c, rows, columns, depth,
               accumulate, ahead);
}

void Toolkit::MultiplyPairs(const Rows& array, Range keys, int64_t size, Buffer b, Buffer c,
                            int64_t columns, Lookahead& ahead) const {
  const MatrixView a{static_cast<const float*>(array.data), array.position_stride / 2, 1};
  MultiplyWith(pairs_, a.From(keys.begin, 0), b, c, keys.size(), columns, size / 2, false, ahead);
}

void Toolkit::MultiplyWith(const std::vector<brgemm::PanelKernel>& kernels, const MatrixView& a,
                           Buffer b, Buffer c, int64_t rows, int64_t columns, int64_t depth,
                           bool accumulate, Lookahead& ahead) const {
  const bool row_major = a.column_stride == 1;
  ForEachPiece({0, columns}, panel_width_, [&](Range own) {
    const brgemm::PanelKernel& kernel = kernels[CeilDiv(own.size(), lanes_) - 1];
    for (int64_t row = 0; row < rows;) {
      const Lookahead::Turn turn = ahead.TakeTurn(kernel, rows - row, depth);
      brgemm::TileArgs args{a.From(row, 0).data,
                            row_major ? a.row_stride : a.column_stride,
                            b.data + own.begin,
                            b.stride,
                            c.Row(row) + own.begin,
                            c.stride,
                            depth};
      args.accumulate = accumulate ? 1 : 0;
      args.prefetch = turn.first;
      kernel.RunRows(args, brgemm::RowTiles(turn.rows, kernel.most_rows()), turn.floats);
      row += turn.rows;
    }
  });
}

void Toolkit::Transpose(Buffer from, int64_t rows, int64_t columns, Buffer to) const {
  const MatrixView transposed = ViewOf(from).Transposed();
  // NOLINTNEXTLINE(readability-suspicious-call-argument): the sizes are those of the result.
  pack_.pack(transposed, columns, rows, to.data, to.stride);
}

MatrixView Toolkit::Stage(const Rows& array, Range keys, int64_t size, Buffer room) const {
  if (room.data == nullptr) {
    return {static_cast<const float*>(array.data) + array.Offset(keys.begin), array.position_stride,
            1};
  }
  panel_.read(array, keys, {0, size}, 1, room);
  return ViewOf(room);
}

void Toolkit::ScoreFewRows(Buffer few, int64_t rows, const Rows& array, Range keys, int64_t size,
                           Buffer dots, Buffer room) const {
  const int64_t multiple = DecodeKernels::DepthMultiple(lanes_);
  const int64_t per_unit = array.dtype == kFloat32 ? 1 : 2;
  // Keys that lie whole pages apart would crowd one set of L1.
  const bool fit = array.dtype != kFloat16 && size % (multiple * per_unit) == 0 &&
                   array.position_stride % per_unit == 0 &&
                   array.position_stride % (1024 * per_unit) != 0 &&
                   reinterpret_cast<uintptr_t>(array.data) % sizeof(float) == 0;
  if (fit && keys.size() >= lanes_) {
    const int64_t done = keys.end - keys.size() % lanes_;
    decode_.score(few, rows, array, {keys.begin, done}, size, dots);
    // The last vector overlaps the one before, which costs less than a copy.
    if (done < keys.end) {
      decode_.score(few, rows, array, {keys.end - lanes_, keys.end}, size,
                    dots.From(0, keys.size() - lanes_));
    }
    return;
  }
  ForEachPiece(keys, kStagedKeys, [&](Range own) {
    panel_.read(array, own, {0, size}, 1, room);
    const int64_t whole = RoundUp(own.size(), lanes_);
    // Whatever lay there might be denormal, and so slow.
    std::fill(room.Row(own.size()), room.Row(whole), 0.0f);
    decode_.score(few, rows, {room.data, kFloat32, 1, 0, room.stride}, {0, whole},
                  RoundUp(size, multiple), dots.From(0, own.begin - keys.begin));
  });
}

}  // namespace dnnl_ops::attention
