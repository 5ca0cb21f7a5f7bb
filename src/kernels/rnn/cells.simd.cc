// Each formula is written once, over a Spot: a few vectors of one row's units, or one double.
#include "kernels/rnn/cells.h"

#include <type_traits>

#include "kernels/math/elementary.h"
#include "kernels/math/float64.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace rnn;

template <int kCount>
struct WholeVectors {
  using Element = float;
  using Value = Pack<kCount>;
  static constexpr int64_t kWidth = kCount * kLanes;

  DNNL_OPS_ALWAYS Value Get(const float* from) const {
    return Value::Of([&](int i) DNNL_OPS_ALWAYS { return Load(from + i * kLanes); });
  }
  DNNL_OPS_ALWAYS void Put(float* to, const Value& value) const {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) Store(to + i * kLanes, value[i]);
  }
};

// Its accesses are calls, which keeps the rarely used twin of each formula small.
struct PartialVector {
  using Element = float;
  using Value = Pack<1>;

  [[gnu::noinline]] static Vec LoadSome(const float* from, int64_t count) {
    return LoadUpTo(from, count);
  }
  [[gnu::noinline]] static void StoreSome(float* to, Vec value, int64_t count) {
    StoreUpTo(to, value, count);
  }
  DNNL_OPS_ALWAYS Value Get(const float* from) const { return LoadSome(from, left); }
  DNNL_OPS_ALWAYS void Put(float* to, const Value& value) const { StoreSome(to, value[0], left); }

  int64_t left;
};

struct OneDouble {
  using Element = double;
  using Value = double;

  DNNL_OPS_ALWAYS double Get(const double* from) const { return *from; }
  DNNL_OPS_ALWAYS void Put(double* to, double value) const { *to = value; }
};

// Each of these keeps NaN.
template <typename T, typename V>
[[gnu::noinline]] V Activate(const Variation& variation, Place place, V x) {
  const Variation::Function& function = variation.functions[place];
  const auto alpha = static_cast<T>(function.alpha);
  const auto beta = static_cast<T>(function.beta);
  const auto clip = static_cast<T>(variation.clip);
  if (place != kOnCellState) x = Minimum(clip, Maximum(-clip, x));
  switch (function.kind) {
    case Squash::kRelu:
      return Maximum(0.0f, x);
    case Squash::kTanh:
      return Tanh(x);
    case Squash::kSigmoid:
      return Sigmoid(x);
    case Squash::kAffine:
      return Fma(x, alpha, beta);
    case Squash::kLeakyRelu:
      return IfAbove(0.0f, x, x * alpha, x);
    case Squash::kThresholdedRelu:
      return IfAbove(x, alpha, x, Minimum(0.0f, Abs(x)));
    case Squash::kScaledTanh:
      return Tanh(x * beta) * alpha;
    case Squash::kHardSigmoid:
      return Minimum(1.0f, Maximum(0.0f, Fma(x, alpha, beta)));
    case Squash::kElu:
      return IfAbove(0.0f, x, Expm1(Minimum(0.0f, x)) * alpha, x);
    case Squash::kSoftSign:
      return x / (Abs(x) + 1.0f);
    default:
      return Softplus(x);
  }
}

template <typename Access, bool kVaried>
struct Spot {
  using T = typename Access::Element;
  using Value = typename Access::Value;

  DNNL_OPS_INLINE Value Constant(double value) { return static_cast<T>(value); }

  DNNL_OPS_ALWAYS T* Address(const Rows& rows, int gate) const {
    return static_cast<T*>(rows.data) + row * rows.stride + gate * step.settings.hidden + unit;
  }
  DNNL_OPS_ALWAYS Value Read(const Rows& rows, int gate = 0) const {
    return access.Get(Address(rows, gate));
  }
  DNNL_OPS_ALWAYS void Write(const Rows& rows, const Value& value, int gate = 0) const {
    access.Put(Address(rows, gate), value);
  }
  DNNL_OPS_ALWAYS void WriteIfWanted(const Rows& rows, const Value& value, int gate = 0) const {
    if (rows.data != nullptr) Write(rows, value, gate);
  }

  DNNL_OPS_ALWAYS int Position(int gate) const { return step.settings.position[gate]; }
  DNNL_OPS_ALWAYS Value ReadGate(const GateRows& gates, int64_t at_row, uint64_t at_unit,
                                 int position) const {
    return access.Get(static_cast<const T*>(gates.data) + at_row * gates.stride +
                      position * gates.gate_stride + at_unit / kGroup * gates.group_stride +
                      at_unit % kGroup);
  }
  DNNL_OPS_ALWAYS Value Product(int position = 0) const {
    return ReadGate(product, row - first_row, unit - first_unit, position);
  }
  DNNL_OPS_ALWAYS Value FromInput(int gate) const {
    return ReadGate(step.from_input, row, unit, Position(gate));
  }
  DNNL_OPS_ALWAYS Value Sum(int gate) const { return FromInput(gate) + Product(Position(gate)); }

  // sum + factor * the gate's peephole weight.
  DNNL_OPS_ALWAYS Value WithPeephole(int gate, const Value& factor, const Value& sum) const {
    const auto* weights = static_cast<const T*>(step.settings.peepholes);
    if (weights == nullptr) return sum;
    weights += PeepholeRow(step.settings, gate) * step.settings.hidden;
    return Fma(access.Get(weights + unit), factor, sum);
  }

  // The activation of a place, which is `kUsual` unless the cell is varied.
  template <Squash kUsual>
  DNNL_OPS_ALWAYS Value Squashed(Place place, const Value& x) const {
    if constexpr (kVaried) {
      return Activate<T>(*step.settings.variation, place, x);
    } else if constexpr (kUsual == Squash::kRelu) {
      return Maximum(0.0f, x);
    } else if constexpr (kUsual == Squash::kTanh) {
      return Tanh(x);
    } else {
      return Sigmoid(x);
    }
  }
  DNNL_OPS_ALWAYS Value Gate(const Value& x) const {
    return Squashed<Squash::kSigmoid>(kOnGates, x);
  }
  DNNL_OPS_ALWAYS Value Candidate(const Value& x) const {
    return Squashed<Squash::kTanh>(kOnCandidate, x);
  }
  DNNL_OPS_ALWAYS bool CouplesGates() const {
    return kVaried && step.settings.variation->couples_gates;
  }

  DNNL_OPS_ALWAYS void Emit(const Value& state) const {
    Write(step.next_state, state);
    WriteIfWanted(step.output, state);
  }

  // All that reaches the step's new state.
  DNNL_OPS_ALWAYS Value StateGradient() const {
    return Product() + Read(step.state_grad) + Read(step.output_grad);
  }
  DNNL_OPS_ALWAYS void WriteGradient(int gate, const Value& value) const {
    Write(step.gates_grad, value, Position(gate));
  }

  const CellStep& step;
  const GateRows& product;
  int64_t first_row, first_unit;
  int64_t row, unit;
  Access access;
};

template <typename V>
DNNL_OPS_INLINE V SigmoidSlope(const V& y) {
  return Fma(-y, y, y);
}
template <typename V>
DNNL_OPS_INLINE V TanhSlope(const V& y) {
  return Fma(-y, y, 1.0f);
}

template <CellFormula kFormula>
struct Plain {
  template <typename At>
  DNNL_OPS_INLINE void Forward(const At& at) {
    constexpr Squash kUsual = kFormula == kReluFormula ? Squash::kRelu : Squash::kTanh;
    if constexpr (kFormula == kLinearFormula) {
      at.Emit(at.Product());
    } else {
      at.Emit(at.template Squashed<kUsual>(kOnGates, at.Sum(0)));
    }
  }

  template <typename At>
  DNNL_OPS_INLINE void Backward(const At& at) {
    const CellStep& step = at.step;
    auto gradient = at.StateGradient();
    if constexpr (kFormula == kReluFormula) {
      gradient = IfAbove(at.Read(step.next_state), 0.0f, gradient, 0.0f);
    }
    if constexpr (kFormula == kTanhFormula) {
      gradient = gradient * TanhSlope(at.Read(step.next_state));
    }
    at.Write(step.gates_grad, gradient);
    at.Write(step.state_grad, 0.0f);
  }
};

struct Lstm {
  template <typename At>
  DNNL_OPS_INLINE void Forward(const At& at) {
    const CellStep& step = at.step;
    const auto open = [&](int gate, const auto& cell) DNNL_OPS_ALWAYS {
      const auto value = at.Gate(at.WithPeephole(gate, cell, at.Sum(gate)));
      at.WriteIfWanted(step.saved, value, gate);
      return value;
    };
    const auto cell = at.Read(step.cell);
    const auto candidate = at.Candidate(at.Sum(kCellGate));
    at.WriteIfWanted(step.saved, candidate, kCellGate);
    const auto taken = open(kInputGate, cell);
    const auto added = taken * candidate;
    auto next = Fma(at.CouplesGates() ? 1.0f - taken : open(kForgetGate, cell), cell, added);
    if (step.settings.clips) {
      const auto low = At::Constant(step.settings.clip_min);
      next = step.settings.clips_nan ? Maximum(next, low) : Maximum(low, next);
      next = Minimum(At::Constant(step.settings.clip_max), next);
    }
    at.Write(step.next_cell, next);
    const auto shown = open(kOutputGate, next);
    at.Emit(shown * at.template Squashed<Squash::kTanh>(kOnCellState, next));
  }

  template <typename At>
  DNNL_OPS_INLINE void Backward(const At& at) {
    const CellStep& step = at.step;
    // Behind a projection, the product is all there is.
    const auto state_grad = step.state_grad.data != nullptr ? at.StateGradient() : at.Product();
    at.WriteIfWanted(step.state_grad, 0.0f);
    const auto next = at.Read(step.next_cell);
    const auto squashed = Tanh(next);
    const auto shown = at.Read(step.saved, kOutputGate);
    const auto shown_grad = state_grad * squashed * SigmoidSlope(shown);
    at.WriteGradient(kOutputGate, shown_grad);

    auto next_grad =
        at.WithPeephole(kOutputGate, shown_grad,
                        Fma(state_grad * shown, TanhSlope(squashed), at.Read(step.cell_grad)));
    if (step.settings.clips) {
      next_grad = IfAbove(next, At::Constant(step.settings.clip_min), next_grad, 0.0f);
      next_grad = IfAbove(At::Constant(step.settings.clip_max), next, next_grad, 0.0f);
    }
    const auto taken = at.Read(step.saved, kInputGate);
    const auto candidate = at.Read(step.saved, kCellGate);
    const auto taken_grad = next_grad * candidate * SigmoidSlope(taken);
    at.WriteGradient(kInputGate, taken_grad);
    at.WriteGradient(kCellGate, next_grad * taken * TanhSlope(candidate));
    const auto kept = at.Read(step.saved, kForgetGate);
    const auto kept_grad = next_grad * at.Read(step.cell) * SigmoidSlope(kept);
    at.WriteGradient(kForgetGate, kept_grad);
    at.Write(step.cell_grad,
             at.WithPeephole(kInputGate, taken_grad,
                             at.WithPeephole(kForgetGate, kept_grad, next_grad * kept)));
  }
};

// Gives the new state, from the update gate and the sum that the new gate squashes.
template <typename At, typename V>
DNNL_OPS_INLINE void Blend(const At& at, const V& update, const V& sum) {
  const V fresh = at.Candidate(sum);
  at.WriteIfWanted(at.step.saved, fresh, kNewGate);
  at.Emit(Fma(update, at.Read(at.step.state), Fma(-update, fresh, fresh)));
}

template <typename V>
struct BlendGradients {
  V update;
  V fresh;
};

template <typename At>
DNNL_OPS_INLINE BlendGradients<typename At::Value> BlendBackward(const At& at) {
  const CellStep& step = at.step;
  const auto gradient = at.StateGradient();
  const auto update = at.Read(step.saved, kUpdateGate);
  const auto fresh = at.Read(step.saved, kNewGate);
  const auto update_grad = gradient * (at.Read(step.state) - fresh) * SigmoidSlope(update);
  const auto fresh_grad = gradient * (1.0f - update) * TanhSlope(fresh);
  at.Write(step.state_grad, gradient * update);
  at.WriteGradient(kUpdateGate, update_grad);
  at.WriteGradient(kNewGate, fresh_grad);
  return {update_grad, fresh_grad};
}

template <typename At>
DNNL_OPS_INLINE auto OpenGruGate(const At& at, int gate) {
  const auto value = at.Gate(at.Sum(gate));
  at.WriteIfWanted(at.step.saved, value, gate);
  return value;
}

struct Gru {
  template <typename At>
  DNNL_OPS_INLINE void Forward(const At& at) {
    const auto operand = at.Product(kNewGate);
    at.WriteIfWanted(at.step.saved, operand, kResetOperand);
    const auto sum = Fma(OpenGruGate(at, kResetGate), operand, at.FromInput(kNewGate));
    Blend(at, OpenGruGate(at, kUpdateGate), sum);
  }

  template <typename At>
  DNNL_OPS_INLINE void Backward(const At& at) {
    const CellStep& step = at.step;
    const auto gradients = BlendBackward(at);
    const auto reset = at.Read(step.saved, kResetGate);
    const auto reset_grad =
        gradients.fresh * at.Read(step.saved, kResetOperand) * SigmoidSlope(reset);
    at.WriteGradient(kResetGate, reset_grad);
    at.Write(step.state_gates_grad, reset_grad, at.Position(kResetGate));
    at.Write(step.state_gates_grad, gradients.update, at.Position(kUpdateGate));
    at.Write(step.state_gates_grad, gradients.fresh * reset, kNewGate);
  }
};

// In both passes the opening follows the product of the reset and update gates' weights, and the
// closing that of the new gate's.
struct ResetFirstOpening {
  template <typename At>
  DNNL_OPS_INLINE void Forward(const At& at) {
    OpenGruGate(at, kUpdateGate);
    at.Write(at.step.saved, OpenGruGate(at, kResetGate) * at.Read(at.step.state), kResetOperand);
  }

  template <typename At>
  DNNL_OPS_INLINE void Backward(const At& at) {
    BlendBackward(at);
  }
};

struct ResetFirstClosing {
  template <typename At>
  DNNL_OPS_INLINE void Forward(const At& at) {
    Blend(at, at.Read(at.step.saved, kUpdateGate), at.FromInput(kNewGate) + at.Product());
  }

  template <typename At>
  DNNL_OPS_INLINE void Backward(const At& at) {
    const CellStep& step = at.step;
    const auto gradient = at.Product();
    const auto reset = at.Read(step.saved, kResetGate);
    at.WriteGradient(kResetGate, gradient * at.Read(step.state) * SigmoidSlope(reset));
    at.Write(step.state_grad, Fma(gradient, reset, at.Read(step.state_grad)));
  }
};

struct Idle {
  template <typename At>
  DNNL_OPS_INLINE void Forward(const At& at) {
    const CellStep& step = at.step;
    at.Write(step.next_state, step.state.data != nullptr ? at.Read(step.state) : 0.0f);
    if (step.cell.data != nullptr) at.Write(step.next_cell, at.Read(step.cell));
    at.WriteIfWanted(step.output, 0.0f);
    for (int gate = 0; gate < kSavedGates; ++gate) at.WriteIfWanted(step.saved, 0.0f, gate);
  }

  template <typename At>
  DNNL_OPS_INLINE void Backward(const At& at) {
    const CellStep& step = at.step;
    if (step.state_grad.data != nullptr) {
      at.Write(step.state_grad, at.Read(step.state_grad) + at.Product());
    }
    for (int gate = 0; gate < step.gates; ++gate) {
      at.Write(step.gates_grad, 0.0f, gate);
      at.WriteIfWanted(step.state_gates_grad, 0.0f, gate);
    }
  }
};

enum class Pass { kForward, kBackward, kVaried };

template <typename T, typename Cell, Pass kPass>
void Apply(const CellStep& shared_step, const GateRows& shared_product, Range rows, Range units) {
  // Copies, which stores of vectors cannot alias.
  const CellStep step = shared_step;
  const GateRows product = shared_product;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    int64_t unit = units.begin;
    const auto apply = [&](auto access) DNNL_OPS_ALWAYS {
      const Spot<decltype(access), kPass == Pass::kVaried> at{
          step, product, rows.begin, units.begin, row, unit, access};
      if constexpr (kPass != Pass::kBackward) {
        Cell::Forward(at);
      } else {
        Cell::Backward(at);
      }
    };
    if constexpr (std::is_same_v<T, double>) {
      for (; unit < units.end; ++unit) apply(OneDouble{});
    } else {
      using Whole = WholeVectors<kIsa == Isa::kAvx2 ? 2 : 1>;
      static_assert(kGroup % Whole::kWidth == 0);
      if constexpr (kPass != Pass::kVaried) {
        for (; unit + Whole::kWidth <= units.end; unit += Whole::kWidth) apply(Whole{});
      }
      for (; unit < units.end; unit += kLanes) apply(PartialVector{units.end - unit});
    }
  }
}

template <typename T, typename... Cells>
constexpr CellKernels kKernelsOf = {{&Apply<T, Cells, Pass::kForward>...},
                                    {&Apply<T, Cells, Pass::kBackward>...},
                                    {&Apply<T, Cells, Pass::kVaried>...}};

// In the order of CellFormula.
template <typename T>
constexpr CellKernels kKernels =
    kKernelsOf<T, Plain<kLinearFormula>, Plain<kReluFormula>, Plain<kTanhFormula>, Lstm, Gru,
               ResetFirstOpening, ResetFirstClosing, Idle>;

}  // namespace
}  // namespace simd

namespace rnn {
DNNL_OPS_DEFINE_KERNELS(CellKernels)
}  // namespace rnn

}  // namespace dnnl_ops
