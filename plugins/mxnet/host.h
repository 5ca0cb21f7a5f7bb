// What the plugin takes from MXNet, and asks of it.
#pragma once

#include <mxnet/lib_api.h>

#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::plugin {

namespace ext = ::mxnet::ext;
using Attributes = std::unordered_map<std::string, std::string>;
using HostShapes = std::vector<std::vector<unsigned>>;

// MXNet turns an exception into a Python one. MX_ERROR_MSG is no alternative: it repeats every
// earlier message with each new one.
template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

// "" if there is none.
std::string AttributeOf(const Attributes& attributes, const char* key);

// Among the types that MXNet passes to an extension.
bool IsFloating(int dtype);

// The extension interface passes no mode.
struct Mode {
  // MXNet makes a call's state on the caller's thread, where autograd's flags can be read.
  static Mode OfThisThread();
  // An executor keeps its states, so the Python side gives it a switch, and sets that through
  // dnnl_ops_set_mode_switch while none of its forward passes is under way.
  static Mode OfSwitch(size_t number);

  bool is_train = false;
  bool expects_backward = false;
};

// Adopts the thread count of the calling thread whenever that has changed, so that MXNet's
// operators and ours use one team of one size.
void FollowHostThreads();

// A seed that follows from mx.random.seed.
uint64_t SeedFromHost(const ext::OpResource& resource);

// TShape::Unknown() unless every size is known.
TShape ShapeFromHost(const std::vector<unsigned>& sizes);

// All is dense. MXNet's default rule would refuse a type that is not known yet, or no inputs.
ext::MXReturnValue InferStorage(const Attributes& attributes, std::vector<int>* inputs,
                                std::vector<int>* outputs);

NDArray Wrap(const ext::MXTensor& tensor, const TShape& shape);
// Wraps one tensor for each shape, from `first` on. An input's own shape is never used: where
// several inputs come out of oneDNN's layouts, MXNet reads their shapes from freed memory.
std::vector<NDArray> WrapEach(const std::vector<ext::MXTensor>& tensors,
                              const std::vector<TShape>& shapes, size_t first = 0);
void CopyToHost(const NDArray& array, const ext::MXTensor& tensor);
void FillWithZeros(const ext::MXTensor& tensor);

}  // namespace dnnl_ops::plugin
