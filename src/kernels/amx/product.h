// The loops of a product on the matrix unit. For *.simd.cc files built for AVX-512.
//
// Loops, outermost first: strips of A, which are two registers high and stay in L1; panels of B;
// the depth.
#pragma once

#include "kernels/amx/registers.h"

namespace dnnl_ops::amx {
namespace {

struct Product {
  Rows a;
  const void* b;
  int64_t columns;
  int64_t depth;
  // What is fetched meanwhile.
  const void* prefetch;
  int64_t prefetch_units;
};

// Finished sums, kPanel from row to row.
struct Sums {
  const float* first;
  Range rows;
  int64_t column;
};

template <Form kForm, typename Finish>
class Loops {
 public:
  DNNL_OPS_ALWAYS Loops(const Product& product, const Finish& finish)
      : product_(product),
        finish_(finish),
        height_(CeilDiv(product.a.count, CeilDiv(product.a.count, kSide))),
        steps_(CeilDiv(product.depth, kSide)),
        tail_(product.depth % kSide),
        prefetch_(static_cast<const float*>(product.prefetch)) {
    const int64_t strips = CeilDiv(product.a.lines * CeilDiv(product.a.count, kSide), 2);
    const int64_t steps = strips * CeilDiv(product.columns, kPanel) * steps_;
    // With one strip, B is read as fast as it could be fetched.
    lines_per_step_ =
        strips == 1 ? 0 : Min(kMostLinesPerStep, CeilDiv(product.prefetch_units, kSide * steps));
  }

  DNNL_OPS_ALWAYS void Run() {
    alignas(64) float sums[2 * kSide * kPanel];
    alignas(64) float tails[2 * kSide * kSide];
    const Registers registers(height_);
    while (line_ < product_.a.lines) {
      const Half upper = NextHalf(sums, tails);
      if (line_ == product_.a.lines) {
        RunStrip<false>(upper, {});
      } else {
        RunStrip<true>(upper, NextHalf(sums + kSide * kPanel, tails + kSide * kSide));
      }
    }
    FinishWaiting();
  }

 private:
  static constexpr int64_t kMostLinesPerStep = 16;

  // The rows of one register.
  struct Half {
    const float* a;
    const float* tail;
    float* sums;
    // Those that are new. A line's last register moves up to end with it, and does some again.
    Range rows;
  };

  DNNL_OPS_ALWAYS Half NextHalf(float* sums, float* tail) {
    const Rows& rows = product_.a;
    const int64_t end = Min(row_ + height_, rows.count);
    const float* a = static_cast<const float*>(rows.first) + line_ * rows.line_stride +
                     (end - height_) * rows.stride;
    // What lies past the depth may be unreadable, or NaN.
    for (int64_t i = 0; tail_ > 0 && i < height_; ++i) {
      simd::Store(tail + i * kSide,
                  simd::LoadFirst(a + i * rows.stride + product_.depth - tail_, tail_));
    }
    const Half half{a, tail, sums, {line_ * rows.count + row_, line_ * rows.count + end}};
    row_ = end < rows.count ? end : 0;
    line_ += end < rows.count ? 0 : 1;
    return half;
  }

  template <bool kTall>
  DNNL_OPS_ALWAYS void RunStrip(const Half& upper, const Half& lower) {
    int64_t column = 0;
    for (; column + kSide < product_.columns; column += kPanel)
      RunPanel<kTall, true>(upper, lower, column);
    if (column < product_.columns) RunPanel<kTall, false>(upper, lower, column);
  }

  template <bool kTall, bool kWide>
  DNNL_OPS_ALWAYS void RunPanel(const Half& upper, const Half& lower, int64_t column) {
    constexpr int64_t kStepOfB = kSide * (kWide ? kPanel : kSide);
    Registers::Zero<Registers::kSums>();
    Registers::Zero<Registers::kSums + 1>();
    Registers::Zero<Registers::kSums + 2>();
    Registers::Zero<Registers::kSums + 3>();
    const float* b = static_cast<const float*>(product_.b) + column * steps_ * kSide;
    const int64_t* offsets = product_.a.offsets;
    for (int64_t step = 0; step < product_.depth / kSide; ++step, b += kStepOfB) {
      const int64_t at = offsets != nullptr ? offsets[step] : step * kSide;
      AddStep<kTall, kWide>(upper.a + at, kTall ? lower.a + at : nullptr, product_.a.stride, b);
    }
    if (tail_ > 0) AddStep<kTall, kWide>(upper.tail, lower.tail, kSide, b);
    // The panel before is finished only now, while the matrix unit is still busy.
    FinishWaiting();
    Keep<0, kWide>(upper, column);
    if constexpr (kTall) Keep<1, kWide>(lower, column);
  }

  template <bool kTall, bool kWide>
  DNNL_OPS_ALWAYS void AddStep(const float* upper, const float* lower, int64_t stride,
                               const float* b) {
    Registers::Load<Registers::kA>(upper, stride);
    Registers::Load<Registers::kB>(b, kWide ? kPanel : kSide);
    Registers::AddProduct<kForm, 0, 0>();
    if constexpr (kWide) {
      Registers::Load<Registers::kB + 1>(b + kSide, kPanel);
      Registers::AddProduct<kForm, 0, 1>();
    }
    if constexpr (kTall) {
      Registers::Load<Registers::kA + 1>(lower, stride);
      Registers::AddProduct<kForm, 1, 0>();
      if constexpr (kWide) Registers::AddProduct<kForm, 1, 1>();
    }
    for (int64_t line = 0; line < lines_per_step_; ++line, prefetch_ += kSide) {
      __builtin_prefetch(prefetch_, 0, 2);
    }
  }

  template <int kRow, bool kWide>
  DNNL_OPS_ALWAYS void Keep(const Half& half, int64_t column) {
    Registers::Store<Registers::kSums + 2 * kRow>(half.sums, kPanel);
    if constexpr (kWide)
      Registers::Store<Registers::kSums + 2 * kRow + 1>(half.sums + kSide, kPanel);
    waiting_[kRow] = {half.sums + (height_ - half.rows.size()) * kPanel, half.rows, column};
    waiting_count_ = kRow + 1;
  }

  DNNL_OPS_ALWAYS void FinishWaiting() {
    for (int i = 0; i < waiting_count_; ++i) {
      product_.a.period == 0 ? finish_(waiting_[i]) : FinishWithoutSkipped(waiting_[i]);
    }
  }

  DNNL_OPS_ALWAYS void FinishWithoutSkipped(const Sums& sums) {
    const int64_t period = product_.a.period;
    const int64_t kept = period - product_.a.skipped;
    for (int64_t line = sums.rows.begin / period; line * period < sums.rows.end; ++line) {
      const int64_t begin = Max(sums.rows.begin, line * period);
      const int64_t end = Min(sums.rows.end, line * period + kept);
      const int64_t shift = line * product_.a.skipped;
      if (begin < end)
        finish_({sums.first + (begin - sums.rows.begin) * kPanel,
                 {begin - shift, end - shift},
                 sums.column});
    }
  }

  const Product product_;
  const Finish& finish_;
  const int64_t height_;
  const int64_t steps_;
  const int64_t tail_;
  const float* prefetch_;
  int64_t lines_per_step_;
  int64_t line_ = 0;
  int64_t row_ = 0;
  Sums waiting_[2] = {};
  int waiting_count_ = 0;
};

// Calls finish(Sums) once for each part of C.
template <Form kForm, typename Finish>
DNNL_OPS_INLINE void Multiply(const Product& product, const Finish& finish) {
  Loops<kForm, Finish>(product, finish).Run();
}

}  // namespace
}  // namespace dnnl_ops::amx
