// Operators of the host's own. docs/embedding.md has an example.
#pragma once

#include <any>
#include <functional>
#include <string>
#include <vector>

#include "dnnl_ops/export.h"
#include "dnnl_ops/ndarray.h"
#include "dnnl_ops/op_types.h"
#include "dnnl_ops/registry.h"

namespace dnnl_ops {

/// Its functions run on the thread that called the library, with no lock held, and on several at
/// once if several call. They may call the library.
///
/// `parse` and the two rules refuse their arguments by throwing a std::runtime_error or a
/// std::logic_error, which the caller gets as a dmlc::Error with the operator's name. Every other
/// exception, and any that `forward` or `backward` throws, ends the call or the run and reaches the
/// caller. A graph can run again afterwards.
struct HostOperator {
  /// Computes `outputs` from `inputs`. All are in the operator's layout, no output overlaps another
  /// array, and it must not write to the inputs. Pointers into them last until it returns; a handle
  /// that it keeps becomes a copy then.
  using Function =
      std::function<void(const NodeAttrs& attrs, const OpContext& ctx,
                         const std::vector<NDArray>& inputs, const std::vector<NDArray>& outputs)>;

  /// For an ONNX node that the library does not know, this is its domain, a dot and its op_type, or
  /// the op_type alone in the standard domain.
  std::string name;
  std::string description;
  /// Letters, digits and underscores. A last input such as "arg#" stands for any number of them,
  /// and the attribute num_args then counts all the inputs. An ONNX node gets that by itself.
  std::vector<std::string> inputs = {"data"};
  std::vector<std::string> outputs = {"output"};
  /// kPlain, or kChannelsLast for the arrays of the inputs' highest rank.
  LayoutRule layout = LayoutRule::kPlain;
  /// Whether it may give other results for the same inputs. `forward` then always gets an
  /// OpContext::seed. Otherwise a graph may call it ahead of a run, and keep the results.
  bool is_random = false;

  /// Optional. It checks attrs.dict, and what it returns becomes attrs.parsed.
  std::function<std::any(const NodeAttrs& attrs)> parse;
  /// The outputs' shapes and types. Null makes each like the first input. A graph also tries the
  /// first on sizes that no run has.
  std::function<std::vector<TShape>(const NodeAttrs& attrs, const std::vector<TShape>& inputs)>
      infer_shape;
  std::function<std::vector<int>(const NodeAttrs& attrs, const std::vector<int>& inputs)>
      infer_type;
  /// It writes every element of every output.
  Function forward;
  /// Optional. It becomes the operator "_backward_" + name, which takes the outputs' gradients, the
  /// outputs and the inputs, and gives the inputs' gradients. These start as zeros, and one that is
  /// not wanted is NDArray().
  Function backward;
};

/// Adds it to the registry, for the rest of the process. Any thread may call this at any time.
/// Throws if an operator has its name already, and then nothing has changed.
DNNL_OPS_API void RegisterOperator(HostOperator op);

}  // namespace dnnl_ops
