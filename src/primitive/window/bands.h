// Gathers successive lines into the bands that a band kernel takes.
#pragma once

#include "kernels/window/band.h"

namespace dnnl_ops {

class BandBuilder {
 public:
  explicit BandBuilder(const BandShape& shape) : shape_(shape) {}

  // Adds the next line to a band that is not full, unless its rows do not continue those before.
  // An empty band takes any line that has from one row to as many as the shape's first.
  bool Add(const SourceRow* rows, int64_t row_count, double divisor);
  bool empty() const { return line_count_ == 0; }
  // Completes the band, which stays valid until the next line is added.
  const WindowBand& Take();

 private:
  BandShape shape_;
  WindowBand band_ = {};
  int line_count_ = 0;
  // The rows that are present.
  Range present_ = {0, 0};
};

}  // namespace dnnl_ops
