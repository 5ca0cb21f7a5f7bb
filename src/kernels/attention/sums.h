// Where a gradient of attention is summed as floats, on its way to the caller's array.
#pragma once

#include "kernels/attention/toolkit.h"

namespace dnnl_ops::attention {

class Sums {
 public:
  struct Room {
    // For so many groups at once, each with so many parts that are added up in the end.
    int64_t groups;
    int64_t parts;
    // All rows of the gradient, or else as many as are finished at a time.
    int64_t rows;
    bool holds_all_rows;
  };

  // It takes no room if the gradient's own memory will do.
  Sums(const Toolkit& tools, const Problem& problem, const Operand& gradient, int64_t size,
       const Room& room, Scratch& scratch);

  bool wanted() const { return static_cast<bool>(gradient_); }
  int64_t size() const { return size_; }

  // From `row` on. Without room for all rows, they must be finished before others are asked for.
  Buffer Of(int64_t group, int64_t part, int64_t row) const;
  void Zero(int64_t group, int64_t part, Range rows) const;
  // Adds up the parts, and writes the gradient.
  void Finish(int64_t group, Range rows) const;

 private:
  const Toolkit& tools_;
  const Problem& problem_;
  const Operand& gradient_;
  int64_t size_;
  Room room_;
  Buffer floats_{};
};

}  // namespace dnnl_ops::attention
