// The costs are cycles of one core, fitted on Zen 3 and Zen 4. They ignore the number of threads,
// which must not change a result.
#include "kernels/conv/winograd/choice.h"

#include <algorithm>

#include <optional>

namespace dnnl_ops::conv::winograd {
namespace {

constexpr int64_t kLeastChannels = 8;
// Direct sums are more accurate and need less memory, so they win a close race.
constexpr double kLeastGain = 1.05;

// A group reads a narrow slice of each pixel, which costs transforms more than it costs sums.
constexpr double kLeastGainInGroups = 1.3;
constexpr double kCallCycles = 500;
// A narrower image is a strip, whose two axes need different forms.
constexpr int64_t kLeastSquareSide = 4;

class Costs {
 public:
  Costs(const Correlation& correlation, Task task, Target target)
      : c_(correlation),
        task_(task),
        lanes_(VectorLanes(target.isa)),
        fmas_(target.FmasPerCycle()),
        l3_bytes_(target.tuning->l3_bytes) {}

  double Direct(const Phase& phase) const {
    double taps = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const Sweep& sweep = phase.axes[axis];
      int64_t inside = 0;
      for (int64_t tap = 0; tap < sweep.taps; ++tap) {
        const int64_t met =
            StepsInside(sweep.Input(0, tap), sweep.in_stride, sweep.count, c_.in_size[axis]).size();
        // A tile lies along the width, and skips a tap only if all its rows can.
        inside += axis == 2 && met > 0 ? Min(sweep.count, met + 5) : met;
      }
      taps *= task_ == Task::kWeightGradient ? Ratio(sweep.taps, 1) : Ratio(inside, sweep.count);
    }
    const double pixels = Ratio(c_.batch * phase.Pixels(), 1);
    const double copies =
        task_ == Task::kWeightGradient ? 1.5 * pixels * taps * Vectors(c_.in_per_group) : 0;
    return Products(pixels, taps, Ratio(c_.in_per_group, 1)) + copies;
  }

  double Tiled(const Tiling& tiling) const {
    const double tiles = Ratio(c_.batch * tiling.tiles_per_image(), 1);
    const double points = Ratio(tiling.points(), 1);
    const double pieces = Ratio(tiling.pieces(), 1);
    const double filters =
        task_ == Task::kKeptFilters
            ? 0
            : 2 * points * pieces * Ratio(c_.in_per_group, 1) * Vectors(c_.out_per_group);
    const int64_t bundle = tiling.GroupsAtOnce(c_, lanes_);
    const double transforms =
        (pieces * Transform(bundle * c_.in_per_group) + Transform(bundle * c_.out_per_group)) /
        Ratio(bundle, 1);
    return Products(tiles, points, pieces * Ratio(c_.in_per_group, 1)) +
           tiles * (points + 4) * transforms + filters + kCallCycles;
  }

 private:
  static double Ratio(int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  }
  double Vectors(int64_t channels) const { return Ratio(CeilDiv(channels, lanes_), 1); }
  // For each point of a tile.
  double Transform(int64_t channels) const {
    return (7 + Vectors(channels) * Ratio(lanes_ + 10, 5)) * (fmas_ == 1 ? 1.6 : 1);
  }

  // Of `count` products with `rows` rows each, and of moving their weights.
  double Products(double rows, double count, double depth) const {
    const double out_vectors = Vectors(c_.out_per_group);
    const double multiplying = count * std::max(rows, 4.0) * (depth + 6) * out_vectors / fmas_;
    const double bytes = count * depth * out_vectors * Ratio(lanes_ * 4, 1);
    if (task_ != Task::kKeptFilters) return multiplying + bytes / 6;
    // In a network a layer can count on little of L3, and threads share the way to memory.
    const double cached = std::min(bytes, Ratio(l3_bytes_, 8 * c_.groups));
    const double streaming = cached / 16 + (bytes - cached) / 4.5;
    return std::max(multiplying, streaming) + std::min(multiplying, streaming) / 4;
  }

  const Correlation& c_;
  Task task_;
  int64_t lanes_;
  int fmas_;
  int64_t l3_bytes_;
};

// Each choice of forms has a pack of its own, of several times the weights' size. If the choice
// followed the remainders of an image's sides, a layer would pack again for most new sizes. So kept
// filters that treat both axes alike get square tiles, and no F(3, 3), which lies between two
// others.
bool IsOffered(const Phase& phase, Task task, int row, int column) {
  const Sweep& height = phase.axes[1];
  const Sweep& width = phase.axes[2];
  if (!AxisTiling::Fits(height, kForms[row]) || !AxisTiling::Fits(width, kForms[column]))
    return false;
  const bool alike = height.taps == width.taps && height.in_stride == width.in_stride &&
                     Min(height.count, width.count) >= kLeastSquareSide;
  return task != Task::kKeptFilters || !alike ||
         (row == column && !(kForms[row].outputs == 3 && kForms[row].taps == 3));
}

}  // namespace

std::vector<Tiling> ChooseTilings(const Correlation& correlation, Task task, Target target,
                                  bool direct_pairs) {
  if (Min(correlation.in_per_group, correlation.out_per_group) < kLeastChannels) return {};
  const Costs costs(correlation, task, target);
  std::vector<Tiling> tilings;
  double direct = 0;
  double tiled = 0;
  for (const Phase& phase : correlation.phases) {
    if (phase.Taps() == 0) return {};
    std::optional<Tiling> best;
    double least = 0;
    for (int row = 0; row < kFormCount; ++row) {
      for (int column = 0; column < kFormCount; ++column) {
        if (!IsOffered(phase, task, row, column)) continue;
        const Tiling tiling(phase, row, column);
        const double cost = costs.Tiled(tiling);

        if (best && cost >= least) continue;
        best = tiling;
        least = cost;
      }
    }
    tilings.push_back(*best);
    direct += costs.Direct(phase) / (direct_pairs ? 2 : 1);
    tiled += least;
  }
  if (tiled * (correlation.groups > 1 ? kLeastGainInGroups : kLeastGain) >= direct) return {};
  return tilings;
}

}  // namespace dnnl_ops::conv::winograd
