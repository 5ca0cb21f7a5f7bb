#include "io/onnx/resize_filter.h"

#include <algorithm>
#include <cmath>

#include "dnnl_ops/registry.h"
#include "operator/window/resize.h"

namespace dnnl_ops::io::onnx {
namespace {

// For one axis. A real image needs about four for each of its rows or columns.
constexpr double kMostWeights = 1 << 24;

struct Filter {
  bool is_cubic;
  double cubic_coefficient;
  bool excludes_outside;

  // Keys' cubic, or the triangle.
  double At(double distance) const {
    const double x = std::fabs(distance);
    const double a = cubic_coefficient;
    if (!is_cubic) return std::max(1 - x, 0.0);
    if (x <= 1) return 1 + x * x * ((a + 2) * x - (a + 3));
    return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
  }
};

// `leading` at `axis`, and then a 1 for each later axis of `x`.
TShape AlongAxis(TShape leading, const Value* x, int axis) {
  for (int later = axis + 1; later < x->rank(); ++later) leading.push_back(1);
  return leading;
}

// The filter is wider by `stretch` than for plain interpolation.
Value* FilterAxis(const Lowering& l, Value* x, int axis, const std::vector<double>& centres,
                  const Filter& filter, double stretch) {
  const dim_t last = x->shape[axis].Pin() - 1;
  const auto reach = static_cast<dim_t>(std::ceil((filter.is_cubic ? 2 : 1) * stretch));
  Integers indices;
  std::vector<double> weights;
  for (const double centre : centres) {
    const auto below = static_cast<dim_t>(std::floor(centre));
    double total = 0;
    for (dim_t index = below - reach + 1; index <= below + reach; ++index) {
      indices.push_back(std::clamp<dim_t>(index, 0, last));
      const bool counts = !filter.excludes_outside || indices.back() == index;
      weights.push_back(counts ? filter.At((index - centre) / stretch) : 0);
      total += weights.back();
    }
    std::for_each(weights.end() - 2 * reach, weights.end(), [&](double& each) { each /= total; });
  }
  const TShape taps = {static_cast<dim_t>(centres.size()), 2 * reach};
  Value* neighbours = l.Add("take", {x, l.program.Integers(taps, indices)}, TakeParam{axis});
  Value* factors = l.program.Numbers(AlongAxis(taps, x, axis), weights, x->dtype);
  ReduceParam over_taps = ReductionFor("sum");
  over_taps.axis = TShape{axis + 1};
  return l.Add("sum", {l.Add("broadcast_mul", {neighbours, factors})}, over_taps);
}

std::vector<double> CentresOf(const AxisMap& map) {
  const CoordinateMap& at = map.coordinates;
  std::vector<double> centres(map.output);
  for (dim_t i = 0; i < map.output; ++i)
    centres[i] = (i + at.shift) * at.numerator / at.denominator + at.offset;
  return centres;
}

// Moves centres that span [0, last] into the crop. Returns 1 for each that stays in the input.
std::vector<double> Crop(double start, double end, double last, std::vector<double>* centres) {
  std::vector<double> inside;
  for (double& centre : *centres) {
    centre = start * last + (end - start) * (centres->size() > 1 ? centre : last / 2);
    inside.push_back(centre >= 0 && centre <= last ? 1 : 0);
    if (inside.back() == 0) centre = 0;
  }
  return inside;
}

}  // namespace

Value* ResizeByFilter(const Lowering& l, const AttributeTexts& attributes,
                      const std::vector<double>& starts, const std::vector<double>& ends) {
  const TShape shape = l.Input(0)->shape.Pin();
  const int dtype = l.Input(0)->dtype;
  const NodeAttrs linear = MakeAttrs("Resize", attributes);
  std::vector<int> types = {dtype};
  InferType(linear, &types);  // Refuses integers.
  const auto& param = ParamOf<ResizeParam>(linear);
  Spatial spatial = DescribeResize(param, shape);
  const Filter filter{l.Text("mode", "") == "cubic", l.Float("cubic_coeff_a", -0.75),
                      l.Int("exclude_outside", 0) != 0};

  Value* x = l.program.Cast(l.Input(0), dtype == kFloat64 ? kFloat64 : kFloat32);
  Values masks;
  for (int axis = 2; axis < shape.ndim(); ++axis) {
    const AxisMap& map = spatial[axis - 2];
    const auto input = static_cast<double>(shape[axis]);
    const auto output = static_cast<double>(map.output);
    const double scale = param.scales.empty() ? output / input : param.scales[axis - 2];
    const bool crops = !starts.empty() && (starts[axis] != 0 || ends[axis] != 1);
    if (scale == 1 && output == input && !crops) continue;
    const double stretch = l.Int("antialias", 0) != 0 ? std::max(1 / scale, 1.0) : 1;
    Require(4 * stretch * output <= kMostWeights, "an axis of ", shape[axis],
            " cannot be filtered to ", map.output);
    std::vector<double> centres = CentresOf(map);
    if (!starts.empty()) {
      const std::vector<double> inside = Crop(starts[axis], ends[axis], input - 1, &centres);
      masks.push_back(l.program.Numbers(AlongAxis({map.output}, x, axis), inside, kBool));
    }
    x = FilterAxis(l, x, axis, centres, filter, stretch);
  }
  for (Value* inside : masks)
    x = l.Add("_npi_where", {inside, x, l.Scalar(l.Float("extrapolation_value", 0), x->dtype)});
  return l.program.Cast(x, dtype);
}

}  // namespace dnnl_ops::io::onnx
