// What graphs and frameworks must know of an operator, beyond its shape and type rules. Every Op
// names one of the sets at the end of this file, and adds to it what sets the operator apart.
#pragma once

#include <vector>

#include "dnnl_ops/registry.h"

namespace dnnl_ops {

// Elements in memory. The offset and the strides count elements.
struct StridedView {
  dim_t offset;
  TShape shape;
  TShape strides;
};
using StridedViews = std::vector<StridedView>;

// Says where outputs lie, if the first input lies at `input` and nothing is copied. They come with
// their shapes and the input's offset. False if no strides describe them.
using ViewFunction = bool (*)(const NodeAttrs& attrs, const StridedView& input,
                              StridedViews& outputs);

// The inputs over which the kernel can write its first output without a copy.
enum class Overwrites { kNothing, kAnyInput, kSum };

// What the gradient of an operator is like, where a backward pass can gain by knowing.
enum class Gradient {
  // The backward operator, if there is one, may read every array that it takes.
  kGeneral,
  // Small changes to the inputs leave the outputs as they are.
  kZero,
  // Each input's gradient is the output's own.
  kPassedOn,
  // The backward operator reads only the inputs' shapes and types.
  kLinear,
  // The same for the first input. The others are indices, and are read.
  kSelection,
  // Each of the first two inputs is read for the other's gradient. A bias is never read.
  kProduct,
};

// The operators that compute one kind of layer. The structs of the last two extend the first's.
struct LayerForms {
  const Op* plain;
  // Also takes a sum and an activation.
  const Op* fused;
  // Takes 8-bit data and weights. Null if there is none.
  const Op* quantized;
};

template <LayoutRule kRule>
LayoutRule Always(const NodeAttrs& /*attrs*/) {
  return kRule;
}

inline bool DrawsNothing(const NodeAttrs& /*attrs*/, bool /*is_train*/) { return false; }

// The ports' roles and the inputs that are modified depend on the attributes as the ports do, so
// they are in the Signature.
struct Traits {
  // There is no default constructor, so an Op that names no traits does not compile.
  constexpr Traits(LayoutRule (*layout_rule)(const NodeAttrs&), Overwrites overwritten)
      : layout(layout_rule), overwrites(overwritten) {}

  // Clang evaluates a constant expression only if this is defined before its uses.
  template <typename T>
  constexpr Traits With(T Traits::*field, T value) const {
    Traits traits = *this;
    traits.*field = value;
    return traits;
  }
  constexpr Traits Backward() const { return With(&Traits::is_backward, true); }
  constexpr Traits ReadingOnlyShapes() const { return With(&Traits::reads_only_shapes, true); }
  constexpr Traits Drawing(bool (*when)(const NodeAttrs&, bool is_train)) const {
    return With(&Traits::draws_random_numbers, when);
  }
  constexpr Traits WithGradient(Gradient kind) const { return With(&Traits::gradient, kind); }
  constexpr Traits Viewing(ViewKind kind, ViewFunction function) const {
    return With(&Traits::view_kind, kind)
        .With(&Traits::view, function)
        .WithGradient(Gradient::kLinear);
  }
  // For the plain form of a layer.
  constexpr Traits AsLayer(const LayerForms& forms) const {
    return With(&Traits::layer, &forms).WithGradient(Gradient::kProduct);
  }
  constexpr Traits AsFusedLayer(const LayerForms& forms) const {
    return AsLayer(forms).With(&Traits::overwrites, Overwrites::kSum);
  }

  LayoutRule (*layout)(const NodeAttrs& attrs);
  Overwrites overwrites;
  bool is_backward = false;
  // Whether the results follow from the inputs' shapes and types alone.
  bool reads_only_shapes = false;
  bool (*draws_random_numbers)(const NodeAttrs& attrs, bool is_train) = DrawsNothing;
  Gradient gradient = Gradient::kGeneral;
  ViewKind view_kind = ViewKind::kNone;
  ViewFunction view = nullptr;
  const LayerForms* layer = nullptr;
};

// Each of these describes a function of the inputs' values alone, which writes new memory.
namespace traits {
constexpr Traits kPlain{Always<LayoutRule::kPlain>, Overwrites::kNothing};
constexpr Traits kChannelsLast{Always<LayoutRule::kChannelsLast>, Overwrites::kNothing};
constexpr Traits kInherit{Always<LayoutRule::kInherit>, Overwrites::kNothing};
constexpr Traits kStridedInputs{Always<LayoutRule::kStridedInputs>, Overwrites::kNothing};
constexpr Traits kStrided{Always<LayoutRule::kStrided>, Overwrites::kNothing};
// As kInherit, but the output may take the place of any input.
constexpr Traits kElementwise{Always<LayoutRule::kInherit>, Overwrites::kAnyInput};
}  // namespace traits

}  // namespace dnnl_ops
