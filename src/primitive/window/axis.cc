#include "primitive/window/axis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dnnl_ops {
namespace {

using Kind = AxisMap::Kind;

// A window before it is clipped to the input. Neither end ever falls from one output to the next.
struct Footprint {
  int64_t first;
  int64_t last;
  // For kLinear: the weight of `last`, if that is not `first` too.
  double fraction = 0;
};

// A filter may stand a little outside the input, where its edges are repeated.
double Coordinate(const AxisMap& map, int64_t output) {
  const double margin = map.kind == Kind::kFiltered ? 1 : 0;
  return std::clamp(map.coordinates.At(output), 0 - margin,
                    static_cast<double>(map.input - 1) + margin);
}

// The places less than the filter's reach from `center`, inside the input or not.
Footprint TapsAround(const Filter& filter, double center) {
  return {static_cast<int64_t>(std::floor(center - filter.Reach())) + 1,
          static_cast<int64_t>(std::ceil(center + filter.Reach())) - 1};
}

double WeightAt(const Filter& filter, double distance) {
  const double x = std::abs(distance) / filter.stretch;
  const double a = filter.coefficient;
  if (!filter.is_cubic) return 1 - x;
  return x < 1 ? 1 + x * x * ((a + 2) * x - (a + 3)) : a * (x - 1) * (x - 2) * (x - 2);
}

// Gives a window its weights, in `weights`, and drops the taps at either end that have none.
void ApplyFilter(const AxisMap& map, int64_t output, double* weights, Window& window) {
  const double center = Coordinate(map, output);
  const Footprint taps = TapsAround(map.filter, center);
  std::fill_n(weights, window.count, 0.0);
  double total = 0;
  for (int64_t tap = taps.first; tap <= taps.last; ++tap) {
    const int64_t input = Clamp(tap, 0, map.input - 1);
    if (map.filter.excludes_outside && input != tap) continue;
    const double weight = WeightAt(map.filter, static_cast<double>(tap) - center);
    weights[input - window.first] += weight;
    total += weight;
  }
  for (int64_t i = 0; i < window.count; ++i) {
    weights[i] = total != 0 ? weights[i] / total : 1 / static_cast<double>(window.count);
  }
  while (window.count > 1 && weights[window.count - 1] == 0) --window.count;
  for (; window.count > 1 && *window.weights == 0; --window.count, ++window.first) ++window.weights;
}

inline Footprint FootprintOf(const AxisMap& map, int64_t output) {
  if (map.kind == Kind::kSliding) {
    const int64_t first = output * map.stride - map.pad_begin;
    return {first, first + (map.kernel - 1) * map.dilation};
  }
  if (map.kind == Kind::kAdaptive) {
    return {output * map.input / map.output, ((output + 1) * map.input - 1) / map.output};
  }
  const double coordinate = Coordinate(map, output);
  if (map.kind == Kind::kFiltered) {
    const Footprint taps = TapsAround(map.filter, coordinate);
    return {Clamp(taps.first, 0, map.input - 1), Clamp(taps.last, 0, map.input - 1)};
  }
  const auto below = static_cast<int64_t>(coordinate);
  const double fraction = coordinate - static_cast<double>(below);
  const int64_t above = fraction > 0 ? below + 1 : below;
  return {map.kind == Kind::kCeil ? above : below, map.kind == Kind::kFloor ? below : above,
          fraction};
}

// How many taps of a footprint come before `place`.
inline int64_t TapsBefore(const AxisMap& map, const Footprint& footprint, int64_t place) {
  const int64_t distance = Clamp(place, footprint.first, footprint.last + 1) - footprint.first;
  return map.dilation == 1 ? distance : CeilDiv(distance, map.dilation);
}

inline double DivisorOf(const AxisMap& map, const Footprint& footprint) {
  if (map.divisor == AxisMap::Divisor::kOne) return 1;
  const int64_t taps = map.divisor == AxisMap::Divisor::kTapsWithPadding
                           ? TapsBefore(map, footprint, map.input + map.pad_end)
                           : TapsBefore(map, footprint, map.input) - TapsBefore(map, footprint, 0);
  return static_cast<double>(Max(taps, 1));
}

// The first output whose footprint passes `test`, as all later ones then do.
template <typename Test>
int64_t FirstOutput(const AxisMap& map, const Test& test) {
  Range left = {0, map.output};
  while (left.size() > 0) {
    const int64_t middle = left.begin + left.size() / 2;
    left = test(FootprintOf(map, middle)) ? Range{left.begin, middle} : Range{middle + 1, left.end};
  }
  return left.begin;
}

}  // namespace

double CoordinateMap::At(int64_t output) const {
  const double place = static_cast<double>(output) + shift;
  double scaled = rounded == Rounded::kRatioAndProduct
                      ? place * static_cast<float>(numerator / denominator)
                      : place * numerator / denominator;
  if (rounded != Rounded::kNothing) scaled = static_cast<float>(scaled);
  return scaled + offset;
}

int64_t AxisMap::MostTaps() const {
  // One more than exact arithmetic would give.
  if (kind == Kind::kFiltered) return Min(input, static_cast<int64_t>(2 * filter.Reach()) + 2);
  if (kind == Kind::kSliding) return Min(kernel, input);
  if (kind == Kind::kAdaptive) return CeilDiv(input, output) + (input % output != 0 ? 1 : 0);
  return kind == Kind::kLinear ? 2 : 1;
}

double DivisorOf(const AxisMap& map, int64_t output) {
  return DivisorOf(map, FootprintOf(map, output));
}

Range CoveredColumns(const AxisMap& map, bool transposed, Range targets) {
  if (transposed) {
    return {targets.begin + map.pad_begin - map.kernel + 1, targets.end + map.pad_begin};
  }
  return {targets.begin * map.stride - map.pad_begin,
          (targets.end - 1) * map.stride - map.pad_begin + map.kernel};
}

Range SlidingSources(const AxisMap& map, bool transposed, Range targets) {
  const Range covered = CoveredColumns(map, transposed, targets);
  const int64_t spacing = transposed ? map.stride : 1;
  const int64_t end = Min(CeilDiv(covered.end, spacing), transposed ? map.output : map.input);
  return {Min(CeilDiv(Max(covered.begin, 0), spacing), end), end};
}

Range InnerTargets(const AxisMap& map, bool transposed) {
  const int64_t room = map.input + map.pad_begin - map.kernel;
  const int64_t end = room < 0 ? 0 : Min(room / map.stride + 1, map.output);
  const Range outputs = {Min(CeilDiv(map.pad_begin, map.stride), end), end};
  if (!transposed) return outputs;
  // The inputs that only those outputs take, or would take if there were more.
  const int64_t last = Clamp(end * map.stride - map.pad_begin, 0, map.input);
  return {Clamp((outputs.begin - 1) * map.stride - map.pad_begin + map.kernel, 0, last), last};
}

Range AxisTable::Sources(Range some) const {
  Range sources = {INT64_MAX, 0};
  for (int64_t target = some.begin; target < some.end; ++target) {
    const Window& window = (*this)[target];
    if (window.count == 0) continue;
    sources.begin = Min(sources.begin, window.first);
    sources.end = Max(sources.end, window.first + (window.count - 1) * step + 1);
  }
  return sources.end == 0 ? Range{0, 0} : sources;
}

AxisTable ForwardTable(const AxisMap& map, AxisLabels labels, Range outputs, Scratch& scratch) {
  static constexpr double kWhole = 1;
  auto* windows = scratch.Take<Window>(outputs.size());
  const int64_t room = map.MostTaps();
  double* weights = map.HasWeights() ? scratch.Take<double>(room * outputs.size()) : nullptr;
  int64_t most_taps = 0;
  for (int64_t i = 0; i < outputs.size(); ++i) {
    const Footprint footprint = FootprintOf(map, outputs.begin + i);
    const int64_t skipped = TapsBefore(map, footprint, 0);
    const int64_t first = footprint.first + skipped * map.dilation;
    const int64_t count = TapsBefore(map, footprint, map.input) - skipped;
    windows[i] = {count > 0 ? first : 0, count,
                  (labels.within_window ? skipped : first) * labels.pitch,
                  DivisorOf(map, footprint), weights ? weights + room * i : &kWhole};
    if (map.kind == Kind::kFiltered) {
      ApplyFilter(map, outputs.begin + i, weights + room * i, windows[i]);
    } else if (weights) {
      weights[2 * i] = 1 - footprint.fraction;
      weights[2 * i + 1] = footprint.fraction;
    }
    most_taps = Max(most_taps, count);
    if (map.kind != Kind::kSliding || count < map.kernel) continue;
    // The windows that follow a whole one are the same but for their place, until the input ends.
    const int64_t end = Min(outputs.size(), i + 1 + (map.input - 1 - footprint.last) / map.stride);
    const int64_t label_gap = labels.within_window ? 0 : map.stride * labels.pitch;
    for (Window window = windows[i]; i + 1 < end;) {
      window.first += map.stride;
      window.label += label_gap;
      windows[++i] = window;
    }
  }
  return {outputs, windows, map.dilation, (labels.within_window ? 1 : map.dilation) * labels.pitch,
          most_taps};
}

AxisTable BackwardTable(const AxisMap& map, AxisLabels labels, Range inputs, Scratch& scratch) {
  const int64_t base = FirstOutput(map, [&](Footprint f) { return f.last >= inputs.begin; });
  const int64_t size = FirstOutput(map, [&](Footprint f) { return f.first >= inputs.end; }) - base;
  auto* footprints = scratch.Take<Footprint>(size);
  // Unless the map has weights, an output has one for all its inputs, and windows share these.
  const bool weighted = map.HasWeights();
  auto* weights = scratch.Take<double>((weighted ? map.MostTaps() : 1) * size);
  const AxisTable forward =
      weighted ? ForwardTable(map, labels, {base, base + size}, scratch) : AxisTable{};
  for (int64_t i = 0; i < size; ++i) {
    footprints[i] = FootprintOf(map, base + i);
    weights[i] = 1 / DivisorOf(map, footprints[i]);
  }

  const int64_t common = std::gcd(map.stride, map.dilation);
  const int64_t step = map.dilation / common;
  auto* windows = scratch.Take<Window>(inputs.size());
  double* next_weight = weights;
  int64_t most_taps = 0;
  Range spanning = {0, 0};
  for (int64_t input = inputs.begin; input < inputs.end; ++input) {
    while (spanning.begin < size && footprints[spanning.begin].last < input) ++spanning.begin;
    while (spanning.end < size && footprints[spanning.end].first <= input) ++spanning.end;
    int64_t first = spanning.begin;
    int64_t count = spanning.size();
    if (map.dilation > 1) {
      const int64_t limit = Min(spanning.end, first + step);
      while (first < limit && (input - footprints[first].first) % map.dilation != 0) ++first;
      count = first < limit ? CeilDiv(spanning.end - first, step) : 0;
    }
    const int64_t place =
        labels.within_window && count > 0 ? TapsBefore(map, footprints[first], input) : input;
    windows[input - inputs.begin] = {base + first, count, place * labels.pitch, 1,
                                     weighted ? next_weight : weights + first};
    for (int64_t i = first; weighted && i < spanning.end; ++i) {
      const Window& taps = forward.windows[i];
      const int64_t tap = input - taps.first;
      *next_weight++ = tap >= 0 && tap < taps.count ? taps.weights[tap] : 0;
    }
    most_taps = Max(most_taps, count);
    if (weighted || map.dilation > 1 || count == 0) continue;
    // The next inputs differ only in their labels, until an output's window begins or ends.
    int64_t end = Min(inputs.end, footprints[first].last + 1);
    if (spanning.end < size) end = Min(end, footprints[spanning.end].first);
    for (Window window = windows[input - inputs.begin]; input + 1 < end;) {
      window.label += labels.pitch;
      windows[++input - inputs.begin] = window;
    }
  }
  return {inputs, windows, step, labels.within_window ? -map.stride / common * labels.pitch : 0,
          most_taps};
}

}  // namespace dnnl_ops
