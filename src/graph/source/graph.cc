#include "dnnl_ops/graph.h"

#include <memory>

#include "base/error.h"
#include "base/lasting.h"
#include "graph/gradient/gradients.h"
#include "graph/source/source.h"
#include "ndarray/array.h"

namespace dnnl_ops {

const graph::Source& Graph::source() const {
  return source_ ? *source_ : Lasting([] { return std::make_unique<graph::Source>(); });
}

// Copies share a source until one of them changes.
graph::Source& Graph::OwnSource() {
  if (source_.use_count() != 1) source_ = std::make_shared<graph::Source>(source());
  return *source_;
}

Graph::Value Graph::ValueAt(size_t index) const {
  Value value;
  value.index_ = index;
  value.id_ = source().value_ids[index];
  return value;
}

size_t Graph::IndexOf(Value value) const {
  const std::vector<uint64_t>& ids = source().value_ids;
  Require(value.index_ < ids.size() && ids[value.index_] == value.id_,
          "a Graph::Value was used that is not one of this graph's");
  return value.index_;
}

std::vector<size_t> Graph::IndicesOf(const std::vector<Value>& values) const {
  std::vector<size_t> indices;
  indices.reserve(values.size());
  for (const Value value : values) indices.push_back(IndexOf(value));
  return indices;
}

Graph::Value Graph::AddInput(const std::string& name, const TShape& shape, int dtype) {
  return ValueAt(OwnSource().AddInput({name, shape, dtype}));
}

Graph::Value Graph::AddConstant(const NDArray& array, const std::string& name, bool copy) {
  Require(!array.is_none(), "constant '", name, "' holds no array (is_none() is true)");
  if (copy)
    return ValueAt(OwnSource().AddConstant(name, array.Reorder(Layout::Plain(array.shape()))));
  const detail::Array& inside = *detail::ArrayBridge::Find(array);
  Require(inside.layout() != nullptr && inside.layout()->IsPlain(), "constant '", name,
          "' must be plain, since it is not to be copied");
  // A second promise would drop the packs that other graphs use.
  if (!inside.storage().CanKeepPacks()) array.MarkConstant();
  return ValueAt(OwnSource().AddConstant(name, array));
}

std::vector<Graph::Value> Graph::AddNode(const NodeAttrs& attrs, const std::vector<Value>& inputs,
                                         const std::map<std::string, Value>& computed) {
  std::map<std::string, size_t> attributes;
  for (const auto& [key, value] : computed) attributes.emplace(key, IndexOf(value));
  const std::vector<size_t> arguments = IndicesOf(inputs);
  std::vector<Value> outputs;
  for (size_t index = OwnSource().AddOperator(attrs, arguments, attributes);
       index < source().value_ids.size(); ++index)
    outputs.push_back(ValueAt(index));
  return outputs;
}

void Graph::AddOutput(const std::string& name, Value value) {
  const size_t index = IndexOf(value);
  OwnSource().AddOutput({name}, index);
}

std::vector<Graph::Value> Graph::AddGradients(const std::vector<Value>& outputs,
                                              const std::vector<Value>& inputs,
                                              const std::vector<Value>& output_gradients) {
  Graph extended = *this;
  const std::vector<size_t> indices = graph::AddGradients(
      extended.OwnSource(), IndicesOf(outputs), IndicesOf(inputs), IndicesOf(output_gradients));
  *this = std::move(extended);
  std::vector<Value> gradients;
  gradients.reserve(indices.size());
  for (const size_t index : indices) gradients.push_back(ValueAt(index));
  return gradients;
}

GradientGraphs Graph::Differentiate(const std::vector<std::string>& outputs,
                                    const std::vector<std::string>& inputs) const {
  GradientGraphs graphs{*this, {}, {}};
  graphs.saved = graph::SplitOffGradients(graphs.forward.OwnSource(), outputs, inputs,
                                          &graphs.backward.OwnSource());
  return graphs;
}

const std::vector<InputInfo>& Graph::inputs() const { return source().interface.inputs; }
const std::vector<InputInfo>& Graph::overridable_inputs() const {
  return source().interface.overridable;
}
const std::vector<OutputInfo>& Graph::outputs() const { return source().interface.outputs; }
const std::vector<std::string>& Graph::output_names() const {
  return source().interface.output_names;
}
const ModelMetadata& Graph::metadata() const { return source().metadata; }

}  // namespace dnnl_ops
