// A program with a layout and a place in memory for every array. It is immutable once made.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/program/program.h"

namespace dnnl_ops::graph {

struct Place {
  // Into Plan::buffers.
  size_t buffer;
  int64_t offset_bytes;
  Layout layout;
  int dtype;

  int64_t span_bytes() const { return static_cast<int64_t>(layout.Span() * TypeSize(dtype)); }
  bool operator==(const Place& other) const {
    return buffer == other.buffer && offset_bytes == other.offset_bytes && dtype == other.dtype &&
           layout == other.layout;
  }
};

struct PlanBuffer {
  enum class Kind { kArena, kInput, kOutput, kConstant };
  Kind kind;
  std::string name;
  int64_t bytes;
  // The offset in the arena, or which input or output it is.
  int64_t position = 0;
  ConstantArray constant = nullptr;
};

struct Step {
  NodeAttrs attrs;
  std::vector<Place> inputs;
  // Empty where nothing reads it.
  std::vector<std::optional<Place>> outputs;
  bool is_reorder = false;
};

struct Plan {
  Place NewPlace(const Layout& layout, int dtype, const std::string& name);
  // A step that copies between two places of one shape.
  Step CopyStep(const Place& from, const Place& to) const;
  // Whether a place is all of a buffer in the arena.
  bool FillsBuffer(const Place& place) const;
  template <typename Visit>
  void ForEachPlace(const Visit& visit) {
    for (size_t index = 0; index < steps.size(); ++index) {
      for (Place& input : steps[index].inputs) visit(input, index);
      for (std::optional<Place>& output : steps[index].outputs) {
        if (output) visit(*output, index);
      }
    }
    for (Place& output : outputs) visit(output, steps.size());
  }

  OpContext context;
  std::vector<PlanBuffer> buffers;
  std::vector<Step> steps;
  // The inputs are the first buffers.
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  int64_t arena_bytes = 0;
  // Constants that no step reads, but that later plans will ask for.
  std::vector<ConstantArray> kept;
};

// The stages, in order. An input without a layout is one that only operators can read.
Plan AssignLayouts(Program& program, const std::vector<std::optional<Layout>>& input_layouts);
void WriteConcatsInPlace(Plan& plan);
void OverwriteDyingInputs(Plan& plan);
void GiveOutputsTheirOwnMemory(Plan& plan);
void PlanArena(Plan& plan, bool reuses_memory);

}  // namespace dnnl_ops::graph
