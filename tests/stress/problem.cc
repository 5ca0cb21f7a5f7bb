#include "stress/problem.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "stress/values.h"

namespace dnnl_ops::test {
namespace {

constexpr size_t kMostArrays = 40;
constexpr std::string_view kBackward = "_backward_";

// The same name, for an operator that is no gradient.
const std::string& ForwardOf(const std::string& op) {
  static const auto forwards = [] {
    std::unordered_map<std::string, std::string> all;
    for (const std::string& name : ListOperators()) {
      if (name.rfind(kBackward, 0) == 0) continue;
      all[name] = name;
      try {
        all[DescribeOperator(std::string(kBackward) + name).name] = name;
      } catch (const std::runtime_error&) {  // It has no gradient.
      }
    }
    return all;
  }();
  return forwards.at(op);
}

const std::vector<AttributeInfo>& AttributesOf(const std::string& op) {
  static const auto attributes = [] {
    std::unordered_map<std::string, std::vector<AttributeInfo>> all;
    for (const std::string& name : ListOperators()) all[name] = DescribeOperator(name).attributes;
    return all;
  }();
  return attributes.at(op);
}

// Throws what the library throws.
void InferOrThrow(const NodeAttrs& attrs, Problem& problem) {
  std::vector<TShape> shapes;
  std::vector<int> types;
  for (const ArraySpec& input : problem.inputs) {
    shapes.push_back(input.shape);
    types.push_back(input.dtype);
  }
  const std::vector<int> output_types = InferType(attrs, &types);
  const std::vector<TShape> output_shapes = InferShape(attrs, &shapes);
  for (size_t i = 0; i < shapes.size(); ++i) {
    problem.inputs[i].shape = shapes[i];
    problem.inputs[i].dtype = types[i];
  }
  problem.outputs.clear();
  for (size_t i = 0; i < output_shapes.size(); ++i)
    problem.outputs.push_back({"", output_shapes[i], output_types.at(i)});
}

void SuitCachedAttention(const Problem& problem, ArraySpec& input) {
  const TShape& query = problem.inputs[0].shape;
  if (query.ndim() != 3) return;
  const auto count = [&](const char* name) { return std::stoll(problem.attributes.at(name)); };
  const dim_t size = query[2] / count("num_heads");
  if (input.name == "past_key") input.shape = {query[0], count("kv_num_heads"), 2, size};
  if (input.name == "last_position") input.shape = {query[0]};
  if (input.name == "cos") input.shape = {count("total_length"), size / 2};
}

// Makes up what an error says is unknown. False if the error is another.
bool SupplyUnknown(const std::string& error, Problem& problem, Dice& dice) {
  const ArraySpec first = problem.inputs.at(0);
  for (ArraySpec& input : problem.inputs) {
    const auto lacks = [&](const std::string& what) {
      return error.find(what + " of " + input.name + " is unknown") != std::string::npos;
    };
    if (lacks("shape")) {
      input.shape = RelatedShape(first.shape, dice);
      if (input.name == "rois") input.shape = {1 + dice.Below(4), 5};
      if (problem.op == "GroupQueryAttention") SuitCachedAttention(problem, input);
      if (problem.op == "grouped_matmul" && input.name == "weight") input.shape.push_back(2);
    } else if (lacks("type")) {
      input.dtype = dice.OneIn(2) ? AnyType(dice) : first.dtype;
    } else {
      continue;
    }
    return true;
  }
  return false;
}

bool TryForward(dim_t elements, Dice& dice, Problem& problem) {
  const TShape data = AnyShape(elements, dice);
  for (const AttributeInfo& attribute : AttributesOf(problem.op)) {
    if (attribute.type.find("; required") != std::string::npos || dice.OneIn(4))
      problem.attributes[attribute.name] = LikelyValue(attribute, data, dice);
  }
  const NodeAttrs attrs = MakeAttrs(problem.op, problem.attributes);
  for (const std::string& name : ListInputs(attrs)) {
    ArraySpec input{name};
    if (problem.inputs.empty()) {
      input = {name, data, dice.OneIn(2) ? AnyType(dice) : kFloat32};
    } else if (dice.OneIn(8)) {
      input.shape = RelatedShape(data, dice);
    } else if (dice.OneIn(8)) {
      input.dtype = AnyType(dice);
    }
    problem.inputs.push_back(input);
  }
  if (dice.OneIn(4)) problem.inputs.resize(CountRequiredInputs(attrs));
  while (true) {
    try {
      InferOrThrow(attrs, problem);
      break;
    } catch (const std::runtime_error& error) {
      if (problem.inputs.empty() || !SupplyUnknown(error.what(), problem, dice)) return false;
    }
  }
  const std::vector<std::string> names = ListOutputs(attrs);
  for (size_t i = 0; i < names.size(); ++i) problem.outputs[i].name = names[i];
  return true;
}

// Backward arrays are named after the forward ones.
bool TurnBackward(const std::string& op, Problem& problem) {
  std::vector<ArraySpec> offered = problem.inputs;
  offered.push_back({"out_grad", problem.outputs[0].shape, problem.outputs[0].dtype});
  for (const ArraySpec& output : problem.outputs) {
    offered.push_back(output);
    offered.push_back({output.name + "_grad", output.shape, output.dtype});
  }
  problem.op = op;
  problem.inputs.clear();
  for (const std::string& name : ListInputs(MakeAttrs(op, problem.attributes))) {
    const auto found = std::find_if(offered.begin(), offered.end(),
                                    [&](const ArraySpec& array) { return array.name == name; });
    problem.inputs.push_back(found == offered.end() ? ArraySpec{name} : *found);
  }
  return Infer(problem);
}

void SpoilArray(ArraySpec& array, Dice& dice) {
  const int rank = array.shape.ndim();
  const int64_t how = dice.Below(8);
  if (how == 0) {
    array.dtype = dice.OneIn(8) ? static_cast<int>(dice.Below(20)) - 2 : AnyType(dice);
  } else if (how == 1 || rank <= 0) {
    array.shape = TShape(static_cast<int>(dice.Below(TShape::kMaxRank + 2)) - 1, dice.Below(3));
  } else {
    array.shape[static_cast<int>(dice.Below(rank))] = how < 5 ? dice.Below(4) : Extreme(dice);
  }
}

// Every size that is equal to one of the data's changes with it, so that the arrays still agree.
void SpoilSizeEverywhere(Problem& problem, Dice& dice) {
  const TShape data = problem.inputs[0].shape;
  if (data.ndim() <= 0) return;
  const dim_t from = data[static_cast<int>(dice.Below(data.ndim()))];
  const dim_t to = dice.OneIn(2) ? 0 : Extreme(dice);
  for (ArraySpec& input : problem.inputs)
    std::replace(input.shape.begin(), input.shape.end(), from, to);
}

}  // namespace

int64_t Dice::Below(size_t count) {
  constexpr size_t kByteValues = 256;
  if (bytes_.empty() || count > kByteValues) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator.
    return static_cast<int64_t>((state_ >> 32) * count >> 32);
  }
  const auto byte = static_cast<unsigned char>(bytes_.front());
  bytes_.remove_prefix(1);
  return static_cast<int64_t>(byte % count);
}

bool TryProblem(const std::string& op, dim_t elements, Dice& dice, Problem* problem) try {
  *problem = {ForwardOf(op), {}, {}, {}};
  return TryForward(elements, dice, *problem) && (problem->op == op || TurnBackward(op, *problem));
} catch (const std::runtime_error&) {
  return false;
}

Problem ValidProblem(const std::string& op, dim_t elements, Dice& dice) {
  Problem problem;
  for (int attempt = 0; attempt < 100'000; ++attempt) {
    if (TryProblem(op, elements, dice, &problem) && FitsIn(problem, 20'000 + 4 * elements))
      return problem;
  }
  throw std::logic_error("no valid call of " + op + " was found; LikelyValue needs a hint");
}

void Spoil(Problem& problem, Dice& dice) {
  const std::vector<AttributeInfo>& attributes = AttributesOf(problem.op);
  std::vector<ArraySpec>& inputs = problem.inputs;
  const int64_t how = dice.Below(16);
  if (how < 7 && !attributes.empty()) {
    const AttributeInfo& attribute = attributes[dice.Below(attributes.size())];
    std::string& text = problem.attributes[attribute.name];
    text = ExtremeValue(attribute, text, inputs.empty() ? TShape{} : inputs[0].shape, dice);
  } else if (inputs.empty() || how == 7) {
    inputs.resize(std::min<size_t>(dice.Below(inputs.size() + 2), kMostArrays),
                  {"", {1}, kFloat32});
  } else if (how == 8) {
    for (size_t i = 1; i < inputs.size(); ++i) inputs[i].shape = TShape::Unknown();
  } else if (how < 12) {
    SpoilSizeEverywhere(problem, dice);
  } else {
    SpoilArray(inputs[dice.Below(inputs.size())], dice);
  }
}

bool Infer(Problem& problem) try {
  InferOrThrow(MakeAttrs(problem.op, problem.attributes), problem);
  return true;
} catch (const std::runtime_error&) {
  return false;
}

bool FitsIn(const Problem& problem, size_t elements) try {
  for (const std::vector<ArraySpec>* arrays : {&problem.inputs, &problem.outputs}) {
    if (arrays->size() > kMostArrays) return false;
    for (const ArraySpec& array : *arrays) {
      TypeSize(array.dtype);  // Like the layout, it throws where there can be no such array.
      if (Layout::Plain(array.shape).Size() > elements) return false;
    }
  }
  return true;
} catch (const std::runtime_error&) {
  return false;
}

std::string Describe(const Problem& problem) {
  std::ostringstream text;
  text << problem.op;
  for (const auto& [key, value] : problem.attributes) text << " " << key << "=" << value;
  for (const ArraySpec& input : problem.inputs)
    text << ", " << input.name << " " << input.shape << " of type " << input.dtype;
  return text.str();
}

}  // namespace dnnl_ops::test
