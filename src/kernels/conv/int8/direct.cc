#include "kernels/conv/int8/direct.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/dispatch.h"
#include "kernels/matmul/driver.h"
#include "kernels/matmul/pack.h"
#include "runtime/partition.h"

namespace dnnl_ops::int8 {
namespace {

// Without a window, all pixels of all images are one line.
Problem Flattened(Problem problem) {
  ConvShape& shape = problem.shape;
  if (!shape.IsPointwise()) return problem;
  const int64_t pixels = shape.batch * shape.DstPixels();
  shape = {1, shape.groups, shape.src_channels, shape.dst_channels, {{}, {}, {pixels, pixels}}};
  return problem;
}

// Room for a vector past the row's end, in an odd number of lines so that rows share no cache set.
int64_t RowStride(int64_t units) { return brgemm::SpreadStride(units + 16); }

}  // namespace

bool Direct::SuitsDots(const Problem& problem, Target target) {
  constexpr int64_t kLeastDepth = 128;
  // A pack of bytes is no larger than the weights, and several times as quick to multiply.
  if (target.HasByteDots() && problem.keeps_packs != 0) return false;
  // So is that of chains, but an outlier costs as much for one row as for a vector of them.
  constexpr int kFewOutliers = Chains::kShares / 32;
  if (problem.chains.length > 0 && problem.chains.outlier_shares <= kFewOutliers) return false;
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
      chains_(problem.chains.length > 0 && !dots_ ? &KernelsFor<ChainKernels>(target.isa)
                                                  : nullptr),
      format_(chains_ != nullptr || (target.HasByteDots() && !dots_)
                  ? (target.Has(kI8mm) ? kernels_.byte_matrices : kernels_.bytes)
                  : kernels_.words),
      lanes_(VectorLanes(target.isa)),
      panel_width_(amx_ != nullptr ? amx::kPanel : PanelVectors(target.isa) * lanes_),
      depth_(problem.Depth()),
      units_(format_.Units(depth_)),
      packed_units_(RoundUp(units_, amx_ != nullptr ? amx::kSide : Max(1, problem.chains.length))),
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
                          problem_.shape.IsPointwise() ? CeilDiv(units_, 2) : row_stride_,
                          GroupUnits());
  const int64_t l2_units = tuning_.l2_bytes / int64_t{sizeof(Unit)};
  // Tiles that store bytes keep no sums, and shallow ones need many to pay for a call.
  const int64_t in_l1 =
      StoresBytes() ? Clamp(tuning_.l1_bytes / 16 / (Max(1, units_) * kTileRows), 8, 32) : 8;
  const int64_t tiles =
      GroupUnits() <= l2_units / 4 ? in_l1 : Clamp(l2_units / 2 / (row_stride_ * kTileRows), 4, 24);
  return EvenChunk(CeilDiv(rows_, kTileRows), tiles) * kTileRows;
}

bool Direct::ReadsInPlace(const uint8_t* src, Range rows) const {
  const ConvShape& shape = problem_.shape;
  const int64_t stride = problem_.src_stride;
  // Chains read whole chains, and transposing reads four units of whole vectors of rows.
  if (chains_ != nullptr && (units_ % 4 != 0 || rows.begin + RoundUp(rows.size(), lanes_) > rows_))
    return false;
  return KeepsZero() && FlipOf(problem_.src_dtype) == format_.offset && shape.IsPointwise() &&
         depth_ == units_ * int64_t{sizeof(Unit)} &&
         (reinterpret_cast<uintptr_t>(src) | stride) % sizeof(Unit) == 0;
}

bool Direct::FetchesWeights() const {
  return amx::FetchesWeights(tuning_, PackedBytes(), RowBlocks(), WorkersFor(Cycles()));
}

int64_t Direct::Cycles() const {
  return (rows_ + 2) * problem_.shape.dst_channels * ((amx_ != nullptr ? units_ / 4 : units_) + 4) /
         (2 * lanes_);
}

int64_t Direct::PackedBytes() const {
  constexpr int64_t kOutlierUnits = sizeof(Outlier) / sizeof(Unit);
  const int64_t units =
      chains_ != nullptr ? OutliersAt() + MostOutliers() * kOutlierUnits : FirstsAt();
  return dots_ ? 0 : units * int64_t{sizeof(Unit)};
}

void Direct::ListOutliers(const std::vector<std::vector<Outlier>>& by_filter, Unit* packed) const {
  uint32_t* firsts = packed + FirstsAt();
  auto* all = reinterpret_cast<Outlier*>(packed + OutliersAt());
  *firsts = 0;
  for (const std::vector<Outlier>& outliers : by_filter) {
    const int64_t end = *firsts + static_cast<int64_t>(outliers.size());
    Require(end <= MostOutliers(), "the weights were changed during the call");
    std::copy(outliers.begin(), outliers.end(), all + *firsts);
    *++firsts = static_cast<uint32_t>(end);
  }
}

void Direct::Pack(const Operands& operands, void* packed) const {
  const ConvShape& shape = problem_.shape;
  const int64_t columns = shape.DstPerGroup();
  const int64_t vectors = CeilDiv(columns, lanes_);
  auto* panels = static_cast<Unit*>(packed);
  Sum* filter_sums = panels + SumsAt();
  std::vector<std::vector<Outlier>> outliers(chains_ != nullptr ? shape.dst_channels : 0);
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
      for (int64_t i = 0; chains_ != nullptr && i < count; ++i) {
        TakeOutliers(rows + i * row_stride_, packed_units_, problem_.chains.length,
                     &outliers[filter + i]);
      }
      const PanelPlace place(column, columns, packed_units_, panel_width_, lanes_);
      format_.pack(rows, row_stride_, packed_units_, place.width,
                   panels + group * GroupUnits() + place.offset);
    }
  });
  if (chains_ != nullptr) ListOutliers(outliers, panels);
}

struct Direct::Block {
  amx::Rows a;
  Range rows;
  // Of each row of A. Only for weights with zero points.
  const Sum* row_sums;
  // Only for weights with outliers.
  const Unit* lines = nullptr;
  SumBlock sums{};
  // Unless null, the product requantises each tile and stores it there, and fills no sums.
  uint8_t* bytes = nullptr;
};

struct Direct::Sink {
  void Aim(const brgemm::Step& step, Block* block) const {
    const Problem& problem = plan.problem_;
    const int64_t columns = problem.shape.DstPerGroup();
    const int64_t column = step.panels.begin * plan.block_columns_;
    block->sums = {sums, plan.block_columns_, block->rows.size(), step.batch * columns + column,
                   Min(plan.block_columns_, columns - column)};
    if (plan.StoresBytes()) {
      block->bytes = static_cast<uint8_t*>(operands.dst) + block->rows.begin * problem.dst_stride +
                     block->sums.first_column;
    }
  }
  void Finish(const brgemm::Step& /*step*/, const Block& block) const {
    if (block.bytes != nullptr) return;
    plan.epilogue_.finish(operands.epilogue, block.sums, operands.dst, block.rows.begin,
                          plan.problem_.dst_stride);
  }

  const Direct& plan;
  const Operands& operands;
  Sum* sums;
};

struct Direct::Format {
  void Multiply(const brgemm::Step& step, const Block& block) const {
    const Problem& problem = plan.problem_;
    const auto* a = static_cast<const Unit*>(block.a.first);
    const int64_t first = block.sums.first_column;
    const int64_t rows = block.rows.size();
    const int32_t* zeros =
        operands.weight_zeros != nullptr ? operands.weight_zeros + first : nullptr;
    if (plan.dots_) {
      return plan.kernels_.dots(
          {a, block.a.stride, rows, operands.weights + first * problem.weight_stride,
           problem.weight_stride, FlipOf(problem.weight_dtype), zeros, block.sums.columns,
           plan.depth_, bias + first, sums, plan.block_columns_});
    }
    const Unit* b = panels + step.batch * plan.GroupUnits() +
                    step.panels.begin * plan.block_columns_ * plan.packed_units_;
    ProductArgs args{a,
                     block.a.stride,
                     b,
                     rows,
                     block.sums.columns,
                     plan.units_,
                     bias + first,
                     0,
                     sums,
                     plan.block_columns_,
                     block.bytes != nullptr ? &operands.epilogue : nullptr,
                     first,
                     block.bytes,
                     problem.dst_stride};
    // As with floats, a single tile of 512 bits on Zen 5 reads its weights fastest by itself.
    args.fetches = rows > kTileRows || plan.lanes_ < 16 || !plan.tuning_.streams_weights;
    if (zeros != nullptr) {
      plan.kernels_.subtract_zeros(args, block.row_sums, zeros);
      args.start = sums;
      args.start_stride = plan.block_columns_;
    }
    if (plan.chains_ != nullptr) return MultiplyInChains(block, args);
    plan.amx_ != nullptr ? plan.amx_->multiply(args, block.a, plan.FetchesWeights())
                         : plan.format_.multiply(args);
  }

  void MultiplyInChains(const Block& block, ProductArgs args) const {
    plan.chains_->start(args,
                        {block.lines, reinterpret_cast<const Outlier*>(panels + plan.OutliersAt()),
                         panels + plan.FirstsAt() + args.first_column, room});
    args.units = plan.packed_units_;
    args.chain_length = plan.problem_.chains.length;
    plan.chains_->multiply(args);
  }

  const Direct& plan;
  const Operands& operands;
  const Unit* panels;
  const Sum* bias;
  Sum* sums;
  // For the products of outliers.
  Sum* room;
};

class Direct::Source {
 public:
  Source(const Direct& plan, const Operands& operands, Scratch& scratch)
      : plan_(plan),
        problem_(plan.problem_),
        operands_(operands),
        channels_(problem_.shape.SrcPerGroup()),
        padding_(plan.KeepsZero() ? operands.src_zero - plan.format_.offset : 0),
        stage_{nullptr,
               problem_.shape.axes[2].stride * problem_.src_stride,
               operands.src + problem_.SrcBytes(),
               FlipOf(problem_.src_dtype),
               operands.src_zero - padding_,
               plan.row_stride_},
        windows_(scratch.Take<Unit>(plan.band_ ? plan.band_->Units()
                                               : plan.BlockHeight() * plan.row_stride_)),
        window_sums_(scratch.Take<Sum>(plan.block_rows_)),
        lines_(plan.chains_ != nullptr && plan.MostOutliers() > 0
                   ? scratch.Take<Unit>(plan.BlockHeight() * 2 * RoundUp(plan.units_, 4))
                   : nullptr) {}

  Block Load(const brgemm::Step& step) {
    if (plan_.band_) {
      const Range rows = plan_.band_->Pixels(step.rows.begin);
      return {CopyBand(step.batch, rows), rows, nullptr};
    }
    const Range rows{step.rows.begin * plan_.TileRows(),
                     Min(plan_.rows_, step.rows.end * plan_.TileRows())};
    const Unit* a = windows_;
    int64_t stride = plan_.row_stride_;
    if (plan_.ReadsInPlace(operands_.src, rows)) {
      stride = problem_.src_stride / int64_t{sizeof(Unit)};
      a = reinterpret_cast<const Unit*>(operands_.src) + rows.begin * stride +
          step.batch * plan_.units_;
    } else if (channels_ > 0) {
      CopyWindows(step.batch, rows);
    }
    if (plan_.dots_) {
      plan_.format_.fill(0, stride, windows_, plan_.depth_, rows.size(), 1);
    } else if (operands_.weight_zeros != nullptr) {
      for (int64_t i = 0; i < rows.size(); ++i)
        window_sums_[i] = plan_.format_.sum(a + i * stride, plan_.depth_);
    }
    if (lines_ != nullptr) plan_.chains_->transpose(a, stride, rows.size(), plan_.units_, lines_);
    return {{a, stride, rows.size()}, rows, window_sums_, lines_};
  }

 private:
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
      const Range whole = conv::StepsInside(first, x.stride, pixels.size(), x.src - run + 1);
      if (whole.size() > 0) copy(whole.begin, whole.size(), {0, run});
      for (const Range border : {Range{0, whole.begin}, Range{whole.end, pixels.size()}}) {
        for (int64_t pixel = border.begin; pixel < border.end; ++pixel) {
          const Range taps = conv::StepsInside(first + pixel * x.stride, 1, run, x.src);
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
  int64_t channels_;
  int32_t padding_;
  StageArgs stage_;
  Unit* windows_;
  Sum* window_sums_;
  Unit* lines_;
};

void Direct::Run(const Operands& operands, const void* packed) const {
  const ConvShape& shape = problem_.shape;
  const auto* panels = static_cast<const Unit*>(packed);
  Scratch scratch;
  const Sum* bias = KeepsZero()
                        ? BiasWithoutZero(scratch, problem_, operands,
                                          operands.src_zero - format_.offset, panels + SumsAt())
                        : operands.bias;

  const int64_t column_blocks = CeilDiv(shape.DstPerGroup(), block_columns_);
  Work work{1, band_ ? band_->blocks() : CeilDiv(rows_, TileRows()), shape.groups * column_blocks,
            Cycles()};
  work.row_cost = shape.groups == 1 ? 0.3 : 0;
  work.column_cost = 0.5;
  ParallelGrid(work, [&](int64_t /*batch*/, Range rows, Range columns) {
    Scratch own;
    Sum* sums = own.Take<Sum>(BlockHeight() * block_columns_);
    Sum* room = chains_ != nullptr ? own.Take<Sum>(BlockHeight() * lanes_) : nullptr;
    const int64_t strip = band_ ? 1 : EvenChunk(rows.size(), CeilDiv(block_rows_, TileRows()));
    brgemm::Drive({rows, columns}, {column_blocks, 1, strip}, Source(*this, operands, own),
                  Format{*this, operands, panels, bias, sums, room}, Sink{*this, operands, sums});
  });
}

}  // namespace dnnl_ops::int8
