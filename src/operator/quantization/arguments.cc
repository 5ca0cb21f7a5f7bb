#include "operator/quantization/arguments.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace dnnl_ops::quantization {
namespace {

bool Lists(TypeList types, int dtype) {
  return std::find(types.begin(), types.end(), dtype) != types.end();
}

std::string Names(TypeList types) {
  std::string names;
  for (const int* type = types.begin(); type != types.end(); ++type) {
    names += StrCat(names.empty() ? "" : type + 1 == types.end() ? " or " : ", ", TypeName(*type));
  }
  return names;
}

template <typename To, typename From>
To* Spread(Call& call, const From* values, int64_t given, int64_t channels) {
  To* copy = call.scratch().Take<To>(channels + int8::kColumnSlack);
  given == 1 ? std::fill_n(copy, channels, To{*values}) : std::copy_n(values, channels, copy);
  std::fill_n(copy + channels, int8::kColumnSlack, To{0});
  return copy;
}

}  // namespace

std::vector<Choice> ChoicesOf(TypeList types) {
  std::vector<Choice> choices;
  for (const int dtype : types) choices.push_back({TypeName(dtype), dtype});
  return choices;
}

void CheckOutType(int dtype, TypeList types) {
  if (!Lists(types, dtype)) Fail("out_type must be ", Names(types), ", not type flag ", dtype);
}

int TypeAmong(Node& node, int input, TypeList types, int usual) {
  if (node.FindType(input) == kUnknownType && usual != kUnknownType) node.InputTypeIs(input, usual);
  const int dtype = node.Type(input);
  if (Lists(types, dtype)) return dtype;
  Fail(node.InputName(input), " has type ", TypeName(dtype), ", but must be ", Names(types));
}

void HasOneOrEach(Node& node, int input, dim_t channels) {
  const TShape* shape = node.FindShape(input);
  if (shape == nullptr) return node.InputShapeIs(input, {1});
  if (shape->Size() == 1 || Sizes({channels}).Equals(*shape)) return;
  Fail(node.InputName(input), " has shape ", *shape, ", but must have one element",
       channels == 1 ? "" : StrCat(", or one for each of the ", channels, " channels"));
}

void RangeTypes(Node& node, int first) {
  for (int i = first; i < node.input_count(); ++i) TypeAmong(node, i, {kFloat32}, kFloat32);
  for (int i = 1; i < node.output_count(); ++i) node.OutputTypeIs(i, kFloat32);
}

void RangeShapes(Node& node, int first) {
  for (int i = first; i < node.input_count(); ++i) HasOneOrEach(node, i);
  for (int i = 1; i < node.output_count(); ++i) node.OutputShapeIs(i, {1});
}

float* ReadScales(Call& call, int input, int64_t channels) {
  const auto* scales = static_cast<const float*>(call.ReadAs(input, Form::Plain(), kFloat32));
  return Spread<float>(call, scales, call.Size(input), channels);
}

int32_t* ReadIntegers(Call& call, int input, int64_t channels) {
  const void* values = call.Read(input, Form::Plain());
  const auto spread = [&](auto type) {
    const auto* typed = static_cast<const decltype(type)*>(values);
    return Spread<int32_t>(call, typed, call.Size(input), channels);
  };
  if (call.Type(input) == kInt32) return spread(int32_t{});
  return call.Type(input) == kInt8 ? spread(int8_t{}) : spread(uint8_t{});
}

float ReadScale(Call& call, int input) { return *ReadScales(call, input, 1); }
int32_t ReadInteger(Call& call, int input) { return *ReadIntegers(call, input, 1); }

int8::ByteTerm ReadTerm(Call& call, int scale, float output_scale) {
  const float ratio = ReadScale(call, scale) / std::abs(output_scale);
  if (!std::isfinite(ratio * UINT8_MAX))
    call.Refuse(StrCat("255 * ", call.InputName(scale), " over the output's scale must be finite"));
  const int flip = int8::FlipOf(call.Type(scale + 1));
  return {flip, ReadInteger(call, scale + 1) + flip, ratio};
}

int8::ByteForm ReadByteForm(Call& call, int scale, bool relu) {
  return int8::ByteForm::Of(call.Type(scale + 1), ReadInteger(call, scale + 1),
                            ReadScale(call, scale) < 0, relu);
}

float Bounds::Magnitude() const { return std::max(std::abs(min), std::abs(max)); }

float Bounds::LargestOf(int dtype) {
  return static_cast<float>(dtype == kInt32 ? INT32_MAX : dtype == kInt8 ? INT8_MAX : UINT8_MAX);
}

Bounds ReadBounds(Call& call, int input) {
  return {ReadScale(call, input), ReadScale(call, input + 1)};
}

void WriteBounds(Call& call, Bounds bounds) {
  if (void* min = call.Write(1, Form::Plain())) *static_cast<float*>(min) = bounds.min;
  if (void* max = call.Write(2, Form::Plain())) *static_cast<float*>(max) = bounds.max;
}

}  // namespace dnnl_ops::quantization
