// The product of a panel on Intel's matrix unit, AMX. For *.simd.cc files built for AVX-512.
//
// Operands are in units of 32 bits, as for the vector instructions that multiply four bytes or two
// bfloat16, so both read the same packs. Eight registers of 16 rows by one vector hold 2x2 blocks
// of sums, two of A and two of B. The instructions are spelt out, since no file is compiled for
// AMX.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "kernels/simd/vec.h"

namespace dnnl_ops::simd {
namespace {

enum class AmxForm { kBytes, kBfloat16Pairs };

// Sizes and strides count units.
struct AmxPanel {
  static constexpr int64_t kMostVectors = 5;

  const void* a;
  int64_t a_stride;
  // `depth` rows of `vectors` each.
  const void* b;
  int64_t vectors;
  int64_t rows;
  int64_t depth;
  // What is fetched meanwhile.
  const void* prefetch;
  int64_t prefetch_units;
};

// Other libraries shape the registers too, so a shape lasts for one product. Releasing them also
// spares the system 8 KiB at each switch of threads.
class AmxRegisters {
 public:
  static constexpr int kSums = 0, kA = 4, kB = 6;

  explicit AmxRegisters(int64_t height) {
    struct alignas(64) {
      uint8_t palette = 1;
      uint8_t reserved[15] = {};
      uint16_t row_bytes[16] = {};
      uint8_t rows[16] = {};
    } shapes;
    for (int i = 0; i < 8; ++i) {
      shapes.row_bytes[i] = sizeof(Vec);
      shapes.rows[i] = static_cast<uint8_t>(i < kB ? height : kLanes);
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  AmxRegisters(const AmxRegisters&) = delete;
  AmxRegisters& operator=(const AmxRegisters&) = delete;
  ~AmxRegisters() { asm volatile("tilerelease"); }

  template <int kTo>
  DNNL_OPS_INLINE void Zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTo));
  }
  // B is read past L1, which A and the sums are left to fill.
  template <int kTo>
  DNNL_OPS_INLINE void Load(const float* from, int64_t stride) {
    if constexpr (kTo < kB) {
      asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTo) : "memory");
    } else {
      asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2"
                   :
                   : "r"(from), "r"(stride), "i"(kTo)
                   : "memory");
    }
  }
  template <int kFrom>
  DNNL_OPS_INLINE void Store(float* to,
                             int64_t stride) {  // NOLINT(readability-non-const-parameter)
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(stride), "i"(kFrom) : "memory");
  }
  template <AmxForm kForm, int kRow, int kColumn>
  DNNL_OPS_INLINE void AddProduct() {
    constexpr int kTo = kSums + 2 * kRow + kColumn;
    if constexpr (kForm == AmxForm::kBytes) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                   :
                   : "i"(kTo), "i"(kA + kRow), "i"(kB + kColumn));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                   :
                   : "i"(kTo), "i"(kA + kRow), "i"(kB + kColumn));
    }
  }
};

// Goes down a panel in strips, two registers high. `finish(row, sums)` gets each row's sums once,
// while the next strip is multiplied, so that the vector units work beside the matrix unit.
template <AmxForm kForm, typename Finish>
class AmxProduct {
 public:
  DNNL_OPS_ALWAYS AmxProduct(const AmxPanel& panel, const Finish& finish)
      : panel_(panel),
        finish_(finish),
        width_(panel.vectors * kLanes),
        height_(CeilDiv(panel.rows, CeilDiv(panel.rows, kLanes))),
        whole_depth_(panel.depth / kLanes * kLanes),
        prefetch_(static_cast<const float*>(panel.prefetch)) {
    const int64_t steps = Max(1, CeilDiv(panel.depth, kLanes) * CeilDiv(panel.vectors, 2));
    rows_per_step_ = CeilDiv(2 * height_, steps);
    lines_per_step_ =
        Min(kMostLinesPerStep,
            CeilDiv(panel.prefetch_units, kLanes * steps * CeilDiv(panel.rows, 2 * height_)));
  }

  DNNL_OPS_ALWAYS void Run() {
    alignas(64) float sums[2][2 * kLanes * AmxPanel::kMostVectors * kLanes];
    alignas(64) float a_tail[2 * kLanes * kLanes];
    alignas(64) float b_tail[kLanes * AmxPanel::kMostVectors * kLanes];
    const AmxRegisters registers(height_);
    CopyTailOfB(b_tail);
    for (int64_t first = 0, turn = 0; first < panel_.rows; first += 2 * height_, turn ^= 1) {
      // The last register moves up to end with the last row, and does some rows again.
      const int64_t upper = Min(first, panel_.rows - height_);
      const int64_t lower = Min(first + height_, panel_.rows - height_);
      const int64_t rows = lower + height_ - upper;
      const Strip strip{static_cast<const float*>(panel_.a) + upper * panel_.a_stride,
                        lower - upper, a_tail, b_tail, sums[turn]};
      CopyTailOfA(strip.a, rows, a_tail);
      lower > upper ? RunStrip<true>(strip) : RunStrip<false>(strip);
      FinishRows(2 * kLanes);
      waiting_ = {first, upper + rows};
      waiting_sums_ = strip.sums + (first - upper) * width_;
    }
    FinishRows(2 * kLanes);
  }

 private:
  using Registers = AmxRegisters;
  static constexpr int64_t kMostLinesPerStep = 16;

  struct Strip {
    const float* a;
    // The row at which the lower register starts.
    int64_t lower;
    const float* a_tail;
    const float* b_tail;
    float* sums;
  };

  // What the depth has beyond whole registers is padded with zeros in both operands, since zero
  // times whatever lies there might be NaN.
  DNNL_OPS_ALWAYS void CopyTailOfB(float* to) const {
    const int64_t units = (panel_.depth - whole_depth_) * width_;
    const float* from = static_cast<const float*>(panel_.b) + whole_depth_ * width_;
    for (int64_t at = 0; units > 0 && at < kLanes * width_; at += kLanes) {
      Store(to + at, at < units ? Load(from + at) : Vec{});
    }
  }
  DNNL_OPS_ALWAYS void CopyTailOfA(const float* a, int64_t rows, float* to) const {
    const int64_t units = panel_.depth - whole_depth_;
    for (int64_t row = 0; units > 0 && row < rows; ++row) {
      Store(to + row * kLanes, LoadFirst(a + row * panel_.a_stride + whole_depth_, units));
    }
  }

  DNNL_OPS_ALWAYS void FinishRows(int64_t most) {
    for (const int64_t end = Min(waiting_.end, waiting_.begin + most); waiting_.begin < end;
         ++waiting_.begin, waiting_sums_ += width_) {
      finish_(waiting_.begin, waiting_sums_);
    }
  }

  template <bool kTall>
  DNNL_OPS_ALWAYS void RunStrip(const Strip& strip) {
    int64_t column = 0;
    for (; column + kLanes < width_; column += 2 * kLanes) RunBlock<kTall, true>(strip, column);
    if (column < width_) RunBlock<kTall, false>(strip, column);
  }

  template <bool kTall, bool kWide>
  DNNL_OPS_ALWAYS void RunBlock(const Strip& strip, int64_t column) {
    Registers::Zero<Registers::kSums>();
    Registers::Zero<Registers::kSums + 1>();
    Registers::Zero<Registers::kSums + 2>();
    Registers::Zero<Registers::kSums + 3>();
    for (int64_t at = 0; at < panel_.depth; at += kLanes) {
      const bool whole = at < whole_depth_;
      const float* a = whole ? strip.a + at : strip.a_tail;
      const int64_t a_stride = whole ? panel_.a_stride : kLanes;
      const float* b =
          (whole ? static_cast<const float*>(panel_.b) + at * width_ : strip.b_tail) + column;
      Registers::Load<Registers::kA>(a, a_stride);
      Registers::Load<Registers::kB>(b, width_);
      Registers::AddProduct<kForm, 0, 0>();
      if constexpr (kWide) {
        Registers::Load<Registers::kB + 1>(b + kLanes, width_);
        Registers::AddProduct<kForm, 0, 1>();
      }
      if constexpr (kTall) {
        Registers::Load<Registers::kA + 1>(a + strip.lower * a_stride, a_stride);
        Registers::AddProduct<kForm, 1, 0>();
        if constexpr (kWide) Registers::AddProduct<kForm, 1, 1>();
      }
      for (int64_t line = 0; line < lines_per_step_; ++line, prefetch_ += kLanes) {
        __builtin_prefetch(prefetch_, 0, 2);
      }
      FinishRows(rows_per_step_);
    }
    float* upper = strip.sums + column;
    float* lower = upper + strip.lower * width_;
    Registers::Store<Registers::kSums>(upper, width_);
    if constexpr (kWide) Registers::Store<Registers::kSums + 1>(upper + kLanes, width_);
    if constexpr (kTall) Registers::Store<Registers::kSums + 2>(lower, width_);
    if constexpr (kTall && kWide) Registers::Store<Registers::kSums + 3>(lower + kLanes, width_);
  }

  const AmxPanel panel_;
  const Finish finish_;
  const int64_t width_;
  const int64_t height_;
  const int64_t whole_depth_;
  const float* prefetch_;
  int64_t rows_per_step_;
  int64_t lines_per_step_;
  // The rows of the strip before that are not finished yet.
  Range waiting_{0, 0};
  const float* waiting_sums_ = nullptr;
};

template <AmxForm kForm, typename Finish>
DNNL_OPS_INLINE void MultiplyOnAmx(const AmxPanel& panel, const Finish& finish) {
  AmxProduct<kForm, Finish>(panel, finish).Run();
}

}  // namespace
}  // namespace dnnl_ops::simd
