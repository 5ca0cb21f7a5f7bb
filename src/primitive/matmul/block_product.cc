#include "primitive/matmul/block_product.h"

#include "primitive/cache.h"

namespace dnnl_ops {
namespace {

// It takes any size, so the cache holds one for float data and one for rounded data.
struct BlockProduct : Primitive {
  struct Desc {
    int32_t rounds_data;
  };

  explicit BlockProduct(Target chosen) : target(chosen) {}

  static Attempt<BlockProduct> TryInt8(const Desc& desc, Target target) {
    if (desc.rounds_data == 0) return "the data are not to be rounded";
    return std::make_unique<BlockProduct>(target);
  }
  template <Feature kFeature>
  static Attempt<BlockProduct> TryInt8With(const Desc& desc, Target target) {
    if (!target.Has(kFeature)) return "the CPU lacks its instruction";
    return TryInt8(desc, target);
  }
  static Attempt<BlockProduct> TryFloats(const Desc&, Target target) {
    return std::make_unique<BlockProduct>(target);
  }

  Target target;
};

// Both kinds of data take one target, so that they share the weights' pack.
constexpr Implementation<BlockProduct> kImplementations[] = {
    {"blocks-int8-vnni", Engine::kIntegers, BlockProduct::TryInt8With<kVnni>},
    {"blocks-int8-i8mm", Engine::kIntegers, BlockProduct::TryInt8With<kI8mm>},
    {"blocks-int8-dotprod", Engine::kIntegers, BlockProduct::TryInt8With<kDotProd>},
    {"blocks-int8", Engine::kIntegers, BlockProduct::TryInt8},
    {"blocks-float", Engine::kIntegers, BlockProduct::TryFloats}};

}  // namespace

Target BlockProductTarget(bool rounds_data) {
  return GetPrimitive<BlockProduct>({rounds_data ? 1 : 0}, kImplementations)->target;
}

}  // namespace dnnl_ops
