// That each instruction for products of bytes is found and used. Operators' tests check the
// results.
#include "harness/harness.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_BYTE_PRODUCT(ByteProducts);

void ExpectRan(const std::string& kernel) {
  const Isa isa = GetIsa() == Isa::kSve256 ? Isa::kNeon : GetIsa();
  const std::vector<std::string> ran = LastKernels();
  EXPECT_EQ(std::count(ran.begin(), ran.end(), Text(kernel, ":simd:", IsaName(isa))), 1)
      << kernel << " is not among " << testing::PrintToString(ran);
}

TEST_P(ByteProducts, AreUsedByLayersOfBytes) {
  const NodeAttrs attrs =
      MakeAttrs("QuantizedFullyConnected",
                {{"num_hidden", "32"}, {"no_bias", "True"}, {"out_type", "int32"}});
  // Three rows are too few for AMX.
  const Arrays y =
      Invoke(attrs, {},
             {ToArray(Tensor({3, 64}, 255.0), kUint8), ToArray(Tensor({32, 64}, -128.0), kInt8),
              ToArray(Tensor({1}, 0.0), kUint8), ToArray(Tensor({1}, 0.0), kInt8)});
  ExpectRan("int8-" + (ByteProduct().empty() ? "direct" : ByteProduct()));
  EXPECT_EQ(ValuesOf(y[0]), Values(size_t{3} * 32, -128.0 * 255 * 64));
}

TEST_P(ByteProducts, AreUsedByWeightsInBlocksAndChangeNoBit) {
  Random random(CaseSeed(0));
  for (const int bits : {4, 8}) {
    SetUp();  // It brings the path's features back.
    const Arrays weights = Invoke(MakeAttrs("BlockQuantize", {{"bits", Text(bits)}}), {},
                                  {ToArray(random.Normal({70, 96}))});
    const NodeAttrs attrs = MakeAttrs("BlockQuantizedFullyConnected", {{"num_hidden", "70"},
                                                                       {"bits", Text(bits)},
                                                                       {"no_bias", "True"},
                                                                       {"quantize_data", "True"}});
    // Two tall tiles, and one row by itself.
    const Arrays inputs = {ToArray(random.Normal({13, 96})), weights[0], weights[1]};
    const NDArray with = Invoke(attrs, {}, inputs)[0];
    ExpectRan("blocks-int8" + (ByteProduct().empty() ? "" : "-" + ByteProduct()));

    DisableFeatures("vnni,dotprod");
    const NDArray without = Invoke(attrs, {}, inputs)[0];
    ExpectRan("blocks-int8");
    EXPECT_EQ(BitMismatch(ValuesOf(with), ValuesOf(without)), "");
  }
}

#if defined(__x86_64__)
TEST(ByteProductsOfAvx2, NeedTheirOwnEncoding) {
  const SettingsGuard guard;
  DisableFeatures("");
  SetMaxIsa(Isa::kAvx2);
  unsigned features = 0, unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  const bool has_vnni = GetIsa() == Isa::kAvx2 && (features & bit_AVXVNNI) != 0;
  EXPECT_EQ(GetFeatures(), std::vector<std::string>(has_vnni ? 1 : 0, "vnni"));
}
#endif

}  // namespace
}  // namespace dnnl_ops::test
