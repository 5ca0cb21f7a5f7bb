// What shape and type rules are written against. A rule says what each array must be. In a call
// that checks the caller's arrays; in inference it fills in what is unknown.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "base/element_type.h"
#include "ndarray/array.h"
#include "operator/op.h"

namespace dnnl_ops {

// A list that the caller owns: a vector, or a single value.
template <typename T>
struct List {
  List() = default;
  List(const std::vector<T>& values) : data(values.data()), size(values.size()) {}
  List(const T* first, size_t count = 1) : data(first), size(count) {}

  const T* data = nullptr;
  size_t size = 0;
};

// A shape that is only compared, and so need not be built. Like a string_view, it is an argument.
class Sizes {
 public:
  Sizes(const dim_t* first, int rank) : begin_(first), end_(first + rank) {}
  Sizes(const TShape& shape) : Sizes(shape.begin(), shape.ndim()) {}
  Sizes(const std::initializer_list<dim_t>& sizes)
      : Sizes(sizes.begin(), static_cast<int>(sizes.size())) {}

  bool Equals(const TShape& shape) const {
    const auto same = [](dim_t a, dim_t b) { return a == b; };  // Keeps the loop from being a call.
    return shape.ndim() >= 0 && std::equal(begin_, end_, shape.begin(), shape.end(), same);
  }
  TShape ToShape() const { return TShape(begin_, end_); }

 private:
  const dim_t* begin_;
  const dim_t* end_;
};

constexpr int kUnknownType = -1;

class Node {
 public:
  // For inference. A rule works on the shapes or on the types, so the other pair may be null.
  struct Inferred {
    std::vector<TShape>* input_shapes = nullptr;
    std::vector<TShape>* output_shapes = nullptr;
    std::vector<int>* input_types = nullptr;
    std::vector<int>* output_types = nullptr;
  };
  Node(const Op& op, const NodeAttrs& attrs, size_t input_count, const Inferred* inferred);

  template <typename Param>
  const Param& param() const {
    return ParamOf<Param>(attrs_);
  }
  const NodeAttrs& attrs() const { return attrs_; }
  bool infers() const { return inferred_ != nullptr; }
  // In a call: whether the output's req is other than kNullOp.
  bool Requests(int output) const { return req_[output] != kNullOp; }
  bool Adds(int output) const { return req_[output] == kAddTo; }
  int input_count() const { return input_count_; }
  int output_count() const { return signature_.outputs.count; }
  std::string InputName(int input) const { return signature_.inputs.Name(input); }
  std::string OutputName(int output) const { return signature_.outputs.Name(output); }

  // Null where inference does not know it yet.
  const TShape* FindShape(int input) const {
    if (!inferred_) return &InputArray(input).shape();
    const TShape& shape = (*inferred_->input_shapes)[input];
    return shape.ndim() < 0 ? nullptr : &shape;
  }
  const TShape& Shape(int input) const {
    const TShape* shape = FindShape(input);
    if (shape == nullptr) FailUnknown("shape", input);
    return *shape;
  }
  // Null in inference, and for an output that is NDArray().
  const TShape* FindOutputShape(int output) const {
    return inferred_ || outputs_[output].is_none() ? nullptr : &OutputArray(output).shape();
  }
  void InputShapeIs(int input, Sizes sizes) {
    if (inferred_ || !sizes.Equals(InputArray(input).shape())) SettleInputShape(input, sizes);
  }
  void OutputShapeIs(int output, Sizes sizes) {
    if (inferred_ || (Requests(output) && !sizes.Equals(OutputArray(output).shape()))) {
      SettleOutputShape(output, sizes);
    }
  }

  int FindType(int input) const {
    return inferred_ ? (*inferred_->input_types)[input] : InputArray(input).dtype();
  }
  int Type(int input) const {
    const int dtype = FindType(input);
    if (dtype == kUnknownType) FailUnknown("type", input);
    return dtype;
  }
  // Type(input), which must be float32, float64, float16 or bfloat16.
  int FloatType(int input) const;
  // For scales, biases and statistics beside data of `dtype`: the same type, or float32 where that
  // is a 16-bit one. Inference fills in `usual`. Returns the type.
  int ParameterType(int input, int dtype, int usual);
  // Empty in inference, and for an output that is NDArray().
  std::optional<int> FindOutputType(int output) const {
    if (inferred_ || outputs_[output].is_none()) return std::nullopt;
    return OutputArray(output).dtype();
  }
  void InputTypeIs(int input, int dtype) {
    if (FindType(input) != dtype) SettleInputType(input, dtype);
  }
  void OutputTypeIs(int output, int dtype) {
    if (inferred_ || (Requests(output) && OutputArray(output).dtype() != dtype)) {
      SettleOutputType(output, dtype);
    }
  }

 protected:
  // For a call. Checks the counts and that the arrays are there.
  Node(const Op& op, const NodeAttrs& attrs, List<NDArray> inputs, List<OpReqType> req,
       List<NDArray> outputs);

  const detail::Array& InputArray(int input) const {
    return *detail::ArrayBridge::Find(inputs_[input]);
  }
  const detail::Array& OutputArray(int output) const {
    return *detail::ArrayBridge::Find(outputs_[output]);
  }
  const Signature& signature() const { return signature_; }

 private:
  [[noreturn]] void FailUnknown(const char* what, int input) const;
  std::string OtherShapes(int except_input) const;
  void SettleInputShape(int input, Sizes sizes);
  void SettleOutputShape(int output, Sizes sizes);
  void SettleInputType(int input, int dtype);
  void SettleOutputType(int output, int dtype);

  const NodeAttrs& attrs_;
  Signature signature_;
  int input_count_;
  const Inferred* inferred_;
  const NDArray* inputs_ = nullptr;
  const OpReqType* req_ = nullptr;
  const NDArray* outputs_ = nullptr;
};

// Common rules: all inputs and outputs are alike.
void SameShapes(Node& node);
void SameTypes(Node& node);
void SameFloatTypes(Node& node);

}  // namespace dnnl_ops
