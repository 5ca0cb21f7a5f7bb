// Each candidate is compared with the boxes kept so far, a vector of them at a time. That takes
// quadratic time, so the candidates are first put in groups that cannot suppress one another: by
// class, or else by the gaps between them along the first axis. Detectors make such gaps on
// purpose, when they shift each class's boxes aside to treat all classes in one call.
#include "primitive/indexing/suppression.h"

#include <algorithm>
#include <limits>

#include "primitive/elements.h"
#include "primitive/indexing/order.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

template <typename T>
struct Box {
  Box(const Suppression& problem, int64_t number) {
    const T* given = static_cast<const T*>(problem.boxes) + number * problem.stride;
    for (int axis = 0; axis < 2; ++axis) {
      const T first = given[axis];
      const T second = given[axis + 2];
      const bool centered = problem.format == BoxFormat::kCenter;
      low[axis] = centered ? first - second / 2 : first;
      high[axis] = centered ? first + second / 2 : second;
      if (problem.format == BoxFormat::kCorners && second < first) std::swap(low[axis], high[axis]);
    }
    area = (high[0] - low[0]) * (high[1] - low[1]);
  }

  T low[2];
  T high[2];
  T area;
};

// Boxes with an array for each field, so that vectors can be loaded.
template <typename T>
class KeptBoxes {
 public:
  KeptBoxes(Scratch& scratch, int64_t capacity)
      : capacity_(capacity), fields_(scratch.Take<T>(kFields * capacity)) {}

  void Set(int64_t place, const Box<T>& box) {
    const T values[kFields] = {box.low[0], box.low[1], box.high[0], box.high[1], box.area};
    for (int field = 0; field < kFields; ++field)
      fields_[field * capacity_ + place] = values[field];
  }

  bool Suppress(const Box<T> box, Range places, T threshold) const {
    constexpr int64_t kBoxesPerCheck = 32;
    const T* low0 = fields_;
    const T* low1 = low0 + capacity_;
    const T* high0 = low1 + capacity_;
    const T* high1 = high0 + capacity_;
    const T* area = high1 + capacity_;
    for (int64_t begin = places.begin; begin < places.end; begin += kBoxesPerCheck) {
      const int64_t end = Min(begin + kBoxesPerCheck, places.end);
      int hits = 0;
#pragma omp simd reduction(| : hits)
      for (int64_t i = begin; i < end; ++i) {
        const T width = Lesser(high0[i], box.high[0]) - Greater(low0[i], box.low[0]);
        const T height = Lesser(high1[i], box.high[1]) - Greater(low1[i], box.low[1]);
        const T shared = width * height;
        const T iou = shared / (area[i] + box.area - shared);
        hits |= static_cast<int>(Lesser(width, height) > 0) & static_cast<int>(iou > threshold);
      }
      if (hits != 0) return true;
    }
    return false;
  }

 private:
  static constexpr int kFields = 5;
  // Unlike std::min and std::max, these take values, and so become one instruction.
  static T Lesser(T a, T b) { return a < b ? a : b; }
  static T Greater(T a, T b) { return a > b ? a : b; }

  int64_t capacity_;
  T* fields_;
};

// Both give each candidate the first place of its group, if the groups are laid end to end.
void GroupByClass(const int64_t* classes, int64_t count, int64_t* groups) {
  Scratch scratch;
  auto* order = scratch.Take<int64_t>(count);
  OrderRow(kInt64, classes, count, count, SortOrder::kAscending, order);
  for (int64_t place = 0, first = 0; place < count; ++place) {
    if (classes[order[place]] != classes[order[first]]) first = place;
    groups[order[place]] = first;
  }
}

template <typename T>
void GroupByGaps(const Suppression& problem, const int64_t* candidates, int64_t count,
                 int64_t* groups) {
  Scratch scratch;
  auto* order = scratch.Take<int64_t>(count);
  T* lows = scratch.Take<T>(count);
  T* highs = scratch.Take<T>(count);
  for (int64_t j = 0; j < count; ++j) {
    const Box<T> box(problem, candidates[j]);
    lows[j] = box.low[0];
    highs[j] = box.high[0];
  }
  OrderRow(problem.dtype, lows, count, count, SortOrder::kAscending, order);
  T reach = -std::numeric_limits<T>::infinity();
  for (int64_t place = 0, first = 0; place < count; ++place) {
    if (lows[order[place]] >= reach) first = place;
    reach = std::max(reach, highs[order[place]]);
    groups[order[place]] = first;
  }
}

template <typename T>
int64_t Suppress(const Suppression& problem, int64_t* candidates, int64_t count) {
  // Sorting a candidate into its group costs about as much as comparing it with so many boxes.
  constexpr int64_t kFewBoxes = 128;
  Scratch scratch;
  int64_t* groups = nullptr;
  if (problem.classes != nullptr) {
    groups = scratch.Take<int64_t>(count);
    GroupByClass(problem.classes, count, groups);
  } else if (Min(count, problem.most_kept) > kFewBoxes) {
    groups = scratch.Take<int64_t>(count);
    GroupByGaps<T>(problem, candidates, count, groups);
  }
  // How many boxes each group has kept, by its first place.
  auto* sizes = scratch.Take<int64_t>(groups != nullptr ? count : 1);
  std::fill_n(sizes, groups != nullptr ? count : 1, 0);

  KeptBoxes<T> boxes(scratch, count);
  int64_t kept = 0;
  for (int64_t j = 0; j < count && kept < problem.most_kept; ++j) {
    const Box<T> box(problem, candidates[j]);
    const int64_t first = groups != nullptr ? groups[j] : 0;
    if (boxes.Suppress(box, {first, first + sizes[first]}, static_cast<T>(problem.threshold)))
      continue;
    boxes.Set(first + sizes[first]++, box);
    candidates[kept++] = candidates[j];
  }
  return kept;
}

}  // namespace

int64_t SuppressBoxes(const Suppression& problem, int64_t* candidates, int64_t count) {
  return problem.dtype == kFloat32 ? Suppress<float>(problem, candidates, count)
                                   : Suppress<double>(problem, candidates, count);
}

}  // namespace dnnl_ops
