// What FusedConvolution, FusedDeconvolution and FusedFullyConnected add to the plain operators.
#pragma once

#include "dnnl_ops/ops/fused.h"
#include "kernels/epilogue.h"
#include "operator/call.h"

namespace dnnl_ops::affine {

void DeclareFusion(Fields& fields, FusionParam& param);
void CheckFusion(const FusionParam& param);
// Not for fused_enum::kNone.
Activation ActivationOf(const FusionParam& param, int dtype);

Signature FusedSignature(const FusionParam& param, bool no_bias);
void FusedTypes(const FusionParam& param, Node& node);
// The index of the sum, or kNoSum.
int SumInput(const FusionParam& param, const Node& node);
void FusedOnEmpty(Call& call, const FusionParam& param, int channel_axis);

// Op::parse for a struct that extends that of Rules.
template <typename Param, typename Rules>
std::any ParseFused(Fields& fields) {
  Param param;
  DeclareFusion(fields, param);
  return Rules::ParseInto(fields, param);
}

// Opens output 0 in `form`, and reads the bias and the sum.
class FusedOutput {
 public:
  // `data` and `weights` are what the product will read. Only the sum may be overwritten in place,
  // so if the output is the memory of one of them, that is changed to a copy.
  FusedOutput(Call& call, const FusionParam& param, Form form, const void*& data,
              const void*& weights);
  FusedOutput(const FusedOutput&) = delete;
  FusedOutput& operator=(const FusedOutput&) = delete;

  void* data() const { return data_; }
  const void* bias() const { return bias_; }
  const Epilogue& epilogue() const { return epilogue_; }

 private:
  void* data_;
  const void* bias_;
  Activation activation_;
  Epilogue epilogue_;
};

}  // namespace dnnl_ops::affine
