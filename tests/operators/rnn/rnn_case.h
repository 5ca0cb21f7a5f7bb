// Calls of RNN with their right answers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/call.h"

namespace dnnl_ops::test {

struct RnnLayers {
  dim_t Directions() const { return bidirectional ? 2 : 1; }
  dim_t Gates() const { return mode == "lstm" ? 4 : mode == "gru" ? 3 : 1; }
  dim_t StateSize() const { return projection > 0 ? projection : hidden; }
  dim_t Activations() const { return mode == "lstm" ? 3 : mode == "gru" ? 2 : 1; }
  bool IsVaried() const { return !activations.empty() || gate_clip || input_forget; }
  Attributes ToAttributes() const;

  std::string mode;
  dim_t steps, batch, input, hidden;
  dim_t layers = 1;
  dim_t projection = 0;
  bool bidirectional = false;
  bool reverse = false;
  bool batch_first = false;
  bool state_outputs = false;
  bool lengths = false;
  bool separate = false;
  bool bias = true;
  bool peepholes = false;
  bool resets_first = false;
  bool workspace = false;
  // Empty for the default.
  std::string gate_order = {};
  // The cell state is clipped to [-clip, 2 * clip].
  std::optional<double> clip = std::nullopt;
  bool clips_nan = false;
  double dropout = 0;
  // The variations, which leave out the backward call. Each alpha is 0.5, and each beta 0.25.
  std::vector<std::string> activations = {};
  std::optional<double> gate_clip = std::nullopt;
  bool input_forget = false;
  // Puts NaN and infinities in the data, and leaves out the backward call.
  bool poisoned = false;
};

Case RnnCase(const RnnLayers& layers, Random& random);

}  // namespace dnnl_ops::test
