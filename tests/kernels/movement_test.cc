#include <cmath>
#include <cstring>
#include <limits>

#include "guarded.h"
#include "harness/suite.h"
#include "primitive/elementwise/eltwise.h"
#include "primitive/movement/reorder.h"
#include "primitive/movement/sum.h"
#include "runtime/target.h"

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_ISA(MovementKernels);

template <typename T>
void CheckReorder(const Layout& from, const Layout& to, bool accumulate) {
  const Guarded<T> src(from.Span(), 0), dst(to.Span(), 7);
  for (size_t i = 0; i < from.Span(); ++i) src[i] = static_cast<T>(i + 1);
  std::vector<T> expected = dst.values();
  const TShape& shape = from.shape();
  TShape index(shape.ndim(), 0);
  for (size_t left = shape.Size(); left > 0; --left) {
    expected[to.Offset(index)] = static_cast<T>(src[from.Offset(index)] + (accumulate ? 7 : 0));
    for (int axis = 0; axis < shape.ndim() && ++index[axis] == shape[axis]; ++axis) index[axis] = 0;
  }
  RunReorder(TypeFlagOf<T>(), src.data(), from, dst.data(), to, accumulate);
  EXPECT_TRUE(dst.values() == expected) << from << " to " << to << ", accumulate " << accumulate;
}

TEST_P(MovementKernels, TransposesEverySmallMatrix) {
  for (dim_t rows = 1; rows <= 35; ++rows) {
    for (dim_t columns = 1; columns <= 35; ++columns) {
      const TShape shape = {rows, columns};
      CheckReorder<float>(Layout::Permuted(shape, {1, 0}), Layout::Plain(shape), false);
    }
  }
}

TEST_P(MovementKernels, ReordersBetweenRandomLayouts) {
  for (const int number : CaseNumbers(200)) {
    Random random(CaseSeed(number));
    const TShape shape =
        random.Shape(static_cast<int>(random.Int(1, 5)), random.OneIn(4) ? 60000 : 3000);
    const Layout from = RandomLayout(random, shape), to = RandomLayout(random, shape);
    random.Pick<decltype(&CheckReorder<float>)>(
        {CheckReorder<float>, CheckReorder<float>, CheckReorder<uint8_t>, CheckReorder<int64_t>})(
        from, to, random.OneIn(3));
  }
}

TEST_P(MovementKernels, ReordersFromOverlappingAndIntoGappedLayouts) {
  for (const dim_t stride : {0, 1, 2}) {
    for (const dim_t rows : {2, 3, 9}) {
      CheckReorder<float>(Layout::Strided({rows, 40}, {1, stride}),
                          Layout::Strided({rows, 40}, {43, 1}), false);
    }
  }
}

template <typename To, typename From>
std::vector<To> Cast(const std::vector<From>& values) {
  const auto count = static_cast<dim_t>(values.size());
  const Guarded<From> src(values);
  const Guarded<To> dst(count, To{});
  RunCast(TypeFlagOf<From>(), src.data(), TypeFlagOf<To>(), dst.data(), count);
  return dst.values();
}

// Every bit pattern, in order.
template <typename Narrow>
std::vector<Narrow> AllValues() {
  std::vector<Narrow> values(size_t{1} << 8 * sizeof(Narrow));
  for (size_t i = 0; i < values.size(); ++i)
    values[i].bits = static_cast<decltype(Narrow::bits)>(i);
  return values;
}

// Any NaN will do for another.
template <typename Narrow>
bool IsRounded(Narrow narrow, float value) {
  const Narrow expected(value);
  return std::isnan(static_cast<float>(expected)) ? std::isnan(static_cast<float>(narrow))
                                                  : narrow.bits == expected.bits;
}

// Every value widens exactly, and the floats around each midpoint round as the scalar type does.
template <typename Narrow>
void CheckNarrowCasts() {
  const std::vector<Narrow> values = AllValues<Narrow>();
  const std::vector<float> widened = Cast<float>(values);
  std::vector<float> floats = {464,   464.0001f, 61439.99f, 61440, 65519.99f,
                               65520, 1e10f,     -3.4e38f,  1e-45f};
  for (size_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<float>(values[i]);
    ASSERT_TRUE(widened[i] == value || (std::isnan(value) && std::isnan(widened[i]))) << i;
    const auto next = static_cast<float>(values[(i + 1) % values.size()]);
    const auto middle = static_cast<float>((double{value} + next) / 2);
    floats.insert(floats.end(), {value, middle, std::nextafter(middle, 0.0f),
                                 std::nextafter(middle, 2 * middle)});
  }
  const std::vector<Narrow> narrowed = Cast<Narrow>(floats);
  for (size_t i = 0; i < floats.size(); ++i)
    ASSERT_TRUE(IsRounded(narrowed[i], floats[i])) << floats[i];
}

// The scalar type, against the definition: all values, and ties to even between them.
template <typename Float8>
void CheckFloat8Values(int fraction_bits, int bias, int largest) {
  const auto value_of = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(static_cast<float>(fraction), std::max(exponent, 1) - bias - fraction_bits);
  };
  const std::vector<Float8> values = AllValues<Float8>();
  for (int bits = 0; bits <= largest; ++bits) {
    const float middle = (value_of(bits) + value_of(bits + 1)) / 2;
    for (const int sign_bit : {0, 128}) {
      const float sign = sign_bit == 0 ? 1 : -1;
      EXPECT_EQ(static_cast<float>(values[sign_bit + bits]), sign * value_of(bits));
      EXPECT_EQ(Float8(sign * std::nextafter(middle, 0.0f)).bits, sign_bit + bits);
      EXPECT_EQ(Float8(sign * middle).bits, sign_bit + bits + bits % 2);
      EXPECT_EQ(Float8(sign * std::nextafter(middle, INFINITY)).bits, sign_bit + bits + 1);
    }
  }
  EXPECT_TRUE(std::isnan(static_cast<float>(values[127])));
  EXPECT_EQ(Float8(INFINITY).bits, largest + 1);
}

TEST(Float8, E5M2) { CheckFloat8Values<Float8E5M2>(2, 15, 123); }
TEST(Float8, E4M3) { CheckFloat8Values<Float8E4M3>(3, 7, 126); }

// 2^16 sums, which for float8 are all, in one run and through a transposition.
template <typename Narrow>
void CheckNarrowAdditions() {
  const std::vector<Narrow> values = AllValues<Narrow>();
  const Layout plain = Layout::Plain({256, 256});
  for (const Layout& layout : {plain, Layout::Permuted({256, 256}, {1, 0})}) {
    std::vector<Narrow> addends(plain.Size());
    std::vector<Narrow> sums(plain.Size());
    std::vector<float> expected(plain.Size());
    for (dim_t i = 0; i < 256 * 256; ++i) {
      const Narrow addend = addends[layout.Offset({i / 256, i % 256})] = values[i % values.size()];
      sums[i] = values[(i + i / 256 * 37) % values.size()];
      expected[i] = static_cast<float>(addend) + static_cast<float>(sums[i]);
    }
    RunReorder(TypeFlagOf<Narrow>(), addends.data(), layout, sums.data(), plain, true);
    for (size_t i = 0; i < sums.size(); ++i) ASSERT_TRUE(IsRounded(sums[i], expected[i])) << i;
  }
}

TEST_P(MovementKernels, AddsNarrowFloats) {
  CheckNarrowAdditions<Float16>();
  CheckNarrowAdditions<Bfloat16>();
  CheckNarrowAdditions<Float8E5M2>();
  CheckNarrowAdditions<Float8E4M3>();
}

TEST_P(MovementKernels, CastsFloat8E5M2) { CheckNarrowCasts<Float8E5M2>(); }
TEST_P(MovementKernels, CastsFloat8E4M3) { CheckNarrowCasts<Float8E4M3>(); }
TEST_P(MovementKernels, CastsFloat16) { CheckNarrowCasts<Float16>(); }
TEST_P(MovementKernels, CastsBfloat16) { CheckNarrowCasts<Bfloat16>(); }

TEST_P(MovementKernels, RoundsWideValuesOnce) {
  // Through float32 each would first become a tie, and then go down to even.
  EXPECT_EQ(Cast<Float16>(std::vector{1 + 0x1p-11 + 0x1p-40})[0].bits, 0x3c01);
  EXPECT_EQ(Cast<Bfloat16>(std::vector{(int64_t{257} << 54) + 1})[0].bits,
            Bfloat16(0x1.02p62f).bits);
}

template <typename Integer>
void CheckSaturation() {
  constexpr Integer kLow = std::numeric_limits<Integer>::min(),
                    kHigh = std::numeric_limits<Integer>::max();
  const std::vector<float> values = {NAN, INFINITY, -INFINITY, 0x1p63f, -1e30f, 2.9f, -0.9f};
  const std::vector<Integer> expected = {0, kHigh, kLow, kHigh, kLow, 2, 0};
  EXPECT_EQ(Cast<Integer>(values), expected);
  EXPECT_EQ(Cast<Integer>(Cast<double>(values)), expected);
  EXPECT_EQ(Cast<Integer>(Cast<Bfloat16>(values)), expected);
  EXPECT_EQ(Cast<Integer>(std::vector<int64_t>{INT64_MIN, 5, INT64_MAX}),
            (std::vector<Integer>{kLow, 5, kHigh}));
  EXPECT_EQ(Cast<float>(std::vector<Integer>{kLow, 100}), (std::vector<float>{kLow, 100}));
}

TEST_P(MovementKernels, SaturatesIntegers) {
  CheckSaturation<uint8_t>();
  CheckSaturation<int8_t>();
  CheckSaturation<int32_t>();
  CheckSaturation<int64_t>();
}

TEST_P(MovementKernels, StreamsArraysThatOutgrowTheCaches) {
  // The first count leaves the output aligned for streaming, and the second does not.
  for (const dim_t count : {CurrentTuning().l3_bytes / 8, CurrentTuning().l3_bytes / 8 + 3}) {
    const Guarded<float> a(count, 0), b(count, 0), c(count, 0);
    for (dim_t i = 0; i < count; ++i) a[i] = static_cast<float>(i % 1001 - 500);
    RunReorder(kFloat32, a.data(), Layout::Plain({count}), b.data(), Layout::Plain({count}));
    const Layout layout = Layout::Plain({count});
    RunEltwise({EltwiseKind::kRelu}, {b.data(), kFloat32, &layout}, {c.data(), kFloat32, &layout});
    const void* sources[] = {a.data(), c.data()};
    RunSum(kFloat32, sources, 2, b.data(), count);
    dim_t wrong = 0;
    for (dim_t i = 0; i < count; ++i) wrong += b[i] != (a[i] > 0 ? 2 * a[i] : a[i]);
    EXPECT_EQ(wrong, 0);
  }
}

TEST_P(MovementKernels, StreamsRunsAtEveryAlignment) {
  constexpr dim_t kRun = 4099;
  const dim_t rows = CurrentTuning().l3_bytes / 2 / kRun + 1;
  const Guarded<uint8_t> src(rows * kRun, 0), dst(rows * (kRun + 2), 255);
  for (dim_t i = 0; i < rows * kRun; ++i) src[i] = static_cast<uint8_t>(i % 251);
  RunReorder(kUint8, src.data(), Layout::Plain({rows, kRun}), dst.data(),
             Layout::Strided({rows, kRun}, {kRun + 2, 1}));
  for (dim_t row = 0; row < rows; ++row) {
    const uint8_t* copy = dst.data() + row * (kRun + 2);
    ASSERT_EQ(std::memcmp(copy, src.data() + row * kRun, kRun), 0) << row;
    ASSERT_TRUE(copy[kRun] == 255 && copy[kRun + 1] == 255) << row;
  }
}

TEST_P(MovementKernels, SumsIntoAnySource) {
  for (dim_t count = 1; count < 150; ++count) {
    const Guarded<float> a(count, 1), b(count, 20), c(count, 300);
    const void* sources[] = {a.data(), b.data(), c.data()};
    RunSum(kFloat32, sources, 3, c.data(), count);
    EXPECT_EQ(c.values(), std::vector<float>(count, 321));
  }
}

}  // namespace
}  // namespace dnnl_ops::test
