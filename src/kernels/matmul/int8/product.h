// The matrix product under the 8-bit kernels, and the copies that feed it.
//
// The depth is counted in units of 32 bits, which one lane multiplies and adds up at once. With
// a product of bytes or in chains (chains.h) a unit is four bytes: int8 in B, and in A uint8 on x86
// and int8 on Arm. Otherwise it is two int16, because the byte instruction would saturate, or
// because the values have outgrown a byte.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "kernels/quantization/epilogue.h"

namespace dnnl_ops::int8 {

using Unit = uint32_t;

constexpr int kTileRows = 6;
constexpr int kMostDotRows = 4;
[[gnu::always_inline]] constexpr int PanelVectors(Isa isa) { return VectorRegisters(isa) / 8; }

// Where a column of B starts, and the width of its panel.
struct PanelPlace {
  PanelPlace(int64_t column, int64_t columns, int64_t units, int64_t usual_width, int64_t lanes)
      : offset(column / usual_width * usual_width * units + column % usual_width),
        width(Min(usual_width, RoundUp(columns, lanes) - column / usual_width * usual_width)) {}

  int64_t offset;
  int64_t width;
};

// C = start + A * B, in whole vectors of columns.
struct ProductArgs {
  const Unit* a;
  int64_t a_stride;
  // Panel after panel, each `units` rows of PanelVectors. The last may have fewer vectors.
  const Unit* b;
  int64_t rows;
  int64_t columns;
  int64_t units;
  // It may be C, or one row with a stride of 0.
  const Sum* start;
  int64_t start_stride;
  Sum* c;
  int64_t c_stride;

  // Only for a product of bytes. Unless `epilogue` is null, the sums go through it
  // to the 8-bit `dst`, and not to C.
  const Epilogue* epilogue = nullptr;
  int64_t first_column = 0;
  uint8_t* dst = nullptr;
  int64_t dst_stride = 0;

  // Only for ChainKernels.
  int64_t chain_length = 0;
  // Whether each panel is fetched during the one before.
  bool fetches = true;
};

// For up to kMostDotRows rows of int16, padded with zeros to whole vectors, and unpacked weights.
struct DotsArgs {
  const Unit* a;
  int64_t a_stride;
  int64_t rows;
  const uint8_t* weights;
  int64_t weight_stride;
  int weight_flip;
  const int32_t* weight_zeros;
  int64_t columns;
  int64_t depth;
  const Sum* start;
  Sum* c;
  int64_t c_stride;
};

// Rows of bytes become (byte ^ flip) - shift. Each is written in whole vectors, and read so as far
// as `end` allows.
struct StageArgs {
  const uint8_t* from;
  int64_t from_stride;
  const uint8_t* end;
  int flip;
  int shift;
  int64_t to_stride;
};

// What depends on the size of A's and B's elements.
struct UnitKernels {
  int64_t element_bytes;
  // What is taken off a uint8 to make it an element of A, if that is a byte.
  int offset;
  // How many units one instruction takes. A product's depth is a multiple of it.
  int64_t step_units;
  // `at` counts elements from the start of a row of `to`.
  void (*stage)(const StageArgs& args, Unit* to, int64_t at, int64_t rows, int64_t count);
  void (*fill)(int value, int64_t to_stride, Unit* to, int64_t at, int64_t rows, int64_t count);
  // Of `count` elements of A.
  Sum (*sum)(const Unit* row, int64_t count);
  // Makes a vector's worth of rows, readable to a multiple of four units, as many columns of a
  // panel that is `width` wide. `b` is the first of them.
  void (*pack)(const Unit* rows, int64_t stride, int64_t units, int64_t width, Unit* b);
  void (*multiply)(const ProductArgs& args);

  int64_t Units(int64_t elements) const {
    return RoundUp((elements * element_bytes + 3) / 4, step_units);
  }
};

struct ProductKernels {
  template <Isa>
  static const ProductKernels& For();

  UnitKernels words;
  // These multiply only with kVnni, where Target::HasByteDots, and with kI8mm.
  UnitKernels vnni_words;
  UnitKernels bytes;
  UnitKernels byte_matrices;
  void (*dots)(const DotsArgs& args);
  // Of weights as int8.
  Sum (*sum_filter)(const uint8_t* weights, int64_t count, int flip);
  // C(i, j) = start[j] - row_sums[i] * weight_zeros[j]
  void (*subtract_zeros)(const ProductArgs& args, const Sum* row_sums, const int32_t* weight_zeros);
};

}  // namespace dnnl_ops::int8
