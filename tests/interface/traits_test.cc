// What the registry tells an engine about each operator.
#include <gtest/gtest.h>

#include <stdexcept>

#include "dnnl_ops/registry.h"
#include "harness/call.h"
#include "harness/suite.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

using Roles = std::vector<PortRole>;
using Indices = std::vector<size_t>;

OperatorTraits TraitsOf(const std::string& op, const Attributes& attributes = {}) {
  return DescribeTraits(MakeAttrs(op, attributes));
}

bool Contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

// The choices of a type such as "one of a, b; required", or else values that suit the type.
std::vector<std::string> SomeValues(const std::string& type) {
  if (Contains(type, "a boolean")) return {"True", "False"};
  if (Contains(type, "a tuple")) return {"(1,1)"};
  if (type.rfind("one of ", 0) != 0) return {"1"};
  std::vector<std::string> values;
  for (size_t begin = 7; begin < type.find(';');) {
    const size_t end = type.find_first_of(", ;", begin);
    values.push_back(type.substr(begin, end - begin));
    begin = type[end] == ',' ? end + 2 : type.size();
  }
  return values;
}

// Each attribute in turn takes each of its values, so that every optional port appears.
std::vector<NodeAttrs> FormsOf(const OperatorInfo& info) {
  Attributes required;
  for (const AttributeInfo& attribute : info.attributes) {
    if (Contains(attribute.type, "required"))
      required[attribute.name] = SomeValues(attribute.type)[0];
  }
  std::vector<Attributes> candidates{required};
  for (const AttributeInfo& attribute : info.attributes) {
    for (const std::string& value : SomeValues(attribute.type))
      candidates.emplace_back(required)[attribute.name] = value;
  }
  std::vector<NodeAttrs> forms;
  for (const Attributes& candidate : candidates) {
    try {
      forms.push_back(MakeAttrs(info.name, candidate));
    } catch (const std::runtime_error&) {
      continue;  // Not every value suits the others.
    }
  }
  return forms;
}

// The library takes no meaning from a name, so here a name that suggests a role finds a missing
// mark.
void ExpectRolesAsNamed(const std::vector<std::string>& ports, const Roles& roles,
                        bool is_optimizer) {
  ASSERT_EQ(ports.size(), roles.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string& port = ports[i];
    bool is_learned = false;
    for (const char* part : {"weight", "bias", "gamma", "beta", "parameters"})
      is_learned = is_learned || Contains(port, part);
    EXPECT_EQ(roles[i] == PortRole::kWeight || roles[i] == PortRole::kParameter, is_learned)
        << port;
    const bool is_state = is_optimizer && (port == "mom" || port == "mean" || port == "var");
    EXPECT_EQ(roles[i] == PortRole::kRunningStatistic, Contains(port, "moving_") || is_state)
        << port;
    EXPECT_EQ(roles[i] == PortRole::kSum, port == "sum") << port;
    EXPECT_FALSE(Contains(port, ":")) << port;
  }
}

TEST(Traits, AgreeWithTheNamesOfEveryOperator) {
  for (const std::string& name : ListOperators()) {
    if (Contains(name, ".")) continue;  // A test has registered it.
    SCOPED_TRACE(name);
    const OperatorInfo info = DescribeOperator(name);
    EXPECT_EQ(info.is_backward, name.rfind("_backward", 0) == 0);
    const std::vector<NodeAttrs> forms = FormsOf(info);
    EXPECT_FALSE(forms.empty());
    for (const NodeAttrs& attrs : forms) {
      const OperatorTraits traits = DescribeTraits(attrs);
      ExpectRolesAsNamed(ListInputs(attrs), traits.input_roles, Contains(name, "_update"));
      ExpectRolesAsNamed(ListOutputs(attrs), traits.output_roles, false);
      for (const size_t input : traits.modified_inputs)
        EXPECT_EQ(traits.input_roles.at(input), PortRole::kRunningStatistic);
    }
  }
}

TEST(Traits, OfLayers) {
  Attributes filters = {{"kernel", "(3,3)"}, {"num_filter", "4"}};
  EXPECT_EQ(TraitsOf("Convolution", filters).layout, LayoutRule::kChannelsLast);
  EXPECT_EQ(TraitsOf("Convolution", filters).fused_form, "FusedConvolution");
  EXPECT_EQ(TraitsOf("_backward_Convolution", filters).fused_form, "");
  filters.insert({{"layout", "NHWC"}, {"no_bias", "True"}, {"with_sum", "True"}});
  const OperatorTraits fused = TraitsOf("FusedConvolution", filters);
  EXPECT_EQ(fused.layout, LayoutRule::kPlain);
  EXPECT_EQ(fused.input_roles, (Roles{PortRole::kData, PortRole::kWeight, PortRole::kSum}));
  EXPECT_EQ(fused.overwritable_inputs, Indices{2});
  EXPECT_EQ(TraitsOf("broadcast_add").overwritable_inputs, (Indices{0, 1}));
  EXPECT_EQ(TraitsOf("matmul").overwritable_inputs, Indices{});
}

TEST(Traits, OfPurityAndViews) {
  EXPECT_TRUE(TraitsOf("zeros_like").reads_only_shapes);
  EXPECT_FALSE(TraitsOf("relu").reads_only_shapes);
  EXPECT_TRUE(TraitsOf("Dropout").is_random_in_training);
  EXPECT_FALSE(TraitsOf("Dropout").is_random_in_inference);
  EXPECT_TRUE(TraitsOf("Dropout", {{"mode", "always"}}).is_random_in_inference);
  EXPECT_FALSE(TraitsOf("_backward_Dropout").is_random_in_training);
  EXPECT_TRUE(TraitsOf("LeakyReLU", {{"act_type", "rrelu"}}).is_random_in_training);
  EXPECT_FALSE(TraitsOf("LeakyReLU").is_random_in_training);
  EXPECT_EQ(TraitsOf("BatchNorm", {{"update_in_forward", "True"}}).modified_inputs,
            (Indices{3, 4}));
  EXPECT_EQ(TraitsOf("LayerNorm").output_roles,
            (Roles{PortRole::kData, PortRole::kHidden, PortRole::kHidden}));
  EXPECT_EQ(TraitsOf("Flatten").view, ViewKind::kReshape);
  EXPECT_EQ(TraitsOf("SwapAxis").view, ViewKind::kPermute);
  EXPECT_EQ(TraitsOf("relu").view, ViewKind::kNone);
  EXPECT_ERROR(DescribeTraits(NodeAttrs()), "MakeAttrs");
}

TEST(Traits, OfOptimizers) {
  const OperatorTraits adam = TraitsOf("adam_update", {{"lr", "1"}});
  EXPECT_EQ(adam.modified_inputs, (Indices{2, 3}));
  EXPECT_TRUE(adam.modifies_in_inference);
  EXPECT_EQ(adam.overwritable_inputs, (Indices{0, 1}));
  EXPECT_FALSE(TraitsOf("BatchNorm", {{"update_in_forward", "True"}}).modifies_in_inference);
}

TEST(Traits, InferredLayoutsNeedNoReorder) {
  const TShape image = {2, 16, 5, 7};
  const Layout plain = Layout::Plain(image), last = Layout::ChannelsLast(image);
  const Layout filters = Layout::ChannelsLast({16, 16, 3, 3}), vector = Layout::Plain({16});
  const Attributes window = {{"kernel", "(3,3)"}, {"pad", "(1,1)"}};
  Attributes layer = window;
  layer["num_filter"] = "16";
  struct Use {
    NodeAttrs attrs;
    std::vector<Layout> inputs;
    Layout output;
  };
  const SettingsGuard guard;
  for (Use use : std::vector<Use>{
           {MakeAttrs("Convolution", layer), {plain, filters, vector}, last},
           {MakeAttrs("_backward_Convolution", layer), {plain, plain, filters, vector}, last},
           {MakeAttrs("Pooling", window), {Layout::Blocked(image, 8)}, last},
           {MakeAttrs("relu"), {plain}, plain},
           {MakeAttrs("add_n", {{"num_args", "3"}}), {plain, last, last}, last},
           {MakeAttrs("BatchNorm"), {last, vector, vector, vector, vector}, last},
           {MakeAttrs("transpose", {{"axes", "(0,1,2,3)"}}), {last}, plain},
           {MakeAttrs("SoftmaxOutput"), {last, last}, plain}}) {
    const std::vector<Layout> outputs = InferLayout(use.attrs, &use.inputs);
    EXPECT_EQ(outputs[0], use.output);
    const Arrays inputs(use.inputs.begin(), use.inputs.end());
    const Arrays results(outputs.begin(), outputs.end());
    std::string log;
    SetLogSink([&](const std::string& line) { log += line; });
    SetVerbose(1);
    Invoke(use.attrs, {}, inputs, Requests(results.size(), kWriteTo), results);
    SetVerbose(0);
    SetLogSink(nullptr);
    EXPECT_FALSE(log.empty() || Contains(log, "reordered")) << log;
    for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i].layout(), outputs[i]) << log;
  }
  std::vector<Layout> too_many(2, plain);
  EXPECT_ERROR(InferLayout(MakeAttrs("relu"), &too_many), "relu", "takes 1 input");
}

}  // namespace
}  // namespace dnnl_ops::test
