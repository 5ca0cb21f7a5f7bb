// The last step of an epilogue to 8 bits. For *.simd.cc files.
#pragma once

#include "kernels/matmul/int8/words.h"
#include "kernels/quantization/epilogue.h"

namespace dnnl_ops::simd {
namespace {

class ByteOutput {
 public:
  DNNL_OPS_ALWAYS explicit ByteOutput(const int8::ByteForm& form)
      : zero_(SplatWord(form.zero)),
        lowest_(SplatByte(form.relu ? form.zero : 0)),
        flips_(SplatByte(form.flip)) {}

  DNNL_OPS_ALWAYS ByteVec operator()(const IntVec (&rounded)[4]) const {
    const ByteVec bytes = SaturateToBytes(rounded, zero_);
    return (bytes < lowest_ ? lowest_ : bytes) ^ flips_;
  }

 private:
  WordVec zero_;
  ByteVec lowest_;
  ByteVec flips_;
};

}  // namespace
}  // namespace dnnl_ops::simd
