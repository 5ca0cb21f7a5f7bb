// The loops that visit the elements of a MapJob.
#pragma once

#include "primitive/elementwise/map.h"

namespace dnnl_ops {

// A job's arrays are numbered with the inputs first.
constexpr int kMapOutput = kMostMapInputs;
constexpr int kMapArrays = kMapOutput + 1;

// Strides count elements, and are 0 for an array that is broadcast or absent.
struct MapLoop {
  int64_t size;
  int64_t strides[kMapArrays];
};

// As few loops as the layouts allow, by rising stride in the output. Loops of size 1 bring their
// number up to three.
class MapNest {
 public:
  static constexpr int kColumns = 0, kRows = 1, kPlanes = 2;

  explicit MapNest(const MapJob& job);
  explicit MapNest(const MapLoop& only);

  int count() const { return count_; }
  const MapLoop& operator[](int at) const { return loops_[at]; }
  // Whether the rows are the loop along which some input lies, and the columns cross it.
  bool transposes() const { return transposes_; }

 private:
  void Add(const MapLoop& loop);
  void Merge();
  void ChooseRows();
  void Pad();

  // Blocks cut the channel axis into three loops.
  MapLoop loops_[TShape::kMaxRank + 2];
  int count_ = 0;
  bool transposes_ = false;
};

}  // namespace dnnl_ops
