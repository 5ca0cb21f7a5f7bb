#include "primitive/rnn/plan.h"

#include <algorithm>

#include "primitive/cache.h"
#include "primitive/matmul/matmul.h"

namespace dnnl_ops::rnn {
namespace {

Attempt<Plan> TryFloat32(const Desc& desc, Target target) {
  if (desc.dtype != kFloat32) return "not float32";
  return std::make_unique<Plan>(desc, target);
}

Attempt<Plan> TryFloat64(const Desc& desc, Target target) {
  return std::make_unique<Plan>(desc, Target{Isa::kPortable, false, 0, target.tuning});
}

constexpr Implementation<Plan> kImplementations[] = {
    {"rnn", Engine::kGenerated, &TryFloat32},
    {"rnn:float64", Engine::kScalar, &TryFloat64},
};

// A general product reads the weights in place for a few rows, and otherwise packs them in L2.
bool PaysToPack(const Plan::Use& use) { return use.uses > (use.rows <= 4 ? 8 : 2); }

brgemm::MatrixView ViewOf(const Matrix& weights) {
  return {static_cast<const float*>(weights.data), weights.stride, 1};
}

}  // namespace

GateRows Operand::Gates(const Matrix& c) const {
  if (packed != nullptr) return {c.data, c.stride, kGroup, kGroup * product->gates()};
  return {c.data, c.stride, product->units(), kGroup};
}

void Operand::Multiply(const Matrix& a, int64_t rows, Range units, const Matrix& c,
                       bool descending) const {
  if (packed != nullptr) {
    return product->Run(
        {static_cast<const float*>(a.data), a.stride, rows, packed, static_cast<const float*>(bias),
         static_cast<float*>(c.data), c.stride, descending},
        units);
  }
  const int64_t columns = product->gates() * product->units();
  if (product->depth() == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      Matrix(c.dtype, c.From(row).data, columns).CopyRows({c.dtype, bias, columns}, 1);
    }
    return;
  }
  const MatrixStrides b{0, transposed ? 1 : weights.stride, transposed ? weights.stride : 1};
  RunMatmul({1, rows, columns, product->depth(), {0, a.stride, 1}, b, {0, c.stride, 1}, c.dtype, 0},
            a.data, {weights.data}, bias, c.data);
}

std::shared_ptr<const Plan> Plan::For(const Desc& desc) {
  return GetPrimitive(desc, kImplementations);
}

Plan::Plan(const Desc& desc, Target target)
    : desc_(desc),
      target_(target),
      cells_(desc.dtype == kFloat32 ? KernelsFor<CellKernels>(target.isa)
                                    : CellKernels::Float64()) {
  const auto add = [&](Part part, int64_t first_row, int64_t gates, int64_t units, int64_t depth) {
    factors_.push_back({part, first_row,
                        GateProduct(target, gates, units, depth, desc.stored_dtype),
                        GateProduct(target, 1, Max(1, depth), gates * units)});
  };
  const int64_t hidden = desc.hidden;
  add(kInputWeight, 0, desc.gates(), hidden, desc.InputOf(0));
  add(kInputWeight, 0, desc.gates(), hidden, desc.InputOf(1));
  const bool resets_first = desc.cell == Cell::kResetFirstGru;
  add(kStateWeight, 0, desc.gates() - (resets_first ? 1 : 0), hidden, desc.state());
  if (resets_first) add(kStateWeight, kNewGate * hidden, 1, hidden, hidden);
  if (desc.projection > 0) add(kProjectionWeight, 0, 1, desc.projection, hidden);

  for (const Part part : {kInputWeight, kStateWeight, kProjectionWeight}) {
    formats_[part] = MakePackFormat(
        PackKind::kRnn, target.isa, PackedFloats(part, factors_.data() + factors_.size()),
        {desc.flat ? kPartCount : part, static_cast<int64_t>(desc.cell), desc.layers,
         desc.directions, desc.input, hidden, desc.projection, desc.has_peepholes ? 1 : 0});
  }
}

CellFormula Plan::Formula(int stage) const {
  switch (desc_.cell) {
    case Cell::kRelu:
      return kReluFormula;
    case Cell::kTanh:
      return kTanhFormula;
    case Cell::kLstm:
      return stage == 0 ? kLstmFormula : kLinearFormula;
    case Cell::kGru:
      return kGruFormula;
    default:
      return stage == 0 ? kResetFirstOpening : kResetFirstClosing;
  }
}

Matrix Plan::WeightsOf(const Problem& problem, const Factor& factor, int64_t layer,
                       int64_t direction) const {
  return PartOf(desc_, problem.parameters[factor.part].data, factor.part, layer, direction,
                factor.forward.depth())
      .From(factor.first_row);
}

Range Plan::LayersOf(const Factor& factor) const {
  return {&factor == &InputFactor(1) ? 1 : 0, &factor == &InputFactor(0) ? 1 : desc_.layers};
}

// A pack goes [factor][layer][direction]. This counts the factors before `end` in the part's pack.
int64_t Plan::PackedFloats(Part part, const Factor* end) const {
  int64_t floats = 0;
  for (const Factor* factor = factors_.data(); factor != end; ++factor) {
    if (!SharePack(factor->part, part)) continue;
    floats += LayersOf(*factor).size() * desc_.directions * factor->forward.PackedFloats();
  }
  return floats;
}

int64_t Plan::PackOffset(const Factor& factor, int64_t layer, int64_t direction) const {
  const int64_t index = (layer - LayersOf(factor).begin) * desc_.directions + direction;
  return PackedFloats(factor.part, &factor) + index * factor.forward.PackedFloats();
}

void Plan::FillPack(const Problem& problem, Part part, float* pack) const {
  for (const Factor& factor : factors_) {
    if (!SharePack(factor.part, part)) continue;
    const Range layers = LayersOf(factor);
    for (int64_t layer = layers.begin; layer < layers.end; ++layer) {
      for (int64_t direction = 0; direction < desc_.directions; ++direction) {
        factor.forward.Pack(ViewOf(WeightsOf(problem, factor, layer, direction)).Transposed(),
                            pack + PackOffset(factor, layer, direction));
      }
    }
  }
}

KeptPacks Plan::Keep(const Problem& problem) const {
  KeptPacks kept;
  for (const Part part : {kInputWeight, kStateWeight, kProjectionWeight}) {
    if (desc_.dtype != kFloat32 || formats_[part].bytes == 0) continue;
    kept.by_part[part] = desc_.flat && part != kInputWeight
                             ? kept.by_part[kInputWeight]
                             : KeptPack(problem.parameters[part], formats_[part],
                                        [&](float* pack) { FillPack(problem, part, pack); });
  }
  return kept;
}

Operand Plan::ForwardOperand(const Problem& problem, const Factor& factor, const Use& use,
                             const KeptPacks& kept, Scratch& scratch) const {
  const GateProduct& product = factor.forward;
  Operand operand{&product, nullptr, nullptr, WeightsOf(problem, factor, use.layer, use.direction),
                  true};
  if (const float* pack = kept.by_part[factor.part]) {
    operand.packed = pack + PackOffset(factor, use.layer, use.direction);
  } else if (desc_.dtype == kFloat32 && PaysToPack(use)) {
    auto* fresh = scratch.Take<float>(product.PackedFloats());
    product.Pack(ViewOf(operand.weights).Transposed(), fresh);
    operand.packed = fresh;
  }
  if (factor.part == kProjectionWeight || !desc_.has_bias) return operand;

  const Part bias = BiasOf(factor.part);
  operand.bias = PartOf(desc_, problem.parameters[bias].data, bias, use.layer, use.direction, 1)
                     .From(factor.first_row)
                     .data;
  if (operand.packed != nullptr) {
    auto* packed_bias = scratch.Take<float>(product.Columns(product.units()));
    product.PackBias(static_cast<const float*>(operand.bias), packed_bias);
    operand.bias = packed_bias;
  }
  return operand;
}

Operand Plan::BackwardOperand(const Problem& problem, const Factor& factor, const Use& use,
                              Scratch& scratch) const {
  Operand operand{&factor.backward, nullptr, nullptr,
                  WeightsOf(problem, factor, use.layer, use.direction), false};
  if (desc_.dtype == kFloat32 && PaysToPack(use)) {
    auto* fresh = scratch.Take<float>(factor.backward.PackedFloats());
    factor.backward.Pack(ViewOf(operand.weights), fresh);
    operand.packed = fresh;
  }
  return operand;
}

CellSettings SettingsOf(const Problem& problem, int64_t layer, int64_t direction) {
  const Desc& desc = problem.desc;
  const CellClip clip = problem.clip.value_or(CellClip{});
  const Matrix peepholes = PartOf(desc, problem.parameters[kPeepholeWeight].data, kPeepholeWeight,
                                  layer, direction, desc.hidden);
  CellSettings settings{
      desc.hidden,    {},
      peepholes.data, problem.clip.has_value(),
      clip.clips_nan, clip.min,
      clip.max,       problem.variations ? problem.variations + direction : nullptr};
  std::copy_n(problem.gate_position, 4, settings.position);
  return settings;
}

}  // namespace dnnl_ops::rnn
