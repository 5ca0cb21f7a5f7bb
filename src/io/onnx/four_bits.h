// ONNX's int4 and uint4. No array has them, so such a value is an int8 or uint8 array with a byte
// for each element, and the importer remembers which values they are. An initializer stays packed,
// behind a node that unpacks it if anything needs that.
#pragma once

#include <memory>
#include <unordered_map>

#include "io/onnx/rules.h"

namespace dnnl_ops::io::onnx {

// An attribute that the importer gives a node whose result has 4 bits, or else whose table has.
constexpr const char* kFourBitType = "four_bit_type";

// Whether an attribute of this operator may name a type of 4 bits.
bool MakesFourBits(const std::string& op);

class FourBitValues {
 public:
  // Any other type than these two is ignored.
  void Note(size_t value, int64_t onnx_type);
  // One of the two, or 0.
  int64_t TypeOf(size_t value) const;

  // For a tensor of any type. Returns its value.
  size_t AddConstant(graph::Source& source, size_t block, const std::string& name,
                     const Tensor& tensor);

  struct Lowered {
    std::shared_ptr<const OnnxNode> node;
    const LoweringRule* rule;
    int64_t result_type;
  };
  // How to lower a node on these arguments. Refuses 4 bits where they would be taken for 8.
  Lowered Prepare(const std::shared_ptr<const OnnxNode>& node,
                  const std::vector<size_t>& arguments) const;

 private:
  std::unordered_map<size_t, int64_t> types_;
};

}  // namespace dnnl_ops::io::onnx
