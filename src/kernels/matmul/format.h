// Formats of B for the driver (driver.h): how B is packed, and which microkernels multiply by it.
//
// The depth is counted in units, each of which fills one 32-bit lane of a microkernel: a float, or
// a pair of bfloat16. A pack is [matrix][chunk][panel][depth][width]. It does not depend on the
// number of rows, and neither does the order of any sum, so few rows read the same pack as many.
#pragma once

#include <optional>

#include "base/function_ref.h"
#include "kernels/matmul/block.h"
#include "kernels/matmul/driver.h"
#include "kernels/matmul/low_tile.h"
#include "kernels/matmul/widen.h"

namespace dnnl_ops::brgemm {

// All that differs between the instructions that multiply.
struct Multiplier {
  int64_t Units(int64_t elements) const {
    return RoundUp(CeilDiv(elements, unit_elements), depth_multiple);
  }

  // Tells packs apart.
  int64_t key;
  // The type of the operands that a microkernel reads, and how many of them make a unit.
  int dtype;
  int64_t unit_elements;
  int64_t depth_multiple;
  // What a block's rows should be a multiple of.
  int64_t row_multiple;
  int64_t units_per_cycle;
  // Whether it works in tiles that take any order of loops and either layout of A.
  bool has_vector_tiles;
  // A type besides float32 that it can round C to, or -1.
  int rounds_to;
  Panels (*panels)(Target target, Addressing addressing, int64_t columns, Panels::Last last);
  // How many columns of B to keep in L2.
  int64_t (*cached_columns)(const Tuning& tuning, int64_t depth);
  Packer WidenKernels::*packer;
  void (*multiply)(Isa isa, const Panels& panels, const Block& block);
};

extern const Multiplier kFloats;
// bfloat16 in pairs, in vectors and on the matrix unit.
extern const Multiplier kPairs;
extern const Multiplier kAmxPairs;

// The matrices that a format holds.
struct ShapeOfB {
  int64_t batch;
  int64_t elements;
  int64_t columns;
  // In units. 0 stands for the whole depth.
  int64_t chunk_depth = 0;
  // A kept pack has this type if there are microkernels that widen it, and is then half the size.
  int dtype = kFloat32;
  Panels::Last last = Panels::Last::kMayBeWider;
};

class Format {
 public:
  Format(Target target, const Multiplier& multiplier, Addressing addressing, const ShapeOfB& shape);

  Target target() const { return target_; }
  const Multiplier& multiplier() const { return *multiplier_; }
  const WidenKernels& widen() const { return *widen_; }
  const Packer& packer() const { return widen_->*multiplier_->packer; }
  // The microkernels for what PackBlock writes, and those for a kept pack or B's own type.
  const Panels& panels() const { return panels_; }
  const Panels& kept_panels() const { return kept_panels_; }
  int kept_dtype() const { return kept_dtype_; }

  int64_t depth() const { return depth_; }
  int64_t chunk_depth() const { return chunk_depth_; }
  int64_t chunks() const { return chunks_; }
  Range Chunk(int64_t index) const {
    return {index * chunk_depth_, Min(depth_, (index + 1) * chunk_depth_)};
  }
  Range Elements(int64_t chunk) const {
    const int64_t size = chunk_depth_ * multiplier_->unit_elements;
    return {chunk * size, Min(shape_.elements, (chunk + 1) * size)};
  }
  // Without the padding to a multiple.
  int64_t FilledDepth(int64_t chunk) const {
    return CeilDiv(Elements(chunk).size(), multiplier_->unit_elements);
  }

  int64_t PackedBytes() const { return Offset(shape_.batch, 0, 0); }
  int64_t PackedFloats() const { return PackedBytes() / int64_t{sizeof(float)}; }
  // Past the last chunk comes the next matrix, and past the last of those the first.
  const float* At(const float* pack, int64_t batch, int64_t chunk, int64_t panel) const;

  // Writes some panels of one chunk, one after another, in 32-bit units. `b` is the whole matrix.
  void PackBlock(const TypedMatrix& b, int64_t chunk, Range panels, float* to) const;
  // Makes a pack to keep, from blocks of that form. They start at multiples of `panel_multiple`.
  using BlockWriter = FunctionRef<void(int64_t batch, int64_t chunk, Range panels, float* to)>;
  void Pack(BlockWriter write, int64_t panel_multiple, float* pack) const;
  void Pack(const TypedMatrix& first, int64_t batch_stride, float* pack) const;

  // For a block whose B is in a kept pack.
  void MultiplyKept(Block block) const;
  // How many panels a block of so many rows takes side by side.
  int64_t PanelsAtOnce(int64_t rows) const {
    return rows <= kMostLowRows ? low_[rows - 1].most_panels : 1;
  }

 private:
  void MultiplyInHalves(int64_t panels, Block* block) const;
  int64_t Offset(int64_t batch, int64_t chunk, int64_t panel) const {
    const Range depth = Chunk(chunk);
    return ((batch * depth_ + depth.begin) * panels_.padded_columns() +
            panels_.Begin(panel) * depth.size()) *
           (kept_dtype_ == kFloat32 ? 4 : 2);
  }

  Target target_;
  const Multiplier* multiplier_;
  const WidenKernels* widen_;
  ShapeOfB shape_;
  int64_t depth_;
  int64_t chunk_depth_;
  int64_t chunks_;
  Panels panels_;
  Panels kept_panels_;
  int kept_dtype_ = kFloat32;
  LowTiles low_[kMostLowRows] = {};
  // For half of a kept panel, where its tiles are taller than the usual.
  std::optional<PanelKernel> half_panel_;
};

// B from a kept pack. With `fetches`, each panel is fetched during the one before.
struct KeptB {
  Block Locate(const Step& step, Block block) const {
    block.args.b = format.At(pack, step.batch, step.chunk, step.panels.begin);
    if (fetches) block.next_b = format.At(pack, step.batch, step.next_chunk, step.next_panel);
    return block;
  }
  void Multiply(const Step& step, const Block& block) const {
    format.MultiplyKept(Locate(step, block));
  }

  const Format& format;
  const float* pack;
  bool fetches;
};

}  // namespace dnnl_ops::brgemm
