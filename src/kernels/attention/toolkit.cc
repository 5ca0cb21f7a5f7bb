#include "kernels/attention/toolkit.h"

namespace dnnl_ops::attention {

Buffer TakeBuffer(Scratch& scratch, int64_t rows, int64_t columns) {
  const int64_t stride = brgemm::SpreadStride(columns);
  return {scratch.Take<float>(rows * stride), stride};
}

Buffer TakeStage(Scratch& scratch, const Operand& array, int64_t keys, int64_t size, Walk walk) {
  // A column of rows that are further apart crowds a few sets of L1.
  constexpr int64_t kCloseRows = 128;
  const bool crowds = walk == Walk::kColumns && array.rows.position_stride > kCloseRows;
  return crowds || array.rows.dtype != kFloat32 ? TakeBuffer(scratch, keys, size) : Buffer{};
}

Toolkit::Toolkit(Target target)
    : tuning_(*target.tuning),
      panel_(KernelsFor<PanelKernels>(target.isa)),
      decode_(KernelsFor<DecodeKernels>(target.isa)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      lanes_(VectorLanes(target.isa)),
      panel_width_(lanes_ * brgemm::UsualVectors(target.isa)) {
  for (int64_t width = lanes_; width <= panel_width_; width += lanes_) {
    row_major_.emplace_back(target, brgemm::Addressing::kRowMajor, width);
    column_major_.emplace_back(target, brgemm::Addressing::kColumnMajor, width);
  }
}

void Toolkit::Multiply(const MatrixView& a, Buffer b, Buffer c, int64_t rows, int64_t columns,
                       int64_t depth, bool accumulate, Lookahead& ahead) const {
  const bool row_major = a.column_stride == 1;
  ForEachPiece({0, columns}, panel_width_, [&](Range own) {
    const brgemm::PanelKernel& kernel =
        (row_major ? row_major_ : column_major_)[CeilDiv(own.size(), lanes_) - 1];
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

}  // namespace dnnl_ops::attention
