#include "operator/host/host_op.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "operator/host/loans.h"
#include "operator/prelude.h"
#include "operator/seed.h"

namespace dnnl_ops {
namespace {

using Names = std::vector<std::string>;

const HostOperator& HostOf(const NodeAttrs& attrs) { return *attrs.op->host; }

// The backward operator takes the outputs' gradients and the outputs before the forward inputs.
int FirstForwardInput(const NodeAttrs& attrs) {
  return attrs.op->traits.is_backward ? 2 * static_cast<int>(HostOf(attrs).outputs.size()) : 0;
}

// The library takes a std::runtime_error for a refusal, but std::stoi and at() throw the other
// kind.
template <typename Ask>
auto AskHost(const Ask& ask) try {
  return ask();
} catch (const std::logic_error& error) {
  Fail(error.what());
}

// What `rule` makes of the shapes or the types of the forward inputs.
template <typename T, typename Of>
std::vector<T> ApplyRule(
    const Node& node,
    const std::function<std::vector<T>(const NodeAttrs&, const std::vector<T>&)>& rule,
    const char* rule_name, const Of& of_input) {
  std::vector<T> inputs;
  for (int i = FirstForwardInput(node.attrs()); i < node.input_count(); ++i)
    inputs.push_back(of_input(i));
  const size_t count = HostOf(node.attrs()).outputs.size();
  if (!rule) {
    Require(!inputs.empty(), "it has no input, so it needs ", rule_name);
    return std::vector<T>(count, inputs[0]);
  }
  std::vector<T> outputs = AskHost([&] { return rule(node.attrs(), inputs); });
  Require(outputs.size() == count, "its ", rule_name, " gave ", outputs.size(),
          " results, but it has ", count, " outputs");
  return outputs;
}

std::vector<TShape> ForwardShapes(const Node& node) {
  std::vector<TShape> shapes = ApplyRule(node, HostOf(node.attrs()).infer_shape, "infer_shape",
                                         [&](int input) { return node.Shape(input); });
  for (const TShape& shape : shapes)
    Require(shape.ndim() >= 0, "its infer_shape left a shape open");
  return shapes;
}

std::vector<int> ForwardTypes(const Node& node) {
  std::vector<int> types = ApplyRule(node, HostOf(node.attrs()).infer_type, "infer_type",
                                     [&](int input) { return node.Type(input); });
  for (const int dtype : types) TypeSize(dtype);
  return types;
}

void Shapes(Node& node) {
  const std::vector<TShape> shapes = ForwardShapes(node);
  const int first = FirstForwardInput(node.attrs());
  for (int i = 0; i < first; ++i) node.InputShapeIs(i, shapes[i % shapes.size()]);
  for (int i = 0; i < node.output_count(); ++i)
    node.OutputShapeIs(i, first > 0 ? node.Shape(first + i) : shapes[i]);
}

void Types(Node& node) {
  const std::vector<int> types = ForwardTypes(node);
  const int first = FirstForwardInput(node.attrs());
  for (int i = 0; i < first; ++i) node.InputTypeIs(i, types[i % types.size()]);
  for (int i = 0; i < node.output_count(); ++i)
    node.OutputTypeIs(i, first > 0 ? node.Type(first + i) : types[i]);
}

void Run(Call& call) {
  const HostOperator& host = HostOf(call.attrs());
  const bool is_backward = call.attrs().op->traits.is_backward;
  int rank = 0;
  for (int i = FirstForwardInput(call.attrs()); i < call.input_count(); ++i)
    rank = std::max(rank, call.Shape(i).ndim());
  const auto form_for = [&](const TShape& shape) {
    return host.layout == LayoutRule::kChannelsLast && shape.ndim() == rank ? Form::ChannelsLast()
                                                                            : Form::Plain();
  };

  Loans inputs;
  for (int i = 0; i < call.input_count(); ++i) {
    const Form form = form_for(call.Shape(i));
    inputs.Lend(call.Size(i) > 0 ? call.Read(i, form) : nullptr, form.For(call.Shape(i)),
                call.Type(i));
  }
  Loans outputs;
  for (int i = 0; i < call.output_count(); ++i) {
    if (is_backward && !call.Requests(i)) {
      outputs.LendNothing();
      continue;
    }
    const TShape shape = call.Requests(i) ? *call.FindOutputShape(i) : ForwardShapes(call)[i];
    const int dtype = call.Requests(i) ? *call.FindOutputType(i) : ForwardTypes(call)[i];
    void* memory = call.Write(i, form_for(shape));
    if (is_backward && memory != nullptr)
      std::fill_n(static_cast<char*>(memory), shape.Size() * TypeSize(dtype), 0);
    outputs.Lend(memory, form_for(shape).For(shape), dtype);
  }
  OpContext ctx = call.ctx();
  ctx.seed = host.is_random && !is_backward ? std::optional(DrawSeed(ctx)) : std::nullopt;
  const auto end_loans = [&] {
    inputs.End();
    outputs.End();
  };
  try {
    (is_backward ? host.backward : host.forward)(call.attrs(), ctx, inputs.arrays(),
                                                 outputs.arrays());
  } catch (...) {
    end_loans();
    throw;
  }
  end_loans();
}

Traits TraitsOf(const HostOperator& host, bool is_backward) {
  const Traits traits =
      host.layout == LayoutRule::kChannelsLast ? traits::kChannelsLast : traits::kPlain;
  if (is_backward) return traits.Backward();
  return traits.Drawing([](const NodeAttrs& attrs, bool) { return HostOf(attrs).is_random; });
}

void CheckDescription(const HostOperator& host) {
  Require(!host.name.empty() && host.name.find('\0') == std::string::npos, "it needs a name");
  Require(host.forward != nullptr, "it has no forward function");
  Require(!host.outputs.empty(), "it has no output");
  Require(!host.backward || !host.inputs.empty(), "it has a backward function, but no input");
  Require(host.layout == LayoutRule::kPlain || host.layout == LayoutRule::kChannelsLast,
          "its layout must be kPlain or kChannelsLast");
  Names names = host.inputs;
  if (TakesSeries(host)) names.back().back() = '0';
  names.insert(names.end(), host.outputs.begin(), host.outputs.end());
  // Gradients are wired by these names too.
  std::set<std::string> taken = {"out_grad"};
  for (const std::string& name : names) {
    constexpr const char* kLetters =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    Require(!name.empty() && name.find_first_not_of(kLetters) == std::string::npos,
            "the names of its arrays must be letters, digits and underscores, not '", name, "'");
    const bool gradient_is_out_grad = name == "out" && name == host.outputs[0];
    Require(
        taken.insert(name).second && (taken.insert(name + "_grad").second || gradient_is_out_grad),
        "'", name, "' clashes with the name of another of its arrays or of a gradient");
  }
}

std::string Joined(const Names& names, const char* suffix = "") {
  std::string text;
  for (const std::string& name : names) text += StrCat(text.empty() ? "" : " ", name, suffix);
  return text;
}

}  // namespace

HostOp::HostOp(std::shared_ptr<const HostOperator> described, bool is_backward)
    : Op{nullptr,
         "",
         described->description.c_str(),
         TraitsOf(*described, is_backward),
         [](Fields& /*fields*/) { return std::any(); },
         SignatureOf,
         Shapes,
         Types,
         Run,
         Run,
         described.get()},
      described_(std::move(described)),
      name_((is_backward ? "_backward_" : "") + host->name),
      input_names_(Joined(host->inputs)),
      output_names_(Joined(host->outputs)) {
  CheckDescription(*host);
  name = name_.c_str();
  if (!is_backward) return;
  Names gradients = host->outputs;
  gradients[0] = "out";
  input_names_ = Joined({Joined(gradients, "_grad"), output_names_, input_names_});
  output_names_ = Joined(host->inputs, "_grad");
}

Signature HostOp::SignatureOf(const NodeAttrs& attrs) {
  const auto& op = static_cast<const HostOp&>(*attrs.op);
  auto inputs = static_cast<int>(op.host->inputs.size());
  if (TakesSeries(*op.host)) {
    const int64_t given = IntegerAttribute(attrs, "num_args").value_or(-1);
    Require(given >= inputs - 1 && given <= INT32_MAX,
            "the attribute num_args must give the number of its inputs, which is at least ",
            inputs - 1);
    inputs = CheckedArgumentCount(static_cast<int>(given));
  }
  const int outputs = op.traits.is_backward ? inputs : static_cast<int>(op.host->outputs.size());
  return {{op.input_names_.c_str(), FirstForwardInput(attrs) + inputs},
          {op.output_names_.c_str(), outputs}};
}

std::any ParseForHost(const NodeAttrs& attrs) {
  const HostOperator& host = HostOf(attrs);
  return host.parse ? AskHost([&] { return host.parse(attrs); }) : std::any();
}

bool TakesSeries(const HostOperator& host) {
  return !host.inputs.empty() && !host.inputs.back().empty() && host.inputs.back().back() == '#';
}

}  // namespace dnnl_ops
