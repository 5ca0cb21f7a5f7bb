// A use of one of the plugin's two operators. Both train on the library's gradient graphs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "host.h"
#include "metered_graph.h"

namespace dnnl_ops::plugin {

// MXNet does not say which gradients it wants, nor in which mode an executor runs. The Python side
// sees both, and gives each node these attributes.
//
// A '1' for each input that needs a gradient, and a '0' for the others. Without it all need one.
inline constexpr char kWantedAttribute[] = "__dnnl_wanted__";
// The number of the executor's mode switch. Without it the mode is that in which the call was made.
inline constexpr char kSwitchAttribute[] = "__dnnl_switch__";

class HostCall : public ext::CustomStatefulOp {
 public:
  using Tensors = std::vector<ext::MXTensor>;

  HostCall(const Attributes& attributes, const HostShapes& input_shapes);

  ext::MXReturnValue Forward(Tensors* inputs, Tensors* outputs,
                             const ext::OpResource& resource) final;
  // Gets the outputs' gradients, the inputs and the outputs. Writes the gradients that are wanted.
  ext::MXReturnValue Backward(Tensors* arguments, Tensors* gradients,
                              const ext::OpResource& resource) final;

 protected:
  // What it computes, and a fingerprint of that.
  virtual Graph Describe() const = 0;
  virtual uint64_t Identify() const = 0;
  virtual bool DrawsRandomNumbers() const = 0;
  // Runs a forward pass that saves nothing, or returns false if the gradient graph's is needed.
  virtual bool RunAlone(const Arrays& inputs, const Tensors& outputs,
                        std::optional<uint64_t> seed) = 0;
  // Whether it only converts its input's type. MXNet then converts the gradient back, even through
  // integers, where the library's is zero.
  virtual bool IsCast() const { return false; }
  // The outputs as arrays, or nothing if their shapes are not known before the run.
  virtual Arrays WrapOutputs(const Tensors& /*outputs*/) const { return {}; }

  bool is_train() const { return mode_.is_train; }
  bool AwaitsBackward() const;

  std::vector<TShape> input_shapes_;

 private:
  struct Passes;

  // Returns the visible outputs.
  Arrays RunSaving(const Arrays& inputs, const Arrays& targets, std::optional<uint64_t> seed);

  Mode mode_ = Mode::OfThisThread();
  std::optional<size_t> switch_;
  std::string wanted_;
  // From the latest forward pass, if that saved anything. MXNet keeps the inputs and outputs.
  std::shared_ptr<Passes> passes_;
  std::vector<TShape> saved_output_shapes_;
  Arrays saved_;
};

}  // namespace dnnl_ops::plugin
