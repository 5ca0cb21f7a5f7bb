// Codes of a few bits: packing them, and looking up rows of them.
#include "dnnl_ops/ops/block_embedding.h"

#include "harness/throws.h"
#include "operators/moved.h"

namespace dnnl_ops::test::moved {
namespace {

Tensor Codes(Random& random, const TShape& shape, int bits, int dtype = kUint8) {
  Tensor codes(shape, 0.0);
  codes.dtype = dtype;
  const int least = dtype == kInt8 ? -(1 << (bits - 1)) : 0;
  for (double& code : codes.values)
    code = static_cast<double>(least + random.Int(0, (1 << bits) - 1));
  return codes;
}

Tensor Packed(const Tensor& codes, int bits) {
  const int last = codes.shape.ndim() - 1;
  const dim_t length = codes.shape[last], bytes = (length * bits + 7) / 8;
  Tensor packed(Join(Part(codes.shape, 0, last), {bytes}), 0.0);
  packed.dtype = kUint8;
  for (dim_t at = 0; at < codes.size(); ++at) {
    const dim_t bit = at % length * bits;
    packed[at / length * bytes + bit / 8] +=
        (codes[at] + (codes[at] < 0 ? 1 << bits : 0)) * (1 << bit % 8);
  }
  return packed;
}

Case PackingCase(Random& random) {
  const int bits = random.Pick({1, 2, 4, 8});
  const Tensor codes = Codes(random, DrawShape(random), bits, random.Pick({kInt8, kUint8}));
  const Tensor packed = Packed(codes, bits);
  Attributes attributes{{"bits", Text(bits)}};
  if (random.OneIn(2))
    return {{"pack_bits", attributes, DNNLPackBitsForward, {codes}, {Exactly(packed)}}};
  const dim_t count = codes.shape[codes.shape.ndim() - 1];
  if (count * bits % 8 != 0 || random.OneIn(2)) attributes["count"] = Text(count);
  attributes["out_type"] = TypeName(codes.dtype);
  return {{"unpack_bits", attributes, DNNLUnpackBitsForward, {packed}, {Exactly(codes)}}};
}

Case LookUpCase(Random& random) {
  const int bits = random.Pick({2, 4, 8});
  const dim_t rows = random.Size(40), length = random.Size(300);
  const dim_t block = random.Pick({1, 3, 16, 32, 128}), blocks = (length + block - 1) / block;
  const bool has_points = random.OneIn(2);
  const Tensor codes = Codes(random, {rows, blocks, block}, bits);
  const Tensor points = Codes(random, {rows, blocks}, bits);
  const Tensor scales = random.Normal({rows, blocks});
  Tensor indices(DrawShape(random, 0, 1000), 0.0);
  indices.dtype = random.Pick({kInt32, kInt64});
  Tensor y(Join(indices.shape, {length}), 0.0);
  for (dim_t at = 0; at < indices.size(); ++at) {
    const dim_t row = random.Int(0, rows - 1);
    indices[at] = static_cast<double>(row - rows * random.Int(0, 1));
    for (dim_t k = 0; k < length; ++k) {
      const dim_t which = row * blocks + k / block;
      const double zero = has_points ? points[which] : 1 << (bits - 1);
      y[at * length + k] = (codes[which * block + k % block] - zero) * scales[which];
    }
  }
  std::vector<Tensor> inputs{indices, Packed(codes, bits), scales};
  if (has_points) inputs.push_back(Packed(points, bits));
  const Attributes attributes{{"input_dim", Text(rows)}, {"output_dim", Text(length)},
                              {"bits", Text(bits)},      {"block_size", Text(block)},
                              {"mode", "from_end"},      {"with_zero_point", Flag(has_points)}};
  return {{"BlockQuantizedEmbedding",
           attributes,
           DNNLBlockQuantizedEmbeddingForward,
           inputs,
           {SumOfProducts(y, 1)}}};
}

TEST(FewBits, Packing) { CheckCases(60, PackingCase, {kFloat32}); }
TEST(FewBits, LookUp) { CheckCases(30, LookUpCase, {kFloat32, kFloat16, kBfloat16}); }

TEST(FewBits, RefusesWhatDoesNotFit) {
  const auto zeros = [](const TShape& shape, int dtype) { return ToArray({shape, 0.0}, dtype); };
  const auto look_up = [&](double index, const TShape& weight, const TShape& scale) {
    Invoke(MakeAttrs("BlockQuantizedEmbedding", {{"input_dim", "5"}, {"output_dim", "40"}}), {},
           {ToArray({{1}, index}), zeros(weight, kUint8), zeros(scale, kFloat32)});
  };
  EXPECT_ERROR(look_up(5, {5, 2, 16}, {5, 2}), "index 5", "size 5");
  EXPECT_ERROR(look_up(0, {5, 20}, {5, 2}), "weight", "(5,2,16)");
  EXPECT_ERROR(look_up(0, {5, 2, 16}, {5, 1}), "scale", "(5,2)");
  EXPECT_ERROR(Invoke(MakeAttrs("pack_bits", {{"bits", "3"}}), {}, {zeros({4}, kUint8)}), "bits",
               "not 3");
  EXPECT_ERROR(Invoke(MakeAttrs("unpack_bits", {{"count", "9"}}), {}, {zeros({4}, kUint8)}),
               "count=9", "4 bytes");
}

}  // namespace
}  // namespace dnnl_ops::test::moved
