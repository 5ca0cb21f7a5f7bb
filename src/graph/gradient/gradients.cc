#include "graph/gradient/gradients.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "graph/gradient/backward_pass.h"

namespace dnnl_ops::graph {
namespace {

size_t AddShapeReader(Source& source, size_t value, Value* (*read)(Program&, const Value&)) {
  Definition node{source.definitions[source.definition_of[value]].name, 1, 0, {}, {value}};
  node.expand = [read](Program& program, const Values& inputs) {
    return Values{read(program, *inputs[0])};
  };
  node.reads_only_shapes = true;
  return source.AddNode(std::move(node));
}

Value* ToPlaceholder(Program& program, const Value& like) { return program.Placeholder(like); }

// Between two graphs a shape and a type travel in no memory, as an array with a leading size of 0.
Value* ToEmpty(Program& program, const Value& like) {
  Require(like.rank() < TShape::kMaxRank, "'", like.name, "' has ", like.rank(),
          " axes, but a separate backward pass takes at most ", TShape::kMaxRank - 1);
  Value empty = like;
  empty.shape.insert(empty.shape.begin(), Size(0));
  return program.Placeholder(empty);
}

Value* FromEmpty(Program& program, const Value& empty) {
  Require(empty.rank() > 0, "input '", empty.name, "' is not what the forward graph gave");
  Value like = empty;
  like.shape.erase(like.shape.begin());
  return program.Placeholder(like);
}

size_t ValueNamed(const std::string& name, const char* kind, const std::vector<InputInfo>& infos,
                  const std::vector<size_t>& values) {
  const size_t index = IndexIn(infos, name);
  if (index == infos.size())
    Fail("the graph has no ", kind, " '", name, "'; its ", kind, "s are ", NamesIn(infos));
  return values[index];
}

// Brings forward values to the backward graph as its nodes ask for them.
class Saver {
 public:
  Saver(Source& forward, Source& backward) : forward_(forward), backward_(backward) {
    const Interface& interface = forward.interface;
    for (const InputInfo& info : interface.outputs) names_.insert(info.name);
    for (const InputInfo& info : interface.inputs) names_.insert(info.name);
    for (const InputInfo& info : backward.interface.inputs) names_.insert(info.name);
    size_t position = 0;
    for (const size_t value : interface.input_values) positions_.emplace(value, position++);
    for (const size_t value : interface.output_values) positions_.emplace(value, position++);
  }

  size_t ValuesOf(size_t value) {
    if (const auto found = brought_.find(value); found != brought_.end()) return found->second;
    const Definition& definition = forward_.definitions[forward_.definition_of[value]];
    return brought_[value] = definition.constant.is_none()
                                 ? Save(value, definition.name)
                                 : backward_.AddConstant(definition.name, definition.constant);
  }

  size_t ShapeOf(size_t value) {
    if (const auto found = shapes_.find(value); found != shapes_.end()) return found->second;
    const Definition& definition = forward_.definitions[forward_.definition_of[value]];
    if (brought_.count(value) > 0 || !definition.constant.is_none()) return ValuesOf(value);
    const std::string name = definition.name + "_shape";
    const size_t empty = Save(AddShapeReader(forward_, value, ToEmpty), name);
    return shapes_[value] = AddShapeReader(backward_, empty, FromEmpty);
  }

  std::vector<size_t> saved() && { return std::move(saved_); }

 private:
  size_t Save(size_t value, const std::string& stem) {
    std::string name = "saved_" + stem;
    while (!names_.insert(name).second) name = StrCat("saved_", stem, "_", ++repeats_);
    const Interface& interface = forward_.interface;
    const auto [position, is_new] =
        positions_.emplace(value, interface.inputs.size() + interface.outputs.size());
    if (is_new) forward_.AddOutput({name}, value);
    saved_.push_back(position->second);
    return backward_.AddInput({name});
  }

  Source& forward_;
  Source& backward_;
  std::set<std::string> names_;
  size_t repeats_ = 0;
  // By forward value.
  std::map<size_t, size_t> positions_;
  std::map<size_t, size_t> brought_;
  std::map<size_t, size_t> shapes_;
  std::vector<size_t> saved_;
};

}  // namespace

std::vector<size_t> AddGradients(Source& source, const std::vector<size_t>& outputs,
                                 const std::vector<size_t>& inputs,
                                 const std::vector<size_t>& output_gradients) {
  PrepareForBackward(source);
  const auto values_of = [](size_t value) { return value; };
  const auto shape_of = [&](size_t value) { return AddShapeReader(source, value, ToPlaceholder); };
  return AddBackwardPass(source, outputs, inputs, output_gradients, {source, values_of, shape_of});
}

std::vector<size_t> SplitOffGradients(Source& forward, const std::vector<std::string>& outputs,
                                      const std::vector<std::string>& inputs, Source* backward) {
  const Interface& interface = forward.interface;
  std::vector<size_t> output_values;
  std::vector<size_t> output_gradients;
  for (const std::string& name : outputs) {
    output_values.push_back(ValueNamed(name, "output", interface.outputs, interface.output_values));
    output_gradients.push_back(backward->AddInput({name + "_grad"}));
  }
  std::vector<size_t> input_values;
  input_values.reserve(inputs.size());
  for (const std::string& name : inputs)
    input_values.push_back(ValueNamed(name, "input", interface.inputs, interface.input_values));

  PrepareForBackward(forward);
  Saver saver(forward, *backward);
  const auto values_of = [&](size_t value) { return saver.ValuesOf(value); };
  const auto shape_of = [&](size_t value) { return saver.ShapeOf(value); };
  const std::vector<size_t> gradients = AddBackwardPass(
      forward, output_values, input_values, output_gradients, {*backward, values_of, shape_of});
  for (size_t i = 0; i < inputs.size(); ++i)
    backward->AddOutput({inputs[i] + "_grad"}, gradients[i]);
  return std::move(saver).saved();
}

}  // namespace dnnl_ops::graph
