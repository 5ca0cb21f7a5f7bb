// Stacks of recurrent layers, in float32 and float64. docs/rnn.md has the formulas and the layouts.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/rnn/cells.h"
#include "primitive/weights.h"

namespace dnnl_ops::rnn {

enum class Cell : uint8_t { kRelu, kTanh, kLstm, kGru, kResetFirstGru };

// The parameters of one layer and direction, in their order.
enum Part {
  kInputWeight,
  kStateWeight,
  kProjectionWeight,
  kPeepholeWeight,
  kInputBias,
  kStateBias,
  kPartCount
};

constexpr int64_t kPeepholeGates = 3;

// Neither the batch size nor the sequence length shapes the primitive or its packs.
struct Desc {
  int64_t layers, directions;
  int64_t input, hidden;
  // 0 for none.
  int64_t projection;
  int16_t dtype;
  // That of the parameters before they were widened to `dtype`.
  int16_t stored_dtype;
  Cell cell;
  bool has_bias;
  bool has_peepholes;
  // All parts of all layers share one array. Otherwise there is one layer, and each part has its
  // own.
  bool flat;

  bool is_lstm() const { return cell == Cell::kLstm; }
  bool is_gru() const { return cell == Cell::kGru || cell == Cell::kResetFirstGru; }
  int64_t gates() const { return is_lstm() ? 4 : is_gru() ? 3 : 1; }
  int64_t state() const { return projection > 0 ? projection : hidden; }
  int64_t output() const { return directions * state(); }
  int64_t InputOf(int64_t layer) const { return layer == 0 ? input : output(); }

  // In elements. A part that the layers lack has size 0.
  int64_t Size(Part part, int64_t layer) const;
  int64_t Offset(Part part, int64_t layer, int64_t direction) const;
  int64_t FlatSize() const { return Offset(kInputBias, layers, 0); }
};

struct Dropout {
  float rate;
  uint64_t seed;
  // If not, nothing is dropped, but the workspace keeps its size.
  bool active;
};

struct CellClip {
  double min, max;
  bool clips_nan;
};

// What both passes take. Sequences are dense (steps, batch, features), and states dense
// (layers * directions, batch, features). `steps` and `batch` are not 0.
struct Problem {
  Desc desc;
  int64_t steps, batch;
  // The only direction goes from the last step to the first.
  bool reverse;
  // Where each gate of kernels/rnn/cells.h stands in the parameters.
  int gate_position[4];
  std::optional<CellClip> clip;
  // For each direction, or null for the usual cells. The backward pass takes none.
  const Variation* variations;
  Dropout dropout;

  const void* data;
  // For flat parameters, all are the same.
  Weights parameters[kPartCount];
  const void* state;
  const void* cell;
  // Of each sequence, from 0 to `steps`. Null if all are whole.
  const int64_t* lengths;
};

// Any may be null.
struct Outputs {
  void* output;
  void* state;
  void* cell;
  void* workspace;
};

struct Gradients {
  const void* output;
  // Of the final states. Null stands for zeros.
  const void* final_state;
  const void* final_cell;

  // The results, of which any may be null. For flat parameters, all are the same.
  void* data;
  void* parameters[kPartCount];
  void* state;
  void* cell;
};

// In elements, the same on every ISA. It reads the problem's desc, sizes and dropout rate.
int64_t WorkspaceSize(const Problem& problem);

void RunForward(const Problem& problem, const Outputs& outputs);
// Without the forward pass's workspace, it runs that pass again.
void RunBackward(const Problem& problem, const void* workspace, const Gradients& gradients);

}  // namespace dnnl_ops::rnn
