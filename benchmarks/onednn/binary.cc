// Binary operators and where on oneDNN, which has no gradients for them.
#include <map>

#include "dnnl_ops/ops/elementwise.h"
#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

using dnnl::algorithm;

// oneDNN broadcasts only between arrays of one rank.
Dims DimsIn(const NDArray& array, const TShape& result) {
  Dims dims = DimsOf(array.shape());
  dims.insert(dims.begin(), result.ndim() - dims.size(), 1);
  return dims;
}

// `sources` are in oneDNN's order. One that is broadcast is offered plain and in the result's
// layout.
Stage BinaryStage(const Problem& problem, StageBuilder stage, algorithm kind,
                  const std::vector<NDArray>& sources) {
  const TShape& shape = problem.output_shapes[0];
  std::vector<DescOf> layouts = {Plain};
  if (MayChooseLayout(problem.layer)) layouts = {Plain, ChannelsLast, Blocked};
  const auto bind = [&](const Descriptor& descriptor, Program& program) {
    Program::Arguments arguments = {{DNNL_ARG_DST, program.Output(descriptor.dst_desc(0))}};
    int index = 0;
    for (const NDArray& source : sources) {
      const Desc wanted = descriptor.src_desc(index);
      const Desc plain(wanted.get_dims(), wanted.get_data_type(),
                       Plain(wanted.get_dims()).get_strides());
      arguments.emplace_back(DNNL_ARG_SRC_0 + index++, program.Input(source, plain, wanted));
    }
    program.Add(descriptor, arguments);
  };
  for (const DescOf layout : layouts) {
    for (const DescOf small_layout : {layout, DescOf{Plain}}) {
      const auto source = [&](size_t index) {
        const NDArray& array = sources[index];
        const DescOf chosen = array.shape() == shape ? layout : small_layout;
        return Typed(chosen(DimsIn(array, shape)), index == 2 ? kInt8 : array.dtype());
      };
      const Desc result = Typed(layout(DimsOf(shape)), problem.output_types[0]);
      stage.Offer(
          [&] {
            using Binary = dnnl::binary::primitive_desc;
            return sources.size() == 2
                       ? Binary(Engine(), kind, source(0), source(1), result, Attributes())
                       : Binary(Engine(), kind, source(0), source(1), source(2), result,
                                Attributes());
          },
          bind);
    }
  }
  return stage.Finish();
}

}  // namespace

Contender Binary(const Problem& problem, const StageBuilder& blank) {
  static const std::map<std::string, algorithm> kAlgorithms = {
      {"broadcast_add", algorithm::binary_add},
      {"broadcast_sub", algorithm::binary_sub},
      {"broadcast_mul", algorithm::binary_mul},
      {"broadcast_div", algorithm::binary_div},
      {"broadcast_maximum", algorithm::binary_max},
      {"broadcast_minimum", algorithm::binary_min},
      {"broadcast_equal", algorithm::binary_eq},
      {"broadcast_not_equal", algorithm::binary_ne},
      {"broadcast_greater", algorithm::binary_gt},
      {"broadcast_greater_equal", algorithm::binary_ge},
      {"broadcast_lesser", algorithm::binary_lt},
      {"broadcast_lesser_equal", algorithm::binary_le}};
  const auto found = kAlgorithms.find(problem.layer.op);
  if (problem.pass != Pass::kForward || found == kAlgorithms.end() ||
      problem.layer.Get<BinaryParam>().alpha != 1) {
    return {};
  }
  return {BinaryStage(problem, blank, found->second, problem.inputs)};
}

Contender Where(const Problem& problem, const StageBuilder& blank) {
  const std::vector<NDArray>& inputs = problem.inputs;
  if (problem.pass != Pass::kForward || inputs[0].dtype() != kBool) return {};
  return {BinaryStage(problem, blank, algorithm::binary_select, {inputs[1], inputs[2], inputs[0]})};
}

}  // namespace dnnl_ops::bench::onednn
