// Sinks of C for the driver (driver.h), for sums in float32.
#pragma once

#include "kernels/matmul/block.h"
#include "kernels/matmul/driver.h"
#include "kernels/matmul/widen.h"

namespace dnnl_ops::brgemm {

// The microkernel stores C, and adds and clamps in registers.
struct DirectSink {
  int64_t FirstColumn(const Step& step) const {
    return step.batch * batch_columns + panels.Begin(step.panels.begin);
  }
  void Aim(const Step& step, Block* block) const {
    block->Select(step);
    TileArgs& args = block->args;
    args.c_bytes = c.dtype == kFloat32 ? 4 : 2;
    args.c = static_cast<float*>(c.From(block->first_row, FirstColumn(step)).data);
    args.c_stride = c.row_stride;
    args.bias = step.first_chunk && bias != nullptr ? bias + FirstColumn(step) : nullptr;
    args.accumulate = !step.first_chunk || c.beta != 0 ? 1 : 0;
    args.addend_distance = step.first_chunk ? c.addend_distance : 0;
    args.bounds = step.last_chunk ? Epilogue{nullptr, c.activation}.bounds() : nullptr;
  }
  void Finish(const Step& step, const Block& block) const {
    if (const Activation* function = Epilogue{nullptr, c.activation}.function()) {
      function->Apply(block.args.c, block.rows, panels.Columns(step.panels).size(), c.row_stride);
    }
  }

  const Panels& panels;
  Destination c;
  const float* bias;
  // From one matrix of the batch to the next, in C and in the bias alike.
  int64_t batch_columns = 0;
};

// The sums wait in `sums`, and are then scaled, activated and rounded to C's type.
struct StagedSink {
  void Aim(const Step& step, Block* block) const {
    block->Select(step);
    const int64_t column = panels.Begin(step.panels.begin);
    TileArgs& args = block->args;
    args.c = sums;
    args.c_stride = stride;
    if (holds_strip) {
      args.c += (step.rows.begin - step.strip.begin) * stride + column -
                panels.Begin(step.all_panels.begin);
    }
    args.bias = step.first_chunk && bias != nullptr ? bias + column : nullptr;
    args.accumulate = step.first_chunk ? 0 : 1;
  }
  void Finish(const Step& step, const Block& block) const {
    const Range columns = panels.Columns(step.panels);
    kernels.deliver(block.args.c, stride, block.rows, columns.size(),
                    c.From(block.first_row, columns.begin));
  }

  const Panels& panels;
  Destination c;
  const float* bias;
  const WidenKernels& kernels;
  float* sums;
  int64_t stride;
  // Whether there is room for a whole strip, as several chunks need, or only for one block.
  bool holds_strip;
};

}  // namespace dnnl_ops::brgemm
