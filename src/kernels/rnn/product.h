// The product of a few rows with packed weights whose columns are gates of hidden units.
//
// Columns are ordered [group of kGroup units][gate][unit], so that a run of panels holds all that a
// cell needs. The pack and the loops are those of any product with a kept B (matmul/format.h).
#pragma once

#include "kernels/matmul/format.h"
#include "kernels/rnn/cells.h"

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
  int64_t PackedFloats() const { return format_.PackedFloats(); }
  // About what it costs to multiply so many rows.
  int64_t Cycles(int64_t rows) const;

  // The columns of `weights`, and `bias`, go gate after gate.
  void Pack(const brgemm::MatrixView& weights, float* packed) const;
  void PackBias(const float* bias, float* packed) const;
  void Run(const ProductArgs& args, Range units) const;

 private:
  Range PanelsOf(Range units) const {
    return {units.begin * gates_ / width_, Columns(units.end) / width_};
  }
  void PackPanels(const brgemm::MatrixView& weights, int64_t depth, Range panels, float* to) const;

  int64_t gates_, units_, depth_;
  brgemm::Format format_;
  int64_t width_;
  bool stays_in_l2_;
  const brgemm::PackKernels& pack_;
};

}  // namespace dnnl_ops::rnn
