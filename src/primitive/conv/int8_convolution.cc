#include "primitive/conv/int8_convolution.h"

#include "base/lasting.h"
#include "kernels/conv/int8/banded.h"
#include "kernels/conv/int8/depthwise.h"
#include "kernels/conv/int8/direct.h"
#include "kernels/conv/int8/sliding.h"
#include "kernels/conv/int8/winograd.h"
#include "primitive/cache.h"

namespace dnnl_ops {
namespace {

using int8::Operands;
using int8::Problem;

class Int8Convolution : public Primitive {
 public:
  using Desc = Problem;
  virtual void Run(const Operands& operands, PackStore* packs) const = 0;
};

// What tells the packs of one array apart, with the tile for Winograd. The negative kinds hold
// the weights less their zero points.
enum Packing : int64_t {
  kPanels = 0,
  kAmxPanels = 1,
  kShortChains = 5,
  kLongChains = 6,
  kChoiceOfChains = 7,
  kBands = 8,
  kPairs = -1,
  kSlidingPairs = -2
};

template <typename Plan>
class Planned final : public Int8Convolution {
 public:
  Planned(const Plan& plan, const Problem& problem, Target target, int64_t packing)
      : plan_(plan),
        format_(MakePackFormat(PackKind::kInt8, target.isa,
                               plan.PackedBytes() / int64_t{sizeof(float)},
                               {packing, problem.shape.groups, target.features})),
        keeps_pack_(packing >= kPanels || problem.has_weight_zeros == 0) {}

  void Run(const Operands& operands, PackStore* packs) const override {
    if (format_.bytes == 0) return plan_.Run(operands, nullptr);
    const auto pack = [&](void* to) { plan_.Pack(operands, to); };
    Scratch scratch;
    plan_.Run(operands,
              WholePack({nullptr, keeps_pack_ ? packs : nullptr}, format_, scratch, pack));
  }

 private:
  Plan plan_;
  PackFormat format_;
  bool keeps_pack_;
};

template <typename Plan>
Attempt<Int8Convolution> Accept(const Plan& plan, const Problem& problem, Target target,
                                int64_t packing) {
  return std::make_unique<Planned<Plan>>(plan, problem, target, packing);
}

Attempt<Int8Convolution> TrySliding(const Problem& problem, Target target) {
  if (const char* objection = int8::Sliding::Objection(problem, target.isa)) return objection;
  return Accept(int8::Sliding(problem, target.isa), problem, target, kSlidingPairs);
}

Attempt<Int8Convolution> TryDepthwise(const Problem& problem, Target target) {
  if (const char* objection = int8::Depthwise::Objection(problem)) return objection;
  return Accept(int8::Depthwise(problem, target), problem, target, kPairs);
}

Attempt<Int8Convolution> TryDirect(const Problem& problem, Target target) {
  return Accept(int8::Direct(problem, target), problem, target, kPanels);
}

Attempt<Int8Convolution> TryDots(const Problem& problem, Target target) {
  if (!int8::Direct::SuitsDots(problem, target)) return "a product with a pack is faster";
  return TryDirect(problem, target);
}

Attempt<Int8Convolution> TryAmx(const Problem& problem, Target target) {
  if (!int8::Direct::SuitsAmx(problem, target)) return "no gain from AMX";
  return Accept(int8::Direct(problem, target), problem, target, kAmxPanels);
}

// Such a pack also depends on the length of a line of taps, and on whether those adjoin.
Attempt<Int8Convolution> TryBanded(const Problem& problem, Target target) {
  if (const char* objection = int8::Banded::Objection(problem, target)) return objection;
  const int8::Banded plan(problem, target);
  return Accept(plan, problem, target,
                kBands + 2 * problem.shape.axes[2].taps + (plan.joins_taps() ? 1 : 0));
}

// It is faster than `int8-depthwise`, which comes before the matrix unit.
Attempt<Int8Convolution> TryBandedDepthwise(const Problem& problem, Target target) {
  if (const char* objection = int8::Depthwise::Objection(problem)) return objection;
  return TryBanded(problem, target);
}

template <Feature kFeature>
Attempt<Int8Convolution> TryBytes(const Problem& problem, Target target) {
  if (!target.Has(kFeature)) return "the CPU lacks its instruction";
  return TryDirect(problem, target);
}

Attempt<Int8Convolution> TryChains(const Problem& problem, Target target) {
  if (problem.chains.length == 0) return "no kept pack whose weights suit chains";
  return Accept(int8::Direct(problem, target), problem, target,
                problem.chains.length == 2 ? kShortChains : kLongChains);
}

template <int64_t kTile>
Attempt<Int8Convolution> TryTiles(const Problem& problem, Target target) {
  if (int8::Winograd::ChooseTile(problem, target) != kTile) return "not expected to be faster";
  return Accept(int8::Winograd(problem, target, kTile), problem, target, kTile);
}

constexpr Implementation<Int8Convolution> kImplementations[] = {
    {"int8-sliding", Engine::kIntegers, &TrySliding, Accuracy::kExact},
    {"int8-banded", Engine::kIntegers, &TryBandedDepthwise, Accuracy::kExact},
    {"int8-depthwise", Engine::kIntegers, &TryDepthwise, Accuracy::kExact},
    {"int8-dots", Engine::kIntegers, &TryDots, Accuracy::kExact},
    {"int8-amx", Engine::kIntegers, &TryAmx, Accuracy::kExact},
    {"int8-tiles-4x4", Engine::kIntegers, &TryTiles<4>, Accuracy::kExact},
    {"int8-tiles-2x2", Engine::kIntegers, &TryTiles<2>, Accuracy::kExact},
    {"int8-banded", Engine::kIntegers, &TryBanded, Accuracy::kExact},
    {"int8-vnni", Engine::kIntegers, &TryBytes<kVnni>, Accuracy::kExact},
    {"int8-i8mm", Engine::kIntegers, &TryBytes<kI8mm>, Accuracy::kExact},
    {"int8-dotprod", Engine::kIntegers, &TryBytes<kDotProd>, Accuracy::kExact},
    {"int8-chains", Engine::kIntegers, &TryChains, Accuracy::kExact},
    {"int8-direct", Engine::kIntegers, &TryDirect, Accuracy::kExact},
};

// The choice takes a pass over the weights, so it is kept like a pack, and made only where it can
// be.
int8::Chains ChainsFor(const Problem& problem, const Operands& operands, PackStore* packs) {
  const Target target = CurrentTarget();
  if (packs == nullptr || (target.isa != Isa::kAvx2 && target.isa != Isa::kAvx512) ||
      target.Has(kVnni) || int8::Depthwise::Objection(problem) == nullptr)
    return {};
  // With so few rows, chains wait for their sums in memory, and were no faster on Zen 3.
  constexpr int64_t kMostRowsForDots = 2;
  if (problem.shape.batch * problem.shape.DstPixels() <= kMostRowsForDots &&
      int8::Direct::SuitsDots(problem, target))
    return {};
  const PackFormat& format = Lasting([] {
    return std::make_unique<PackFormat>(
        MakePackFormat(PackKind::kInt8, Isa::kPortable, 1, {kChoiceOfChains}));
  });
  static_assert(sizeof(int8::Chains) <= sizeof(float));
  const auto choose = [&](void* to) {
    new (to) int8::Chains(int8::Chains::Choose(operands.weights, problem.shape.dst_channels,
                                               problem.Depth(), problem.weight_stride,
                                               int8::FlipOf(problem.weight_dtype)));
  };
  return *static_cast<const int8::Chains*>(packs->Get(format, std::cref(choose)));
}

}  // namespace

void RunInt8Convolution(Problem problem, const Operands& operands, PackStore* packs) {
  problem.chains = ChainsFor(problem, operands, packs);
  GetPrimitive(problem, kImplementations)->Run(operands, packs);
}

}  // namespace dnnl_ops
