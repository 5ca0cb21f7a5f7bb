// The forward pass and the data gradient, which share their kernels.
#include "primitive/conv/convolution.h"

#include "base/element_type.h"
#include "kernels/conv/depthwise/depthwise.h"
#include "kernels/conv/depthwise/multiplied.h"
#include "kernels/conv/direct.h"
#include "kernels/conv/float64.h"
#include "kernels/conv/gather.h"
#include "kernels/conv/paired_windows.h"
#include "kernels/conv/scatter.h"
#include "kernels/conv/winograd/choice.h"
#include "kernels/conv/winograd/correlate.h"
#include "primitive/cache.h"
#include "primitive/matmul/matmul.h"
#include "primitive/movement/reorder.h"
#include "runtime/log.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

using conv::Correlation;
using conv::CorrelationArgs;
using conv::Direction;

struct Pass : ConvolutionDesc {
  Direction direction;
  // The type that the input, the output and a sum would all be converted from and to. A kernel may
  // take the input in it, or all three.
  int32_t stored_dtype = kFloat32;

  Correlation AsCorrelation() const { return {shape, direction}; }
};

class Correlate : public Primitive {
 public:
  using Desc = Pass;
  virtual void Run(const void* in, const Weights& weights, const void* bias, void* out,
                   const Epilogue& epilogue) const = 0;
  // The same, and then the `count` results go to a 16-bit array.
  virtual void RunAndRound(const void* in, const Weights& weights, const void* bias, float* out,
                           const Epilogue& epilogue, const brgemm::Destination& rounded,
                           int64_t count) const {
    Run(in, weights, bias, out, epilogue);
    RunCast(kFloat32, out, rounded.dtype, rounded.data, count);
  }
  virtual bool takes_bfloat16() const { return false; }
  virtual bool takes_stored_dtype() const { return false; }
};

CorrelationArgs Float32Args(const void* in, const Weights& weights, const void* bias, void* out,
                            const Epilogue& epilogue) {
  const auto floats = [](const void* array) { return static_cast<const float*>(array); };
  return {floats(in),   floats(weights.data),     nullptr,
          floats(bias), static_cast<float*>(out), epilogue};
}

// What else a plan's pack depends on.
template <typename Plan>
int64_t PackVariant(const Plan& /*plan*/) {
  return 0;
}
int64_t PackVariant(const conv::Depthwise& plan) { return plan.slot_channels(); }
int64_t PackVariant(const conv::Multiplied& plan) { return plan.slot_channels(); }
int64_t PackVariant(const conv::Direct& plan) {
  return plan.paired() ? -plan.chunk_depth() : plan.chunk_depth();
}

// A plan that reads its weights from a whole pack.
template <typename Plan, PackKind kKind, bool kPaired = false>
class Packed : public Correlate {
 public:
  template <typename... PlanArgs>
  Packed(const Pass& pass, Target target, PlanArgs&&... plan_args)
      : plan_(std::forward<PlanArgs>(plan_args)..., target),
        format_(MakePackFormat(
            kKind, target.isa, plan_.PackedFloats(),
            {static_cast<int64_t>(pass.direction), pass.shape.groups, PackVariant(plan_)})) {}

  const Plan& plan() const { return plan_; }
  const float* PackOf(const Weights& weights, Scratch& scratch) const {
    const auto pack = [&](float* to) { plan_.Pack(static_cast<const float*>(weights.data), to); };
    return WholePack(weights, format_, scratch, pack);
  }

  void Run(const void* in, const Weights& weights, const void* bias, void* out,
           const Epilogue& epilogue) const override {
    CorrelationArgs args = Float32Args(in, weights, bias, out, epilogue);
    Scratch scratch;
    args.packed = PackOf(weights, scratch);
    plan_.Run(args);
  }
  size_t bytes() const override { return sizeof(*this) + plan_.bytes(); }
  bool takes_bfloat16() const override { return kPaired; }

 private:
  Plan plan_;
  PackFormat format_;
};

template <bool kPaired>
class Direct final : public Packed<conv::Direct, PackKind::kDirect, kPaired> {
 public:
  Direct(const Pass& pass, Target target)
      : Packed<conv::Direct, PackKind::kDirect, kPaired>(pass, target, pass.AsCorrelation(),
                                                         kPaired) {}

  void RunAndRound(const void* in, const Weights& weights, const void* bias, float* out,
                   const Epilogue& epilogue, const brgemm::Destination& rounded,
                   int64_t /*count*/) const override {
    CorrelationArgs args = Float32Args(in, weights, bias, out, epilogue);
    Scratch scratch;
    args.packed = this->PackOf(weights, scratch);
    this->plan().Run(args, &rounded);
  }
};

class Depthwise final : public Packed<conv::Depthwise, PackKind::kDepthwise> {
 public:
  Depthwise(const Pass& pass, Target target, int dtype)
      : Packed(pass, target, pass.AsCorrelation(), conv::Depthwise::Use::kArrays, dtype) {}
  bool takes_stored_dtype() const override { return plan().dtype() != kFloat32; }
};

// Winograd's algorithm where it is accurate (winograd/screen.h), and the direct kernel elsewhere.
// A kept pack starts with the channels' weights, and then has the filters of each phase.
class Winograd final : public Correlate {
 public:
  Winograd(const Pass& pass, const std::vector<conv::winograd::Tiling>& tilings, Target target)
      : correlation_(pass.AsCorrelation()),
        direct_(pass, target, correlation_, false),
        isa_(target.isa) {
    std::vector<int64_t> details{correlation_.backward ? 1 : 0, correlation_.groups};
    int64_t floats = HeaderFloats();
    for (const conv::winograd::Tiling& tiling : tilings) {
      floats += phases_.emplace_back(correlation_, tiling, target).PackedFloats();
      flag_count_ += phases_.back().FlagCount();
      tiling.DescribeFilters(&details);
    }
    format_ = MakePackFormat(PackKind::kWinograd, target.isa, floats, details);
  }

  void Run(const void* in, const Weights& weights, const void* bias, void* out,
           const Epilogue& epilogue) const override {
    CorrelationArgs args = Float32Args(in, weights, bias, out, epilogue);
    Scratch scratch;
    const float* header = KeptPack(weights, format_, [&](float* to) { Pack(args.weights, to); });
    if (header != nullptr) {
      args.packed = header + HeaderFloats();
    } else {
      float* fresh = scratch.Take<float>(HeaderFloats());
      WriteHeader(args.weights, fresh);
      header = fresh;
    }
    if (header[0] == kUnsuited) {
      NoteKernel("direct, for weights that need exact sums");
      return direct_.Run(in, weights, bias, out, epilogue);
    }
    bool* uneven = scratch.Take<bool>(flag_count_);
    if (!RunEvenTiles(args, header, uneven)) return;
    NoteKernel("direct, for uneven tiles");
    args.packed = direct_.PackOf(weights, scratch);
    for (const conv::winograd::Correlate& phase : phases_) {
      phase.RunUneven(direct_.plan(), args, uneven);
      uneven += phase.FlagCount();
    }
  }

  size_t bytes() const override {
    return sizeof(*this) + phases_.capacity() * (sizeof(phases_[0]) + 2 * sizeof(conv::Phase));
  }

 private:
  // In place of the first channel's weight. No filters follow it.
  static constexpr float kUnsuited = -1;

  int64_t HeaderFloats() const { return RoundUp(correlation_.InChannels(), 16); }

  void WriteHeader(const float* weights, float* to) const {
    if (!conv::winograd::WeighChannels(correlation_, weights, isa_, to)) to[0] = kUnsuited;
  }

  void Pack(const float* weights, float* to) const {
    WriteHeader(weights, to);
    if (to[0] == kUnsuited) return;
    to += HeaderFloats();
    for (const conv::winograd::Correlate& phase : phases_) {
      phase.Pack(weights, to);
      to += phase.PackedFloats();
    }
  }

  // Returns whether it left any tile out.
  bool RunEvenTiles(CorrelationArgs args, const float* channel_weights, bool* uneven) const {
    bool any_uneven = false;
    for (const conv::winograd::Correlate& phase : phases_) {
      any_uneven |= phase.Run(args, channel_weights, uneven);
      uneven += phase.FlagCount();
      if (args.packed != nullptr) args.packed += phase.PackedFloats();
    }
    return any_uneven;
  }

  Correlation correlation_;
  std::vector<conv::winograd::Correlate> phases_;
  Packed<conv::Direct, PackKind::kDirect> direct_;
  Isa isa_;
  int64_t flag_count_ = 0;
  PackFormat format_;
};

class Float64 final : public Correlate {
 public:
  explicit Float64(const Pass& pass) : correlation_(pass.AsCorrelation()) {}

  void Run(const void* in, const Weights& weights, const void* bias, void* out,
           const Epilogue& epilogue) const override {
    conv::CorrelateFloat64(correlation_, static_cast<const double*>(in),
                           static_cast<const double*>(weights.data),
                           static_cast<const double*>(bias), static_cast<double*>(out), epilogue);
  }
  size_t bytes() const override { return sizeof(*this) + correlation_.bytes(); }

 private:
  Correlation correlation_;
};

Attempt<Correlate> TryFloat64(const Pass& pass, Target /*target*/) {
  if (pass.dtype != kFloat64) return "not float64";
  return std::make_unique<Float64>(pass);
}

Attempt<Correlate> TryDepthwise(const Pass& pass, Target target) {
  if (const char* reason = conv::Depthwise::Declines(pass.shape)) return reason;
  auto depthwise = std::make_unique<Depthwise>(pass, target, pass.stored_dtype);
  if (!depthwise->plan().exists() && pass.stored_dtype != kFloat32)
    depthwise = std::make_unique<Depthwise>(pass, target, kFloat32);
  if (!depthwise->plan().exists()) return "no generated kernel takes such groups";
  return depthwise;
}

Attempt<Correlate> TryMultiplied(const Pass& pass, Target target) {
  if (const char* reason = conv::Multiplied::Declines(pass.shape, pass.direction, target))
    return reason;
  return std::make_unique<Packed<conv::Multiplied, PackKind::kDepthwise>>(
      pass, target, pass.shape, pass.direction, conv::Depthwise::Use::kArrays);
}

Attempt<Correlate> TryGather(const Pass& pass, Target target) {
  if (pass.direction == Direction::kBackward) return "not a forward pass";
  if (const char* reason = conv::Gather::Declines(pass.shape)) return reason;
  return std::make_unique<Packed<conv::Gather, PackKind::kGather>>(pass, target, pass.shape,
                                                                   pass.plain_source != 0);
}

Attempt<Correlate> TryFewSources(const Pass& pass, Target target) {
  if (pass.shape.SrcPerGroup() > conv::Gather::kFewChannels) return "not few source channels";
  return TryGather(pass, target);
}

Attempt<Correlate> TryScatter(const Pass& pass, Target target) {
  if (const char* reason = conv::Scatter::Declines(pass.shape, pass.direction, target)) {
    return reason;
  }
  return std::make_unique<Packed<conv::Scatter, PackKind::kScatter>>(pass, target, pass.shape,
                                                                     pass.direction);
}

Attempt<Correlate> TryFewOutputs(const Pass& pass, Target target) {
  const bool forward = pass.direction == Direction::kForward;
  const int64_t outs = forward ? pass.shape.dst_channels : pass.shape.src_channels;
  if (outs > conv::Scatter::FewOutputs(target)) return "the outputs fill most of a vector";
  return TryScatter(pass, target);
}

bool CanPair(const Pass& pass, Target target) {
  const bool forward = pass.direction == Direction::kForward;
  const int64_t ins = forward ? pass.shape.SrcPerGroup() : pass.shape.DstPerGroup();
  const int64_t outs = forward ? pass.shape.DstPerGroup() : pass.shape.SrcPerGroup();
  return pass.stored_dtype == kBfloat16 && pass.math == MathMode::kFast && ins % 2 == 0 &&
         brgemm::MultipliesPairs(target, brgemm::Addressing::kTable, outs);
}

Attempt<Correlate> TryAmx(const Pass& pass, Target target) {
  if (pass.stored_dtype != kBfloat16 || pass.math == MathMode::kStrict)
    return "not bfloat16 in fast math";
  Correlation correlation = pass.AsCorrelation();
  if (const char* reason = conv::PairedWindows::Declines(correlation)) return reason;
  if (!target.UsesAmx()) return "no AMX";
  return std::make_unique<Packed<conv::PairedWindows, PackKind::kWindows, true>>(
      pass, target, std::move(correlation));
}

Attempt<Correlate> TryWinograd(const Pass& pass, Target target) {
  using conv::winograd::Task;
  if (pass.math == MathMode::kStrict) return "strict math";
  const Task task = pass.keeps_packs != 0 ? Task::kKeptFilters : Task::kFreshFilters;
  const auto tilings = ChooseTilings(pass.AsCorrelation(), task, target, CanPair(pass, target));
  if (tilings.empty()) return "it would not be faster";
  return std::make_unique<Winograd>(pass, tilings, target);
}

Attempt<Correlate> TryPairedDirect(const Pass& pass, Target target) {
  if (!CanPair(pass, target)) return "no gain from pairs";
  return std::make_unique<Direct<true>>(pass, target);
}

// With few channels, listing each tap's rows would cost as much as multiplying by them.
Attempt<Correlate> TryShallowTaps(const Pass& pass, Target target) {
  if (pass.shape.SrcPerGroup() > 16 || pass.shape.Taps() == 1) return "not several shallow taps";
  return TryGather(pass, target);
}

Attempt<Correlate> TryDirect(const Pass& pass, Target target) {
  return std::make_unique<Direct<false>>(pass, target);
}

constexpr Implementation<Correlate> kImplementations[] = {
    {"convolution:float64", Engine::kScalar, &TryFloat64},
    {"depthwise", Engine::kGenerated, &TryDepthwise},
    {"multiplied", Engine::kGenerated, &TryMultiplied},
    {"gather", Engine::kGenerated, &TryFewSources},
    {"scatter", Engine::kGenerated, &TryFewOutputs},
    {"windows-amx", Engine::kVector, &TryAmx},
    {"winograd", Engine::kGenerated, &TryWinograd, Accuracy::kWinograd},
    {"direct-pairs", Engine::kGenerated, &TryPairedDirect},
    {"gather", Engine::kGenerated, &TryShallowTaps},
    {"scatter", Engine::kGenerated, &TryScatter},
    {"direct", Engine::kGenerated, &TryDirect},
};

// 16-bit activations go through the float32 kernels a few images at a time.
void RunWidened(const Pass& pass, const void* in, const Weights& weights, const void* bias,
                void* out, const Epilogue& epilogue) {
  constexpr int64_t kFloatsAtOnce = 1 << 20;
  const ConvShape& shape = pass.shape;
  int64_t in_size = shape.SrcPixels() * shape.src_channels;
  int64_t out_size = shape.DstPixels() * shape.dst_channels;
  if (pass.direction == Direction::kBackward) std::swap(in_size, out_size);
  const int64_t images = EvenChunk(shape.batch, CeilDiv(kFloatsAtOnce, in_size + out_size));
  Pass part = pass;
  part.dtype = kFloat32;
  if (epilogue.function() == nullptr && IsDepthwise(shape)) {
    Pass whole = part;
    whole.stored_dtype = pass.dtype;
    const auto primitive = GetPrimitive(whole, kImplementations);
    if (primitive->takes_stored_dtype()) return primitive->Run(in, weights, bias, out, epilogue);
  }
  Scratch scratch;
  float* wide_in = scratch.Take<float>(images * in_size);
  float* wide_out = scratch.Take<float>(images * out_size);
  // A depthwise kernel that took the type would take the output in it too.
  if (pass.dtype == kBfloat16 && !IsDepthwise(shape)) part.stored_dtype = kBfloat16;
  for (int64_t image = 0; image < shape.batch; image += images) {
    part.shape.batch = Min(images, shape.batch - image);
    const auto primitive = GetPrimitive(part, kImplementations);
    const void* source = static_cast<const uint16_t*>(in) + image * in_size;
    if (!primitive->takes_bfloat16()) {
      RunCast(pass.dtype, source, kFloat32, wide_in, part.shape.batch * in_size);
      source = wide_in;
    }
    Epilogue wide = epilogue;
    if (epilogue.sum != nullptr) {
      RunCast(pass.dtype, static_cast<const uint16_t*>(epilogue.sum) + image * out_size, kFloat32,
              wide_out, part.shape.batch * out_size);
      wide.sum = wide_out;
    }
    primitive->RunAndRound(source, weights, bias, wide_out, wide,
                           {static_cast<uint16_t*>(out) + image * out_size, 0, pass.dtype},
                           part.shape.batch * out_size);
  }
}

void Run(const Pass& pass, const void* in, const Weights& weights, const void* bias, void* out,
         const Epilogue& epilogue) {
  if (!IsMatrixProduct(pass.shape) || pass.plain_source != 0) {
    if (IsHalf(pass.dtype)) return RunWidened(pass, in, weights, bias, out, epilogue);
    return GetPrimitive(pass, kImplementations)->Run(in, weights, bias, out, epilogue);
  }
  const ConvShape& shape = pass.shape;
  const bool forward = pass.direction == Direction::kForward;
  const int64_t ins = forward ? shape.src_channels : shape.dst_channels;
  const int64_t outs = forward ? shape.dst_channels : shape.src_channels;
  MatmulDesc product = RowMajorProduct(shape.batch * shape.DstPixels(), outs, ins, pass.dtype);
  if (forward) product.b = {0, 1, ins};
  product.math = pass.math;
  RunMatmul(product, in, weights, bias, out, {}, epilogue);
}

}  // namespace

bool IsMatrixProduct(const ConvShape& shape) { return shape.groups == 1 && shape.IsPointwise(); }

bool IsDepthwise(const ConvShape& shape) {
  return shape.groups > 1 && shape.src_channels == shape.groups &&
         shape.dst_channels == shape.groups;
}

bool PairsGradients(const ConvolutionDesc& desc) {
  const Target target = CurrentTarget();
  return desc.dtype == kBfloat16 && desc.math == MathMode::kFast && target.Has(kBfloat16Dots) &&
         target.tuning->fast_bfloat16_pairs;
}

int ConvolutionWeightType(const ConvShape& shape, int dtype) {
  return IsHalf(dtype) && !IsMatrixProduct(shape) ? kFloat32 : dtype;
}

bool CanReadPlainSource(const ConvShape& shape, int dtype) {
  return ConvolutionWeightType(shape, dtype) == kFloat32 && shape.groups == 1 &&
         shape.src_channels <= 4 && conv::Gather::Declines(shape) == nullptr;
}

void RunConvolutionForward(const ConvolutionDesc& desc, const void* src, const Weights& weights,
                           const void* bias, void* dst, const Epilogue& epilogue) {
  Run({desc, Direction::kForward}, src, weights, bias, dst, epilogue);
}

void RunConvolutionBackwardData(const ConvolutionDesc& desc, const void* dst_grad,
                                const Weights& weights, const void* bias, void* src_grad,
                                const Epilogue& epilogue) {
  Run({desc, Direction::kBackward}, dst_grad, weights, bias, src_grad, epilogue);
}

}  // namespace dnnl_ops
