// Lets the producers of a Concat's parts write straight into its output, where a part's share of
// that is dense. Kernels write only dense arrays, so a strided share would cost the same copy.
#include <utility>

#include "base/axes.h"
#include "dnnl_ops/ops/movement.h"
#include "graph/plan/plan.h"

namespace dnnl_ops::graph {
namespace {

std::vector<Place> SharesOf(const Step& concat) {
  const Place& whole = *concat.outputs[0];
  const int axis = CheckedAxis(ParamOf<ConcatParam>(concat.attrs).dim, whole.layout.shape());
  const TShape& strides = whole.layout.strides();
  std::vector<Place> shares;
  int64_t offset = whole.offset_bytes;
  for (const Place& part : concat.inputs) {
    shares.push_back(
        {whole.buffer, offset, Layout::Strided(part.layout.shape(), strides), whole.dtype});
    offset +=
        part.layout.shape()[axis] * strides[axis] * static_cast<int64_t>(TypeSize(whole.dtype));
  }
  return shares;
}

}  // namespace

void WriteConcatsInPlace(Plan& plan) {
  // Where each buffer has moved to.
  std::vector<std::optional<Place>> homes(plan.buffers.size());
  for (Step& step : std::exchange(plan.steps, {})) {
    const bool is_concat = step.attrs.op == Ops().concat && step.outputs[0];
    const std::vector<Place> shares = is_concat ? SharesOf(step) : std::vector<Place>();
    std::vector<Step> copies;
    for (size_t i = 0; i < shares.size(); ++i) {
      const Place& part = step.inputs[i];
      if (plan.FillsBuffer(part) && !homes[part.buffer] && part.layout == shares[i].layout) {
        homes[part.buffer] = shares[i];
      } else {
        copies.push_back(plan.CopyStep(part, shares[i]));
      }
    }
    if (copies.size() == shares.size()) copies = {std::move(step)};
    plan.steps.insert(plan.steps.end(), copies.begin(), copies.end());
  }
  plan.ForEachPlace([&](Place& place, size_t /*step*/) {
    while (const std::optional<Place>& home = homes[place.buffer]) {
      place.offset_bytes += home->offset_bytes;
      place.buffer = home->buffer;
    }
  });
}

}  // namespace dnnl_ops::graph
