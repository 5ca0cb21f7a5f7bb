#include "stress/values.h"

#include <algorithm>
#include <utility>

namespace dnnl_ops::test {
namespace {

bool Has(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

bool IsAmong(const std::string& name, const std::string& spaced_names) {
  return Has(" " + spaced_names + " ", (" " + name + " ").c_str());
}

// The kind of value, without the default.
std::string KindOf(const AttributeInfo& attribute) {
  return attribute.type.substr(0, attribute.type.find(';'));
}

dim_t AnySize(Dice& dice) {
  return dice.Pick({2, 1, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64, 100});
}

dim_t AnyAxis(const TShape& data, Dice& dice) {
  const int rank = std::max(data.ndim(), 1);
  return dice.Below(rank) - (dice.OneIn(4) ? rank : 0);
}

std::string AnyChoice(const std::string& kind, Dice& dice) {
  std::vector<std::string> choices(1);
  const size_t first = std::string("one of ").size();
  for (const char letter : kind.substr(first, kind.find(" or None") - first)) {
    if (letter == ',') choices.emplace_back();
    if (letter != ',' && letter != ' ') choices.back() += letter;
  }
  return choices[dice.Below(choices.size())];
}

dim_t LikelyInteger(const std::string& name, const TShape& data, Dice& dice) {
  if (IsAmong(name, "axis dim dim1 dim2")) return AnyAxis(data, dice);
  if (name == "total_length" && data.ndim() > 1) return data[1] + dice.Below(3);
  if (Has(name, "group") && data.ndim() > 1) return dice.Pick<dim_t>({1, 2, 4, data[1]});
  if (IsAmong(name,
              "num_filter num_hidden num_expanded state_size input_dim output_dim height width"))
    return data.ndim() > 1 && dice.OneIn(3) ? data[1] : AnySize(dice);
  return dice.Pick({1, 2, 3, 0});
}

TShape LikelyTuple(const std::string& name, const TShape& data, Dice& dice) {
  const int rank = std::clamp(data.ndim(), 0, TShape::kMaxRank / 2);
  const auto drawn = [&](int count, std::initializer_list<dim_t> choices) {
    TShape tuple(count, dice.Pick(choices));
    for (dim_t& entry : tuple) entry = dice.OneIn(3) ? dice.Pick(choices) : entry;
    return tuple;
  };
  const int spatial = std::max(rank - 2, 1);
  if (name == "kernel") return drawn(spatial, {3, 1, 2, 3, 5});
  if (IsAmong(name, "stride dilate")) return drawn(spatial, {1, 2, 3});
  if (IsAmong(name, "pad pad_end adj")) return drawn(spatial, {1, 0, 2});
  if (IsAmong(name, "output_size target_shape pooled_size")) return drawn(spatial, {1, 3, 8});
  if (name == "pad_width") return drawn(2 * rank, {0, 1, 2});
  if (Has(name, "axis") || Has(name, "axes")) {
    TShape axes(rank, 0);
    for (int i = 0; i < rank; ++i)
      axes[i] = std::exchange(axes[static_cast<int>(dice.Below(i + 1))], i);
    return {axes.begin(), axes.begin() + (dice.OneIn(2) ? rank : dice.Below(rank + 1))};
  }
  if (Has(name, "shape")) {
    TShape shape(data.begin(), data.begin() + rank);
    for (dim_t& size : shape)
      size = dice.OneIn(3) ? dice.Pick<dim_t>({-1, 0, -2, -3, -4, 2}) : size;
    return shape;
  }
  return drawn(dice.OneIn(2) ? static_cast<int>(dice.Below(rank + 1)) : rank, {1, 0, 2, 3, -1});
}

}  // namespace

int AnyType(Dice& dice) {
  return dice.Pick({kFloat32, kFloat64, kFloat16, kBfloat16, kInt8, kUint8, kInt32, kInt64, kBool,
                    kFloat8E5M2, kFloat8E4M3});
}

TShape AnyShape(dim_t elements, Dice& dice) {
  TShape shape(dice.Pick({4, 4, 4, 3, 3, 2, 2, 1, 5, 0}), 0);
  for (dim_t& size : shape) size = AnySize(dice);
  for (int axis = 0; static_cast<dim_t>(shape.Size()) > elements; axis = (axis + 1) % shape.ndim())
    shape[axis] = (shape[axis] + 1) / 2;
  return shape;
}

TShape RelatedShape(const TShape& shape, Dice& dice) {
  const int rank = shape.ndim();
  const int64_t how = dice.Below(10);
  if (how < 3 || rank <= 0) return shape;
  TShape related = shape;
  const auto axis = static_cast<int>(dice.Below(rank));
  if (how == 3) return {1};
  if (how == 4) return {shape.begin() + axis, shape.end()};
  if (how == 5) return {shape.begin(), shape.begin() + axis + 1};
  if (how == 6) return {dice.Pick<dim_t>({1, 2, shape[axis]}), shape[rank - 1]};
  if (how == 7 && rank > 1) {
    std::swap(related[rank - 1], related[rank - 2]);
  } else {
    related[axis] = dice.OneIn(2) ? AnySize(dice) : 1;
  }
  return related;
}

int64_t Extreme(Dice& dice) {
  if (dice.OneIn(4)) return dice.Pick<int64_t>({0, -1, -2, 17, INT32_MIN, INT64_MIN, INT64_MAX});
  const int64_t power = int64_t{1} << dice.Pick({31, 30, 32, 24, 21, 40, 58, 59, 61, 62});
  return (power - dice.Below(2)) * (dice.OneIn(8) ? -1 : 1);
}

std::string LikelyValue(const AttributeInfo& attribute, const TShape& data, Dice& dice) {
  const std::string kind = KindOf(attribute);
  if (Has(kind, "tuple")) {
    std::string text = "(";
    for (const dim_t entry : LikelyTuple(attribute.name, data, dice))
      text += std::to_string(entry) + ",";
    return text + ")";
  }
  if (Has(kind, "one of")) return AnyChoice(kind, dice);
  if (Has(kind, "boolean")) return dice.Pick({"True", "False"});
  if (Has(kind, "integer")) return std::to_string(LikelyInteger(attribute.name, data, dice));
  return dice.Pick({"0.5", "1", "2", "3", "0.125", "1e-3", "0", "-1.5"});
}

std::string ExtremeValue(const AttributeInfo& attribute, std::string usual, const TShape& data,
                         Dice& dice) {
  const std::string kind = KindOf(attribute);
  if (dice.OneIn(16)) return dice.Pick({"None", "()", "", "x"});
  if (Has(kind, "one of") || Has(kind, "boolean")) return LikelyValue(attribute, data, dice);
  std::string number =
      Has(kind, "number") && dice.OneIn(2)
          ? dice.Pick({"nan", "inf", "-inf", "1e38", "1e300", "-1e300", "1e-38", "1e-300"})
          : std::to_string(Extreme(dice));
  if (!Has(kind, "tuple")) return number;
  if (!Has(usual, ",")) usual = LikelyValue(attribute, data, dice);
  const auto entries = std::count(usual.begin(), usual.end(), ',');
  if (entries == 0) return number;
  size_t start = 1;
  for (int64_t skipped = dice.Below(entries); skipped > 0; --skipped)
    start = usual.find(',', start) + 1;
  return usual.replace(start, usual.find(',', start) - start, number);
}

}  // namespace dnnl_ops::test
