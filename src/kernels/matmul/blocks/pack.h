// Packs weights in blocks as layout.h describes.
#pragma once

#include "dnnl_ops/settings.h"
#include "kernels/matmul/blocks/layout.h"

namespace dnnl_ops::blocks {

PackLayout LayoutFor(const Encoding& encoding, Isa isa);

// Dense arrays with a row for each column of the product, as ops/block_quantization.h has them.
struct Unpacked {
  const uint8_t* codes;
  // Floats, or float16.
  const void* scales;
  bool has_float16_scales;
  // Packed like the codes, floats, or null.
  const void* zeros;
};

// Enough for any scales. What narrow ones leave over is never touched.
int64_t PackBytes(const PackLayout& layout, int64_t columns);
void Pack(const Encoding& encoding, const PackLayout& layout, int64_t columns, const Unpacked& from,
          void* pack);

// Finds the panels of a finished pack.
class PackedPanels {
 public:
  PackedPanels(const PackLayout& layout, int64_t columns, const void* pack);

  Scales scales() const { return scales_; }
  // From the start of the pack.
  int64_t Offset(int64_t panel) const;
  const uint8_t* operator[](int64_t panel) const { return pack_ + Offset(panel); }

 private:
  const uint8_t* pack_;
  Scales scales_;
  int64_t count_;
  int64_t panel_bytes_;
};

}  // namespace dnnl_ops::blocks
