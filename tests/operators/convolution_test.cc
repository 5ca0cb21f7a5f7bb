// Convolution and Deconvolution. Each test draws geometries of one kind and runs them as both
// operators, so that every kernel is met in all three directions, with and without a bias.
#include <algorithm>
#include <cmath>

#include "harness/harness.h"

namespace dnnl_ops::test {
namespace {

// Destination position o and tap t meet at source position o * stride + t * dilation - pad.
struct Axis {
  dim_t dst = 1;
  dim_t taps = 1;
  dim_t stride = 1;
  dim_t dilation = 1;
  dim_t pad = 0;
  // Source positions past the last window: a deconvolution's adj.
  dim_t extra = 0;

  dim_t src() const { return stride * (dst - 1) + dilation * (taps - 1) + 1 - 2 * pad + extra; }
};

// A convolution maps the source to the destination, and a deconvolution the other way.
struct Geometry {
  dim_t batch = 1;
  dim_t groups = 1;
  // Of one group.
  dim_t src_channels = 1;
  dim_t dst_channels = 1;
  std::vector<Axis> axes;

  template <typename Field>
  TShape Tuple(Field field, TShape leading = {}) const {
    for (const Axis& axis : axes) leading.push_back(std::invoke(field, axis));
    return leading;
  }
  TShape SrcShape() const { return Tuple(&Axis::src, {batch, groups * src_channels}); }
  TShape DstShape() const { return Tuple(&Axis::dst, {batch, groups * dst_channels}); }
  TShape WeightShape() const { return Tuple(&Axis::taps, {groups * dst_channels, src_channels}); }
  dim_t Taps() const { return Tuple(&Axis::taps).Size(); }
  dim_t Products() const { return DstShape().Size() * src_channels * Taps(); }
};

// The reference.

// For each tap, the destination and source pixels that it joins.
using Links = std::vector<std::vector<std::pair<dim_t, dim_t>>>;

Links LinksOf(const Geometry& geometry) {
  Links links = {{{0, 0}}};
  for (const Axis& axis : geometry.axes) {
    const dim_t src_size = axis.src();
    Links longer;
    for (const auto& outer : links) {
      for (dim_t tap = 0; tap < axis.taps; ++tap) {
        auto& joined = longer.emplace_back();
        for (const auto& [outer_dst, outer_src] : outer) {
          for (dim_t dst = 0; dst < axis.dst; ++dst) {
            const dim_t src = dst * axis.stride + tap * axis.dilation - axis.pad;
            if (src < 0 || src >= src_size) continue;
            joined.emplace_back(outer_dst * axis.dst + dst, outer_src * src_size + src);
          }
        }
      }
    }
    links = std::move(longer);
  }
  return links;
}

// The three passes are the derivatives of one sum, of src * weight * dst over all links: each of
// these members is computed from the other two arrays.
struct Passes {
  Tensor src;
  Tensor weight;
  Tensor dst;
};

Passes Reference(const Geometry& geometry, const Tensor& src, const Tensor& weight,
                 const Tensor& dst) {
  Passes passes = {Tensor(src.shape, 0.0), Tensor(weight.shape, 0.0), Tensor(dst.shape, 0.0)};
  const Links links = LinksOf(geometry);
  const dim_t src_pixels = geometry.Tuple(&Axis::src).Size();
  const dim_t dst_pixels = geometry.Tuple(&Axis::dst).Size();
  const dim_t filters = geometry.groups * geometry.dst_channels;
  for (dim_t image = 0; image < geometry.batch; ++image) {
    dim_t w = 0;
    for (dim_t filter = 0; filter < filters; ++filter) {
      const dim_t group = image * geometry.groups + filter / geometry.dst_channels;
      const dim_t dst_plane = (image * filters + filter) * dst_pixels;
      for (dim_t channel = 0; channel < geometry.src_channels; ++channel) {
        const dim_t src_plane = (group * geometry.src_channels + channel) * src_pixels;
        for (const auto& tap : links) {
          const double factor = weight[w];
          double sum = 0;
          for (const auto& [d, s] : tap) {
            passes.dst[dst_plane + d] += factor * src[src_plane + s];
            passes.src[src_plane + s] += factor * dst[dst_plane + d];
            sum += src[src_plane + s] * dst[dst_plane + d];
          }
          passes.weight[w++] += sum;
        }
      }
    }
  }
  return passes;
}

void AddBias(Random& random, Call* forward, Call* backward) {
  Expected& y = forward->outputs[0];
  const Tensor& dy = backward->inputs[0];
  const dim_t channels = dy.shape[1];
  const dim_t pixels = dy.shape.ProdShape(2, dy.shape.ndim());
  const Tensor bias = random.Normal({channels});
  Tensor dbias(bias.shape, 0.0);
  for (dim_t plane = 0; plane < dy.shape[0] * channels; ++plane) {
    for (dim_t i = plane * pixels; i < (plane + 1) * pixels; ++i) {
      y.tensor[i] += bias[plane % channels];
      dbias[plane % channels] += dy[i];
    }
  }
  forward->inputs.push_back(bias);
  backward->inputs.push_back(bias);
  backward->outputs.push_back(SumOfProducts(dbias, dy.shape[0] * pixels));
}

// Cases.

enum class Data { kFinite, kNonFinite };

Attributes AttributesOf(Random& random, const Geometry& geometry, bool transposed, bool has_bias) {
  const dim_t filters = transposed ? geometry.src_channels : geometry.dst_channels;
  Attributes attributes = {{"kernel", Text(geometry.Tuple(&Axis::taps))},
                           {"num_filter", Text(geometry.groups * filters)}};
  // A default is as often left out as spelt out.
  const auto set = [&](const char* key, const std::string& value, const std::string& usual) {
    if (value != usual || random.OneIn(2)) attributes[key] = value;
  };
  const auto set_tuple = [&](const char* key, dim_t Axis::*field) {
    const TShape tuple = geometry.Tuple(field);
    set(key, Text(tuple), Text(TShape(tuple.ndim(), Axis().*field)));
  };
  set("num_group", Text(geometry.groups), "1");
  set("no_bias", Flag(!has_bias), Flag(transposed));
  set_tuple("stride", &Axis::stride);
  set_tuple("dilate", &Axis::dilation);

  // target_shape crops an odd amount by one more at the low end, and overrides pad and adj.
  const bool has_target =
      std::all_of(geometry.axes.begin(), geometry.axes.end(),
                  [](const Axis& axis) { return axis.extra <= std::min<dim_t>(axis.pad, 1); });
  if (transposed && has_target && random.OneIn(3)) {
    attributes["target_shape"] = Text(geometry.Tuple(&Axis::src));
    if (random.OneIn(2)) attributes["pad"] = Text(geometry.Tuple(&Axis::taps));
    return attributes;
  }
  set_tuple("pad", &Axis::pad);
  if (transposed) set_tuple("adj", &Axis::extra);
  return attributes;
}

Case MakeCase(Random& random, const Geometry& geometry, bool transposed, Data data) {
  Tensor src = random.Normal(geometry.SrcShape());
  Tensor dst = random.Normal(geometry.DstShape());
  const Tensor weight = random.Normal(geometry.WeightShape());
  const bool poison_dst = data == Data::kNonFinite && random.OneIn(2);
  if (poison_dst) random.Poison(&dst);
  if (data == Data::kNonFinite && (!poison_dst || random.OneIn(2))) random.Poison(&src);

  Passes passes = Reference(geometry, src, weight, dst);
  const Expected to_src =
      SumOfProducts(std::move(passes.src), geometry.dst_channels * geometry.Taps());
  const Expected to_dst =
      SumOfProducts(std::move(passes.dst), geometry.src_channels * geometry.Taps());
  Expected dweight =
      SumOfProducts(std::move(passes.weight), geometry.batch * geometry.Tuple(&Axis::dst).Size());
  // Whether infinity times the padding counts as NaN is left open.
  dweight.specified = !poison_dst || geometry.Tuple(&Axis::pad) == TShape(src.shape.ndim() - 2, 0);

  const bool has_bias = random.OneIn(2);
  const Attributes attributes = AttributesOf(random, geometry, transposed, has_bias);
  Case made =
      transposed
          ? Case{{"Deconvolution", attributes, DNNLDeconvolutionForward, {dst, weight}, {to_src}},
                 Call{"_backward_Deconvolution",
                      attributes,
                      DNNLDeconvolutionBackward,
                      {src, dst, weight},
                      {to_dst, dweight}}}
          : Case{{"Convolution", attributes, DNNLConvolutionForward, {src, weight}, {to_dst}},
                 Call{"_backward_Convolution",
                      attributes,
                      DNNLConvolutionBackward,
                      {dst, src, weight},
                      {to_src, dweight}}};
  if (has_bias) AddBias(random, &made.forward, &*made.backward);
  made.differentiable = data == Data::kFinite;
  return made;
}

// Geometries.

// No padding, "same" padding, or now and then more than a window holds.
Axis DrawAxis(Random& random, dim_t dst, dim_t taps, dim_t stride = 1, dim_t dilation = 1) {
  const dim_t reach = dilation * (taps - 1);
  Axis axis = {dst, taps, stride, dilation, 0, random.Int(0, stride - 1)};
  axis.pad = random.Pick({dim_t{0}, reach / 2, reach / 2, reach / 2, random.Int(0, reach + 2)});
  while (axis.src() < 1) --axis.pad;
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
    if (i == 0 || !alike)
      kind = {1, random.Pick(taps), random.Pick(strides), random.Pick(dilations)};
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
    while (longest.src() < 1) --longest.pad;
  }
  return geometry;
}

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

dim_t WinogradChannels(Random& random) {
  return random.OneIn(2) ? random.Int(16, 40) : random.Pick({16, 32, 48});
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

Geometry DepthwiseMultiplier(Random& random) {
  Geometry geometry = Depthwise(random);
  (random.OneIn(2) ? geometry.src_channels : geometry.dst_channels) = random.Pick({2, 2, 3, 4, 8});
  return Trimmed(geometry);
}

Geometry NarrowGroups(Random& random) {
  const dim_t width = random.Pick({2, 4, 8});
  return Trimmed({random.Int(1, 3), 1 + random.Size(64 / width), width,
                  random.OneIn(4) ? random.Int(2, 9) : width,
                  DrawAxes(random, 250, {1, 3, 3, 3, 5}, {1, 1, 2}, {1, 1, 1, 2})});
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
  Geometry geometry = {1, 1, 2048, 16, {{12, 3, 1, 1, 1}, {12, 3, 1, 1, 1}}};
  if (random.OneIn(2)) std::swap(geometry.src_channels, geometry.dst_channels);
  return geometry;
}

Coverage Check(int count, Geometry (*draw)(Random&), Data data = Data::kFinite) {
  return CheckCases(count, [&](Random& random) {
    const Geometry geometry = draw(random);
    return MakeCase(random, geometry, random.OneIn(2), data);
  });
}

SUITE_ON_EACH_PATH(Convolution);

TEST_P(Convolution, Tiny) { Check(100, Tiny); }
TEST_P(Convolution, General) { Check(40, General); }
TEST_P(Convolution, OneTap) { Check(25, OneTap); }
TEST_P(Convolution, LongReduction) { Check(10, LongReduction); }
TEST_P(Convolution, ManyPixels) { Check(10, ManyPixels); }
TEST_P(Convolution, StrideBeyondKernel) { Check(15, SparseWindows); }
TEST_P(Convolution, WidePadding) { Check(15, WidePadding); }
TEST_P(Convolution, Winograd3x3) { Check(20, Winograd3x3); }
TEST_P(Convolution, WinogradManyTiles) { EXPECT_TRUE(Check(3, WinogradManyTiles).went_parallel); }
TEST_P(Convolution, WinogradManyChannels) { Check(3, WinogradManyChannels); }
TEST_P(Convolution, WinogradOtherKernels) { Check(35, WinogradOtherKernels); }
TEST_P(Convolution, WinogradAt2048Channels) { Check(2, With2048Channels); }
TEST_P(Convolution, Depthwise) { Check(50, Depthwise); }
TEST_P(Convolution, DepthwiseMultiplier) { Check(15, DepthwiseMultiplier); }
TEST_P(Convolution, NarrowGroups) { Check(30, NarrowGroups); }
TEST_P(Convolution, FewSourceChannels) { Check(30, FewSourceChannels); }
TEST_P(Convolution, FewDestinationChannels) { Check(20, FewDestinationChannels); }
TEST_P(Convolution, NonFiniteData) { Check(50, AnyKind, Data::kNonFinite); }
TEST_P(Convolution, NonFiniteDataInWinograd) { Check(15, AnyWinograd, Data::kNonFinite); }
TEST_P(Convolution, EmptyBatch) { Check(10, EmptyBatch); }

}  // namespace
}  // namespace dnnl_ops::test
