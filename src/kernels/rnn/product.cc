#include "kernels/rnn/product.h"

#include <algorithm>

#include "kernels/matmul/sinks.h"

namespace dnnl_ops::rnn {

using brgemm::MatrixView;

// So much of kMostRows rows stays in L2 beside two panels.
constexpr int64_t kMostDepth = 512;

GateProduct::GateProduct(Target target, int64_t gates, int64_t units, int64_t depth, int dtype)
    : gates_(gates),
      units_(units),
      depth_(depth),
      format_(target, brgemm::kFloats, brgemm::Addressing::kRowMajor,
              {1, depth, RoundUp(units, kGroup) * gates,
               RoundUp(EvenChunk(Max(1, depth), kMostDepth), 16), dtype,
               brgemm::Panels::Last::kNoWider}),
      width_(format_.panels().usual_width()),
      stays_in_l2_(format_.PackedBytes() <= target.tuning->l2_bytes / 2),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)) {}

int64_t GateProduct::Cycles(int64_t rows) const {
  // Reading the weights takes as long as multiplying this many rows by them. From beyond L2 that is
  // more on a faster core, and the products never hide all of it.
  const Target target = format_.target();
  const int64_t least_rows =
      stays_in_l2_ ? 2 : Max(4, int64_t{VectorLanes(target.isa)} * target.FmasPerCycle() / 4);
  const int64_t unhidden = format_.PackedBytes() > target.tuning->l2_bytes ? least_rows / 4 : 0;
  return Columns(units_) * (depth_ + 8) * (Max(rows, least_rows) + unhidden) / 16;
}

// `panels` start with a grain, and `weights` with a chunk of `depth` rows.
void GateProduct::PackPanels(const MatrixView& weights, int64_t depth, Range panels,
                             float* to) const {
  const Range units{panels.begin * width_ / gates_,
                    panels.end == format_.panels().count() ? units_ : panels.end * width_ / gates_};
  const int64_t whole = units.size() / grain() * grain();
  std::fill(to + whole * gates_ * depth, to + format_.panels().Width(panels) * depth, 0.0f);
  const int64_t done = gates_ == 1 ? whole : 0;
  if (done > 0)
    format_.packer().rows(
        {weights.From(0, units.begin).data, weights.row_stride, weights.column_stride, kFloat32},
        depth, width_, to, width_, done / width_, depth * width_);
  const int64_t strip = Min(kGroup, width_);
  for (int64_t gate = 0; gate < gates_; ++gate) {
    for (int64_t unit = done; unit < units.size(); unit += strip) {
      const int64_t column = (unit / kGroup * gates_ + gate) * kGroup + unit % kGroup;
      pack_.pack(weights.From(0, gate * units_ + units.begin + unit), depth,
                 Min(strip, units.size() - unit),
                 to + column / width_ * depth * width_ + column % width_,
                 format_.panels()[panels.begin + column / width_].width());
    }
  }
}

void GateProduct::Pack(const MatrixView& weights, float* packed) const {
  const auto write = [&](int64_t /*batch*/, int64_t chunk, Range panels, float* to) {
    const Range depth = format_.Chunk(chunk);
    PackPanels(weights.From(depth.begin, 0), depth.size(), panels, to);
  };
  if (depth_ > 0) format_.Pack(write, grain() * gates_ / width_, packed);
}

void GateProduct::PackBias(const float* bias, float* packed) const {
  std::fill_n(packed, Columns(units_), 0.0f);
  for (int64_t unit = 0; unit < units_; unit += kGroup) {
    for (int64_t gate = 0; gate < gates_; ++gate, packed += kGroup) {
      std::copy_n(bias + gate * units_ + unit, Min(kGroup, units_ - unit), packed);
    }
  }
}

void GateProduct::Run(const ProductArgs& args, Range units) const {
  const Range panels = PanelsOf(units);
  const int64_t rows = args.rows <= kMostRows ? args.rows : EvenChunk(args.rows, kMostRows);
  // The order matters only to weights that outgrow L2.
  const bool descending = args.descending && !stays_in_l2_;
  const brgemm::SourceOf source([&](const brgemm::Step& step) {
    const Range depth = format_.Chunk(step.chunk);
    return brgemm::Block(step.rows, args.a + step.rows.begin * args.a_stride + depth.begin,
                         args.a_stride, depth.size());
  });
  const brgemm::Destination c{args.c, args.c_stride, kFloat32};
  Drive({{0, args.rows}, panels, {0, format_.chunks()}},
        {format_.panels().count(), descending ? format_.PanelsAtOnce(rows) : panels.size(), rows,
         rows, descending},
        source, brgemm::KeptB{format_, args.packed, !stays_in_l2_},
        brgemm::DirectSink{format_.panels(), c.From(0, -panels.begin * width_), args.bias});
}

}  // namespace dnnl_ops::rnn
