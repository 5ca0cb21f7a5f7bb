// Pack and Unpack, as changes of base along the last axis: codes are the digits of a group, whose
// bits are the digits of bytes. Models unpack constants, so this runs once.
#include <numeric>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// Numbers of `count` digits, with the least significant first.
struct Digits {
  // The bits that hold every such number.
  dim_t Width() const {
    const int64_t largest = Powers().back() * radix - 1;
    return 64 - __builtin_clzll(largest);
  }
  Integers Powers() const {
    Integers powers{1};
    while (static_cast<dim_t>(powers.size()) < count) powers.push_back(powers.back() * radix);
    return powers;
  }
  int Type() const { return Width() <= 8 ? kUint8 : kInt64; }

  dim_t radix;
  dim_t count;
};
constexpr Digits kByte{2, 8};

Digits CodesOf(const Lowering& l) {
  if (l.Has("bits")) {
    Require(!l.Has("radix") && !l.Has("group_size"),
            "its bits leave no room for a radix or a group_size");
    return {dim_t{1} << l.Int("bits"), 1};
  }
  const Digits codes{l.Int("radix"), l.Int("group_size")};
  bool fits = codes.radix >= 2 && codes.radix <= 256 && codes.count >= 1;
  for (int64_t i = 0, power = 1; fits && i < codes.count; ++i)
    fits = !__builtin_mul_overflow(power, codes.radix, &power);
  Require(fits, "its radix ", codes.radix, " must be 2 to 256, and its power to the group_size ",
          codes.count, " must be 2 to 2^63 - 1");
  return codes;
}

// Exchanges the node's axis with the last.
Value* Swapped(const Lowering& l, Value* x) {
  TShape axes(x->rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  const int axis = l.Axis("axis", -1, x->rank());
  std::swap(axes[axis], axes[x->rank() - 1]);
  return l.program.Transpose(x, axes);
}

// Cuts the last axis, or fills it up with zeros.
Value* WithLength(const Lowering& l, Value* x, const Size& length) {
  SizeList widths(size_t{2} * x->rank(), 0);
  widths.back() = length - x->shape.back();
  return l.AddFromText("Pad", {x}, {{"mode", "constant"}, {"pad_width", "()"}},
                       {{"pad_width", widths}});
}

Value* PowersOf(const Lowering& l, Digits digits) {
  return l.program.Cast(l.program.Integers({digits.count}, digits.Powers()), digits.Type());
}

Value* Joined(const Lowering& l, Value* x, Digits digits) {
  SizeList shape = x->shape;
  shape.back() = (shape.back() + (digits.count - 1)) / digits.count;
  x = WithLength(l, x, shape.back() * digits.count);
  shape.push_back(digits.count);
  ReduceParam param = ReductionFor("sum");
  param.axis = TShape{-1};
  param.out_dtype = digits.Type();
  return l.Add("sum", {l.Add("broadcast_mul", {l.program.Reshape(x, shape), PowersOf(l, digits)})},
               param);
}

Value* Spread(const Lowering& l, Value* x, Digits digits) {
  if (digits.count == 1) return l.program.Cast(x, kUint8);
  SizeList shape = x->shape;
  shape.back() = shape.back() * digits.count;
  Value* shifted =
      l.Add("broadcast_div", {l.Add("expand_dims", {x}, ExpandDimParam{-1}), PowersOf(l, digits)});
  Value* each =
      l.Add("broadcast_mod", {shifted, l.Scalar(static_cast<double>(digits.radix), digits.Type())});
  return l.program.Reshape(l.program.Cast(each, kUint8), shape);
}

Values Pack(const Lowering& l) {
  const Digits codes = CodesOf(l);
  // The lookup refuses a code that is not below the radix.
  Value* checked =
      l.Add("take", {l.program.Cast(l.Positions(0, codes.radix), kUint8), Swapped(l, l.Input(0))},
            TakeParam{0, index_enum::kRaise});
  return {Swapped(l, Joined(l, Spread(l, Joined(l, checked, codes), {2, codes.Width()}), kByte))};
}

Values Unpack(const Lowering& l) {
  const Digits codes = CodesOf(l);
  Value* bytes = Swapped(l, l.Input(0));
  Require(l.Input(1)->size() == 1, "its count has shape ", l.Input(1)->shape,
          ", but must be one number");
  const Size count = l.program.SizesOf(l.Input(1))[0];
  const Size bits = (count + (codes.count - 1)) / codes.count * codes.Width();
  Require(count >= 0 && (bits + 7) / 8 == bytes->shape.back(), "its count ", count,
          " does not suit ", bytes->shape.back(), " bytes");
  Value* groups = Joined(l, WithLength(l, Spread(l, bytes, kByte), bits), {2, codes.Width()});
  return {Swapped(l, WithLength(l, Spread(l, groups, codes), count))};
}

}  // namespace

LoweringRules PackingRules() {
  return {{"Pack", 1, "axis bits=1|2|3|4|5|6|7|8 group_size output_type=2 radix", Pack},
          {"Unpack", 2, "axis bits=1|2|3|4|5|6|7|8 group_size radix", Unpack}};
}

}  // namespace dnnl_ops::io::onnx
