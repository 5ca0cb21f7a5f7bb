#include "operators/conv/convolution_geometry.h"

#include <algorithm>
#include <cmath>

namespace dnnl_ops::test {
namespace {

void ShrinkPadding(Axis& axis) {
  if (axis.src() < 1) axis.skew = 0;
  while (axis.src() < 1) --axis.pad;
}

// No padding, "same" padding, or now and then more than a window holds, or uneven.
Axis DrawAxis(Random& random, dim_t dst, dim_t taps, dim_t stride = 1, dim_t dilation = 1) {
  const dim_t reach = dilation * (taps - 1);
  Axis axis = {dst, taps, stride, dilation, 0, random.Int(0, stride - 1)};
  axis.pad = random.Pick({dim_t{0}, reach / 2, reach / 2, reach / 2, random.Int(0, reach + 2)});
  if (random.OneIn(4)) axis.skew = random.Int(0, reach + 2) - axis.pad;
  ShrinkPadding(axis);
  return axis;
}

// Axes that mostly share their taps, stride and dilation, with up to `pixels` in the destination.
std::vector<Axis> DrawAxes(Random& random, dim_t pixels, std::initializer_list<int> taps,
                           std::initializer_list<int> strides,
                           std::initializer_list<int> dilations) {
  const int rank = random.Pick({1, 2, 2, 2, 2, 3});
  const auto side = static_cast<dim_t>(std::pow(pixels, 1.0 / rank));
  const bool alike = !random.OneIn(4);
  std::vector<Axis> axes;
  Axis kind;
  for (int i = 0; i < rank; ++i) {
    if (i == 0 || !alike) {
      kind = {1, random.Pick(taps), random.Pick(strides), random.Pick(dilations)};
    }
    if (rank == 3) kind.taps = std::min<dim_t>(kind.taps, 4);
    const dim_t dst = random.Int(random.OneIn(6) ? 1 : (side + 1) / 2, side);
    axes.push_back(DrawAxis(random, dst, kind.taps, kind.stride, kind.dilation));
  }
  return axes;
}

// Halves the batch or the longest axis until the reference is quick.
Geometry Trimmed(Geometry geometry, dim_t most_products = 3'000'000) {
  constexpr size_t kMostElements = 100'000;
  while (geometry.Products() > most_products ||
         geometry.SrcShape().Size() + geometry.DstShape().Size() > kMostElements) {
    Axis& longest = *std::max_element(geometry.axes.begin(), geometry.axes.end(),
                                      [](const Axis& a, const Axis& b) { return a.dst < b.dst; });
    dim_t& size = geometry.batch > 2 || longest.dst < 8 ? geometry.batch : longest.dst;
    if (size == 1) break;
    size = (size + 1) / 2;
    ShrinkPadding(longest);
  }
  return geometry;
}

dim_t WinogradChannels(Random& random) {
  return random.OneIn(2) ? random.Int(16, 40) : random.Pick({16, 32, 48});
}

}  // namespace

// Braces evaluate left to right, so that these draw in the same order under every compiler.

Geometry Tiny(Random& random) {
  return {random.Int(1, 3), random.Pick({1, 1, 2, 3}), random.Int(1, 5), random.Int(1, 5),
          DrawAxes(random, 30, {1, 2, 3, 4}, {1, 1, 2, 3}, {1, 1, 2, 3})};
}

Geometry General(Random& random) {
  return Trimmed({random.Int(1, 4), random.Pick({1, 1, 1, 2, 3}), random.Size(40), random.Size(70),
                  DrawAxes(random, 200, {1, 2, 3, 3, 5}, {1, 1, 2, 3}, {1, 1, 1, 2, 3})});
}

Geometry OneTap(Random& random) {
  return Trimmed({random.Int(1, 4), random.Pick({1, 1, 1, 2}), random.Size(130), random.Size(130),
                  DrawAxes(random, 300, {1}, {1, 1, 2}, {1})});
}

Geometry LongReduction(Random& random) {
  Geometry geometry = {random.Int(1, 2), 1, random.Int(513, 1100), random.Size(40),
                       DrawAxes(random, 30, {1, 1, 2, 3}, {1, 2}, {1})};
  if (geometry.Taps() > 3) geometry.src_channels /= geometry.Taps() / 2;
  if (random.OneIn(2)) std::swap(geometry.src_channels, geometry.dst_channels);
  return Trimmed(geometry, 6'000'000);
}

Geometry ManyPixels(Random& random) {
  return Trimmed({random.Int(1, 9), 1, random.Size(12), random.Size(12),
                  DrawAxes(random, 4000, {1, 2, 3}, {1, 1, 2}, {1})});
}

Geometry SparseWindows(Random& random) {
  return Trimmed({random.Int(1, 3), random.Pick({1, 1, 2, 16}), random.Size(20), random.Size(20),
                  DrawAxes(random, 40, {1, 2, 3}, {3, 4, 5}, {1, 1, 2})});
}

Geometry WidePadding(Random& random) {
  Geometry geometry = Trimmed({random.Int(1, 2), random.Pick({1, 1, 8}), random.Size(24),
                               random.Size(24), DrawAxes(random, 20, {1, 3, 5}, {1, 1, 2}, {1, 2})},
                              200'000);
  for (Axis& axis : geometry.axes) {
    const dim_t windows = random.Int(1, geometry.axes.size() == 3 ? 2 : 5);
    axis.dst += 2 * windows;
    axis.pad += windows * axis.stride;
  }
  return geometry;
}

Geometry Winograd3x3(Random& random) {
  return Trimmed({random.Int(1, 4),
                  1,
                  WinogradChannels(random),
                  WinogradChannels(random),
                  {DrawAxis(random, random.Int(3, 20), 3), DrawAxis(random, random.Int(3, 20), 3)}},
                 6'000'000);
}

Geometry WinogradManyTiles(Random& random) {
  return {random.Int(1, 3),
          1,
          random.Int(16, 20),
          random.Int(16, 20),
          {DrawAxis(random, random.Int(30, 60), 3), DrawAxis(random, random.Int(30, 60), 3)}};
}

Geometry WinogradManyChannels(Random& random) {
  return {random.Int(1, 2),
          1,
          random.Int(64, 150),
          random.Int(64, 150),
          {DrawAxis(random, random.Int(6, 10), 3), DrawAxis(random, random.Int(6, 10), 3)}};
}

Geometry WinogradOtherKernels(Random& random) {
  Geometry geometry = {
      random.Int(1, 3), random.Pick({1, 1, 1, 2}), random.Int(16, 26), random.Int(16, 26), {}};
  const auto plane = [&](dim_t rows, dim_t columns, dim_t stride) {
    return std::vector<Axis>{DrawAxis(random, random.Int(8, 18), rows, stride),
                             DrawAxis(random, random.Int(8, 18), columns, stride)};
  };
  switch (random.Int(0, 7)) {
    case 0:
      geometry.axes = plane(5, 5, 1);
      break;
    case 1:
      geometry.axes = random.OneIn(2) ? plane(1, 7, 1) : plane(7, 1, 1);
      break;
    case 2:
      geometry.axes = plane(4, 4, 2);
      break;
    case 3:
      geometry.axes = DrawAxes(random, 400, {3}, {1}, {1, 2, 2, 3});
      break;
    case 4:
      geometry.axes = DrawAxes(random, 300, {3, 5, 7}, {2}, {1});
      break;
    default:
      geometry.axes =
          DrawAxes(random, 400, {1, 2, 3, 3, 4, 5, 6, 7, 9}, {1, 1, 1, 2, 3}, {1, 1, 1, 2});
  }
  return Trimmed(geometry, 6'000'000);
}

Geometry Depthwise(Random& random) {
  return Trimmed({random.Int(1, 3), 1 + random.Size(70), 1, 1,
                  DrawAxes(random, 400, {3, 3, 3, 5, 5, 7, 1, 2, 4, 9}, {1, 1, 1, 2, 2, 3},
                           {1, 1, 1, 1, 2, 3})});
}

// At a multiple of 256 channels, pixels share cache sets and kernels take whole lines.
Geometry DepthwiseManyChannels(Random& random) {
  const dim_t width = random.Pick({1, 1, 1, 1, 2, 4, 8, 16});
  return Trimmed({random.Int(1, 2), 256 / width, width, width,
                  DrawAxes(random, 150, {3, 3, 5, 7, 1, 2}, {1, 1, 2, 3}, {1, 1, 1, 2})});
}

Geometry DepthwiseLongFilter(Random& random) {
  return {1,
          random.Int(2, 20),
          1,
          1,
          {DrawAxis(random, random.Int(1, 600), random.Int(8, 140), random.Int(1, 2))}};
}

// Half are plain cases of a gain, since with 16 lanes few of the others are.
Geometry WinogradNarrowGroups(Random& random) {
  if (random.OneIn(2)) {
    return {1,
            random.Int(2, 3),
            random.Pick({16, 24}),
            32,
            {DrawAxis(random, random.Int(19, 24), 3), DrawAxis(random, random.Int(19, 24), 3)}};
  }
  return Trimmed({random.Int(1, 4), random.Int(2, 9), random.Pick({8, 12, 16, 24}),
                  random.Pick({8, 16, 24, 32}), DrawAxes(random, 400, {3}, {1}, {1})},
                 8'000'000);
}

// Arrays that outgrow the caches get kernels that prefetch.
Geometry PastTheCaches(Random& random) {
  const auto plane = [&](dim_t side, dim_t taps, dim_t stride) {
    return std::vector<Axis>{DrawAxis(random, side, taps, stride),
                             DrawAxis(random, side + 3, taps, stride)};
  };
  return random.Pick(
      {Geometry{2, 48, 1, 1, plane(130, 3, 1)}, Geometry{2, 40, 1, 1, plane(88, 3, 2)},
       Geometry{2, 1, 100, 9, plane(86, 1, 1)}, Geometry{2, 1, 100, 9, plane(44, 2, 2)}});
}

Geometry DepthwiseMultiplier(Random& random) {
  Geometry geometry = Depthwise(random);
  (random.OneIn(2) ? geometry.src_channels : geometry.dst_channels) = random.Pick({2, 2, 3, 4, 8});
  return Trimmed(geometry);
}

Geometry NarrowGroups(Random& random) {
  const dim_t width = random.Pick({2, 4, 8, 16});
  return Trimmed({random.Int(1, 3), 1 + random.Size(80 / width), width,
                  random.OneIn(4) ? random.Int(2, 9) : width,
                  DrawAxes(random, 250, {1, 3, 3, 3, 5}, {1, 1, 2}, {1, 1, 1, 2})});
}

Geometry StridedGroups(Random& random) {
  return Trimmed({random.Int(1, 4), random.Int(2, 7), random.Pick({8, 9, 16, 16, 24, 35}),
                  random.Pick({3, 16, 24, 70}), DrawAxes(random, 150, {1, 3, 3}, {2}, {1, 1, 2})});
}

Geometry DeepToNarrow(Random& random) {
  return Trimmed({random.Int(1, 3), 1, random.Int(5, 24), random.Int(48, 140),
                  DrawAxes(random, 120, {2, 3, 4}, {1, 2, 2}, {1})});
}

Geometry FewSourceChannels(Random& random) {
  return Trimmed({random.Int(1, 3), 1, random.Int(1, 4), random.Size(70),
                  DrawAxes(random, 700, {1, 3, 3, 4, 5, 7, 11}, {1, 1, 2, 2, 4}, {1, 1, 1, 2})});
}

Geometry FewDestinationChannels(Random& random) {
  Geometry geometry = FewSourceChannels(random);
  std::swap(geometry.src_channels, geometry.dst_channels);
  return Trimmed(geometry);
}

Geometry AnyKind(Random& random) {
  return random.Pick({Tiny, General, OneTap, SparseWindows, WidePadding, Depthwise,
                      DepthwiseMultiplier, NarrowGroups, FewSourceChannels,
                      FewDestinationChannels})(random);
}

Geometry AnyWinograd(Random& random) {
  return random.Pick({Winograd3x3, WinogradOtherKernels})(random);
}

Geometry EmptyBatch(Random& random) {
  Geometry geometry = AnyKind(random);
  geometry.batch = 0;
  return geometry;
}

// Both ways round, since the data gradient sums over the destination's channels.
Geometry With2048Channels(Random& random) {
  Geometry geometry = {1, 1, 2048, 32, {{12, 3, 1, 1, 1}, {12, 3, 1, 1, 1}}};
  if (random.OneIn(2)) std::swap(geometry.src_channels, geometry.dst_channels);
  return geometry;
}

}  // namespace dnnl_ops::test
