// The part of mxnet_compat.h that no operator is particular to: MXNet's types, and its dispatch.
#pragma once

// With stack traces, dmlc-core would need its library.
#ifndef DMLC_LOG_STACK_TRACE
#define DMLC_LOG_STACK_TRACE 0
#endif
#include <dmlc/logging.h>

#include <algorithm>
#include <any>
#include <memory>
#include <utility>
#include <vector>

#include "dnnl_ops/dnnl_ops.h"

namespace dnnl_ops {
enum NDArrayStorageType : int {
  kUndefinedStorage = -1,
  kDefaultStorage,
  kRowSparseStorage,
  kCSRStorage
};
}  // namespace dnnl_ops

namespace dnnl {
using memory = dnnl_ops::Memory;
}

namespace nnvm {

using dnnl_ops::dim_t;
using dnnl_ops::NodeAttrs;
using dnnl_ops::Op;

template <typename T>
const T& get(const std::any& parsed) {
  const T* value = std::any_cast<T>(&parsed);
  if (value == nullptr) throw dmlc::Error("nnvm::get: the attributes are another operator's");
  return *value;
}

}  // namespace nnvm

namespace mshadow {

/// The device that the host's own operators are instantiated for.
struct cpu {};

using index_t = dnnl_ops::dim_t;
using dnnl_ops::kBfloat16;
using dnnl_ops::kBool;
using dnnl_ops::kFloat16;
using dnnl_ops::kFloat32;
using dnnl_ops::kFloat64;
using dnnl_ops::kInt32;
using dnnl_ops::kInt64;
using dnnl_ops::kInt8;
using dnnl_ops::kUint8;
using dnnl_ops::TypeFlag;

using dnnl_ops::kNCDHW;
using dnnl_ops::kNCHW;
using dnnl_ops::kNCW;
using dnnl_ops::kNDHWC;
using dnnl_ops::kNHWC;
using dnnl_ops::kNWC;
using dnnl_ops::LayoutFlag;

}  // namespace mshadow

namespace mxnet {

using dnnl_ops::Context;
using dnnl_ops::dim_t;
using dnnl_ops::NDArray;
using dnnl_ops::NodeAttrs;
using dnnl_ops::OpContext;
using dnnl_ops::TBlob;
using dnnl_ops::TShape;
using mshadow::cpu;
using mshadow::index_t;

inline constexpr int kCPU = Context::dev_type;

using dnnl_ops::kCSRStorage;
using dnnl_ops::kDefaultStorage;
using dnnl_ops::kRowSparseStorage;
using dnnl_ops::kUndefinedStorage;
using dnnl_ops::NDArrayStorageType;

using dnnl_ops::kAddTo;
using dnnl_ops::kNullOp;
using dnnl_ops::kWriteInplace;
using dnnl_ops::kWriteTo;
using dnnl_ops::OpReqType;

namespace common {

inline bool ContainsStorageType(const std::vector<NDArray>& arrays, NDArrayStorageType type) {
  return std::any_of(arrays.begin(), arrays.end(),
                     [&](const NDArray& array) { return array.storage_type() == type; });
}
/// All arrays are dense, so one speaks for all.
inline bool ContainsOnlyStorage(const std::vector<NDArray>& arrays, NDArrayStorageType type) {
  return ContainsStorageType(arrays, type);
}

}  // namespace common

/// What an operator keeps from its forward pass for its backward pass. Copies share it.
class OpStatePtr {
 public:
  template <typename State, typename... Arguments>
  static OpStatePtr Create(Arguments&&... arguments) {
    OpStatePtr pointer;
    pointer.state_ = std::make_shared<State>(std::forward<Arguments>(arguments)...);
    return pointer;
  }
  template <typename State>
  State& get_state() const {
    return *nnvm::get<std::shared_ptr<State>>(state_);
  }
  explicit operator bool() const { return state_.has_value(); }

 private:
  std::any state_;
};

/// Calls are synchronous, so there is never anything to submit.
struct DNNLStream {
  static DNNLStream* Get() {
    static DNNLStream stream;
    return &stream;
  }
  void Submit(bool /*cleanup*/ = true) {}
};

/// The functions take views of any layout themselves, so this only calls.
template <typename Function>
void DNNLRun(Function function, const NodeAttrs& attrs, const OpContext& ctx,
             const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
             const std::vector<NDArray>& outputs) {
  function(attrs, ctx, inputs, req, outputs);
}
template <typename Function>
void DNNLRun(Function function, const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
             const OpReqType& req, const NDArray& output) {
  function(attrs, ctx, input, req, output);
}
/// These two choose among the overloads of a name.
inline void DNNLRun(dnnl_ops::OperatorFunction* function, const NodeAttrs& attrs,
                    const OpContext& ctx, const std::vector<NDArray>& inputs,
                    const std::vector<OpReqType>& req, const std::vector<NDArray>& outputs) {
  function(attrs, ctx, inputs, req, outputs);
}
inline void DNNLRun(dnnl_ops::UnaryFunction* function, const NodeAttrs& attrs, const OpContext& ctx,
                    const NDArray& input, const OpReqType& req, const NDArray& output) {
  function(attrs, ctx, input, req, output);
}

/// Runs the host's own operator, which takes TBlobs, on plain copies. A stateful one takes an
/// OpStatePtr for `attrs`.
template <typename Function, typename Attributes = NodeAttrs>
void FallBackCompute(Function function, const Attributes& attrs, const OpContext& ctx,
                     const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                     const std::vector<NDArray>& outputs) {
  std::vector<NDArray> copies;
  const auto blobs = [&](const std::vector<NDArray>& arrays) {
    std::vector<TBlob> result;
    for (const NDArray& array : arrays) {
      copies.push_back(array.is_none() ? array
                                       : array.Reorder(dnnl_ops::Layout::Plain(array.shape())));
      result.push_back(array.is_none() ? TBlob() : copies.back().data());
    }
    return result;
  };
  const std::vector<TBlob> output_blobs = blobs(outputs);
  function(attrs, ctx, blobs(inputs), req, output_blobs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (req.at(i) != kNullOp) outputs[i].CopyFrom(*copies[i].GetDNNLData());
  }
}

inline void LogUnimplementedOp(const NodeAttrs& attrs, const OpContext& /*ctx*/,
                               const std::vector<NDArray>& /*inputs*/,
                               const std::vector<OpReqType>& /*req*/,
                               const std::vector<NDArray>& /*outputs*/) {
  throw dmlc::Error("the call site has no implementation for the arrays of '" + attrs.name + "'");
}

inline bool SupportStorageDNNL(int storage_type) { return storage_type == kDefaultStorage; }

/// The predicates say what dnnl_ops takes, which is any rank, axis and view. What is left to ask is
/// the type, and whether an operator has more arrays than its DNNL* function.
inline bool SupportDNNL(const NDArray& input) {
  const int dtype = input.dtype();
  return dtype == mshadow::kFloat32 || dtype == mshadow::kFloat64 || dtype == mshadow::kFloat16 ||
         dtype == mshadow::kBfloat16;
}

}  // namespace mxnet

// MXNet's debugging aid, which compares its two paths. There is one here.
#define DNNL_OPCHECK_INIT(...) static_cast<void>(0)
#define DNNL_OPCHECK_RUN(...) static_cast<void>(0)
#define DNNL_OPCHECK_COPY_RESULT(...) static_cast<void>(0)

// The functions take each array's type from the array, so one instance serves all types.
#define DNNL_REAL_TYPE_SWITCH(type, DType, ...) \
  {                                             \
    static_cast<void>(type);                    \
    using DType [[maybe_unused]] = float;       \
    __VA_ARGS__                                 \
  }

#ifndef MXNET_USE_ONEDNN
#define MXNET_USE_ONEDNN 1
#endif
