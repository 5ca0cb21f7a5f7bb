// The arguments that all operators share.
#pragma once

#include <any>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

/// What an operator does with one output.
enum OpReqType {
  kNullOp,        ///< Leave it alone. It may be NDArray().
  kWriteTo,       ///< Overwrite it.
  kWriteInplace,  ///< The same: overlap with inputs is found by address, whatever the request.
  kAddTo,         ///< Add the result to it.
};

struct OpContext {
  bool need_grad = false;
  /// In training, packed copies of weights are not kept, since the weights are about to change.
  bool is_train = false;
  /// Overrides GetMathMode() for this call.
  std::optional<MathMode> math_mode = std::nullopt;
  Threads threads = {};
  /// The random numbers of this call follow from it alone, and the sequence that SetRandomSeed
  /// restarts is left as it is. An operator's own seed attribute overrules it.
  std::optional<uint64_t> seed = std::nullopt;
};

/// An entry of the registry; DescribeOperator tells what it holds.
struct Op;

/// An operator with its attributes, as MakeAttrs builds it.
struct NodeAttrs {
  const Op* op = nullptr;
  /// The caller's name for this use of the operator. Errors quote it.
  std::string name;
  std::unordered_map<std::string, std::string> dict;
  /// The operator's struct of attributes. The DNNL* functions read only this.
  std::any parsed;
};

}  // namespace dnnl_ops
