// A schedule at one set of sizes: steps, with a layout and a place in memory for every array.
// Planning again reuses its lists, so that it seldom allocates.
#pragma once

#include <vector>

#include "graph/plan/schedule.h"

namespace dnnl_ops::graph {

struct Place {
  // Into the plan's lists.
  int buffer;
  int layout;
  int64_t offset_bytes;
  int dtype;
  // Whether it is an input or a constant just as that was given.
  bool is_original = false;
};

struct PlanBuffer {
  // The kept memory holds what follows from the sizes, from the plan's first run to its last.
  // A cache is an input's memory, lengthened.
  enum class Kind { kArena, kKept, kInput, kCache, kOutput, kConstant };
  Kind kind;
  // The schedule's array that names it.
  int array;
  int64_t bytes = 0;
  // The offset in the arena or the kept memory, or which input or output it is.
  int64_t position = 0;
  const NDArray* constant = nullptr;
  bool follows_sizes = false;
  // The first and the last step that uses it.
  int birth = kNone;
  int death = kNone;
  // The buffer into which it has moved, and where in that.
  int home = kNone;
  int64_t home_offset = 0;
};

struct Step {
  // Of the schedule, or kNone for a copy that planning adds.
  int task;
  const NodeAttrs* attrs;
  // Into Plan::operands, which has the inputs' places and then the outputs'. An output that nothing
  // reads has kNone.
  int first_operand;
  int input_count;
  int output_count;
  bool is_reorder = false;
  // Such a step is needed only in the plan's first run.
  bool follows_sizes = false;

  int first_output() const { return first_operand + input_count; }
  int end() const { return first_output() + output_count; }
};

struct Plan {
  explicit Plan(const Schedule& source) : schedule(source) {}

  const Layout& LayoutOf(int place) const { return layouts[places[place].layout]; }
  int64_t SpanBytes(int place) const;
  // Whether a place is all of a buffer in the arena.
  bool FillsBuffer(int place) const;
  // Whether it is one of `caches`.
  bool IsCache(int place) const;
  // Each returns the index of what it adds.
  int AddLayout(const Layout& layout);
  int AddPlace(const Place& place);
  // A place in a buffer of its own, for the schedule's array.
  int AddBuffer(int layout, int array);
  // A step that copies between two places of one shape.
  Step CopyStep(int from, int to);
  // For a place that every run reads.
  void KeepIfItFollowsSizes(int place);
  // Points the places at the buffers into which theirs have moved.
  void FollowHomes();

  const Schedule& schedule;
  std::vector<Layout> layouts;
  // The inputs come first in these two.
  std::vector<Place> places;
  std::vector<PlanBuffer> buffers;
  std::vector<int> operands;
  std::vector<Step> steps;
  std::vector<int> outputs;
  // For each input: the place that it has once it is lengthened, or kNone.
  std::vector<int> caches;
  int64_t arena_bytes = 0;
  int64_t kept_bytes = 0;
};

// What follows the choice of layouts, in order. `spare` is room to work in.
void WriteConcatsInPlace(Plan& plan, std::vector<Step>& spare);
void OverwriteDyingInputs(Plan& plan);
void GiveOutputsTheirOwnMemory(Plan& plan);
void PlanArena(Plan& plan);

}  // namespace dnnl_ops::graph
