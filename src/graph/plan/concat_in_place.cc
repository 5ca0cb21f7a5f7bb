// Lets the producers of a Concat's parts write straight into its output, where a part's share of
// that is dense. Kernels write only dense arrays, so a strided share would cost the same copy.
#include "base/axes.h"
#include "dnnl_ops/ops/movement.h"
#include "graph/plan/plan.h"

namespace dnnl_ops::graph {
namespace {

// Adds the copies of the parts that stay where they are, unless that is all of them.
bool MoveParts(Plan& plan, const Step& concat) {
  const int output = plan.operands[concat.first_output()];
  if (output == kNone || plan.LayoutOf(output).Size() == 0) return false;
  const Place whole = plan.places[output];
  const TShape& shape = plan.LayoutOf(output).shape();
  const TShape strides = plan.LayoutOf(output).strides();
  const int axis = CheckedAxis(ParamOf<ConcatParam>(*concat.attrs).dim, shape);
  const auto can_move = [&](int part) {
    if (!plan.FillsBuffer(part) || plan.buffers[plan.places[part].buffer].home != kNone)
      return false;
    const Layout& own = plan.LayoutOf(part);
    for (int i = 0; i < strides.ndim(); ++i) {
      if (own.shape()[i] != 1 && own.strides()[i] != strides[i]) return false;
    }
    return own.Size() > 0;
  };
  const auto parts = plan.operands.begin() + concat.first_operand;
  if (std::none_of(parts, parts + concat.input_count, can_move)) return false;
  int64_t offset = 0;
  for (int i = 0; i < concat.input_count; ++i) {
    const int part = plan.operands[concat.first_operand + i];
    if (can_move(part)) {
      plan.buffers[plan.places[part].buffer].home = whole.buffer;
      plan.buffers[plan.places[part].buffer].home_offset = offset;
    } else if (plan.LayoutOf(part).Size() > 0) {
      const int share = plan.AddLayout(Layout::Strided(plan.LayoutOf(part).shape(), strides));
      plan.steps.push_back(
          plan.CopyStep(part, plan.AddPlace({whole.buffer, share, offset, whole.dtype})));
    }
    offset += plan.LayoutOf(part).shape()[axis] * strides[axis] *
              static_cast<int64_t>(TypeSize(whole.dtype));
  }
  return true;
}

}  // namespace

void WriteConcatsInPlace(Plan& plan, std::vector<Step>& spare) {
  spare.swap(plan.steps);
  plan.steps.clear();
  for (const Step& step : spare) {
    if (step.task == kNone || !plan.schedule.tasks[step.task].is_concat || !MoveParts(plan, step))
      plan.steps.push_back(step);
  }
  plan.FollowHomes();
}

}  // namespace dnnl_ops::graph
