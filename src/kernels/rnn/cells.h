// The cells of recurrent layers: what a step does to a piece of a product with the weights, while
// that piece is still in the cache.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "dnnl_ops/settings.h"

namespace dnnl_ops::rnn {

// Packed weights keep the gates of this many hidden units together.
constexpr int64_t kGroup = 16;

// The gates, in the order in which they are saved for the backward pass.
enum LstmGate { kInputGate, kForgetGate, kCellGate, kOutputGate };
enum GruGate { kResetGate, kUpdateGate, kNewGate };
// A GRU also saves the reset gate's other factor, or its product with the state if it comes first.
constexpr int kResetOperand = 3;
constexpr int kSavedGates = 4;

// A row for each sequence of the batch. Gates lie one after another in it. Strides count elements.
struct Rows {
  void* data = nullptr;
  int64_t stride = 0;
};

// A product with the weights. Gate g of unit u is at g * gate_stride + u / kGroup * group_stride +
// u % kGroup in its row.
struct GateRows {
  const void* data;
  int64_t stride;
  int64_t gate_stride;
  int64_t group_stride;
};

// In the order of rnn_enum::RNNActivation.
enum class Squash {
  kRelu,
  kTanh,
  kSigmoid,
  kAffine,
  kLeakyRelu,
  kThresholdedRelu,
  kScaledTanh,
  kHardSigmoid,
  kElu,
  kSoftSign,
  kSoftPlus
};
// Where a cell applies an activation. A plain layer's only one counts as a gate's.
enum Place { kOnGates, kOnCandidate, kOnCellState, kPlaces };

// How a cell differs from the usual one.
struct Variation {
  struct Function {
    Squash kind;
    double alpha;
    double beta;
  };
  Function functions[kPlaces];
  // Bounds the magnitude of what gates and candidates are computed from. It may be infinite.
  double clip;
  // An LSTM's forget gate is 1 less its input gate.
  bool couples_gates;
};

// What is the same in every step.
struct CellSettings {
  int64_t hidden;
  // Where each gate stands in the parameters, and so in products and in their gradients.
  int position[4];
  // May be null. One row for each gate but kCellGate, in the same order.
  const void* peepholes;
  bool clips;
  bool clips_nan;
  double clip_min;
  double clip_max;
  // Only CellKernels::varied reads it.
  const Variation* variation;
};

[[gnu::always_inline]] constexpr int PeepholeRow(const CellSettings& settings, int gate) {
  const int position = settings.position[gate];
  return position > settings.position[kCellGate] ? position - 1 : position;
}

// The arrays of one step. Those that a cell has no use for, or that nobody wants, are null.
struct CellStep {
  CellSettings settings;
  Rows state, next_state;
  Rows cell, next_cell;
  Rows saved;

  // Forward.
  GateRows from_input;
  Rows output;

  // Backward. `state_grad` is what reaches the state other than through the product, and like
  // `cell_grad` it is replaced by that of the step before.
  Rows output_grad, state_grad, cell_grad;
  // Of the products with the input and with the state, which differ only in a GRU.
  Rows gates_grad, state_gates_grad;
  int64_t gates;
};

// `product` starts at the first of `rows` and `units`, and units.begin is a multiple of kGroup.
using CellFunction = void (*)(const CellStep& step, const GateRows& product, Range rows,
                              Range units);

enum CellFormula {
  // A projection, which has no product with the input.
  kLinearFormula,
  kReluFormula,
  kTanhFormula,
  kLstmFormula,
  kGruFormula,
  // The two halves of a step of a GRU whose reset gate comes before the product.
  kResetFirstOpening,
  kResetFirstClosing,
  // For a sequence that has ended: it keeps its states, and gives zeros.
  kIdleFormula,
  kFormulaCount
};

struct CellKernels {
  template <Isa>
  static const CellKernels& For();
  static const CellKernels& Float64();

  CellFunction forward[kFormulaCount];
  CellFunction backward[kFormulaCount];
  // The forward cells with a Variation, which take one vector at a time.
  CellFunction varied[kFormulaCount];
};

}  // namespace dnnl_ops::rnn
