// What the norms share: their attributes, their rules, and the reading and writing of their arrays.
#pragma once

#include "operator/norm/ports.h"
#include "operator/prelude.h"

namespace dnnl_ops::norm {

void DeclareEps(Fields& fields, double& eps);
void DeclareOutputMeanVar(Fields& fields, bool& output_mean_var);
void DeclareSaveInverse(Fields& fields, bool& save_inverse);
void DeclareNoGamma(Fields& fields, bool& no_gamma);
void DeclareNoBeta(Fields& fields, bool& no_beta);
void CheckEps(double eps);

inline const TShape& DataShape(const Node& node, const Sides& sides) {
  return node.Shape(sides.inputs.positions[kData]);
}
void SettleShapes(Node& node, const Sides& sides, Sizes parameter, Sizes statistic);

// Beside 16-bit data, a call takes float32 or the data's type for each parameter and statistic.
// This says which of them inference gives float32, where gamma's type does not decide.
enum class Float32 { kNone, kStatistics, kAll };
void SettleTypes(Node& node, const Sides& sides, Float32 inferred);

// The arrays of a call. Data goes in its own type, and the rest in the type computed in.
class Arrays {
 public:
  Arrays(Call& call, const Sides& sides) : call_(call), sides_(sides) {}

  int input(Role role) const { return sides_.inputs.positions[role]; }
  int output(Role role) const { return sides_.outputs.positions[role]; }
  const TShape& shape() const { return DataShape(call_, sides_); }
  int dtype() const { return call_.Type(input(kData)); }
  int computed_type() const { return ComputeType(dtype()); }
  Form form() const { return call_.FormOf(input(kData)).Unblocked(); }

  // Both give null for an array that is absent or not wanted.
  const void* Read(Role role, Form form = Form::Plain()) const {
    if (input(role) == kAbsent) return nullptr;
    return call_.ReadAs(input(role), form, role <= kData ? dtype() : computed_type());
  }
  void* Write(Role role, Form form = Form::Plain()) const {
    if (output(role) == kAbsent) return nullptr;
    if (role == kData) return call_.Write(output(role), form, InPlace::kYes);
    return call_.WriteAs(output(role), form, computed_type());
  }
  // gamma or beta, with ones or zeros in the place of one that is absent.
  const void* Parameter(Role role, int64_t count) const {
    const void* given = Read(role);
    return given != nullptr ? given : Filled(count, role == kGamma ? 1 : 0);
  }

  void* Take(int64_t count) const;
  void* Filled(int64_t count, double value) const;
  // to[i] = formula(from[i]...), for arrays of the computed type. `to` may be one of `from`.
  template <typename Formula, typename... From>
  void Transform(int64_t count, void* to, const Formula& formula, const From*... from) const {
    const auto run = [&](auto zero) {
      using Real = decltype(zero);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        static_cast<Real*>(to)[i] =
            static_cast<Real>(formula(static_cast<const Real*>(from)[i]...));
      }
    };
    dtype() == kFloat64 ? run(0.0) : run(0.0f);
  }
  // 1 / sqrt(variance + eps), in new memory.
  const void* InverseDeviations(int64_t count, const void* variances, double eps) const;

 private:
  Call& call_;
  const Sides& sides_;
};

}  // namespace dnnl_ops::norm
