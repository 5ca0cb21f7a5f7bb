// Padding and cropping, for every element type.
#pragma once

#include <cstdint>

#include "dnnl_ops/layout.h"

namespace dnnl_ops {

enum class Border { kConstant, kEdge, kReflect, kWrap };

// One axis. A negative width crops.
struct PadAxis {
  int64_t size;
  int64_t before;
  int64_t after;

  int64_t padded_size() const { return before + size + after; }
  bool is_padded() const { return before != 0 || after != 0; }
};

// A stretch of a padded axis whose element i comes from index first + i * step.
struct PadStretch {
  // -1 for the constant.
  int64_t first;
  int64_t step;
  int64_t length;
};

// The longest one from `position` on. Unless the border is constant, the axis has an element to
// repeat. kWrap repeats only what cropping leaves.
PadStretch StretchAt(Border border, const PadAxis& axis, int64_t position);

struct Padding {
  Border border;
  // One for each axis of the layouts.
  const PadAxis* axes;
  // One element.
  const void* constant;
};

// dst = the padded src, or dst += that. The layouts are not blocked, and dst is not empty.
void RunPad(int dtype, const Padding& padding, const void* src, const Layout& src_layout, void* dst,
            const Layout& dst_layout, bool accumulate);

}  // namespace dnnl_ops
