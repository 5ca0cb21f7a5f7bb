#include "graph/run/carried.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "base/error.h"
#include "graph/program/size_limit.h"

namespace dnnl_ops::graph {
namespace {

// An output's start and end, and the start of the input that has the same middle.
struct Naming {
  std::string_view start;
  std::string_view end;
  std::string_view input_start;
};
constexpr Naming kNamings[] = {{"present", "", "past_key_values"},
                               {"present", "", "past"},
                               {"new_", "", ""},
                               {"next_", "", ""},
                               {"", "_out", ""},
                               {"", "N", ""}};

bool Contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

std::string SizeName(const InputInfo& info, int axis) {
  return static_cast<size_t>(axis) < info.size_names.size() ? info.size_names[axis] : "";
}

// One of the same name among the other inputs' sizes, or else the batch, which is their first.
dim_t OpenSize(const std::string& name, const std::vector<InputInfo>& others,
               const std::vector<NDArray>& arrays) {
  std::optional<dim_t> batch;
  for (size_t i = 0; i < others.size(); ++i) {
    for (int axis = 0; !arrays[i].is_none() && axis < arrays[i].shape().ndim(); ++axis) {
      if (!name.empty() && SizeName(others[i], axis) == name) return arrays[i].shape()[axis];
      if (!batch) batch = arrays[i].shape()[axis];
    }
  }
  return batch.value_or(1);
}

}  // namespace

std::map<std::string, std::string> UsualPairs(const Interface& interface) {
  std::unordered_set<std::string> inputs;
  for (const InputInfo& input : interface.inputs) inputs.insert(input.name);
  std::map<std::string, std::string> pairs;
  for (const std::string_view output : interface.output_names) {
    for (const auto& [start, end, input_start] : kNamings) {
      if (output.size() < start.size() + end.size() || output.substr(0, start.size()) != start ||
          output.substr(output.size() - end.size()) != end)
        continue;
      const std::string input = StrCat(
          input_start, output.substr(start.size(), output.size() - start.size() - end.size()));
      // Keys and values of an encoder are given once, and later steps leave their outputs empty.
      if (Contains(input, ".encoder.") || inputs.erase(input) == 0) continue;
      pairs.emplace(output, input);
      break;
    }
  }
  return pairs;
}

std::optional<int> GrowingAxis(const Source& source, size_t value, const InputInfo& info,
                               const std::vector<InputInfo>& others) {
  const int rank = info.shape.ndim();
  if (const auto found = source.growing_axes.find(value); found != source.growing_axes.end()) {
    const int64_t axis = found->second < 0 ? found->second + rank : found->second;
    if (rank < 0 ? axis >= 0 && axis < TShape::kMaxRank
                 : axis >= 0 && axis < rank && info.shape[static_cast<int>(axis)] < 0)
      return static_cast<int>(axis);
  }
  // Other nodes may come before the one that appends.
  if (!Contains(info.name, "past") && !Contains(info.name, "cache")) return std::nullopt;
  for (int axis = 1; axis < rank; ++axis) {
    const std::string name = SizeName(info, axis);
    const auto has_it_for_batch = [&](const InputInfo& other) {
      return !name.empty() && SizeName(other, 0) == name;
    };
    if (info.shape[axis] < 0 && std::none_of(others.begin(), others.end(), has_it_for_batch))
      return axis;
  }
  return std::nullopt;
}

NDArray FirstState(const InputInfo& info, std::optional<int> growing_axis,
                   const std::vector<InputInfo>& others, const std::vector<NDArray>& arrays) {
  Require(info.shape.ndim() >= 0, "the carried input '", info.name,
          "' has no declared shape, so the first run must give it");
  TShape shape = info.shape;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] < 0)
      shape[axis] = axis == growing_axis ? 0 : OpenSize(SizeName(info, axis), others, arrays);
  }
  const int dtype = info.dtype >= 0 ? info.dtype : kFloat32;
  CheckedBytes(shape, dtype, info.name);
  return NDArray(shape, dtype);
}

}  // namespace dnnl_ops::graph
