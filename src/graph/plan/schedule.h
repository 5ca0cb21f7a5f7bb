// A finished program as flat lists, with all that planning asks of it looked up beforehand.
// Planning walks it for each new size, after a run has emptied the caches. It is immutable once
// filled.
#pragma once

#include <string>
#include <vector>

#include "graph/program/program.h"

namespace dnnl_ops::graph {

// In place of an index.
constexpr int kNone = -1;

struct Schedule {
  struct Array {
    // Into `shapes`. Arrays that are known to have one shape share it.
    int shape;
    int dtype;
    int constant = kNone;
    // Into `orders`: the transposition that its last reader is, if that leaves the last axis alone.
    int order = kNone;
    bool is_used;
    bool is_modified;
    // Whether it follows from the constants and the sizes alone.
    bool follows_sizes;
    // The input that it lengthens, if it is among the extensions.
    int extends = kNone;
  };
  // An array that is made in an input's own memory, if that input is a stream's cache.
  struct Extension {
    int input;
    int array;
    int axis;
    bool overwrites;
  };
  struct Constant {
    ConstantArray array;
    std::string recipe;
    // It spares planning a look at each weight, which would miss the caches.
    bool is_plain;
  };
  struct Operand {
    int array;
    // Whether it lies in the order that its task chooses. The others are plain.
    bool follows_order;
    // For an input: whether the first output may take its place.
    bool is_overwritable;
  };
  struct Task {
    // Into `operands`, which has the inputs and then the outputs.
    int first_operand;
    int input_count;
    int output_count;
    // The highest among the inputs.
    int rank;
    // Views that are known to be the same function of their input's layout have one number.
    int view;
    int computed;
    LayoutRule rule;
    bool is_backward;
    bool is_concat;
    bool keeps_plain_order;
  };

  SizeTable sizes;
  OpContext context;
  bool optimize = true;

  std::vector<SizeList> shapes;
  std::vector<TShape> orders;
  std::vector<Constant> constants;
  // The inputs come first.
  std::vector<Array> arrays;
  std::vector<std::string> names;
  int input_count = 0;
  std::vector<int> outputs;
  // At most one for each input.
  std::vector<Extension> extensions;

  std::vector<Operand> operands;
  std::vector<Task> tasks;
  // For each task, with the examples in those that are computed.
  std::vector<NodeAttrs> attrs;
  std::vector<ComputedAttributes> computed;
  int view_count = 0;

  // Constants that no task reads, but that later compilations will ask for.
  std::vector<ConstantArray> kept;
};

// The program was built on the schedule's size table.
void FillSchedule(const Program& program, Schedule* schedule);

}  // namespace dnnl_ops::graph
