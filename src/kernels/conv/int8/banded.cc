#include "kernels/conv/int8/banded.h"

#include <algorithm>

#include "kernels/conv/correlation.h"
#include "kernels/dispatch.h"
#include "kernels/matmul/pack.h"
#include "runtime/memory.h"
#include "runtime/partition.h"

namespace dnnl_ops::int8 {
namespace {

constexpr int64_t kUnitBytes = sizeof(Unit);
constexpr int64_t kLineBytes = kCacheLineBytes;
// The sums of a panel of so many stay in L2.
constexpr int64_t kMostBlockPixels = 400;

// The inputs from the first tap of one output to the last tap of another.
int64_t Extent(const ConvAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

// From the first tap that any of the outputs has inside the source to the last.
Range TapsInside(const ConvAxis& axis, Range outputs) {
  const auto of = [&](int64_t output) {
    return conv::StepsInside(output * axis.stride - axis.pad, axis.dilation, axis.taps, axis.src);
  };
  return {of(outputs.end - 1).begin, of(outputs.begin).end};
}

// Those of the outputs that read no padding. Others may lie on either side.
Range ClearOfPadding(const ConvAxis& axis, Range outputs) {
  const Range clear =
      conv::StepsInside(-axis.pad, axis.stride, axis.dst, axis.src - Extent(axis, 1) + 1);
  return {Clamp(clear.begin, outputs.begin, outputs.end),
          Clamp(clear.end, outputs.begin, outputs.end)};
}

// Whether a group's channels and filters lie in the same 16 bytes.
bool HasNarrowGroups(const ConvShape& shape) {
  const int64_t channels = shape.SrcPerGroup();
  return shape.groups > 1 && channels == shape.DstPerGroup() && 16 % channels == 0;
}

// A rectangle of outputs.
struct Area {
  Range lines;
  Range columns;
};

}  // namespace

const char* Banded::Objection(const Problem& problem, Target target) {
  const ConvShape& shape = problem.shape;
  const ConvAxis& y = shape.axes[1];
  const ConvAxis& x = shape.axes[2];
  if (!target.Has(kVnni)) return "no VNNI";
  if (!problem.IsPlanar() || problem.Depth() == 0) return "not one plane";
  if (problem.has_weight_zeros != 0) return "the weights have zero points";
  if (shape.Taps() == 1 && !HasNarrowGroups(shape)) return "no windows";
  // A band has all that lies between the taps, and the windows may be smaller.
  const auto is_sparse = [&](const ConvAxis& axis) {
    return axis.stride > axis.taps || Extent(axis, 1) > 2 * axis.taps * Min(axis.dst, 8);
  };
  if (is_sparse(y) || is_sparse(x)) return "the taps are too far apart";
  return nullptr;
}

Banded::Banded(const Problem& problem, Target target)
    : problem_(problem),
      kernels_(KernelsFor<BandedKernels>(target.isa)),
      product_(KernelsFor<ProductKernels>(target.isa)),
      epilogue_(KernelsFor<EpilogueKernels>(target.isa)),
      lanes_(VectorLanes(target.isa)),
      narrow_(HasNarrowGroups(problem.shape)),
      panel_width_((narrow_ ? 4 : PanelVectors(target.isa)) * lanes_),
      tap_units_(CeilDiv(problem.shape.SrcPerGroup(), kUnitBytes)),
      joins_taps_(problem.shape.groups == 1 && problem.shape.axes[2].dilation == 1),
      line_units_(joins_taps_
                      ? CeilDiv(problem.shape.axes[2].taps * problem.shape.src_channels, kUnitBytes)
                      : problem.shape.axes[2].taps * tap_units_),
      units_(problem.shape.axes[1].taps * line_units_),
      panels_per_group_(CeilDiv(problem.shape.DstPerGroup(), panel_width_)),
      panels_(narrow_ ? CeilDiv(problem.shape.dst_channels, panel_width_)
                      : problem.shape.groups * panels_per_group_) {
  ChooseBlocks(*target.tuning);
}

// A band stays in L2 while the panels pass, unless it would then have too few outputs to pay for
// reading them.
void Banded::ChooseBlocks(const Tuning& tuning) {
  constexpr int64_t kLeastPixels = 48;
  const int64_t lines = problem_.shape.axes[1].dst;
  const int64_t columns = problem_.shape.axes[2].dst;
  const auto largest = [&](int64_t limit, int64_t pixels_each, const auto& bytes_of) {
    int64_t count = Clamp(kMostBlockPixels / pixels_each, 1, limit);
    while ((count - 1) * pixels_each >= kLeastPixels && bytes_of(count) > tuning.l2_bytes / 3)
      --count;
    return EvenChunk(limit, count);
  };
  block_columns_ = largest(columns, 1, [&](int64_t count) { return BandBytes(1, count); });
  if (block_columns_ < columns) return;
  block_lines_ = largest(lines, columns, [&](int64_t count) { return BandBytes(count, columns); });
  if (block_lines_ < lines) return;
  block_images_ = largest(problem_.shape.batch, lines * columns,
                          [&](int64_t count) { return count * BandBytes(lines, columns); });
}

int64_t Banded::LineBytes(int64_t columns) const {
  return RoundUp(Extent(problem_.shape.axes[2], columns) * problem_.shape.src_channels, kLineBytes);
}

int64_t Banded::BandBytes(int64_t lines, int64_t columns) const {
  return Extent(problem_.shape.axes[1], lines) * LineBytes(columns);
}

Range Banded::FiltersOf(int64_t panel) const {
  const ConvShape& shape = problem_.shape;
  if (narrow_) return {panel * panel_width_, Min(shape.dst_channels, (panel + 1) * panel_width_)};
  const int64_t group_end = (panel / panels_per_group_ + 1) * shape.DstPerGroup();
  const int64_t first = group_end - shape.DstPerGroup() + panel % panels_per_group_ * panel_width_;
  return {first, Min(group_end, first + panel_width_)};
}

int64_t Banded::WidthOf(int64_t panel) const {
  return narrow_ ? panel_width_ : RoundUp(FiltersOf(panel).size(), lanes_);
}

int64_t Banded::OffsetOf(int64_t panel) const {
  if (narrow_) return panel * panel_width_ * units_;
  return (panel / panels_per_group_ * RoundUp(problem_.shape.DstPerGroup(), lanes_) +
          panel % panels_per_group_ * panel_width_) *
         units_;
}

int64_t Banded::PackedBytes() const {
  return (OffsetOf(panels_) + problem_.shape.dst_channels) * kUnitBytes;
}

void Banded::PackPanel(const Operands& operands, int64_t panel, Unit* to) const {
  const ConvShape& shape = problem_.shape;
  const int64_t channels = shape.SrcPerGroup();
  const int64_t tap_bytes = joins_taps_ ? channels : tap_units_ * kUnitBytes;
  const int64_t row_stride = brgemm::SpreadStride(units_ + 4);
  const int flip = FlipOf(problem_.weight_dtype) ^ kByteSign;
  Scratch scratch;
  Unit* rows = scratch.Take<Unit>(lanes_ * row_stride);
  const Range filters = FiltersOf(panel);
  ForEachPiece(filters, lanes_, [&](Range vector) {
    std::fill_n(rows, lanes_ * row_stride, 0);
    for (int64_t filter = vector.begin; filter < vector.end; ++filter) {
      const uint8_t* from = operands.weights + filter * problem_.weight_stride;
      Unit* line = rows + (filter - vector.begin) * row_stride;
      for (int64_t y = 0; y < shape.axes[1].taps; ++y, line += line_units_) {
        for (int64_t x = 0; x < shape.axes[2].taps; ++x, from += channels) {
          std::transform(from, from + channels, reinterpret_cast<uint8_t*>(line) + x * tap_bytes,
                         [flip](uint8_t weight) { return static_cast<uint8_t>(weight ^ flip); });
        }
      }
    }
    product_.bytes.pack(rows, row_stride, units_, WidthOf(panel),
                        to + vector.begin - filters.begin);
  });
}

// In turn t, lane l has the channels of lane l ^ t.
void Banded::PackNarrowPanel(const Operands& operands, int64_t panel, Unit* to) const {
  const int64_t channels = problem_.shape.SrcPerGroup();
  const int flip = FlipOf(problem_.weight_dtype) ^ kByteSign;
  const Range filters = FiltersOf(panel);
  std::fill_n(to, units_ * panel_width_, 0);
  for (int64_t filter = 0; filter < filters.size(); ++filter) {
    const uint8_t* from = operands.weights + (filters.begin + filter) * problem_.weight_stride;
    const int64_t lane = filter / 4;
    const int64_t first = filter - filter % channels;
    for (int64_t unit = 0; unit < units_; unit += tap_units_) {
      for (int64_t channel = first; channel < first + channels; ++channel) {
        const int64_t turn = (channel / kUnitBytes) ^ lane;
        Unit* place = to + (unit + turn) * panel_width_ + filter % 4 * lanes_ + lane;
        reinterpret_cast<uint8_t*>(place)[channel % kUnitBytes] = *from++ ^ flip;
      }
    }
  }
}

void Banded::Pack(const Operands& operands, void* packed) const {
  auto* panels = static_cast<Unit*>(packed);
  Sum* filter_sums = panels + OffsetOf(panels_);
  ParallelForEach(panels_, PackedBytes() / 8, [&](int64_t panel) {
    Unit* to = panels + OffsetOf(panel);
    narrow_ ? PackNarrowPanel(operands, panel, to) : PackPanel(operands, panel, to);
    const Range filters = FiltersOf(panel);
    for (int64_t filter = filters.begin; filter < filters.end; ++filter) {
      filter_sums[filter] = product_.sum_filter(operands.weights + filter * problem_.weight_stride,
                                                problem_.Depth(), FlipOf(problem_.weight_dtype));
    }
  });
}

class Banded::Worker {
 public:
  Worker(const Banded& plan, const Operands& operands, const Unit* panels, const Sum* bias)
      : plan_(plan),
        problem_(plan.problem_),
        y_(problem_.shape.axes[1]),
        x_(problem_.shape.axes[2]),
        operands_(operands),
        panels_(panels),
        bias_(bias),
        line_bytes_(plan.LineBytes(plan.block_columns_)),
        image_bytes_(plan.BandBytes(plan.block_lines_, plan.block_columns_)),
        most_pixels_(plan.block_images_ * plan.block_lines_ * plan.block_columns_),
        // Copies spill up to a vector past their end.
        band_(scratch_.Take<Unit>((plan.block_images_ * image_bytes_ + kLineBytes) / kUnitBytes)),
        pixels_(scratch_.Take<BandedPixel>(most_pixels_)),
        runs_(scratch_.Take<WindowRun>(kMostAreas * problem_.shape.Taps())),
        sums_(problem_.has_sum == 0 && (problem_.dst_dtype == kInt8 || problem_.dst_dtype == kUint8)
                  ? nullptr
                  : scratch_.Take<Sum>(most_pixels_ * kBlockColumns)) {}

  void Run(Range images, const Area& block, Range panels) {
    CopyBand(images, block);
    ListAreas(images.size(), block);
    const int64_t first =
        (images.begin * y_.dst + block.lines.begin) * x_.dst + block.columns.begin;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel)
      Multiply(panel, panel + 1 < panels.end ? panel + 1 : panels.begin, first);
  }

 private:
  static constexpr int kMostAreas = 5;

  void CopyBand(Range images, const Area& block) const {
    const UnitKernels& bytes = plan_.product_.bytes;
    const int64_t channels = problem_.shape.src_channels;
    const int64_t width = Extent(x_, block.columns.size());
    const int64_t left = block.columns.begin * x_.stride - x_.pad;
    const Range inside = conv::StepsInside(left, 1, width, x_.src);
    const int64_t run = problem_.src_stride == channels ? Max(1, inside.size()) : 1;
    StageArgs stage{nullptr, 0, operands_.src + problem_.SrcBytes(), FlipOf(problem_.src_dtype),
                    0,       0};
    for (int64_t image = images.begin; image < images.end; ++image) {
      for (int64_t line = 0; line < Extent(y_, block.lines.size()); ++line) {
        Unit* to =
            band_ + ((image - images.begin) * image_bytes_ + line * line_bytes_) / kUnitBytes;
        const auto pad = [&](int64_t begin, int64_t end) {
          bytes.fill(operands_.src_zero, 0, to, begin * channels, 1, (end - begin) * channels);
        };
        const int64_t src_y = block.lines.begin * y_.stride - y_.pad + line;
        if (!conv::Inside(src_y, y_.src)) {
          pad(0, width);
          continue;
        }
        pad(0, inside.begin);
        for (int64_t at = inside.begin; at < inside.end; at += run) {
          stage.from =
              operands_.src + ((image * y_.src + src_y) * x_.src + left + at) * problem_.src_stride;
          bytes.stage(stage, to, at * channels, 1, run * channels);
        }
        pad(inside.end, width);
      }
    }
  }

  void ListAreas(int64_t images, const Area& block) {
    area_count_ = pixel_count_ = run_count_ = steps_ = 0;
    const auto [lines, columns] = block;
    constexpr int64_t kLeastEdge = 4;
    if (operands_.src_zero != 0 || images * Min(lines.size(), columns.size()) <= kLeastEdge)
      return ListArea(images, block, block);
    // Each edge takes one corner, so that the edges of a 7x7 image are one tile each.
    const Range y = ClearOfPadding(y_, lines);
    const Range x = ClearOfPadding(x_, columns);
    for (const Area& area : {Area{y, x}, Area{{lines.begin, y.begin}, {columns.begin, x.end}},
                             Area{{lines.begin, y.end}, {x.end, columns.end}},
                             Area{{y.end, lines.end}, {x.begin, columns.end}},
                             Area{{y.begin, lines.end}, {columns.begin, x.begin}}}) {
      if (area.lines.size() > 0 && area.columns.size() > 0) ListArea(images, block, area);
    }
  }

  void ListArea(int64_t images, const Area& block, const Area& area) {
    Listed& listed = areas_[area_count_++] = {{pixel_count_, 0}, {run_count_, 0}};
    const int64_t step = x_.stride * problem_.shape.src_channels;
    BandedPixel* pixel = pixels_ + pixel_count_;
    for (int64_t image = 0; image < images; ++image) {
      for (int64_t y = area.lines.begin; y < area.lines.end; ++y) {
        const int64_t line = y - block.lines.begin;
        const int64_t corner = image * image_bytes_ + line * y_.stride * line_bytes_;
        const int64_t row = (image * y_.dst + line) * x_.dst;
        const int64_t end = area.columns.end - block.columns.begin;
        for (int64_t x = area.columns.begin - block.columns.begin; x < end; ++x)
          *pixel++ = {corner + x * step, row + x};
      }
    }
    listed.pixels.end = pixel_count_ = pixel - pixels_;
    const bool skips = operands_.src_zero == 0;
    const int64_t units = ListRuns(skips ? TapsInside(y_, area.lines) : Range{0, y_.taps},
                                   skips ? TapsInside(x_, area.columns) : Range{0, x_.taps});
    listed.runs.end = run_count_;
    steps_ += CeilDiv(listed.pixels.size(), kTileRows) * units;
  }

  // Returns their units.
  int64_t ListRuns(Range lines, Range taps) {
    const int64_t channels = problem_.shape.src_channels;
    const int64_t tap_units = plan_.tap_units_;
    int64_t units = 0;
    const auto add = [&](int64_t line, int64_t tap, int64_t count) {
      runs_[run_count_++] = {line * y_.dilation * line_bytes_ + tap * x_.dilation * channels,
                             line * plan_.line_units_ + tap * tap_units, count};
      units += count;
    };
    for (int64_t line = lines.begin; line < lines.end && taps.size() > 0; ++line) {
      if (!plan_.joins_taps_) {
        for (int64_t tap = taps.begin; tap < taps.end; ++tap) add(line, tap, tap_units);
      } else if (channels % kUnitBytes == 0) {
        add(line, taps.begin, taps.size() * tap_units);
      } else {
        add(line, 0, plan_.line_units_);
      }
    }
    return units;
  }

  void Multiply(int64_t panel, int64_t next_panel, int64_t first_pixel) const {
    const Range filters = plan_.FiltersOf(panel);
    const ConvShape& shape = problem_.shape;
    BandedArgs args{};
    args.band = reinterpret_cast<const uint8_t*>(band_) +
                filters.begin / shape.DstPerGroup() * shape.SrcPerGroup();
    args.turns = plan_.narrow_ ? plan_.tap_units_ : 0;
    args.panel = panels_ + plan_.OffsetOf(panel);
    args.columns = filters.size();
    args.start = bias_ + filters.begin;
    args.sums = sums_;
    if (sums_ == nullptr) {
      args.epilogue = &operands_.epilogue;
      args.first_column = filters.begin;
      args.dst =
          static_cast<uint8_t*>(operands_.dst) + first_pixel * problem_.dst_stride + filters.begin;
      args.dst_stride = problem_.dst_stride;
    }
    args.prefetch = reinterpret_cast<const char*>(panels_ + plan_.OffsetOf(next_panel));
    args.prefetch_step = Min(
        kLineBytes, CeilDiv(plan_.WidthOf(next_panel) * plan_.units_ * kUnitBytes, Max(1, steps_)));
    for (int64_t i = 0; i < area_count_; ++i) {
      args.pixels = pixels_ + areas_[i].pixels.begin;
      args.pixel_count = areas_[i].pixels.size();
      args.runs = runs_ + areas_[i].runs.begin;
      args.run_count = areas_[i].runs.size();
      plan_.kernels_.multiply(&args);
    }
    if (sums_ == nullptr) return;
    plan_.epilogue_.finish(operands_.epilogue,
                           {sums_, kBlockColumns, pixel_count_, filters.begin, filters.size()},
                           operands_.dst, first_pixel, problem_.dst_stride);
  }

  const Banded& plan_;
  const Problem& problem_;
  const ConvAxis& y_;
  const ConvAxis& x_;
  const Operands& operands_;
  const Unit* panels_;
  const Sum* bias_;
  int64_t line_bytes_;
  int64_t image_bytes_;
  int64_t most_pixels_;
  Scratch scratch_;
  Unit* band_;
  BandedPixel* pixels_;
  WindowRun* runs_;
  // Null if the tiles store bytes.
  Sum* sums_;

  // For the block.
  struct Listed {
    Range pixels;
    Range runs;
  };
  Listed areas_[kMostAreas] = {};
  int64_t area_count_ = 0;
  int64_t pixel_count_ = 0;
  int64_t run_count_ = 0;
  // The units that all tiles of a panel take together.
  int64_t steps_ = 0;
};

// The rows of the work are the lines of all images, or the pieces of those.
void Banded::Run(const Operands& operands, const void* packed) const {
  const ConvShape& shape = problem_.shape;
  const int64_t lines = shape.axes[1].dst;
  const int64_t columns = shape.axes[2].dst;
  const auto* panels = static_cast<const Unit*>(packed);
  Scratch scratch;
  const Sum* bias =
      BiasWithoutZero(scratch, problem_, operands, operands.src_zero, panels + OffsetOf(panels_));
  const int64_t pieces = CeilDiv(columns, block_columns_);
  const int64_t pixels = shape.batch * shape.DstPixels();
  Work work{1, shape.batch * lines * pieces, panels_,
            (pixels + 2) * (OffsetOf(panels_) + 4 * shape.dst_channels) / (2 * lanes_)};
  work.row_cost = 0.05 * static_cast<double>(narrow_ ? panels_ : shape.groups);
  work.column_cost = 12 / static_cast<double>(block_columns_);
  ParallelGrid(work, [&](int64_t /*batch*/, Range rows, Range own) {
    Worker worker(*this, operands, panels, bias);
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t image = row / pieces / lines;
      const int64_t line = row / pieces % lines;
      const int64_t column = row % pieces * block_columns_;
      const int64_t left = pieces == 1 ? rows.end - row : 1;
      const int64_t images = line == 0 ? Clamp(left / lines, 1, block_images_) : 1;
      const int64_t count = EvenChunk(Min(left, lines - line), block_lines_);
      worker.Run({image, image + images},
                 {{line, line + count}, {column, Min(columns, column + block_columns_)}}, own);
      row += images * count;
    }
  });
}

}  // namespace dnnl_ops::int8
