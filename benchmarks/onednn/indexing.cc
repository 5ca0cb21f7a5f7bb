// Channel shuffle on oneDNN, and slices, splits and padding as its reorders of sub-memories.
#include "dnnl_ops/ops/indexing.h"

#include <algorithm>
#include <utility>

#include "dnnl_ops/ops/movement.h"
#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

struct Part {
  Dims dims;
  Dims offsets;
};

// kOut copies each part out of the source. kIn copies the source into the first part of the output,
// and zeros into the others.
enum class Direction { kOut, kIn };

Contender Windows(const Problem& problem, StageBuilder stage, const NDArray& source,
                  const std::vector<Part>& parts, Direction direction = Direction::kOut) {
  const bool in = direction == Direction::kIn;
  for (const DescOf layout : LayoutsFor(problem.layer)) {
    const auto describe = [&](const Dims& dims) { return Typed(layout(dims), source.dtype()); };
    const Desc whole = describe(DimsOf(in ? problem.output_shapes[0] : source.shape()));
    std::vector<std::pair<Desc, Desc>> copies;
    for (const Part& part : parts) {
      // Empty where the part would cut through a block.
      const Desc window = whole.submemory_desc(part.dims, part.offsets, true);
      if (!window) break;
      copies.emplace_back(window, describe(part.dims));
      if (in) std::swap(copies.back().first, copies.back().second);
    }
    if (copies.size() < parts.size()) continue;
    stage.Offer(
        [&] {
          return dnnl::reorder::primitive_desc(Engine(), copies[0].first, Engine(),
                                               copies[0].second, Attributes());
        },
        [&, whole, copies](const Descriptor& /*first*/, Program& program) {
          dnnl::memory input = program.Input(source, in ? copies[0].first : whole);
          dnnl::memory output = program.Output(in ? whole : copies[0].second);
          for (size_t i = 0; i < copies.size(); ++i) {
            const auto& [from, to] = copies[i];
            if (i > 0) (in ? input : output) = program.Temporary(in ? from : to);
            program.AddReorder({from, Engine(), input.get_data_handle()},
                               {to, Engine(), output.get_data_handle()});
          }
        });
  }
  return {stage.Finish()};
}

// The data's part of a padded array, and then the borders.
std::vector<Part> PaddedParts(const TShape& data, const TShape& padded,
                              const std::vector<dim_t>& widths) {
  std::vector<Part> parts = {{DimsOf(padded), Dims(data.ndim())}};
  for (int axis = 0; axis < data.ndim(); ++axis) {
    for (const int side : {0, 1}) {
      Part border = parts[0];
      border.dims[axis] = widths[2 * axis + side];
      border.offsets[axis] = side * (widths[2 * axis] + data[axis]);
      if (border.dims[axis] > 0) parts.push_back(border);
    }
    parts[0].dims[axis] = data[axis];
    parts[0].offsets[axis] = widths[2 * axis];
  }
  return parts;
}

}  // namespace

Contender Slice(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<SliceParam>();
  const TShape& shape = problem.inputs[0].shape();
  Part part = {DimsOf(problem.output_shapes[0]), Dims(shape.ndim())};
  for (int axis = 0; axis < static_cast<int>(param.begin.size()); ++axis) {
    if (!param.step.empty() && param.step[axis].value_or(1) != 1) return {};
    const dim_t begin = param.begin[axis].value_or(0);
    part.offsets[axis] = begin < 0 ? std::max<dim_t>(begin + shape[axis], 0) : begin;
  }
  return Windows(problem, blank, problem.inputs[0], {part});
}

Contender Split(const Problem& problem, const StageBuilder& blank) {
  const Case& layer = problem.layer;
  const TShape& shape = problem.inputs[0].shape();
  if (problem.output_shapes[0].ndim() != shape.ndim()) return {};
  const int axis = AxisOf(layer.op == "SliceChannel" ? layer.Get<SliceChannelParam>().axis
                                                     : layer.Get<SplitParam>().axis,
                          shape);
  std::vector<Part> parts;
  Dims offsets(shape.ndim());
  for (const TShape& part : problem.output_shapes) {
    parts.push_back({DimsOf(part), offsets});
    offsets[axis] += part[axis];
  }
  return Windows(problem, blank, problem.inputs[0], parts);
}

Contender Pad(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<PadParam>();
  const auto& widths = param.pad_width;
  if (param.mode != pad_enum::kConstant || param.constant_value != 0 ||
      *std::min_element(widths.begin(), widths.end()) < 0) {
    return {};
  }
  const NDArray& x = problem.inputs[0];
  const std::vector<Part> parts = PaddedParts(x.shape(), problem.output_shapes[0], widths);
  return problem.pass == Pass::kForward
             ? Windows(problem, blank, x, parts, Direction::kIn)
             : Windows(problem, blank, problem.output_gradient, {parts[0]});
}

Contender ChannelShuffle(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<ChannelShuffleParam>();
  const NDArray& x = problem.inputs[0];
  const int axis = AxisOf(param.axis, x.shape());
  const auto group_size = static_cast<int>(x.shape()[axis] / param.num_group);
  const bool forward = problem.pass == Pass::kForward;
  Stage ways;
  for (const DescOf layout : LayoutsFor(problem.layer)) {
    // A builder each, since one would drop what oneDNN calls a reference, which here can be the
    // best.
    StageBuilder stage = blank;
    const Desc desc = Typed(layout(DimsOf(x.shape())), x.dtype());
    stage.Offer(
        [&]() -> Descriptor {
          dnnl::shuffle_forward::primitive_desc hint(
              Engine(),
              forward ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training,
              desc, desc, axis, group_size, Attributes());
          if (forward) return hint;
          return dnnl::shuffle_backward::primitive_desc(Engine(), desc, desc, axis, group_size,
                                                        hint, Attributes());
        },
        [&, desc](const Descriptor& descriptor, Program& program) {
          program.Add(descriptor,
                      {{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST,
                        program.Input(forward ? x : problem.output_gradient, desc)},
                       {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC, program.Output(desc)}});
        });
    for (const Candidate& way : stage.Finish()) ways.emplace_back(way).is_reference = false;
  }
  return {ways};
}

}  // namespace dnnl_ops::bench::onednn
