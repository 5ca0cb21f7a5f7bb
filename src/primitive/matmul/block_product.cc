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
  static Attempt<BlockProduct> TryFloats(const Desc&, Target target) {
    return std::make_unique<BlockProduct>(target);
  }

  Target target;
};

constexpr Implementation<BlockProduct> kImplementations[] = {
    {"blocks-int8", Engine::kVector, BlockProduct::TryInt8},
    {"blocks-float", Engine::kVector, BlockProduct::TryFloats}};

}  // namespace

Target BlockProductTarget(bool rounds_data) {
  return GetPrimitive<BlockProduct>({rounds_data ? 1 : 0}, kImplementations)->target;
}

}  // namespace dnnl_ops
