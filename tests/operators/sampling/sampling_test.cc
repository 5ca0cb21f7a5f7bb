// Coordinates are multiples of a power of two, so that every type finds the same pixels.
#include "dnnl_ops/ops/sampling.h"

#include <algorithm>
#include <cmath>

#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_ISA(Sampling);

TShape Joined(TShape first, const TShape& rest) {
  for (const dim_t size : rest) first.push_back(size);
  return first;
}

dim_t SizeOf(const TShape& shape) { return static_cast<dim_t>(shape.Size()); }

dim_t IndexAlong(int axis, const TShape& shape, dim_t number) {
  return number / PlainStrides(shape)[axis] % shape[axis];
}

Tensor Multiples(Random& random, const TShape& shape, double unit, dim_t least, dim_t most) {
  Tensor numbers(shape, 0.0);
  for (double& value : numbers.values) value = unit * static_cast<double>(random.Int(least, most));
  return numbers;
}

struct Reader {
  // The value between the pixels of `plane`, whose axes before `axis` have been dealt with.
  double At(const double* plane, const Values& place, int axis = 0) const {
    if (axis == sizes.ndim()) return *plane;
    const auto floor = static_cast<dim_t>(std::floor(place[axis]));
    const dim_t stride = PlainStrides(sizes)[axis];
    double sum = 0;
    for (dim_t i = floor - 1; i <= floor + 2; ++i) {
      const double weight = Weight(place[axis], static_cast<double>(i));
      const dim_t pixel = Inside(i, sizes[axis] - 1);
      if (weight != 0 && pixel >= 0) sum += weight * At(plane + pixel * stride, place, axis + 1);
    }
    return sum;
  }

  double Weight(double place, double pixel) const {
    const double d = std::abs(place - pixel);
    if (mode == "nearest") return pixel == std::nearbyint(place);
    if (mode == "linear") return std::max(1 - d, 0.0);
    return d <= 1 ? 1.25 * d * d * d - 2.25 * d * d + 1
                  : -0.75 * (d * d * d - 5 * d * d + 8 * d - 4);
  }

  dim_t Inside(dim_t i, dim_t last) const {
    if (padding == "zeros") return i > last ? -1 : i;
    if (padding == "border" || last == 0) return std::clamp<dim_t>(i, 0, last);
    while (i < 0 || i > last) i = i < 0 ? -i - !aligned : 2 * last - i + !aligned;
    return i;
  }

  TShape sizes;
  std::string mode = "linear";
  std::string padding = "zeros";
  bool aligned = false;
};

Case GridCase(Random& random) {
  const auto axes = static_cast<int>(random.Int(1, 3));
  const Reader reader{random.Shape(axes, 100),
                      random.Pick({"linear", "linear", "nearest", "cubic"}),
                      random.Pick({"zeros", "border", "reflection"}), random.OneIn(2)};
  const dim_t batch = random.Size(2), channels = random.Size(70);
  const TShape spatial = random.Shape(axes, 4000 / channels / axes);
  const Tensor x = random.Normal(Joined({batch, channels}, reader.sizes));
  const dim_t reach = random.Pick({36, 120}), points = SizeOf(spatial);
  const Tensor grid = Multiples(random, Joined({batch, axes}, spatial), 1.0 / 32, -reach, reach);
  Tensor y(Joined({batch, channels}, spatial), 0.0);
  Values place(axes);
  for (dim_t i = 0; i < y.size(); ++i) {
    for (int axis = 0; axis < axes; ++axis) {
      const double share =
          (grid[((i / points / channels + 1) * axes - 1 - axis) * points + i % points] + 1) / 2;
      const auto size = static_cast<double>(reader.sizes[axis]);
      place[axis] = reader.aligned ? share * (size - 1) : share * size - 0.5;
    }
    y[i] = reader.At(&x.values[i / points * SizeOf(reader.sizes)], place);
  }
  return {{"BilinearSampler",
           {{"mode", reader.mode},
            {"padding_mode", reader.padding},
            {"align_corners", Flag(reader.aligned)}},
           DNNLBilinearSamplerForward,
           {x, grid},
           {{y, dim_t{1} << 2 * axes, 1}}}};
}

TEST_P(Sampling, OnAGrid) { CheckCases(50, GridCase); }

TEST_P(Sampling, FarOutsideTheImage) {
  const Tensor grid({1, 1, 5}, {-INFINITY, -1e30, NAN, 1e30, INFINITY});
  const auto sampled = [&](const Values& image, const char* padding) {
    return ValuesOf(Invoke(MakeAttrs("BilinearSampler", {{"padding_mode", padding}}), {},
                           {ToArray({{1, 1, 3}, image}), ToArray(grid)})[0]);
  };
  EXPECT_EQ(sampled({NAN, NAN, NAN}, "zeros"), Values(5));
  EXPECT_EQ(sampled({1, 2, 3}, "border"), Values({1, 1, 1, 3, 3}));
  EXPECT_EQ(sampled({2, 2, 2}, "reflection"), Values(5, 2));
}

struct Bin {
  double start;
  double width;
};

double AlignedBin(const double* plane, const TShape& sizes, Bin row, Bin column, int ratio,
                  bool take_max) {
  const auto places = [&](Bin bin) {
    const int count = ratio > 0 ? ratio : static_cast<int>(std::ceil(bin.width));
    Values all;
    for (int i = 0; i < count; ++i) all.push_back(bin.start + (i + 0.5) * bin.width / count);
    return all;
  };
  const auto height = static_cast<double>(sizes[0]), width = static_cast<double>(sizes[1]);
  double sum = 0, count = 0, greatest = -HUGE_VAL;
  for (const double y : places(row)) {
    for (const double x : places(column)) {
      ++count;
      const double inside = y >= -1 && y <= height && x >= -1 && x <= width;
      const double top = std::clamp(y, 0.0, height - 1), left = std::clamp(x, 0.0, width - 1);
      for (const double i : {std::floor(top), std::floor(top) + 1}) {
        for (const double j : {std::floor(left), std::floor(left) + 1}) {
          const double term =
              inside * (1 - std::abs(top - i)) * (1 - std::abs(left - j)) *
              plane[static_cast<dim_t>(std::min(i, height - 1) * width + std::min(j, width - 1))];
          sum += term;
          greatest = std::max(greatest, term);
        }
      }
    }
  }
  return count == 0 ? 0 : take_max ? greatest : sum / count;
}

double PooledBin(const double* plane, const TShape& sizes, Bin row, Bin column) {
  const auto meets = [](Bin bin, dim_t pixel) {
    return static_cast<double>(pixel + 1) > bin.start &&
           static_cast<double>(pixel) < bin.start + bin.width;
  };
  double greatest = -HUGE_VAL;
  for (dim_t i = 0; i < SizeOf(sizes); ++i) {
    if (meets(row, i / sizes[1]) && meets(column, i % sizes[1]))
      greatest = std::max(greatest, plane[i]);
  }
  return std::isinf(greatest) ? 0 : greatest;
}

Case RegionCase(Random& random) {
  const bool pools = random.OneIn(3), aligned = random.OneIn(2), take_max = random.OneIn(3);
  const int ratio = random.Pick({-1, 0, 1, 2, 4});
  const dim_t batch = random.Size(3), channels = random.Size(40), count = random.Size(9);
  const TShape sizes{random.Size(12), random.Size(12)},
      bins{random.Pick({1, 2, 4}), random.Pick({1, 2, 4})};
  const Tensor x = random.Normal(Joined({batch, channels}, sizes));
  Tensor rois = Multiples(random, {count, 5}, 0.5, -20, 60),
         y(Joined({count, channels}, bins), 0.0);
  for (dim_t i = 0; i < count; ++i) rois[5 * i] = static_cast<double>(random.Int(-1, batch - 1));
  for (dim_t i = 0; i < y.size(); ++i) {
    const double* roi = &rois.values[5 * IndexAlong(0, y.shape, i)];
    if (roi[0] < 0) continue;
    const auto bin = [&](int axis) {
      double begin = roi[2 - axis] / 2, end = roi[4 - axis] / 2;
      if (pools) begin = std::round(begin), end = std::round(end) + 1;
      const bool shifts = aligned && !pools;
      const double width =
          (shifts ? end - begin : std::max(end - begin, 1.0)) / static_cast<double>(bins[axis]);
      return Bin{
          begin - 0.5 * shifts + width * static_cast<double>(IndexAlong(2 + axis, y.shape, i)),
          width};
    };
    const double* plane =
        &x.values[(static_cast<dim_t>(roi[0]) * channels + IndexAlong(1, y.shape, i)) *
                  SizeOf(sizes)];
    y[i] = pools ? PooledBin(plane, sizes, bin(0), bin(1))
                 : AlignedBin(plane, sizes, bin(0), bin(1), ratio, take_max);
  }
  Attributes attributes = {{"pooled_size", Text(bins)}, {"spatial_scale", "0.5"}};
  if (pools) return {{"ROIPooling", attributes, DNNLROIPoolingForward, {x, rois}, {Exactly(y)}}};
  attributes.insert(
      {{"sample_ratio", Text(ratio)}, {"aligned", Flag(aligned)}, {"take_max", Flag(take_max)}});
  // An adaptive sample's place is rounded at the size of its coordinate.
  return {{"_contrib_ROIAlign",
           attributes,
           DNNLROIAlignForward,
           {x, rois},
           {{y, 16, ratio > 0 ? 1.0 : 4.0}}}};
}

TEST_P(Sampling, OfRegions) { CheckCases(50, RegionCase); }

TEST_P(Sampling, OfRegionsThatAreHugeOrWrong) {
  const auto aligned = [](const Values& roi) {
    return ValuesOf(
        Invoke(MakeAttrs("_contrib_ROIAlign", {{"pooled_size", "(1,1)"}, {"spatial_scale", "1"}}),
               {}, {ToArray({{1, 1, 3, 3}, 1.0}), ToArray({{1, 5}, roi})})[0])[0];
  };
  EXPECT_EQ(aligned({0, -0x1p19, 0, 0x1p19, 1}), 4 * 0x1p-20);
  EXPECT_EQ(aligned({0, -1e30, -1e30, 1e30, 1e30}), 0);
  EXPECT_ERROR(aligned({1, 0, 0, 1, 1}), "image 1", "(1,1,3,3)");
  EXPECT_ERROR(aligned({0, 0, NAN, 1, 1}), "rois", "nan");
}

struct Windows {
  explicit Windows(Random& random) {
    const dim_t axes = random.Int(1, 3);
    for (int axis = 0; axis < axes; ++axis) {
      kernel.push_back(random.Int(1, axes == 3 ? 2 : 3));
      stride.push_back(random.Int(1, 3));
      dilate.push_back(random.Int(1, 2));
      pad.push_back(random.Int(0, 2));
      pad_end.push_back(random.Int(0, 2));
      const dim_t room = pad[axis] + pad_end[axis] - dilate[axis] * (kernel[axis] - 1) - 1;
      image.push_back(std::max<dim_t>(1, -room) + random.Int(0, axes == 1   ? 90
                                                                : axes == 2 ? 8
                                                                            : 2));
      counts.push_back((image[axis] + room) / stride[axis] + 1);
    }
  }

  dim_t Place(int axis, dim_t window, dim_t tap) const {
    return IndexAlong(axis, counts, window) * stride[axis] +
           IndexAlong(axis, kernel, tap) * dilate[axis] - pad[axis];
  }
  Attributes With(Attributes more) const {
    more.insert({{"kernel", Text(kernel)},
                 {"stride", Text(stride)},
                 {"dilate", Text(dilate)},
                 {"pad", Text(pad)},
                 {"pad_end", Text(pad_end)}});
    return more;
  }

  TShape kernel, stride, dilate, pad, pad_end, image, counts;
};

Case DeformableCase(Random& random) {
  const Windows w(random);
  const int axes = w.kernel.ndim();
  const dim_t groups = random.Int(1, 3), moved = random.Int(1, 2), batch = random.Size(2);
  const dim_t channels = groups * moved * random.Size(9), filters = groups * random.Size(9);
  const dim_t taps = SizeOf(w.kernel), points = SizeOf(w.counts), depth = channels / groups;
  const bool no_bias = random.OneIn(2);
  const Tensor x = random.Normal(Joined({batch, channels}, w.image));
  const Tensor offset =
      Multiples(random, Joined({batch, moved * taps * axes}, w.counts), 0.125, -20, 20);
  const Tensor mask = random.Normal(Joined({batch, moved * taps}, w.counts));
  const Tensor weight = random.Normal(Joined({filters, depth}, w.kernel)),
               bias = random.Normal({filters});
  Tensor y(Joined({batch, filters}, w.counts), 0.0);
  for (dim_t i = 0; i < y.size() && !no_bias; ++i) y[i] = bias[i / points % filters];
  const Reader reader{w.image};
  Values place(axes);
  for (dim_t i = 0; i < batch * channels * taps * points; ++i) {
    const dim_t point = i % points, tap = i / points % taps, plane = i / points / taps;
    const dim_t entry = plane / (channels / moved) * taps + tap, channel = plane % channels;
    for (int axis = 0; axis < axes; ++axis) {
      place[axis] = static_cast<double>(w.Place(axis, point, tap)) +
                    offset[(entry * axes + axis) * points + point];
    }
    const double value =
        mask[entry * points + point] * reader.At(&x.values[plane * SizeOf(w.image)], place);
    for (dim_t j = 0; j < filters / groups; ++j) {
      const dim_t filter = channel / depth * (filters / groups) + j;
      y[(plane / channels * filters + filter) * points + point] +=
          value * weight[(filter * depth + channel % depth) * taps + tap];
    }
  }
  Call call{"_contrib_ModulatedDeformableConvolution",
            w.With({{"num_filter", Text(filters)},
                    {"num_group", Text(groups)},
                    {"num_deformable_group", Text(moved)},
                    {"no_bias", Flag(no_bias)}}),
            DNNLModulatedDeformableConvolutionForward,
            {x, offset, mask, weight},
            {SumOfProducts(y, depth * taps + 1)}};
  if (!no_bias) call.inputs.push_back(bias);
  return {call};
}

TEST_P(Sampling, InADeformableConvolution) { CheckCases(25, DeformableCase); }

// With whole offsets it is a plain convolution. This one has rows for several products.
TEST(DeformableConvolution, WithoutOffsetsIsAConvolution) {
  Random random(1);
  const NDArray x = ToArray(random.Normal({2, 64, 25, 25})),
                weight = ToArray(random.Normal({8, 64, 3, 3}));
  const Attributes attributes = {
      {"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "8"}, {"no_bias", "1"}};
  OpContext strict;
  strict.math_mode = MathMode::kStrict;
  const NDArray plain = Invoke(MakeAttrs("Convolution", attributes), strict, {x, weight})[0];
  const NDArray deformed =
      Invoke(MakeAttrs("_contrib_ModulatedDeformableConvolution", attributes), strict,
             {x, ToArray({{2, 18, 25, 25}, 0.0}), ToArray({{2, 9, 25, 25}, 1.0}), weight})[0];
  EXPECT_EQ(
      Mismatch(ValuesOf(deformed), SumOfProducts({plain.shape(), ValuesOf(plain)}, 576), kFloat32),
      "");
}

Case Col2ImCase(Random& random) {
  const Windows w(random);
  const dim_t batch = random.Size(3), channels = random.Size(40);
  const dim_t taps = SizeOf(w.kernel), points = SizeOf(w.counts);
  const Tensor x = random.Normal({batch, channels * taps, points});
  Tensor y(Joined({batch, channels}, w.image), 0.0);
  for (dim_t i = 0; i < x.size(); ++i) {
    dim_t at = i / points / taps;
    for (int axis = 0; axis < w.image.ndim() && at >= 0; ++axis) {
      const dim_t place = w.Place(axis, i % points, i / points % taps);
      at = place < 0 || place >= w.image[axis] ? -1 : at * w.image[axis] + place;
    }
    if (at >= 0) y[at] += x[i];
  }
  return {{"col2im",
           w.With({{"output_size", Text(w.image)}}),
           Unary<DNNLCol2ImForward>,
           {x},
           {SumOfProducts(y, taps)}}};
}

TEST(Col2Im, AnyWindows) { CheckCases(40, Col2ImCase); }

}  // namespace
}  // namespace dnnl_ops::test
