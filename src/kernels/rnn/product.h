// The product of a few rows with packed weights whose columns are gates of hidden units.
//
// Columns are ordered [group of kGroup units][gate][unit], so that a run of panels holds all that a
// cell needs, and are packed [panel][depth][width]. Neither the pack nor the order of any sum
// depends on the number of rows, so one pack serves every batch size and sequence length.
#pragma once

#include "kernels/matmul/pack.h"
#include "kernels/matmul/panel.h"
#include "kernels/movement/kernels.h"
#include "kernels/rnn/cells.h"
#include "kernels/rnn/low_tile.h"

namespace dnnl_ops::rnn {

struct ProductArgs {
  const float* a;
  int64_t a_stride;
  int64_t rows;
  const float* packed;
  // From PackBias, or null.
  const float* bias;
  // Starts at the first unit that is asked for, and has room for Columns() of them.
  float* c;
  int64_t c_stride;
  // Takes the panels last to first.
  bool descending;
};

class GateProduct {
 public:
  // More rows than this are taken in blocks, each of which reads the weights again.
  static constexpr int64_t kMostRows = 96;

  // Weights whose values fit a 16-bit `dtype` are packed in it, if there are kernels that read it.
  GateProduct(Target target, int64_t gates, int64_t units, int64_t depth, int dtype = kFloat32);

  int64_t gates() const { return gates_; }
  int64_t units() const { return units_; }
  int64_t depth() const { return depth_; }
  // The units may be divided at multiples of this.
  int64_t grain() const { return Max(kGroup, width_); }
  int64_t Grains() const { return CeilDiv(units_, grain()); }
  Range Units(Range grains) const {
    return {grains.begin * grain(), Min(units_, grains.end * grain())};
  }
  // How many floats a row of the result takes for so many units.
  int64_t Columns(int64_t units) const { return RoundUp(RoundUp(units, kGroup) * gates_, width_); }
  int64_t PackedFloats() const { return FloatsOf(Columns(units_) * depth_); }
  // About what it costs to multiply so many rows.
  int64_t Cycles(int64_t rows) const;

  // The columns of `weights`, and `bias`, go gate after gate.
  void Pack(const brgemm::MatrixView& weights, float* packed) const;
  void PackBias(const float* bias, float* packed) const;
  void Run(const ProductArgs& args, Range units) const;

 private:
  int64_t FloatsOf(int64_t weights) const { return dtype_ == kFloat32 ? weights : weights / 2; }
  int64_t LastColumns() const { return RoundUp(units_, kGroup) * gates_ - (panels_ - 1) * width_; }
  int ReadableType(Target target, int dtype) const;
  Range PanelsOf(Range units) const;
  void PackUnits(const brgemm::MatrixView& weights, Range units, float* packed) const;
  brgemm::TileArgs TileAt(const ProductArgs& args, Range panels, int64_t panel, int64_t k) const;
  const brgemm::PanelKernel& KernelOf(int64_t panel) const {
    return panel + 1 < panels_ ? usual_ : last_;
  }
  void RunLow(const ProductArgs& args, const LowTile& low, Range panels) const;
  void RunBlock(const ProductArgs& args, Range panels) const;

  int64_t gates_, units_, depth_;
  int64_t width_;
  int64_t panels_;
  int64_t chunk_depth_;
  int dtype_;
  bool stays_in_l2_;
  brgemm::PanelKernel usual_;
  brgemm::PanelKernel last_;
  const LowTiles& low_;
  const brgemm::PackKernels& pack_;
  const CastKernels& cast_;
};

}  // namespace dnnl_ops::rnn
