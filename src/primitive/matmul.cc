#include "primitive/matmul.h"

#include <Eigen/Core>

#include "dnnl_ops/types.h"
#include "kernels/gemm/dots.h"
#include "kernels/gemm/gemm.h"
#include "primitive/cache.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

class Matmul : public Primitive {
 public:
  using Desc = MatmulDesc;
  virtual void Run(const void* a, const Weights& b, const void* bias, void* c) const = 0;
};

// The stride of an axis of size 1 means nothing, so it becomes whatever suits the kernels best.
brgemm::GemmShape ShapeOf(const MatmulDesc& desc) {
  brgemm::GemmShape shape{desc.batch, desc.m, desc.n, desc.k, desc.a, desc.b, desc.c};
  if (desc.k == 1) shape.a.column = 1;
  if (desc.m == 1) shape.a.row = 1;
  return shape;
}

class DotsMatmul final : public Matmul {
 public:
  static Attempt<Matmul> TryCreate(const Desc& desc, Target target) {
    if (desc.dtype != kFloat32) return "not float32";
    if (desc.a.column != 1 || desc.b.row != 1) {
      return "the depth is not contiguous in both operands";
    }
    if (desc.k < 4 * VectorLanes(target.isa)) return "the depth is too short";
    if (Min(desc.m, desc.n) > kMostRows) return "too many rows and columns";
    return std::make_unique<DotsMatmul>(desc, target);
  }

  DotsMatmul(const Desc& desc, Target target)
      : desc_(desc), kernels_(KernelsFor<brgemm::DotsKernels>(target.isa)) {}

  void Run(const void* a, const Weights& b, const void* bias, void* c) const override {
    const bool few_rows = desc_.m <= desc_.n;
    const int64_t many = Max(desc_.m, desc_.n);
    const int64_t cycles = desc_.batch * many * (Min(desc_.m, desc_.n) + 1) * desc_.k / 16;
    BalancedFor(desc_.batch * many, cycles, 8, [&](int64_t begin, int64_t end) {
      ForEachOuter(begin, end, many, [&](int64_t batch, Range own) {
        const float* rows = static_cast<const float*>(a) + batch * desc_.a.batch;
        const float* columns = static_cast<const float*>(b.data) + batch * desc_.b.batch;
        float* result = static_cast<float*>(c) + batch * desc_.c.batch;
        const auto* offsets = static_cast<const float*>(bias);
        const bool adds = desc_.accumulate != 0;
        const brgemm::DotsArgs args =
            few_rows
                ? brgemm::DotsArgs{rows,   desc_.a.row, desc_.m, columns, desc_.b.column, desc_.k,
                                   result, desc_.c.row, 1,       offsets, false,          adds}
                : brgemm::DotsArgs{columns,     desc_.b.column, desc_.n, rows,
                                   desc_.a.row, desc_.k,        result,  1,
                                   desc_.c.row, offsets,        true,    adds};
        kernels_.run(args, own.begin, own.end);
      });
    });
  }

 private:
  static constexpr int64_t kMostRows = 6;

  Desc desc_;
  const brgemm::DotsKernels& kernels_;
};

class GemmMatmul final : public Matmul {
 public:
  static Attempt<Matmul> TryCreate(const Desc& desc, Target target) {
    if (desc.dtype != kFloat32) return "not float32";
    return std::make_unique<GemmMatmul>(desc, target);
  }

  GemmMatmul(const Desc& desc, Target target)
      : gemm_(ShapeOf(desc), target),
        format_(MakePackFormat(PackKind::kMatmul, target.isa, gemm_.PackedFloats(),
                               {desc.batch, desc.n, desc.k, desc.b.batch, desc.b.row, desc.b.column,
                                gemm_.chunk_depth()})),
        accumulate_(desc.accumulate != 0) {}

  void Run(const void* a, const Weights& b, const void* bias, void* c) const override {
    brgemm::GemmArgs args{static_cast<const float*>(a), static_cast<const float*>(b.data),
                          static_cast<float*>(c), static_cast<const float*>(bias)};
    args.accumulate = accumulate_;
    args.packed_b = KeptPack(b, format_, [&](float* to) { gemm_.PackB(args.b, to); });
    gemm_.Run(args);
  }

 private:
  brgemm::Gemm gemm_;
  PackFormat format_;
  bool accumulate_;
};

class EigenMatmul final : public Matmul {
 public:
  static Attempt<Matmul> TryCreate(const Desc& desc, Target /*target*/) {
    return std::make_unique<EigenMatmul>(desc);
  }

  explicit EigenMatmul(const Desc& desc) : desc_(desc) {}

  void Run(const void* a, const Weights& b, const void* bias, void* c) const override {
    using Stride = Eigen::InnerStride<>;
    using Row = Eigen::Map<const Eigen::VectorXd, 0, Stride>;
    const Desc& d = desc_;
    ParallelFor(d.batch * d.m, d.batch * d.m * d.n * d.k, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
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
          result[j] = d.accumulate != 0 ? result[j] + sum : sum;
        }
      }
    });
  }

 private:
  Desc desc_;
};

constexpr Implementation<Matmul> kImplementations[] = {
    {"dots", Engine::kVector, &DotsMatmul::TryCreate},
    {"gemm", Engine::kGenerated, &GemmMatmul::TryCreate},
    {"matmul:float64", Engine::kScalar, &EigenMatmul::TryCreate},
};

}  // namespace

void RunMatmul(const MatmulDesc& desc, const void* a, const Weights& b, const void* bias, void* c) {
  GetPrimitive(desc, kImplementations)->Run(a, b, bias, c);
}

}  // namespace dnnl_ops
