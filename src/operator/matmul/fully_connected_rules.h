// The attributes and shapes of FullyConnected, and of operators whose struct extends its own.
#pragma once

#include "dnnl_ops/ops/matmul.h"
#include "operator/affine.h"
#include "operator/attributes.h"

namespace dnnl_ops {

struct FullyConnectedRules {
  static std::any Parse(Fields& fields) {
    FullyConnectedParam param;
    return ParseInto(fields, param);
  }
  // For a struct that is or extends FullyConnectedParam, and whose other fields have been declared.
  template <typename Whole>
  static std::any ParseInto(Fields& fields, Whole& param) {
    Declare(fields, param);
    fields.Fill(param);
    return param;
  }
  template <typename Whole>
  static constexpr Traits TraitsOf() {
    return traits::kStridedInputs;
  }
  static void Check(const FullyConnectedParam& param);
  // `sum` is an input that has the output's shape.
  static void ForwardShapesOf(const FullyConnectedParam& param, Node& node,
                              int sum = affine::kNoSum);
  static void BackwardShapes(Node& node);

  // The first of the data's axes that hold features, which is also the output's last axis.
  static int FeatureAxis(const FullyConnectedParam& param, const TShape& data) {
    return param.flatten ? 1 : data.ndim() - 1;
  }

 private:
  static void Declare(Fields& fields, FullyConnectedParam& param);
};

}  // namespace dnnl_ops
