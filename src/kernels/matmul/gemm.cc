#include "kernels/matmul/gemm.h"

#include "kernels/matmul/sinks.h"
#include "runtime/partition.h"
#include "runtime/scratch.h"

namespace dnnl_ops::brgemm {
namespace {

// A copy of B does not pay if it is used only so many times.
constexpr int64_t kFewRows = 16;

// `depth` counts units, here and below.
int64_t ChooseSplits(const GemmShape& shape, int64_t depth) {
  constexpr int64_t kLeastDepth = 256;
  // Threads that share the rows of a row-major A copy nothing twice, so a split pays much later.
  if (shape.constant_b || depth < (shape.a.column != 1 ? 4 : 16) * Max(shape.m, shape.n)) return 1;
  return SumParts(depth / kLeastDepth / shape.batch, shape.batch * shape.m * shape.n);
}

// Equal chunks, as many in each split, and on whole cache lines.
int64_t ChooseChunkDepth(int64_t depth, bool a_column_major, int64_t splits) {
  // Deep enough that adding to C costs little. With a column-major A both operands are copied, and
  // the copies share L2 with the next chunk.
  const int64_t most = a_column_major ? 128 : 1024;
  return RoundUp(CeilDiv(depth, RoundUp(CeilDiv(depth, most), splits)), 16);
}

// The hardware follows long rows by itself, unless they come from memory. Short ones are worth
// fetching even from L3, or from the core that has just written them.
bool FetchesRows(const Tuning& tuning, const GemmShape& shape, int64_t depth) {
  return tuning.ComesFromMemory(shape.batch * shape.m * depth) ||
         (depth < 1024 && shape.m * depth > tuning.L2Share(12));
}

Addressing AddressingOf(const GemmShape& shape) {
  return shape.a.column != 1 ? Addressing::kColumnMajor : Addressing::kRowMajor;
}

}  // namespace

bool Gemm::GainsFrom(const Multiplier& pairs, const GemmShape& shape, Target target) {
  if (shape.a_dtype != pairs.dtype || shape.b_dtype != pairs.dtype) return false;
  if (shape.b.column == 1 && shape.m <= kFewRows && !shape.constant_b) return false;
  if (pairs.has_vector_tiles) return MultipliesPairs(target, AddressingOf(shape), shape.n);
  // Below this, setting the matrix unit up takes longer than the product.
  constexpr int64_t kLeastDepth = 8;
  constexpr int64_t kLeastProducts = 16384;
  const int64_t rows = shape.constant_b ? kFewRows : shape.m;
  return shape.k >= kLeastDepth && rows * shape.n >= kLeastProducts / shape.k && target.UsesAmx();
}

Gemm::Gemm(const GemmShape& shape, Target target, const Multiplier& multiplier)
    : shape_(shape),
      pack_(KernelsFor<PackKernels>(target.isa)),
      a_column_major_(shape.a.column != 1 && multiplier.has_vector_tiles),
      a_fits_(shape.a_dtype == multiplier.dtype &&
              (multiplier.unit_elements == 1 ||
               (shape.a.column == 1 && (multiplier.has_vector_tiles ||
                                        (shape.k | shape.a.row) % multiplier.unit_elements == 0)))),
      splits_(ChooseSplits(shape, multiplier.Units(shape.k))),
      format_(
          target, multiplier, AddressingOf(shape),
          {shape.batch, shape.k, shape.n,
           ChooseChunkDepth(multiplier.Units(shape.k), a_column_major_, splits_), shape.b_dtype}),
      most_depth_(format_.Chunk(0).size()),
      most_rows_(Clamp(target.tuning->L2Share(45) / most_depth_, kBandRows, 480)),
      cached_columns_(multiplier.cached_columns(*target.tuning, most_depth_)),
      cycles_(shape.batch * (shape.m + 4) * format_.panels().padded_columns() *
              (format_.depth() + 4) / multiplier.units_per_cycle),
      reads_b_in_place_(shape.b.column == 1 && (shape.m <= kFewRows || shape.b.row <= kCloseRows) &&
                        shape.b_dtype == format_.kept_dtype()),
      tiny_(cycles_ < 2000 && shape.batch == 1 && format_.chunks() == 1 && !a_column_major_ &&
            shape.a_dtype == kFloat32),
      fetches_chunks_(
          a_column_major_ && shape.b.column == 1 &&
          target.tuning->ComesFromMemory(format_.depth() * (shape.a.column + shape.b.row))),
      fetches_matrices_(
          format_.chunks() == 1 && shape.a.batch + shape.b.batch <= target.tuning->L2Share(30) &&
          target.tuning->ComesFromMemory(shape.batch * (shape.a.batch + shape.b.batch))),
      fetches_a_(!fetches_matrices_ && !a_column_major_ && a_fits_ &&
                 FetchesRows(*target.tuning, shape, format_.depth())) {}

bool Gemm::StagesA(const GemmArgs& args) const {
  // Columns that are far apart would each take a cache line and a page for a few elements, and
  // those a multiple of 512 bytes apart would share a few cache sets.
  const bool awkward = shape_.a.column > 256 || shape_.a.column % 128 == 0;
  return args.computed_a != nullptr || !a_fits_ || (a_column_major_ && awkward);
}

Destination Gemm::DestinationOf(const GemmArgs& args, int64_t batch) const {
  const Destination first{args.c, shape_.c.row, shape_.c_dtype, args.alpha,
                          args.accumulate ? args.beta : 0};
  return first.With(args.epilogue).From(0, batch * shape_.c.batch);
}

void Gemm::RunProducts(const GemmArgs& args, float* partial) const {
  const Panels& panels = format_.panels();
  // Beside kept weights, A is what the layer before has just written, partly on other cores.
  const bool kept = args.packed_b != nullptr;
  const int handover =
      kept && format_.multiplier().has_vector_tiles ? format_.target().tuning->handover_cost : 0;
  Work work{shape_.batch * splits_, shape_.m, panels.count(), CyclesToShare(cycles_)};
  work.row_cost = static_cast<double>(Max(handover, StagesA(args) ? 16 : 8)) /
                  static_cast<double>(panels.usual_width());
  work.column_cost = kept ? 4 : 16;
  work.shared_row_cost = 2 / static_cast<double>(format_.depth());
  work.least_rows = 4;
  ParallelGrid(work, [&](int64_t product, Range rows, Range own) {
    RunPart(args, product, rows, own, partial);
  });
}

void Gemm::AddSplits(const GemmArgs& args, float* partial) const {
  const int64_t result = shape_.m * shape_.n;
  ParallelForOuter(
      shape_.batch, shape_.m, shape_.batch * splits_ * result / 4, [&](int64_t batch, Range rows) {
        float* sums = partial + batch * splits_ * result + rows.begin * shape_.n;
        for (int64_t at = 0; at < rows.size() * shape_.n; at += shape_.n) {
          pack_.add_parts(sums + at, result, splits_, shape_.n, args.bias, false, sums + at);
        }
        format_.widen().deliver(sums, shape_.n, rows.size(), shape_.n,
                                DestinationOf(args, batch).From(rows.begin, 0));
      });
}

void Gemm::Run(const GemmArgs& args) const {
  const Destination c = DestinationOf(args, 0);
  if (tiny_ && args.packed_b != nullptr && c.IsDirect() && args.epilogue.function() == nullptr) {
    // Planning the blocks would take longer than the product.
    Block block({0, shape_.m}, static_cast<const float*>(args.a), shape_.a.row, shape_.k);
    Step step{};
    step.first_chunk = step.last_chunk = true;
    step.panels = {0, format_.panels().count()};
    DirectSink{format_.panels(), c, args.bias}.Aim(step, &block);
    block.args.b = args.packed_b;
    return format_.MultiplyKept(block);
  }
  if (splits_ == 1) return RunProducts(args, nullptr);
  Scratch scratch;
  float* partial = scratch.Take<float>(shape_.batch * splits_ * shape_.m * shape_.n);
  RunProducts(args, partial);
  AddSplits(args, partial);
}

}  // namespace dnnl_ops::brgemm
