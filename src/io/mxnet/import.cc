// From a symbol and its parameters to a graph for inference.
#include <algorithm>
#include <map>
#include <memory>

#include <cmath>
#include "base/lasting.h"
#include "dnnl_ops/ops/indexing.h"
#include "dnnl_ops/ops/pooling.h"
#include "dnnl_ops/ops/softmax.h"
#include "dnnl_ops/registry.h"
#include "graph/source/source.h"
#include "io/errors.h"
#include "io/mxnet/symbol.h"
#include "operator/lookup.h"

namespace dnnl_ops::io::mxnet {
namespace {

using graph::Program;
using graph::Value;
using graph::Values;

constexpr size_t kMostInputs = 1 << 14;
constexpr size_t kMostValues = 1 << 22;

// Operators that inference does not need as they are. They read their first input alone, so a
// loss's label is no input of the graph.
const std::map<std::string, std::string>& Substitutes() {
  using Table = std::map<std::string, std::string>;
  return Lasting([] {
    return std::make_unique<Table>(Table{{"LinearRegressionOutput", "_copy"},
                                         {"LogisticRegressionOutput", "sigmoid"},
                                         {"MAERegressionOutput", "_copy"},
                                         {"MakeLoss", "_copy"},
                                         {"make_loss", "_copy"},
                                         {"Softmax", "softmax"},
                                         {"SoftmaxActivation", "softmax"},
                                         {"SoftmaxOutput", "softmax"}});
  });
}

std::string ModernName(const std::string& op) {
  if (op == "CuDNNBatchNorm" || op == "BatchNorm_v1") return "BatchNorm";
  return op == "Convolution_v1" || op == "Pooling_v1" ? op.substr(0, op.size() - 3) : op;
}

void RequireKnownOperators(const Symbol& symbol) {
  Lacks lacks;
  for (const SymbolNode& node : symbol.nodes) {
    if (node.op != "null" && Substitutes().count(node.op) == 0 && !HasOperator(ModernName(node.op)))
      lacks.operators.insert(node.op);
  }
  Refuse(lacks);
}

// The old softmax layers normalise over axis 1, the last axis, or all after the first.
graph::Expansion OldSoftmax(const SymbolNode& node) {
  SoftmaxOutputParam param;
  param.preserve_shape = true;
  if (node.op != "SoftmaxActivation") {
    param = ParamOf<SoftmaxOutputParam>(MakeAttrs("SoftmaxOutput", node.attributes));
  } else if (const auto mode = node.attributes.find("mode"); mode != node.attributes.end()) {
    Require(mode->second == "instance" || mode->second == "channel",
            "mode must be instance or channel, not '", mode->second, "'");
    param.multi_output = mode->second == "channel";
  }
  return [param](Program& program, const Values& inputs) {
    const graph::SizeList& shape = inputs[0]->shape;
    const bool flattens = !param.multi_output && !param.preserve_shape && shape.ndim() > 0;
    Value* rows = flattens ? program.Reshape(inputs[0], {shape[0], shape.Product(1, shape.ndim())})
                           : inputs[0];
    SoftmaxParam softmax;
    softmax.axis = param.multi_output ? 1 : -1;
    return Values{program.Reshape(program.Add(graph::Ops().softmax, {rows}, softmax), shape)};
  };
}

// Zeros or -inf round the last two of four axes, by {top, bottom, left, right}.
Value* Padded(Program& program, Value* x, graph::SizeList widths, double fill) {
  if (graph::Matches(widths, graph::SizeList(4, 0))) return x;
  widths.insert(widths.begin(), 4, 0);
  return program.Add(&FindOperator("Pad"), {x}, PadParam{pad_enum::kConstant, {}, fill},
                     {{"pad_width", widths}});
}

// Pooling_v1 pads with zeros, which count in a maximum, and always divides by the whole window.
// The maximum of a window that lies past the padding is -inf.
graph::Expansion OldPooling(const SymbolNode& node) {
  const NodeAttrs attrs = MakeAttrs("Pooling", node.attributes);
  return [attrs](Program& program, const Values& inputs) {
    const auto& param = ParamOf<PoolingParam>(attrs);
    Value* x = inputs[0];
    if (param.global_pool) return program.Add(attrs, {x});
    Require(x->rank() == 4, "Pooling_v1 takes data of rank 4, not ", x->shape);
    PoolingParam modern = param;
    if (param.pool_type == pool_enum::kAvgPooling) {
      Require(param.kernel.Size() <= INT32_MAX, "kernel ", param.kernel, " is too large");
      modern.divisor_override = static_cast<int>(param.kernel.Size());
    }
    if (param.pool_type == pool_enum::kMaxPooling) {
      const TShape pad = param.pad.ndim() > 0 ? param.pad : TShape{0, 0};
      const graph::SizeList output = program.Add(attrs, {x})[0]->shape;
      x = Padded(program, x, {pad[0], pad[0], pad[1], pad[1]}, 0);
      const auto overhang = [&](int axis) -> graph::Size {
        const graph::Size last =
            (output[axis + 2] - 1) * (param.stride.ndim() > 0 ? param.stride[axis] : 1);
        return last < x->shape[axis + 2] ? graph::Size()
                                         : last + param.kernel[axis] - x->shape[axis + 2];
      };
      x = Padded(program, x, {0, overhang(0), 0, overhang(1)}, -HUGE_VAL);
      modern.pad = TShape();
    }
    return Values{program.Add(attrs.op, {x}, modern)};
  };
}

class Importer {
 public:
  Importer(const Symbol& symbol, const NamedArrays& params)
      : symbol_(symbol), defined_(symbol.nodes.size()) {
    for (const auto& [name, array] : params) {
      const bool prefixed = name.rfind("arg:", 0) == 0 || name.rfind("aux:", 0) == 0;
      if (!array.is_none()) params_[name.substr(prefixed ? 4 : 0)] = array;
    }
  }

  Graph Run() && {
    const std::vector<bool> needed = NeededNodes();
    for (size_t index = 0; index < needed.size(); ++index) {
      if (!needed[index]) continue;
      const SymbolNode& node = symbol_.nodes[index];
      const size_t first = InContext(StrCat("node '", node.name, "'"), [&] {
        return node.op == "null" ? Variable(node.name) : AddNode(node);
      });
      defined_[index] = {first, node.op == "null" ? 1 : source_.value_ids.size() - first};
      Require(source_.value_ids.size() <= kMostValues, "its nodes have more than ", kMostValues,
              " outputs");
    }
    Require(!symbol_.heads.empty(), "the graph has no output");
    Require(params_.empty() || source_.interface.inputs.size() < variables_.size(),
            "no parameter has the name of a variable; the first is '",
            params_.empty() ? "" : params_.begin()->first,
            "'. Files from save_parameters do not suit a symbol, but those from export do");
    for (const Entry& head : symbol_.heads) {
      const SymbolNode& node = symbol_.nodes[head.node];
      source_.AddOutput({node.op == "null" ? node.name
                                           : StrCat(node.name, "_output",
                                                    head.output > 0 ? StrCat(head.output) : "")},
                        Find(head));
    }
    return graph_;
  }

 private:
  static size_t InputsRead(const SymbolNode& node) {
    return Substitutes().count(node.op) > 0 ? std::min<size_t>(node.inputs.size(), 1)
                                            : node.inputs.size();
  }

  std::vector<bool> NeededNodes() const {
    std::vector<bool> needed(symbol_.nodes.size(), false);
    for (const Entry& head : symbol_.heads) needed[head.node] = true;
    for (size_t index = needed.size(); index-- > 0;) {
      const SymbolNode& node = symbol_.nodes[index];
      for (size_t i = 0; needed[index] && i < InputsRead(node); ++i)
        needed[node.inputs[i].node] = true;
    }
    return needed;
  }

  size_t Find(const Entry& entry) const {
    const auto [first, count] = defined_[entry.node];
    Require(entry.output < count, "node '", symbol_.nodes[entry.node].name, "' has no output ",
            entry.output);
    return first + entry.output;
  }

  size_t Variable(const std::string& name) {
    const auto [variable, is_new] = variables_.try_emplace(name);
    if (!is_new) return variable->second;
    Require(source_.interface.inputs.size() < kMostInputs, "there are more than ", kMostInputs,
            " inputs");
    const auto array = params_.find(name);
    return variable->second = array != params_.end() ? source_.AddConstant(name, array->second)
                                                     : source_.AddInput({name});
  }

  size_t AddNode(const SymbolNode& node) {
    std::vector<size_t> arguments(InputsRead(node));
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = Find(node.inputs[i]);
    const auto substitute = Substitutes().find(node.op);
    if (substitute != Substitutes().end() && substitute->second == "softmax") {
      Require(!arguments.empty(), "it has no input");
      return source_.AddNode({node.name, 1, 0, {}, arguments, OldSoftmax(node)});
    }
    if (node.op == "Pooling_v1") {
      Require(arguments.size() == 1, "it has ", arguments.size(), " inputs, but takes one");
      return source_.AddNode({node.name, 1, 0, {}, arguments, OldPooling(node)});
    }
    AttributeTexts attributes = node.attributes;
    if (symbol_.version < 905 && (node.op == "argmax" || node.op == "argmin") &&
        attributes.count("axis") > 0 && attributes["axis"] == "-1")
      attributes["axis"] = "None";
    NodeAttrs attrs = substitute != Substitutes().end()
                          ? MakeAttrs(substitute->second)
                          : MakeAttrs(ModernName(node.op), attributes);
    attrs.name = node.name;
    // Before 0.9, running statistics were not listed.
    if (symbol_.version < 900 && ModernName(node.op) == "BatchNorm") {
      const std::vector<std::string> names = ListInputs(attrs);
      while (arguments.size() < names.size())
        arguments.push_back(Variable(node.name + "_" + names[arguments.size()]));
    }
    const size_t first = source_.AddOperator(attrs, arguments);
    // A substitute's gradient is not that of the operator that it stands for.
    if (substitute != Substitutes().end()) source_.definitions.back().use = nullptr;
    return first;
  }

  const Symbol& symbol_;
  std::map<std::string, NDArray> params_;
  std::map<std::string, size_t> variables_;
  // Each node's first value, and how many it has.
  std::vector<std::pair<size_t, size_t>> defined_;
  Graph graph_;
  graph::Source& source_ = graph::SourceBridge::ToChange(graph_);
};

}  // namespace

Graph ImportSymbol(const Symbol& symbol, const NamedArrays& params) {
  RequireKnownOperators(symbol);
  return Importer(symbol, params).Run();
}

}  // namespace dnnl_ops::io::mxnet
