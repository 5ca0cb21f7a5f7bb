// One worker's part of a Gemm: it chooses the blocking and the driver's three parts.
#include "kernels/matmul/gemm.h"
#include "kernels/matmul/sinks.h"
#include "runtime/read_ahead.h"
#include "runtime/scratch.h"

namespace dnnl_ops::brgemm {
namespace {

constexpr int64_t kShallowDepth = 32;
constexpr int64_t kLeastRowsToWiden = 24;
// Up to so many rows, a product waits for its weights.
constexpr int64_t kFewRowsToStream = 8;
// Bounds the float32 sums that a worker keeps of a C in another type.
constexpr int64_t kMostStagedSums = 1 << 20;

// Adds `count` elements, from `offset` past the matrix's first.
void Expect(const TypedMatrix& matrix, int64_t offset, int64_t count, Upcoming* upcoming) {
  upcoming->Add(static_cast<const float*>(matrix.Advance(offset)),
                count * matrix.element_bytes() / 4);
}

// Each panel of a kept 16-bit pack is widened once, where every tile would take FMA slots for it.
struct WidenedB {
  void Multiply(const Step& step, const Block& given) const {
    const Format& format = kept.format;
    for (Block block = kept.Locate(step, given); block.panels.size() > 0;
         block.SkipPanels(format.kept_panels(), 1)) {
      const int64_t width = format.panels()[block.panels.begin].width();
      const int64_t elements = block.args.depth * width;
      format.packer().columns({block.args.b, 0, 1, format.kept_dtype()}, 1, elements, room, 0);
      Upcoming next(block.rows * width);
      if (block.next_b != nullptr)
        next.Add(block.panels.size() > 1 ? block.args.b + elements / 2 : block.next_b,
                 elements / 2);
      Block one = block;
      one.panels.end = one.panels.begin + 1;
      one.args.b = room;
      one.next_b = nullptr;
      one.upcoming = &next;
      RunPanelByPanel(format.panels(), one);
    }
  }

  KeptB kept;
  float* room;
};

// B is packed a block at a time, just before its first use, and kept if more rows follow.
struct FreshB {
  void Multiply(const Step& step, Block block) const {
    const Panels& panels = format.panels();
    const int64_t depth = format.Chunk(step.chunk).size();
    float* packed =
        room + (keeps ? panels.Width({step.all_panels.begin, step.panels.begin}) * depth : 0);
    if (step.first_rows()) format.PackBlock(b, step.chunk, step.panels, packed);
    block.args.b = packed;
    if (!step.first_rows()) block.next_b = packed + panels.Width(step.panels) * depth;
    format.multiplier().multiply(format.target().isa, panels, block);
  }

  const Format& format;
  TypedMatrix b;
  float* room;
  bool keeps;
};

// A row-major B is read where it lies, `rows_at_once` at a time. A last panel of unusual width
// is read in whole vectors, so it is packed unless another matrix follows.
struct UnpackedB {
  void Multiply(const Step& step, Block block) const {
    const Panels& panels = format.panels();
    const Range depth = format.Chunk(step.chunk);
    const Range usual = panels.Usual(block.panels);
    if (usual.end < block.panels.end) {
      Block odd = block;
      odd.SkipPanels(panels, usual.size());
      if (is_followed && rows_at_once >= depth.size()) {
        const PanelKernel& kernel = format.kept_panels()[usual.end];
        odd.args.b = b.From(depth.begin, panels.Begin(usual.end)).Floats().data;
        odd.args.b_stride = b.row_stride;
        kernel.RunRows(odd.args, RowTiles(odd.rows, kernel.most_rows()));
      } else {
        odd.args.b = room;
        format.PackBlock(b, step.chunk, odd.panels, room);
        RunPanelByPanel(panels, odd);
      }
    }
    block.panels = usual;
    block.args.b_stride = b.row_stride;
    const float* bounds = block.args.bounds;
    for (int64_t k = depth.begin; k < depth.end && usual.size() > 0; k += rows_at_once) {
      block.args.depth = Min(rows_at_once, depth.end - k);
      block.args.b = b.From(k, panels.Begin(usual.begin)).Floats().data;
      block.args.bounds = k + rows_at_once >= depth.end ? bounds : nullptr;
      RunRowByRow(format.kept_panels(), block);
      block.args.a += rows_at_once * (a_column_major ? block.args.a_stride : 1);
      block.args.bias = nullptr;
      block.args.accumulate = 1;
      block.args.addend_distance = 0;
    }
  }

  const Format& format;
  TypedMatrix b;
  float* room;
  int64_t rows_at_once;
  bool a_column_major;
  bool is_followed;
};

}  // namespace

// It is also the source of A.
class Gemm::Worker {
 public:
  Worker(const Gemm& plan, const GemmArgs& args, int64_t batch, Range rows, Range panels,
         const Destination& c)
      : plan_(plan),
        format_(plan.format_),
        shape_(plan.shape_),
        tuning_(*format_.target().tuning),
        args_(args),
        a_(TypedMatrix{args.a, shape_.a.row, shape_.a.column, shape_.a_dtype}.Shifted(
            batch * shape_.a.batch)),
        b_(plan.MatrixB(args.b).Shifted(batch * shape_.b.batch)),
        c_(c),
        is_last_(batch + 1 == shape_.batch),
        rows_(rows),
        width_(format_.panels().Width(panels)),
        packs_b_(args.packed_b == nullptr && !plan.reads_b_in_place_),
        stores_c_(c.IsDirect() || CanRound(c)),
        strip_rows_(stores_c_ || format_.chunks() == 1
                        ? rows.size()
                        : EvenChunk(rows.size(), kMostStagedSums / width_)),
        row_by_row_(GoesRowByRow()),
        blocking_(ChooseBlocking(panels)) {
    if (!plan.StagesA(args)) return;
    staged_a_stride_ =
        SpreadStride(plan.a_column_major_ ? blocking_.block_rows + 16 : plan.most_depth_);
    staged_a_ = scratch_.Take<float>(
        (plan.a_column_major_ ? plan.most_depth_ : blocking_.block_rows) * staged_a_stride_);
  }

  void Run(const Task& task, const float* bias) {
    if (stores_c_) return RunInto(task, DirectSink{format_.panels(), c_, bias});
    const bool whole = task.chunks.size() > 1;
    const int64_t stride = SpreadStride(whole ? width_ : WidthOf(blocking_.block_panels));
    float* sums =
        scratch_.Take<float>((whole ? blocking_.strip_rows : blocking_.block_rows) * stride);
    RunInto(task, StagedSink{format_.panels(), c_, bias, format_.widen(), sums, stride, whole});
  }

  Block Load(const Step& step) {
    const Range elements = format_.Elements(step.chunk);
    if (step.first_rows()) upcoming_ = FindUpcoming(step.strip, elements);
    const TypedMatrix a = a_.From(step.rows.begin, elements.begin);
    const int64_t rows = step.rows.size();
    Block block(step.rows, staged_a_, staged_a_stride_, format_.FilledDepth(step.chunk));
    if (args_.computed_a != nullptr) {
      args_.computed_a->Fill(step.batch, step.rows, elements, staged_a_, staged_a_stride_);
    } else if (staged_a_ == nullptr) {
      block.args.a = a.Floats().data;
      block.args.a_stride = plan_.a_column_major_ ? a.column_stride : a.row_stride;
      if (format_.multiplier().has_vector_tiles) {
        block.args.a_bytes = a.element_bytes();
        block.args.odd_depth = elements.size() % format_.multiplier().unit_elements;
      } else {
        block.args.a_stride /= format_.multiplier().unit_elements;
      }
    } else if (plan_.a_column_major_) {
      format_.packer().rows(a.Transposed(), elements.size(), rows, staged_a_, staged_a_stride_, 1,
                            0);
    } else {
      format_.packer().columns(a, rows, elements.size(), staged_a_, staged_a_stride_);
    }
    block.a_row_stride = plan_.a_column_major_ ? 1 : block.args.a_stride;
    block.upcoming = &upcoming_;
    block.fetches_a = plan_.fetches_a_;
    block.row_by_row = row_by_row_;
    return block;
  }

 private:
  bool CanRound(const Destination& c) const {
    return c.dtype == format_.multiplier().rounds_to && format_.chunks() == 1 && c.alpha == 1 &&
           (c.beta == 0 || c.beta == 1) && Epilogue{nullptr, c.activation}.function() == nullptr;
  }
  // The last panel may be wider than the others.
  int64_t WidthOf(int64_t panels) const {
    return Min(width_, (panels + 1) * format_.panels().usual_width());
  }

  // A shallow product is bound by its stores, which should go along the rows. So should the
  // accesses of a tall one that is narrow, or that writes to memory.
  bool GoesRowByRow() const {
    if (!format_.multiplier().has_vector_tiles) return false;
    const bool streams = width_ <= kCloseRows || tuning_.ComesFromMemory(shape_.m * shape_.n);
    return plan_.most_depth_ <= kShallowDepth || (streams && width_ <= plan_.cached_columns_ &&
                                                  strip_rows_ > width_ && !plan_.fetches_chunks_);
  }

  Blocking ChooseBlocking(Range panels) const {
    const Multiplier& multiplier = format_.multiplier();
    const int64_t panel_width = format_.panels().usual_width();
    const int64_t rows = strip_rows_;
    // A freshly packed block is used while it is still in L2, and the matrix unit rereads any
    // block.
    int64_t block_panels = (packs_b_ || !multiplier.has_vector_tiles) && !row_by_row_
                               ? Max(1, plan_.cached_columns_ / panel_width)
                               : panels.size();
    int64_t most_rows = plan_.most_rows_;
    if (!stores_c_ || Epilogue{nullptr, c_.activation}.function() != nullptr) {
      // And so is a block of C delivered or activated.
      constexpr int64_t kStagedFloats = 16384;
      if (row_by_row_) {
        most_rows = Clamp(kStagedFloats / width_, kBandRows, most_rows);
      } else {
        block_panels =
            Min(block_panels, 2 * CeilDiv(kStagedFloats, 2 * Min(rows, most_rows) * panel_width));
      }
    }
    return {
        format_.panels().count(), block_panels, rows,
        rows <= most_rows ? rows : RoundUp(EvenChunk(rows, most_rows), multiplier.row_multiple)};
  }

  template <typename Sink>
  void RunInto(const Task& task, const Sink& sink) {
    const auto drive = [&](const auto& b) { Drive(task, blocking_, *this, b, sink); };
    const auto room = [&](int64_t columns) {
      return scratch_.Take<float>(columns * plan_.most_depth_);
    };
    if (args_.packed_b != nullptr) {
      if (rows_.size() <= kFewRowsToStream) NoteReads(task);
      const KeptB kept{format_, args_.packed_b, format_.PackedBytes() > tuning_.l1_bytes};
      const bool widens = format_.kept_dtype() != kFloat32 && tuning_.widens_on_fma_units &&
                          rows_.size() >= kLeastRowsToWiden;
      return widens ? drive(WidenedB{kept, room(WidthOf(1))}) : drive(kept);
    }
    if (packs_b_) {
      const bool keeps = blocking_.strip_rows > blocking_.block_rows;
      return drive(
          FreshB{format_, b_, room(keeps ? width_ : WidthOf(blocking_.block_panels)), keeps});
    }
    // Long rows are streamed a few at a time, since the hardware follows only so many.
    const int64_t rows_at_once = b_.row_stride <= kCloseRows ? plan_.most_depth_
                                 : tuning_.ComesFromMemory(shape_.k * b_.row_stride) ? 8
                                                                                     : 32;
    const bool is_followed = !is_last_ && shape_.b.batch >= VectorLanes(format_.target().isa);
    drive(
        UnpackedB{format_, b_, room(WidthOf(1)), rows_at_once, plan_.a_column_major_, is_followed});
  }

  void NoteReads(const Task& task) const {
    if (shape_.batch > 1) return;
    const float* first = format_.At(args_.packed_b, 0, task.chunks.begin, task.panels.begin);
    NoteStreamedRead(first, format_.kept_panels().FloatsOfB(width_ * plan_.most_depth_) * 4);
  }

  // What follows a chunk, if it is far away and lies in one piece.
  Upcoming FindUpcoming(Range rows, Range depth) const {
    Upcoming upcoming(rows.size() * width_);
    if (plan_.fetches_matrices_) {
      Expect(a_, shape_.a.batch, shape_.a.batch, &upcoming);
      Expect(b_, shape_.b.batch, shape_.b.batch, &upcoming);
    } else if (plan_.fetches_chunks_) {
      if (a_.column_stride <= 2 * rows.size())
        Expect(a_, depth.end * a_.column_stride, depth.size() * a_.column_stride, &upcoming);
      if (b_.row_stride <= 2 * width_)
        Expect(b_, depth.end * b_.row_stride, depth.size() * b_.row_stride, &upcoming);
    } else if (format_.depth() <= kShallowDepth && c_.IsDirect() && width_ == c_.row_stride &&
               shape_.m * shape_.n * int64_t{sizeof(float)} > tuning_.l2_bytes) {
      // A tile is finished before its own prefetch of C has arrived.
      upcoming.Add(static_cast<const float*>(c_.From(rows.begin + kBandRows, 0).data),
                   rows.size() * width_);
    }
    return upcoming;
  }

  const Gemm& plan_;
  const Format& format_;
  const GemmShape& shape_;
  const Tuning& tuning_;
  const GemmArgs& args_;
  const TypedMatrix a_;
  const TypedMatrix b_;
  const Destination c_;
  // Of the batch.
  const bool is_last_;
  const Range rows_;
  const int64_t width_;
  const bool packs_b_;
  // Whether the microkernel writes C.
  const bool stores_c_;
  const int64_t strip_rows_;
  const bool row_by_row_;
  const Blocking blocking_;
  Scratch scratch_;
  float* staged_a_ = nullptr;
  int64_t staged_a_stride_ = 0;
  Upcoming upcoming_{0};
};

// A product is one split of one matrix of the batch.
void Gemm::RunPart(const GemmArgs& args, int64_t product, Range rows, Range panels,
                   float* partial) const {
  // Bounds the packed copy of B that a worker keeps while it goes down the rows.
  constexpr int64_t kMostPanelsAtOnce = 64;
  const bool split = splits_ > 1;
  const int64_t batch = split ? product / splits_ : product;
  const Range chunks =
      split ? EvenPart(format_.chunks(), splits_, product % splits_) : Range{0, format_.chunks()};
  const Destination c =
      split ? Destination{partial + product * shape_.m * shape_.n, shape_.n, kFloat32}
            : DestinationOf(args, product);
  const int64_t before = batch * format_.panels().count();
  ForEachPiece(panels, kMostPanelsAtOnce, [&](Range own) {
    Worker(*this, args, batch, rows, own, c)
        .Run({rows, {before + own.begin, before + own.end}, chunks}, split ? nullptr : args.bias);
  });
}

}  // namespace dnnl_ops::brgemm
