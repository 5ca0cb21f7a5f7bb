// ONNX's sequences and optionals, which exist only between stages. They hold arrays without
// copying.
#include <algorithm>

#include "base/element_type.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/registry.h"
#include "io/onnx/arrays.h"
#include "io/onnx/rules.h"

namespace dnnl_ops::io::onnx {
namespace {

using graph::Action;
using graph::BlockCall;
using graph::Data;
using graph::Datum;
using Arrays = std::vector<NDArray>;

Datum SequenceOf(Arrays arrays) {
  const size_t length = arrays.size();
  return {{}, {}, {std::make_shared<Arrays>(std::move(arrays)), length}};
}

const graph::Sequence& SequenceIn(const Data& inputs) {
  Require(!inputs.empty() && inputs[0].is_sequence(), "its input 0 must be a sequence");
  return inputs[0].sequence;
}

Arrays ArraysOf(const graph::Sequence& sequence) {
  return {sequence.list->begin(), sequence.list->begin() + static_cast<ptrdiff_t>(sequence.length)};
}

// From 0 to `last`, which it is if the input is left out.
int64_t PositionIn(const Data& inputs, size_t input, int64_t last) {
  const auto length = static_cast<int64_t>(SequenceIn(inputs).length);
  const int64_t given =
      input < inputs.size() && inputs[input].is_array() ? IntegerIn(inputs, input) : last;
  Require(given >= -length && given <= last && last >= 0, "position ", given,
          " is out of range for a sequence of ", length);
  return given < 0 ? given + length : given;
}

Data Construct(const Data& inputs) {
  Arrays arrays;
  for (size_t i = 0; i < inputs.size(); ++i) arrays.push_back(ArrayIn(inputs, i));
  return {SequenceOf(arrays)};
}

Data Insert(const Data& inputs) {
  const graph::Sequence& sequence = SequenceIn(inputs);
  const auto position =
      static_cast<size_t>(PositionIn(inputs, 2, static_cast<int64_t>(sequence.length)));
  // A loop that appends takes linear time, since those who share the list do not see its new end.
  if (position == sequence.list->size()) {
    sequence.list->push_back(ArrayIn(inputs, 1));
    return {{{}, {}, {sequence.list, position + 1}}};
  }
  Arrays arrays = ArraysOf(sequence);
  arrays.insert(arrays.begin() + static_cast<ptrdiff_t>(position), ArrayIn(inputs, 1));
  return {SequenceOf(arrays)};
}

Data Erase(const Data& inputs) {
  Arrays arrays = ArraysOf(SequenceIn(inputs));
  arrays.erase(arrays.begin() + PositionIn(inputs, 1, static_cast<int64_t>(arrays.size()) - 1));
  return {SequenceOf(arrays)};
}

Data At(const Data& inputs) {
  const graph::Sequence& sequence = SequenceIn(inputs);
  ArrayIn(inputs, 1);
  return {{(*sequence.list)[PositionIn(inputs, 1, static_cast<int64_t>(sequence.length) - 1)]}};
}

Data Length(const Data& inputs) {
  return {{ScalarArray(static_cast<int64_t>(SequenceIn(inputs).length), kInt64)}};
}

bool HasElement(const Data& inputs) {
  return !inputs.empty() && (inputs[0].is_array() || inputs[0].is_sequence());
}
Data Optional(const Data& inputs) { return inputs.empty() ? Data(1) : inputs; }
Data OptionalHasElement(const Data& inputs) {
  return {{ScalarArray(HasElement(inputs) ? 1 : 0, kBool)}};
}
Data OptionalGetElement(const Data& inputs) {
  Require(HasElement(inputs), "its optional is empty");
  return inputs;
}

template <Data (*kFunction)(const Data&)>
Action WithoutAttributes(const NodeReader& /*reader*/) {
  return [](const Data& inputs, BlockCall /*run*/) { return kFunction(inputs); };
}

// The parts' lengths: those that `split` lists, or else as many of its one length as fit.
Integers LengthsOf(const NDArray& split, dim_t whole) {
  Require(!IsFloat(split.dtype()) && split.shape().ndim() <= 1, "its split must be integers");
  Integers lengths;
  graph::AppendElements(split, &lengths);
  if (split.shape().ndim() == 1) return lengths;
  const int64_t length = lengths[0];
  Require(length > 0, "its split must be positive, not ", length);
  lengths.assign(whole / length, length);
  if (whole % length != 0) lengths.push_back(whole % length);
  return lengths;
}

Action SplitToSequence(const NodeReader& reader) {
  return [given_axis = reader.Int("axis", 0), keeps_axis = reader.Flag("keepdims", true)](
             const Data& inputs, BlockCall /*run*/) {
    constexpr dim_t kMostParts = 1 << 22;
    const NDArray& whole = ArrayIn(inputs, 0);
    const int axis = CheckedOnnxAxis(given_axis, whole.shape().ndim());
    const dim_t size = whole.shape()[axis];
    // An empty array may have any number of empty parts.
    Require(whole.shape().Size() > 0 || size <= kMostParts, "it cannot split the empty ",
            whole.shape());
    const bool has_split = inputs.size() > 1 && inputs[1].is_array();
    Arrays parts;
    dim_t first = 0;
    for (const int64_t length :
         LengthsOf(has_split ? inputs[1].array : ScalarArray(1, kInt64), size)) {
      Require(length >= 0 && length <= size - first, "its split does not add up to ", size);
      parts.push_back(has_split || keeps_axis ? whole.SliceAxis(axis, first, first + length)
                                              : WithAxisFirst(whole, axis).At(first));
      first += length;
    }
    Require(first == size, "its split does not add up to ", size);
    return Data{SequenceOf(parts)};
  };
}

Action ConcatFromSequence(const NodeReader& reader) {
  return [axis = reader.Int("axis"), stacks = reader.Flag("new_axis")](const Data& inputs,
                                                                       BlockCall /*run*/) {
    const Arrays parts = ArraysOf(SequenceIn(inputs));
    Require(!parts.empty(), "its sequence is empty");
    const int rank = parts[0].shape().ndim();
    if (stacks) return Data{{Stacked(parts, CheckedOnnxAxis(axis, rank + 1))}};
    const ConcatParam param{Narrowed(static_cast<int64_t>(parts.size()), "length"),
                            CheckedOnnxAxis(axis, rank)};
    return Data{{Invoke(graph::TypedAttrs(graph::Ops().concat, param), {}, parts)[0]}};
  };
}

// The body takes an element of each sequence, and each array whole.
Action SequenceMap(const NodeReader& reader) {
  const OnnxGraph& body = reader.Subgraph("body");
  Require(body.inputs.size() == reader.node.inputs.size(), "its body must have ",
          reader.node.inputs.size(), " inputs, not ", body.inputs.size());
  return [count = body.outputs.size()](const Data& inputs, BlockCall run) {
    const size_t length = SequenceIn(inputs).length;
    std::vector<Arrays> outputs(count);
    for (size_t position = 0; position < length; ++position) {
      Data parameters = inputs;
      for (Datum& parameter : parameters) {
        if (!parameter.is_sequence()) continue;
        Require(parameter.sequence.length == length, "its sequences differ in length");
        parameter = {NDArray((*parameter.sequence.list)[position])};
      }
      const Data results = run(0, parameters);
      for (size_t i = 0; i < count; ++i)
        outputs[i].push_back(ArrayIn(results, i, "its body's output"));
    }
    Data sequences;
    for (Arrays& arrays : outputs) sequences.push_back(SequenceOf(std::move(arrays)));
    return sequences;
  };
}

}  // namespace

LoweringRules ListRules() {
  return {
      {"ConcatFromSequence", 1, "axis new_axis", nullptr, false, ConcatFromSequence},
      {"Optional", 1, "type", nullptr, false, WithoutAttributes<Optional>},
      {"OptionalGetElement", 1, "", nullptr, false, WithoutAttributes<OptionalGetElement>},
      {"OptionalHasElement", 1, "", nullptr, false, WithoutAttributes<OptionalHasElement>},
      {"SequenceAt", 2, "", nullptr, false, WithoutAttributes<At>},
      {"SequenceConstruct", kAnyCount, "", nullptr, false, WithoutAttributes<Construct>},
      {"SequenceEmpty", 0, "dtype", nullptr, false, WithoutAttributes<Construct>},
      {"SequenceErase", 2, "", nullptr, false, WithoutAttributes<Erase>},
      {"SequenceInsert", 3, "", nullptr, false, WithoutAttributes<Insert>},
      {"SequenceLength", 1, "", nullptr, false, WithoutAttributes<Length>},
      {"SequenceMap", kAnyCount, "body", nullptr, false, SequenceMap},
      {"SplitToSequence", 2, "axis keepdims", nullptr, false, SplitToSequence},
  };
}

}  // namespace dnnl_ops::io::onnx
