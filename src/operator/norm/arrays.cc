#include "operator/norm/arrays.h"

#include <cmath>

namespace dnnl_ops::norm {

void DeclareEps(Fields& fields, double& eps) {
  fields.Optional("eps", eps, "Added under the square root.");
}

void DeclareOutputMeanVar(Fields& fields, bool& output_mean_var) {
  fields.Optional("output_mean_var", output_mean_var,
                  "Tells a host to show the statistics, which are outputs in any case.");
}

void DeclareSaveInverse(Fields& fields, bool& save_inverse) {
  fields.Optional("save_inverse", save_inverse,
                  "The last output holds 1 over the square root, instead of the root.");
}

void DeclareNoGamma(Fields& fields, bool& no_gamma) {
  fields.Optional("no_gamma", no_gamma, "Leaves out gamma and its gradient. It counts as 1.");
}

void DeclareNoBeta(Fields& fields, bool& no_beta) {
  fields.Optional("no_beta", no_beta, "Leaves out beta and its gradient. It counts as 0.");
}

void CheckEps(double eps) {
  Require(eps >= 0 && std::isfinite(eps), "eps must be finite and not negative, but is ", eps);
}

namespace {

int InputOf(const Node& node, const Sides& sides, int role) {
  const int input = sides.inputs.positions[role];
  return input < node.input_count() ? input : kAbsent;
}

}  // namespace

void SettleShapes(Node& node, const Sides& sides, Sizes parameter, Sizes statistic) {
  const Sizes data = DataShape(node, sides);
  const auto sizes = [&](int role) {
    return role <= kData ? data : role < kMean ? parameter : statistic;
  };
  for (int role = 0; role < kRoleCount; ++role) {
    const int input = InputOf(node, sides, role);
    if (input != kAbsent) node.InputShapeIs(input, sizes(role));
  }
  for (int role = 0; role < kRoleCount; ++role) {
    const int output = sides.outputs.positions[role];
    if (output != kAbsent) node.OutputShapeIs(output, sizes(role));
  }
}

void SettleTypes(Node& node, const Sides& sides, Float32 inferred) {
  const int data = sides.inputs.positions[kData];
  for (int i = 0; i < node.input_count() && node.FindType(data) == kUnknownType; ++i) {
    if (node.FindType(i) != kUnknownType) node.InputTypeIs(data, node.Type(i));
  }
  const int dtype = node.FloatType(data);
  if (!IsHalf(dtype)) {
    for (int i = 0; i < node.input_count(); ++i) node.InputTypeIs(i, dtype);
    for (int i = 0; i < node.output_count(); ++i) node.OutputTypeIs(i, dtype);
    return;
  }

  int usual = inferred == Float32::kAll ? kFloat32 : dtype;
  for (int role = 0; role < kRoleCount; ++role) {
    const int input = InputOf(node, sides, role);
    const int output = sides.outputs.positions[role];
    int type = role >= kMean && inferred == Float32::kStatistics ? kFloat32 : usual;
    if (role <= kData) {
      type = dtype;
      if (input != kAbsent) node.InputTypeIs(input, dtype);
    } else if (input != kAbsent) {
      type = node.ParameterType(input, dtype, type);
      if (role == kGamma) usual = type;
    }
    if (output == kAbsent) continue;
    const int given = node.FindOutputType(output).value_or(type);
    const bool allowed = role > kData && (given == dtype || given == kFloat32);
    node.OutputTypeIs(output, allowed ? given : type);
  }
}

void* Arrays::Take(int64_t count) const {
  return call_.scratch().TakeBytes(count * TypeSize(computed_type()));
}

void* Arrays::Filled(int64_t count, double value) const {
  void* values = Take(count);
  Transform(count, values, [value] { return value; });
  return values;
}

const void* Arrays::InverseDeviations(int64_t count, const void* variances, double eps) const {
  void* inverses = Take(count);
  const auto invert = [eps](auto variance) {
    return 1 / std::sqrt(variance + static_cast<decltype(variance)>(eps));
  };
  Transform(count, inverses, invert, variances);
  return inverses;
}

}  // namespace dnnl_ops::norm
