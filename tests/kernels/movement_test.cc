#include <cmath>
#include <cstring>
#include <limits>

#include "guarded.h"
#include "harness/suite.h"
#include "primitive/eltwise.h"
#include "primitive/reorder.h"
#include "primitive/sum.h"
#include "runtime/cpu.h"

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

// Every value widens exactly, and the floats around each midpoint round as the scalar type does.
template <typename Half>
void CheckHalfCasts() {
  std::vector<Half> halves(1 << 16);
  for (size_t i = 0; i < halves.size(); ++i) halves[i].bits = static_cast<uint16_t>(i);
  const std::vector<float> widened = Cast<float>(halves);
  std::vector<float> floats = {65519.99f, 65520, 1e10f, -3.4e38f, 1e-45f};
  for (size_t i = 0; i + 1 < halves.size(); ++i) {
    const auto value = static_cast<float>(halves[i]);
    ASSERT_TRUE(widened[i] == value || (std::isnan(value) && std::isnan(widened[i]))) << i;
    const auto middle = static_cast<float>((double{value} + static_cast<float>(halves[i + 1])) / 2);
    floats.insert(floats.end(), {value, middle, std::nextafter(middle, 0.0f),
                                 std::nextafter(middle, 2 * middle)});
  }
  const std::vector<Half> narrowed = Cast<Half>(floats);
  for (size_t i = 0; i < floats.size(); ++i) {
    ASSERT_TRUE(std::isnan(floats[i]) ? std::isnan(static_cast<float>(narrowed[i]))
                                      : narrowed[i].bits == Half(floats[i]).bits)
        << floats[i];
  }
}

TEST_P(MovementKernels, CastsFloat16) { CheckHalfCasts<Float16>(); }
TEST_P(MovementKernels, CastsBfloat16) { CheckHalfCasts<Bfloat16>(); }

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
  for (const dim_t count : {HostCpu().l3_bytes / 8, HostCpu().l3_bytes / 8 + 3}) {
    const Guarded<float> a(count, 0), b(count, 0), c(count, 0);
    for (dim_t i = 0; i < count; ++i) a[i] = static_cast<float>(i % 1001 - 500);
    RunReorder(kFloat32, a.data(), Layout::Plain({count}), b.data(), Layout::Plain({count}));
    RunEltwise(kFloat32, EltwiseKind::kRelu, 0, b.data(), c.data(), count);
    const void* sources[] = {a.data(), c.data()};
    RunSum(kFloat32, sources, 2, b.data(), count);
    dim_t wrong = 0;
    for (dim_t i = 0; i < count; ++i) wrong += b[i] != (a[i] > 0 ? 2 * a[i] : a[i]);
    EXPECT_EQ(wrong, 0);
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
