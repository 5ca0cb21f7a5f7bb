#include "kernels/conv/int8/direct.h"

#include <algorithm>

#include "kernels/dispatch.h"
#include "runtime/parallel.h"

namespace dnnl_ops::int8 {
namespace {

constexpr int64_t kBlockColumns = 64;
constexpr int64_t kLineUnits = 16;

bool HasNoWindow(const ConvShape& shape) {
  return std::all_of(std::begin(shape.axes), std::end(shape.axes), [](const ConvAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.src == axis.dst;
  });
}

// Without a window, all pixels of all images are one line.
Problem Flattened(Problem problem) {
  ConvShape& shape = problem.shape;
  if (!HasNoWindow(shape)) return problem;
  const int64_t pixels = shape.batch * shape.DstPixels();
  shape = {1, shape.groups, shape.src_channels, shape.dst_channels, {{}, {}, {pixels, pixels}}};
  return problem;
}

// Room for a vector past the row's end, in an odd number of lines so that rows share no cache set.
int64_t RowStride(int64_t units) { return ((CeilDiv(units, kLineUnits) + 1) | 1) * kLineUnits; }

// The indices i below `count` for which first + i * step is in [0, size).
Range Inside(int64_t first, int64_t step, int64_t count, int64_t size) {
  const int64_t begin = first >= 0 ? 0 : Min(count, CeilDiv(-first, step));
  if (first + (count - 1) * step < size) return {begin, count};
  return {begin, Max(begin, CeilDiv(Max(0, size - first), step))};
}

}  // namespace

bool Direct::SuitsDots(const Problem& problem, Target target) {
  constexpr int64_t kLeastDepth = 128;
  // VNNI's pack is no larger than the weights, and several times as quick to multiply.
  if (target.Has(kVnni) && problem.keeps_packs != 0) return false;
  return problem.shape.batch * problem.shape.DstPixels() <= kMostDotRows &&
         problem.Depth() >= kLeastDepth;
}

bool Direct::SuitsAmx(const Problem& problem, Target target) {
  constexpr int64_t kLeastDepth = 16;
  constexpr int64_t kLeastRows = 4;
  return target.Has(kVnni) && !SuitsDots(problem, target) && problem.Depth() >= kLeastDepth &&
         problem.shape.batch * problem.shape.DstPixels() >= kLeastRows && target.UsesAmx();
}

Direct::Direct(const Problem& problem, Target target)
    : problem_(Flattened(problem)),
      tuning_(*target.tuning),
      kernels_(KernelsFor<ProductKernels>(target.isa)),
      epilogue_(KernelsFor<EpilogueKernels>(target.isa)),
      dots_(SuitsDots(problem, target)),
      amx_(SuitsAmx(problem, target) ? &KernelsFor<AmxKernels>(target.isa) : nullptr),
      format_(target.Has(kVnni) && !dots_ ? kernels_.bytes : kernels_.words),
      lanes_(VectorLanes(target.isa)),
      panel_width_(amx_ != nullptr ? amx::kPanel : PanelVectors(target.isa) * lanes_),
      depth_(problem.Depth()),
      units_(format_.Units(depth_)),
      packed_units_(RoundUp(units_, amx_ != nullptr ? amx::kSide : 1)),
      row_stride_(RowStride(units_)),
      rows_(problem.shape.batch * problem.shape.DstPixels()),
      block_rows_(ChooseBlockRows()),
      block_columns_(amx_ != nullptr ? amx::BlockColumns(tuning_, units_) : kBlockColumns) {
  const int64_t channels = problem_.shape.SrcPerGroup();
  if (amx_ == nullptr || problem_.has_weight_zeros != 0 || channels % sizeof(Unit) != 0) return;
  const conv::Correlation correlation(problem_.shape, conv::Direction::kForward);
  if (!amx::Band::Suits(tuning_, correlation, format_.Units(channels))) return;
  block_rows_ =
      band_.emplace(tuning_, correlation, format_.Units(channels), GroupUnits()).most_pixels();
}

// Weights that stay in L2 allow a block whose sums stay in L1. Others are read once for each
// block, which is then as tall as L2 allows.
int64_t Direct::ChooseBlockRows() const {
  if (amx_ != nullptr)
    return amx::BlockRows(tuning_, rows_,
                          HasNoWindow(problem_.shape) ? CeilDiv(units_, 2) : row_stride_,
                          GroupUnits());
  const int64_t l2_units = tuning_.l2_bytes / int64_t{sizeof(Unit)};
  const int64_t tiles =
      GroupUnits() <= l2_units / 4 ? 8 : Clamp(l2_units / 2 / (row_stride_ * kTileRows), 4, 24);
  return EvenChunk(CeilDiv(rows_, kTileRows), tiles) * kTileRows;
}

bool Direct::ReadsInPlace(const uint8_t* src) const {
  const ConvShape& shape = problem_.shape;
  const int64_t stride = problem_.src_stride;
  return KeepsZero() && problem_.src_dtype == kUint8 && HasNoWindow(shape) &&
         (reinterpret_cast<uintptr_t>(src) | stride | depth_) % sizeof(Unit) == 0;
}

bool Direct::FetchesWeights() const {
  return amx::FetchesWeights(tuning_, PackedBytes(), RowBlocks(), WorkersFor(Cycles()));
}

int64_t Direct::Cycles() const {
  return (rows_ + 2) * problem_.shape.dst_channels * ((amx_ != nullptr ? units_ / 4 : units_) + 4) /
         (2 * lanes_);
}

// The panels of each group, and then the sum of each filter if the source keeps its zero point.
int64_t Direct::PackedBytes() const {
  const ConvShape& shape = problem_.shape;
  const int64_t sums = KeepsZero() ? shape.dst_channels : 0;
  return dots_ ? 0 : (shape.groups * GroupUnits() + sums) * int64_t{sizeof(Unit)};
}

void Direct::Pack(const Operands& operands, void* packed) const {
  const ConvShape& shape = problem_.shape;
  const int64_t columns = shape.DstPerGroup();
  const int64_t vectors = CeilDiv(columns, lanes_);
  auto* panels = static_cast<Unit*>(packed);
  Sum* filter_sums = panels + shape.groups * GroupUnits();
  const int flip = FlipOf(problem_.weight_dtype);
  const int64_t stride = problem_.weight_stride;
  const uint8_t* end = operands.weights + (shape.dst_channels - 1) * stride + depth_;
  ParallelFor(shape.groups * vectors, PackedBytes() / 8, [&](int64_t begin, int64_t last) {
    Scratch scratch;
    Unit* rows = scratch.Take<Unit>(lanes_ * row_stride_);
    std::fill_n(rows, lanes_ * row_stride_, 0);
    for (int64_t task = begin; task < last; ++task) {
      const int64_t group = task / vectors;
      const int64_t column = task % vectors * lanes_;
      const int64_t filter = group * columns + column;
      const int64_t count = Min(lanes_, columns - column);
      const uint8_t* from = operands.weights + filter * stride;
      for (int64_t i = 0; KeepsZero() && i < count; ++i) {
        filter_sums[filter + i] = kernels_.sum_filter(from + i * stride, depth_, flip);
      }
      if (depth_ == 0) continue;
      format_.stage({from, stride, end, flip, kByteSign, row_stride_}, rows, 0, count, depth_);
      format_.fill(0, row_stride_, rows, depth_, count,
                   Max(1, packed_units_ * 4 / format_.element_bytes - depth_));
      const PanelPlace place(column, columns, packed_units_, panel_width_, lanes_);
      kernels_.pack(rows, row_stride_, packed_units_, place.width,
                    panels + group * GroupUnits() + place.offset);
    }
  });
}

class Direct::Worker {
 public:
  Worker(const Direct& plan, const Operands& operands, const Unit* panels, const Sum* bias,
         int32_t shift)
      : plan_(plan),
        problem_(plan.problem_),
        operands_(operands),
        panels_(panels),
        bias_(bias),
        channels_(problem_.shape.SrcPerGroup()),
        padding_(operands.src_zero - shift),
        in_place_(plan.ReadsInPlace(operands.src)),
        finishes_tiles_(plan.KeepsZero() &&
                        (problem_.dst_dtype == kInt8 || problem_.dst_dtype == kUint8)),
        a_stride_(in_place_ ? problem_.src_stride / int64_t{sizeof(Unit)} : plan.row_stride_),
        stage_{nullptr,
               problem_.shape.axes[2].stride * problem_.src_stride,
               operands.src + problem_.SrcBytes(),
               FlipOf(problem_.src_dtype),
               shift,
               plan.row_stride_},
        windows_(scratch_.Take<Unit>(plan.band_ ? plan.band_->Units()
                                                : plan.block_rows_ * plan.row_stride_)),
        sums_(scratch_.Take<Sum>(plan.block_rows_ * plan.block_columns_)),
        window_sums_(scratch_.Take<Sum>(plan.block_rows_)) {}

  void Run(int64_t group, Range rows, Range column_blocks) {
    const Unit* a = windows_;
    if (in_place_) {
      a = reinterpret_cast<const Unit*>(operands_.src) + rows.begin * a_stride_ +
          group * plan_.units_;
    } else if (channels_ > 0 && !plan_.band_) {
      CopyWindows(group, rows);
    }
    const amx::Rows windows =
        plan_.band_ ? CopyBand(group, rows) : amx::Rows{a, a_stride_, rows.size()};
    if (plan_.dots_) {
      plan_.format_.fill(0, plan_.row_stride_, windows_, plan_.depth_, rows.size(), 1);
    } else if (operands_.weight_zeros != nullptr) {
      for (int64_t i = 0; i < rows.size(); ++i) {
        window_sums_[i] = plan_.format_.sum(a + i * a_stride_, plan_.depth_);
      }
    }
    const int64_t group_columns = problem_.shape.DstPerGroup();
    for (int64_t block = column_blocks.begin; block < column_blocks.end; ++block) {
      const int64_t column = block * plan_.block_columns_;
      const SumBlock sums{sums_, plan_.block_columns_, rows.size(), group * group_columns + column,
                          Min(plan_.block_columns_, group_columns - column)};
      const int64_t panel = group * plan_.GroupUnits() + column * plan_.packed_units_;
      plan_.dots_ ? Dots(sums) : Multiply(windows, panel, sums, rows.begin);
      if (finishes_tiles_) continue;
      plan_.epilogue_.finish(operands_.epilogue, sums, operands_.dst, rows.begin,
                             problem_.dst_stride);
    }
  }

 private:
  void Multiply(const amx::Rows& a, int64_t panel, const SumBlock& block, int64_t first_row) const {
    ProductArgs args{static_cast<const Unit*>(a.first),
                     a_stride_,
                     panels_ + panel,
                     block.rows,
                     block.columns,
                     plan_.units_,
                     bias_ + block.first_column,
                     0,
                     sums_,
                     block.stride};
    if (operands_.weight_zeros != nullptr) {
      plan_.kernels_.subtract_zeros(args, window_sums_,
                                    operands_.weight_zeros + block.first_column);
      args.start = sums_;
      args.start_stride = block.stride;
    }
    if (finishes_tiles_) {
      args.epilogue = &operands_.epilogue;
      args.first_column = block.first_column;
      args.dst = static_cast<uint8_t*>(operands_.dst) + first_row * problem_.dst_stride +
                 block.first_column;
      args.dst_stride = problem_.dst_stride;
    }
    if (plan_.amx_ == nullptr) return plan_.format_.multiply(args);
    plan_.amx_->multiply(args, a, plan_.FetchesWeights());
  }

  void Dots(const SumBlock& block) const {
    const int64_t first = block.first_column;
    plan_.kernels_.dots({windows_, plan_.row_stride_, block.rows,
                         operands_.weights + first * problem_.weight_stride, problem_.weight_stride,
                         FlipOf(problem_.weight_dtype),
                         operands_.weight_zeros ? operands_.weight_zeros + first : nullptr,
                         block.columns, plan_.depth_, bias_ + first, sums_, block.stride});
  }

  amx::Rows CopyBand(int64_t group, Range rows) {
    stage_.from_stride = problem_.src_stride;
    stage_.to_stride = plan_.band_->pixel_stride();
    return plan_.band_->Fill(
        rows, windows_,
        [&](Unit* to, int64_t count) {
          plan_.format_.fill(padding_, stage_.to_stride, to, 0, count, channels_);
        },
        [&](int64_t pixel, Unit* to, int64_t count) {
          stage_.from = operands_.src + pixel * problem_.src_stride + group * channels_;
          plan_.format_.stage(stage_, to, 0, count, channels_);
        });
  }

  // Each row is written from left to right, since every copy spills past its end.
  void CopyWindows(int64_t group, Range rows) {
    const ConvAxis& z = problem_.shape.axes[0];
    const ConvAxis& y = problem_.shape.axes[1];
    const ConvAxis& x = problem_.shape.axes[2];
    ForEachOuter(rows.begin, rows.end, x.dst, [&](int64_t line, Range pixels) {
      Unit* to = windows_ + (line * x.dst + pixels.begin - rows.begin) * plan_.row_stride_;
      const int64_t plane = line / y.dst;
      const int64_t image = plane / z.dst;
      int64_t at = 0;
      for (int64_t i = 0; i < z.taps; ++i) {
        const int64_t src_z = (plane - image * z.dst) * z.stride + i * z.dilation - z.pad;
        for (int64_t j = 0; j < y.taps; ++j, at += x.taps * channels_) {
          const int64_t src_y = (line - plane * y.dst) * y.stride + j * y.dilation - y.pad;
          if (src_z < 0 || src_z >= z.src || src_y < 0 || src_y >= y.src) {
            Pad(to, at, pixels.size(), x.taps);
            continue;
          }
          const int64_t pixel = ((image * z.src + src_z) * y.src + src_y) * x.src;
          CopyLine(operands_.src + pixel * problem_.src_stride + group * channels_, pixels, to, at);
        }
      }
    });
  }

  // Taps that are adjacent in memory are copied as one run.
  void CopyLine(const uint8_t* line, Range pixels, Unit* to, int64_t at) {
    const ConvAxis& x = problem_.shape.axes[2];
    const int64_t run = x.dilation == 1 && problem_.src_stride == channels_ ? x.taps : 1;
    for (int64_t tap = 0; tap < x.taps; tap += run, at += run * channels_) {
      const int64_t first = pixels.begin * x.stride + tap * x.dilation - x.pad;
      const auto copy = [&](int64_t pixel, int64_t count, Range taps) {
        stage_.from = line + (first + pixel * x.stride + taps.begin) * problem_.src_stride;
        plan_.format_.stage(stage_, to + pixel * plan_.row_stride_, at + taps.begin * channels_,
                            count, taps.size() * channels_);
      };
      const Range whole = Inside(first, x.stride, pixels.size(), x.src - run + 1);
      if (whole.size() > 0) copy(whole.begin, whole.size(), {0, run});
      for (const Range border : {Range{0, whole.begin}, Range{whole.end, pixels.size()}}) {
        for (int64_t pixel = border.begin; pixel < border.end; ++pixel) {
          const Range taps = Inside(first + pixel * x.stride, 1, run, x.src);
          Unit* row = to + pixel * plan_.row_stride_;
          Pad(row, at, 1, taps.begin);
          if (taps.size() > 0) copy(pixel, 1, taps);
          Pad(row, at + taps.end * channels_, 1, run - taps.end);
        }
      }
    }
  }

  void Pad(Unit* to, int64_t at, int64_t rows, int64_t taps) const {
    if (taps > 0) plan_.format_.fill(padding_, plan_.row_stride_, to, at, rows, taps * channels_);
  }

  const Direct& plan_;
  const Problem& problem_;
  const Operands& operands_;
  const Unit* panels_;
  const Sum* bias_;
  int64_t channels_;
  int32_t padding_;
  bool in_place_;
  bool finishes_tiles_;
  int64_t a_stride_;
  StageArgs stage_;
  Scratch scratch_;
  Unit* windows_;
  Sum* sums_;
  Sum* window_sums_;
};

void Direct::Run(const Operands& operands, const void* packed) const {
  const ConvShape& shape = problem_.shape;
  const auto* panels = static_cast<const Unit*>(packed);
  const int32_t shift = KeepsZero() ? 0 : operands.src_zero;
  Scratch scratch;
  const Sum* bias = KeepsZero() ? BiasWithoutZero(scratch, problem_, operands, operands.src_zero,
                                                  panels + shape.groups * GroupUnits())
                                : operands.bias;

  const int64_t column_blocks = CeilDiv(shape.DstPerGroup(), block_columns_);
  const int64_t grain = Min(column_blocks, 4);
  BalancedFor(RowBlocks() * shape.groups * column_blocks, Cycles(), grain,
              [&](int64_t begin, int64_t end) {
                Worker worker(*this, operands, panels, bias, shift);
                ForEachOuter(begin, end, column_blocks, [&](int64_t copy, Range blocks) {
                  const int64_t block = copy / shape.groups;
                  const Range rows =
                      band_ ? band_->Pixels(block)
                            : Range{block * block_rows_, Min(rows_, (block + 1) * block_rows_)};
                  worker.Run(copy % shape.groups, rows, blocks);
                });
              });
}

}  // namespace dnnl_ops::int8
