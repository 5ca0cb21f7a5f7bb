#include "graph/program/computed_attributes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/sizes/size_table.h"
#include "operator/prelude.h"

namespace dnnl_ops::graph {
namespace {

std::any ParseSizeArray(Fields& fields) {
  SizeArrayParam param;
  fields.Required("shape", param.shape, "The output's shape.");
  fields.Required("dtype", param.dtype, "The output's type.", TypeChoices());
  fields.Required("elements", param.elements, "Integers, or the bits of float64 numbers.");
  fields.Fill(param);
  return param;
}

void WriteSizeArray(Call& call) {
  const std::vector<dim_t>& elements = call.param<SizeArrayParam>().elements;
  const int wide = IsFloat(call.param<SizeArrayParam>().dtype) ? kFloat64 : kInt64;
  std::memcpy(call.WriteAs(0, Form::Plain(), wide), elements.data(),
              elements.size() * sizeof(dim_t));
}

}  // namespace

constexpr Op kSizeArrayOp = {
    "SizeArray",
    "",
    "A small array that follows from the sizes of the graph's inputs.",
    traits::kPlain,
    ParseSizeArray,
    [](const NodeAttrs& /*attrs*/) {
      return Signature{{"", 0}, {"output", 1}};
    },
    [](dnnl_ops::Node& node) { node.OutputShapeIs(0, node.param<SizeArrayParam>().shape); },
    [](dnnl_ops::Node& node) { node.OutputTypeIs(0, node.param<SizeArrayParam>().dtype); },
    WriteSizeArray};

SizeList NumbersIn(const ComputedAttributes& computed) {
  SizeList all;
  for (const ComputedAttribute& attribute : computed)
    all.insert(all.end(), attribute.numbers.begin(), attribute.numbers.end());
  return all;
}

ChangingAttrs::ChangingAttrs(NodeAttrs attrs, const ComputedAttributes& computed)
    : attrs_(std::move(attrs)) {
  if (computed.empty()) return;
  NumberFields found;
  Fields declarations(&found);
  attrs_.op->parse(declarations);
  find_struct_ = found.find_struct;
  for (const ComputedAttribute& attribute : computed) {
    const auto field = std::find_if(found.fields.begin(), found.fields.end(),
                                    [&](const auto& each) { return attribute.key == each.key; });
    Require(field != found.fields.end(),
            "only its attributes that are numbers or tuples can be computed, and it was given ",
            attribute.key);
    changes_.push_back({*field, attribute.numbers.size(), attribute.are_real});
  }
}

const dim_t* ChangingAttrs::Set(const dim_t* numbers) {
  for (const auto& [field, count, are_real] : changes_) {
    field.assign({field.key, numbers, count, are_real},
                 static_cast<char*>(find_struct_(attrs_.parsed)) + field.offset);
    numbers += count;
  }
  return numbers;
}

std::string KeyOf(const NodeAttrs& attrs, const ComputedAttributes& computed) {
  const AttributeTexts given = TextsOf(attrs);
  std::map texts(given.begin(), given.end());
  for (const ComputedAttribute& attribute : computed) texts.erase(attribute.key);
  std::string key = std::string(attrs.op->name) + ' ';
  const auto append = [&](const std::string& name, char mark, size_t size) {
    key += name + mark + std::to_string(size) + ':';
  };
  for (const auto& [name, text] : texts) {
    append(name, '=', text.size());
    key += text;
  }
  for (const ComputedAttribute& attribute : computed)
    append(attribute.key, attribute.are_real ? '.' : '#', attribute.numbers.size());
  return key;
}

}  // namespace dnnl_ops::graph
