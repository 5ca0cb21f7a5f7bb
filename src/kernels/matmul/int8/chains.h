// Exact products of bytes on x86 without VNNI.
//
// vpmaddubsw multiplies uint8 by int8, and adds adjacent products in a word, which saturates. A
// chain is 2 or 4 consecutive units of the depth whose words are also added up as words, and only
// then widened. So each word of a chain sums 4 or 8 products. Whatever the data, that sum and all
// its partial sums fit if the positive weights among them add up to at most 128, and the negative
// ones to at least -128, since 255 * 128 < 2^15.
//
// Packing checks that for every word. Where it fails, the largest weights are taken out until it
// holds. These outliers are listed, and multiplied apart with the rows of A in the lanes:
//
//   C = start + A * outliers (sparse, in 32 bits) + A * the rest (dense, in chains)
//
// Trained weights have a bell's shape, so that few are outliers: about 1 in 100 of a full range, in
// chains of 2. Weights that have many are widened instead.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/matmul/int8/product.h"

namespace dnnl_ops::int8 {

// The kernels' C has rows of this many sums.
constexpr int64_t kBlockColumns = 64;

// For outliers, A is widened and transposed. Each unit of the depth becomes two lines of pairs of
// words, one with its bytes 0 and 2 and one with 1 and 3.
struct Outlier {
  // A pair of words, of which the other is 0.
  Unit weight;
  uint32_t line;
};

// How a matrix of weights is multiplied.
struct Chains {
  // The outliers are counted coarsely, so that like layers share a primitive.
  static constexpr int64_t kShares = 128;

  // For weights that are one filter to a row, and whose bytes `flip` takes to uint8.
  static Chains Choose(const uint8_t* weights, int64_t filters, int64_t depth, int64_t stride,
                       int flip);
  // The time of the product, over that of widened bytes.
  double Cost(int64_t filters, int64_t depth) const;
  int64_t MostOutliers(int64_t filters, int64_t depth) const {
    return CeilDiv(filters * CeilDiv(depth, 4), kShares) * outlier_shares;
  }

  // In units. 0 means that bytes are widened.
  int16_t length = 0;
  // Of kShares units, at most so many have an outlier.
  int16_t outlier_shares = 0;
};

// Replaces the outliers of a filter by zeros, and appends them. `units` is a multiple of `length`.
void TakeOutliers(Unit* filter, int64_t units, int length, std::vector<Outlier>* outliers);

struct OutlierArgs {
  const Unit* lines;
  const Outlier* outliers;
  // Where those of each column start, and where the last end.
  const uint32_t* firsts;
  // For a vector of columns, each with the rows in whole vectors.
  Sum* room;
};

// Null but for AVX2 and AVX-512.
struct ChainKernels {
  template <Isa>
  static const ChainKernels& For();

  // Reads A's rows in whole vectors, and their units in fours. A line is as long as those rows.
  void (*transpose)(const Unit* a, int64_t stride, int64_t rows, int64_t units, Unit* lines);
  // C = start + A * outliers, for rows in fours
  void (*start)(const ProductArgs& args, const OutlierArgs& sparse);
  // C += A * B, where the units make whole chains.
  void (*multiply)(const ProductArgs& args);
};

}  // namespace dnnl_ops::int8
