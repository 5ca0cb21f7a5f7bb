// Any 8-bit convolution as a matrix product. The windows of a block of outputs are copied into
// rows, which is also when they are widened, and every filter is a column. Where bytes are
// multiplied, a source of their type without windows is not copied. With AMX, a Band may stand in
// for the rows. The loops are those of matmul/driver.h, with one chunk, and with blocks of columns
// as panels.
#pragma once

#include <optional>
#include <vector>

#include "base/integer.h"
#include "kernels/amx/band.h"
#include "kernels/conv/int8/problem.h"
#include "kernels/matmul/int8/amx.h"
#include "kernels/matmul/int8/product.h"
#include "runtime/target.h"

namespace dnnl_ops::int8 {

class Direct {
 public:
  // Whether there are so few outputs that the weights are best read where they lie, as bytes.
  static bool SuitsDots(const Problem& problem, Target target);
  static bool SuitsAmx(const Problem& problem, Target target);

  Direct(const Problem& problem, Target target);

  // 0 if nothing is packed.
  int64_t PackedBytes() const;
  void Pack(const Operands& operands, void* packed) const;
  void Run(const Operands& operands, const void* packed) const;

 private:
  class Source;
  struct Block;
  struct Format;
  struct Sink;

  int64_t GroupUnits() const {
    return RoundUp(problem_.shape.DstPerGroup(), lanes_) * packed_units_;
  }
  // Words have room for a value less its zero point. Bytes do not.
  bool KeepsZero() const { return format_.element_bytes == 1; }
  // Whether the product requantises each tile and stores it.
  bool StoresBytes() const {
    return KeepsZero() && chains_ == nullptr && problem_.has_sum == 0 &&
           (problem_.dst_dtype == kInt8 || problem_.dst_dtype == kUint8);
  }
  // The pack has the panels of each group, and then the sum of each filter if the source keeps its
  // zero point. Chains add the start of each filter's outliers, and the outliers.
  int64_t SumsAt() const { return problem_.shape.groups * GroupUnits(); }
  int64_t FirstsAt() const { return SumsAt() + (KeepsZero() ? problem_.shape.dst_channels : 0); }
  int64_t OutliersAt() const { return FirstsAt() + problem_.shape.dst_channels + 1; }
  int64_t MostOutliers() const {
    return problem_.chains.MostOutliers(problem_.shape.dst_channels, depth_);
  }
  void ListOutliers(const std::vector<std::vector<Outlier>>& by_filter, Unit* packed) const;
  int64_t ChooseBlockRows() const;
  int64_t BlockHeight() const { return RoundUp(block_rows_, lanes_); }
  int64_t RowBlocks() const { return band_ ? band_->blocks() : CeilDiv(rows_, block_rows_); }
  // The driver counts rows in blocks of the band, or else in tiles.
  int64_t TileRows() const { return amx_ != nullptr ? amx::kPanel : kTileRows; }
  int64_t Cycles() const;
  bool FetchesWeights() const;
  // Whether the source already has the form of these rows.
  bool ReadsInPlace(const uint8_t* src, Range rows) const;

  Problem problem_;
  const Tuning& tuning_;
  const ProductKernels& kernels_;
  const EpilogueKernels& epilogue_;
  bool dots_;
  // Null unless the matrix unit multiplies.
  const AmxKernels* amx_;
  // Null unless bytes are multiplied in chains.
  const ChainKernels* chains_;
  const UnitKernels& format_;
  int64_t lanes_;
  int64_t panel_width_;
  int64_t depth_;
  int64_t units_;
  int64_t packed_units_;
  int64_t row_stride_;
  int64_t rows_;
  int64_t block_rows_;
  int64_t block_columns_;
  std::optional<amx::Band> band_;
};

}  // namespace dnnl_ops::int8
