// With constant weights one row reads the same pack as many, so that its bits do not depend on the
// batch. For one row times up to 24 columns, that takes up to twice as long as dot products would.
#include "primitive/matmul/matmul.h"

#include <Eigen/Core>

#include <algorithm>

#include "dnnl_ops/types.h"
#include "kernels/matmul/dots.h"
#include "primitive/cache.h"
#include "primitive/matmul/exact_type.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

class Matmul : public Primitive {
 public:
  using Desc = MatmulDesc;
  virtual void Run(const void* a, const Weights& b, const void* bias, void* c,
                   const MatmulScales& scales, const Epilogue& epilogue) const = 0;
};

// The stride of an axis of size 1 means nothing, so it becomes whatever suits the kernels best.
brgemm::GemmShape ShapeOf(const MatmulDesc& desc) {
  brgemm::GemmShape shape{desc.batch, desc.m, desc.n, desc.k, desc.a, desc.b, desc.c};
  shape.b_dtype = desc.dtype;
  if (desc.float32_a == 0) shape.a_dtype = desc.dtype;
  if (desc.dtype != kFloat32) shape.c_dtype = desc.c_dtype;
  shape.constant_b = desc.keeps_packs != 0;
  if (desc.k == 1) shape.a.column = 1;
  if (desc.m == 1) shape.a.row = 1;
  return shape;
}

// Products of so few rows that they read both operands where they lie.
class UnpackedMatmul : public Matmul {
 public:
  UnpackedMatmul(const Desc& desc, Target target)
      : shape_(ShapeOf(desc)),
        accumulate_(desc.accumulate != 0),
        kernels_(KernelsFor<brgemm::DotsKernels>(target.isa)),
        widen_(KernelsFor<brgemm::WidenKernels>(target.isa)) {}

 protected:
  brgemm::Destination DestinationOf(void* c, int64_t row_stride, const MatmulScales& scales) const {
    return {c, row_stride, shape_.c_dtype, static_cast<float>(scales.alpha),
            accumulate_ ? static_cast<float>(scales.beta) : 0};
  }

  brgemm::GemmShape shape_;
  bool accumulate_;
  const brgemm::DotsKernels& kernels_;
  const brgemm::WidenKernels& widen_;
};

class DotsMatmul final : public UnpackedMatmul {
 public:
  static constexpr int64_t kMostRows = 6;

  static Attempt<Matmul> TryCreate(const Desc& desc, Target target) {
    if (desc.dtype == kFloat64) return "float64";
    if ((HasFewRows(ShapeOf(desc)) ? desc.b.row : desc.a.column) != 1)
      return "the depth is not contiguous in the larger operand";
    if (desc.k < 4 * VectorLanes(target.isa)) return "the depth is too short";
    if (Few(ShapeOf(desc)) > kMostRows) return "too many rows and columns";
    return std::make_unique<DotsMatmul>(desc, target);
  }

  using UnpackedMatmul::UnpackedMatmul;

  void Run(const void* a, const Weights& b, const void* bias, void* c, const MatmulScales& scales,
           const Epilogue& epilogue) const override {
    const brgemm::GemmShape& s = shape_;
    const brgemm::TypedMatrix rows{a, s.a.row, s.a.column, s.a_dtype};
    const brgemm::TypedMatrix columns{b.data, s.b.column, s.b.row, s.b_dtype};
    const brgemm::Destination first = DestinationOf(c, s.c.row, scales).With(epilogue);
    const int64_t many = HasFewRows(s) ? s.n : s.m;
    const int64_t cycles = brgemm::CyclesToShare(s.batch * many * (Few(s) + 1) * s.k / 16);
    BalancedForOuter(s.batch, many, cycles, 8, [&](int64_t batch, Range own) {
      const brgemm::TypedMatrix operands[] = {rows.Shifted(batch * s.a.batch),
                                              columns.Shifted(batch * s.b.batch)};
      const int few = HasFewRows(s) ? 0 : 1;
      RunPart(operands[few], operands[1 - few], own, static_cast<const float*>(bias),
              first.From(0, batch * s.c.batch));
    });
  }

 private:
  // With constant weights the number of rows must not choose the order of a sum.
  static bool HasFewRows(const brgemm::GemmShape& shape) {
    return !shape.constant_b && shape.m <= shape.n;
  }
  static int64_t Few(const brgemm::GemmShape& shape) {
    return HasFewRows(shape) ? shape.m : shape.n;
  }

  // Both operands have the depth along their rows.
  void RunPart(brgemm::TypedMatrix few, const brgemm::TypedMatrix& many, Range own,
               const float* bias, brgemm::Destination c) const {
    const bool few_rows = HasFewRows(shape_);
    const int64_t count = Few(shape_);
    Scratch scratch;
    if (few.dtype != kFloat32 || few.column_stride != 1) {
      const int64_t stride = brgemm::SpreadStride(shape_.k);
      float* copy = scratch.Take<float>(count * stride);
      widen_.floats.columns(few, count, shape_.k, copy, stride);
      few = {copy, stride, 1, kFloat32};
    }
    const int64_t rows = few_rows ? count : own.size();
    const int64_t columns = few_rows ? own.size() : count;
    c = few_rows ? c.From(0, own.begin) : c.From(own.begin, 0);
    const bool direct = c.IsDirect() && c.addend_distance == 0 && c.activation == nullptr;
    float* sums = direct ? static_cast<float*>(c.data) : scratch.Take<float>(rows * columns);
    const int64_t stride = direct ? c.row_stride : columns;
    kernels_.run({few.Floats().data, few.row_stride, count, many.From(own.begin, 0).data,
                  many.row_stride, shape_.k, sums, few_rows ? stride : 1, few_rows ? 1 : stride,
                  bias != nullptr && few_rows ? bias + own.begin : bias, !few_rows,
                  direct && c.beta != 0, many.dtype},
                 0, own.size());
    if (!direct) widen_.deliver(sums, stride, rows, columns, c);
  }
};

class RowSumMatmul final : public UnpackedMatmul {
 public:
  static Attempt<Matmul> TryCreate(const Desc& desc, Target target) {
    if (desc.dtype == kFloat64) return "float64";
    if (desc.m != 1 || desc.b.column != 1) return "not one row times a row-major matrix";
    if (desc.keeps_packs != 0) return "one row reads the same pack as many";
    if (desc.n < kLeastColumns) return "the rows are too short";
    return std::make_unique<RowSumMatmul>(desc, target);
  }

  using UnpackedMatmul::UnpackedMatmul;

  void Run(const void* a, const Weights& b, const void* bias, void* c, const MatmulScales& scales,
           const Epilogue& epilogue) const override {
    const brgemm::GemmShape& s = shape_;
    const brgemm::Destination first = DestinationOf(c, s.c.batch, scales).With(epilogue);
    const int64_t strips = CeilDiv(s.n, kLeastColumns);
    ParallelFor(s.batch * strips, s.batch * s.n * s.k / 8, [&](int64_t begin, int64_t end) {
      Scratch scratch;
      float* factors = scratch.Take<float>(brgemm::SpreadStride(s.k));
      float* sums = scratch.Take<float>(kMostColumns);
      ForEachOuter(begin, end, strips, [&](int64_t batch, Range own) {
        widen_.floats.columns(
            brgemm::TypedMatrix{a, s.a.batch, s.a.column, s.a_dtype}.From(batch, 0), 1, s.k,
            factors, 0);
        const int64_t last = Min(s.n, own.end * kLeastColumns);
        for (int64_t column = own.begin * kLeastColumns; column < last; column += kMostColumns) {
          const int64_t count = Min(kMostColumns, last - column);
          std::fill_n(sums, RoundUp(count, kLeastColumns), 0.0f);
          if (bias != nullptr) std::copy_n(static_cast<const float*>(bias) + column, count, sums);
          const void* rows =
              brgemm::TypedMatrix{b.data, s.b.batch, 1, s.b_dtype}.From(batch, column).data;
          kernels_.add_rows({factors, rows, s.b_dtype, s.b.row, s.k, count, sums});
          widen_.deliver(sums, 0, 1, count, first.From(batch, column));
        }
      });
    });
  }

 private:
  static constexpr int64_t kLeastColumns = 128;
  // The sums stay in L1.
  static constexpr int64_t kMostColumns = 4096;
};

// Multiplies by the 16-bit pack of a float32 B.
struct NarrowGemm : Primitive {
  // It names the pack's instruction set, since another thread may be changing the current one.
  struct Desc {
    MatmulDesc product;
    int64_t isa;
  };

  static Attempt<NarrowGemm> TryCreate(const Desc& desc, Target target) {
    target.isa = static_cast<Isa>(desc.isa);
    target.jit = true;
    return std::make_unique<NarrowGemm>(desc.product, target);
  }
  NarrowGemm(const MatmulDesc& desc, Target target) : gemm(ShapeOf(desc), target) {}

  brgemm::Gemm gemm;
};

class GemmMatmul final : public Matmul {
 public:
  static Attempt<Matmul> TryCreate(const Desc& desc, Target target) {
    if (desc.dtype == kFloat64) return "float64";
    return std::make_unique<GemmMatmul>(desc, target, brgemm::kFloats);
  }
  template <const brgemm::Multiplier& kPairs>
  static Attempt<Matmul> TryPaired(const Desc& desc, Target target) {
    if (desc.math == MathMode::kStrict) return "strict math";
    if (!brgemm::Gemm::GainsFrom(kPairs, ShapeOf(desc), target)) return "no gain from pairs";
    return std::make_unique<GemmMatmul>(desc, target, kPairs);
  }

  GemmMatmul(const Desc& desc, Target target, const brgemm::Multiplier& multiplier)
      : desc_(desc),
        isa_(target.isa),
        gemm_(ShapeOf(desc), target, multiplier),
        may_narrow_(desc.dtype == kFloat32 && target.jit && desc.n * desc.k >= kLeastNarrowed),
        format_(MakePackFormat(
            PackKind::kMatmul, target.isa, kHeaderFloats + gemm_.PackedFloats(),
            {desc.batch, desc.n, desc.k, desc.b.batch, desc.b.row, desc.b.column,
             gemm_.chunk_depth(), desc.dtype, multiplier.key, may_narrow_ ? 1 : 0})) {}

  void Run(const void* a, const Weights& b, const void* bias, void* c, const MatmulScales& scales,
           const Epilogue& epilogue) const override {
    brgemm::GemmArgs args{a, b.data, c, static_cast<const float*>(bias)};
    args.alpha = static_cast<float>(scales.alpha);
    args.beta = static_cast<float>(scales.beta);
    args.accumulate = desc_.accumulate != 0;
    args.epilogue = epilogue;
    const float* pack = KeptPack(b, format_, [&](float* to) { Pack(args.b, to); });
    if (pack == nullptr) return gemm_.Run(args);
    args.packed_b = pack + kHeaderFloats;
    const auto dtype = static_cast<int>(pack[0]);
    dtype == desc_.dtype ? gemm_.Run(args) : Narrow(dtype)->gemm.Run(args);
  }

 private:
  // A pack starts with its type. What a narrow one leaves over is never touched.
  static constexpr int64_t kHeaderFloats = 16;
  // Smaller weights stay in the caches.
  static constexpr int64_t kLeastNarrowed = 1 << 16;

  std::shared_ptr<const NarrowGemm> Narrow(int dtype) const {
    static constexpr Implementation<NarrowGemm> kOnly[] = {
        {"gemm-narrow", Engine::kGenerated, &NarrowGemm::TryCreate}};
    NarrowGemm::Desc desc{desc_, static_cast<int64_t>(isa_)};
    desc.product.dtype = dtype;
    desc.product.float32_a = 1;
    desc.product.c_dtype = kFloat32;
    return GetPrimitive(desc, kOnly);
  }

  void Pack(const void* b, float* pack) const {
    const int dtype =
        may_narrow_ ? NarrowestExactType(desc_, static_cast<const float*>(b)) : desc_.dtype;
    const auto narrow = dtype != desc_.dtype ? Narrow(dtype) : nullptr;
    // Only generated tiles read 16 bits, and a host may forbid those.
    const bool shrinks = narrow && narrow->gemm.PackedFloats() < gemm_.PackedFloats();
    pack[0] = static_cast<float>(shrinks ? dtype : desc_.dtype);
    (shrinks ? narrow->gemm : gemm_).PackB(b, desc_.dtype, pack + kHeaderFloats);
  }

  Desc desc_;
  Isa isa_;
  brgemm::Gemm gemm_;
  bool may_narrow_;
  PackFormat format_;
};

class EigenMatmul final : public Matmul {
 public:
  static Attempt<Matmul> TryCreate(const Desc& desc, Target /*target*/) {
    return std::make_unique<EigenMatmul>(desc);
  }

  explicit EigenMatmul(const Desc& desc) : desc_(desc) {}

  void Run(const void* a, const Weights& b, const void* bias, void* c, const MatmulScales& scales,
           const Epilogue& epilogue) const override {
    using Stride = Eigen::InnerStride<>;
    using Row = Eigen::Map<const Eigen::VectorXd, 0, Stride>;
    const Desc& d = desc_;
    ParallelForEach(d.batch * d.m, d.batch * d.m * d.n * d.k, [&](int64_t line) {
      const int64_t batch = line / d.m;
      const int64_t i = line % d.m;
      const Row row(static_cast<const double*>(a) + batch * d.a.batch + i * d.a.row, d.k,
                    Stride(d.a.column));
      double* result = static_cast<double*>(c) + batch * d.c.batch + i * d.c.row;
      for (int64_t j = 0; j < d.n; ++j) {
        const Row column(static_cast<const double*>(b.data) + batch * d.b.batch + j * d.b.column,
                         d.k, Stride(d.b.row));
        double sum = row.dot(column);
        if (bias != nullptr) sum += static_cast<const double*>(bias)[j];
        sum *= scales.alpha;
        if (epilogue.sum != nullptr) sum += AtDistance(result, epilogue.SumDistance(c))[j];
        result[j] = d.accumulate != 0 ? scales.beta * result[j] + sum : sum;
      }
      if (epilogue.activation != nullptr) epilogue.activation->Apply(result, d.n);
    });
  }

 private:
  Desc desc_;
};

constexpr Implementation<Matmul> kImplementations[] = {
    {"dots", Engine::kVector, &DotsMatmul::TryCreate},
    {"row-sum", Engine::kVector, &RowSumMatmul::TryCreate},
    {"gemm-amx", Engine::kVector, &GemmMatmul::TryPaired<brgemm::kAmxPairs>},
    {"gemm-pairs", Engine::kGenerated, &GemmMatmul::TryPaired<brgemm::kPairs>},
    {"gemm", Engine::kGenerated, &GemmMatmul::TryCreate},
    {"matmul:float64", Engine::kScalar, &EigenMatmul::TryCreate},
};

}  // namespace

bool TakesKeptPack(int dtype, int64_t n) { return dtype != kFloat64 && n > DotsMatmul::kMostRows; }

void RunMatmul(const MatmulDesc& desc, const void* a, const Weights& b, const void* bias, void* c,
               const MatmulScales& scales, const Epilogue& epilogue) {
  // A column-major matrix times a column is a row times a row-major matrix, which fills the lanes.
  if (desc.n == 1 && desc.m > 1 && desc.a.column != 1 && desc.c.row == 1 && bias == nullptr &&
      desc.float32_a == 0 && b.packs == nullptr) {
    MatmulDesc swapped = desc;
    std::swap(swapped.m, swapped.n);
    swapped.a = {desc.b.batch, 1, desc.b.row};
    swapped.b = {desc.a.batch, desc.a.column, 1};
    swapped.c.row = desc.m;
    return GetPrimitive(swapped, kImplementations)->Run(b.data, {a}, nullptr, c, scales, epilogue);
  }
  MatmulDesc keyed = desc;
  keyed.keeps_packs = b.packs != nullptr ? 1 : 0;
  GetPrimitive(keyed, kImplementations)->Run(a, b, bias, c, scales, epilogue);
}

}  // namespace dnnl_ops
