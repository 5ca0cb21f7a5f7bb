#include "kernels/rnn/weight_gradient.h"

#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::rnn {

int64_t MultiplyInBands(Target target, const brgemm::GemmShape& shape, brgemm::GemmArgs args) {
  constexpr int64_t kBand = 2 * brgemm::kBandRows;
  // Measured on Zen 3, where it gains a tenth with 4096x1024 weights and nothing with 512x128.
  if (shape.n < 256 || shape.k <= 128 || shape.m < 8 * kBand) return 0;
  const int64_t stride = brgemm::SpreadStride(shape.k);
  const brgemm::Gemm gemm({1, kBand, shape.n, shape.k, {0, stride, 1}, shape.b, shape.c}, target);
  const auto& pack = KernelsFor<brgemm::PackKernels>(target.isa);
  Scratch scratch;
  auto* packed = scratch.Take<float>(gemm.PackedFloats());
  gemm.PackB(args.b, packed);
  args.packed_b = packed;

  const brgemm::MatrixView a{static_cast<const float*>(args.a), 1, shape.a.column};
  const int64_t bands = shape.m / kBand;
  BalancedFor(bands, shape.m * shape.n * shape.k / 16, 1, [&](int64_t begin, int64_t end) {
    Scratch own;
    auto* transposed = own.Take<float>(kBand * stride);
    for (int64_t row = begin * kBand; row < end * kBand; row += kBand) {
      pack.pack(a.From(row, 0), kBand, shape.k, transposed, stride);
      brgemm::GemmArgs band = args;
      band.a = transposed;
      band.c = static_cast<float*>(args.c) + row * shape.c.row;
      gemm.Run(band);
    }
  });
  return bands * kBand;
}

}  // namespace dnnl_ops::rnn
