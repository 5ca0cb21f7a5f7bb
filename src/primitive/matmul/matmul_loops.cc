#include "primitive/matmul/matmul_loops.h"

#include <algorithm>
#include <utility>

#include "base/element_type.h"
#include "primitive/elements.h"

namespace dnnl_ops {
namespace {

// Whether steps of `step` continue an axis of `count` elements. An axis of one element can take any
// stride, as long as the matrix's other axis is contiguous.
bool Continues(int64_t step, int64_t count, int64_t stride, int64_t other_stride) {
  return count == 1 ? step > 0 && other_stride == 1 : step == count * stride;
}

bool FoldIntoRows(const MatmulLoop& loop, MatmulDesc& desc) {
  if (loop.b != 0 || !Continues(loop.a, desc.m, desc.a.row, desc.a.column) ||
      !Continues(loop.c, desc.m, desc.c.row, desc.c.column)) {
    return false;
  }
  desc.a.row = loop.a / desc.m;
  desc.c.row = loop.c / desc.m;
  desc.m *= loop.size;
  return true;
}

bool FoldIntoDepth(const MatmulLoop& loop, MatmulDesc& desc) {
  if (loop.c != 0 || !Continues(loop.a, desc.k, desc.a.column, desc.a.row) ||
      !Continues(loop.b, desc.k, desc.b.row, desc.b.column)) {
    return false;
  }
  desc.a.column = loop.a / desc.k;
  desc.b.row = loop.b / desc.k;
  desc.k *= loop.size;
  return true;
}

}  // namespace

void MatmulLoops::Add(const MatmulLoop& loop) {
  if (loop.size == 1) return;
  if (count_ > 0) {
    MatmulLoop& last = loops_[count_ - 1];
    if (loop.a == last.size * last.a && loop.b == last.size * last.b &&
        loop.c == last.size * last.c) {
      last.size *= loop.size;
      return;
    }
  }
  loops_[count_++] = loop;
}

int64_t MatmulLoops::Steps() const {
  int64_t steps = 1;
  for (const MatmulLoop& loop : *this) steps *= loop.size;
  return steps;
}

MatmulLoop MatmulLoops::Locate(int64_t step) const {
  MatmulLoop at{};
  for (const MatmulLoop& loop : *this) {
    const int64_t index = step % loop.size;
    at = {0, at.a + index * loop.a, at.b + index * loop.b, at.c + index * loop.c};
    step /= loop.size;
  }
  return at;
}

void RunMatmulLoops(MatmulDesc desc, const MatmulLoops& loops, const void* a, const Weights& b,
                    void* c) {
  // The longest loop that is left and not summed becomes the batch.
  MatmulLoop batch{1, 0, 0, 0};
  MatmulLoops separate;
  MatmulLoops summed;
  for (MatmulLoop loop : loops) {
    if (FoldIntoRows(loop, desc) || FoldIntoDepth(loop, desc)) continue;
    if (loop.c != 0 && loop.size > batch.size) std::swap(loop, batch);
    (loop.c == 0 ? summed : separate).Add(loop);
  }
  desc.batch = batch.size;
  desc.a.batch = batch.a;
  desc.b.batch = batch.b;
  desc.c.batch = batch.c;
  const int64_t results = separate.Steps();
  const int64_t terms = summed.Steps();
  if (batch.size * terms == 1) return RunMatmul(desc, a, b, nullptr, c);

  const int64_t bytes = ElementBytes(desc.dtype);
  const int64_t c_bytes = IsHalf(desc.dtype) ? ElementBytes(desc.c_dtype) : bytes;
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t step = begin * terms; step < end * terms; ++step) {
      const MatmulLoop result = separate.Locate(step / terms);
      const MatmulLoop term = summed.Locate(step % terms);
      MatmulDesc product = desc;
      if (step % terms > 0) product.accumulate = 1;
      RunMatmul(product, Advance(a, (result.a + term.a) * bytes),
                {Advance(b.data, (result.b + term.b) * bytes)}, nullptr,
                Advance(c, result.c * c_bytes));
    }
  };
  // Threads share the results if there are enough of them, and otherwise each product.
  const int64_t cycles = results * terms * desc.batch * (desc.m * desc.n * desc.k / 16 + 50);
  const int64_t workers = WorkersFor(cycles);
  if (results % workers != 0 && results < 4 * workers) return run(0, results);
  BalancedFor(results, cycles, 1, run);
}

void RunIntegerMatmulLoops(const MatmulDesc& desc, const MatmulLoops& loops, const int64_t* a,
                           const int64_t* b, int64_t* c) {
  const int64_t rows = loops.Steps() * desc.m;
  ParallelFor(rows, rows * desc.n * desc.k, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const MatmulLoop at = loops.Locate(row / desc.m);
      const int64_t* factors = a + at.a + row % desc.m * desc.a.row;
      auto* sums = reinterpret_cast<uint64_t*>(c + at.c + row % desc.m * desc.c.row);
      std::fill_n(sums, desc.n, 0);
      for (int64_t k = 0; k < desc.k; ++k) {
        const auto factor = static_cast<uint64_t>(factors[k * desc.a.column]);
        const int64_t* terms = b + at.b + k * desc.b.row;
        for (int64_t j = 0, columns = desc.n, step = desc.b.column; j < columns; ++j) {
          sums[j] += factor * static_cast<uint64_t>(terms[j * step]);
        }
      }
    }
  });
}

}  // namespace dnnl_ops
