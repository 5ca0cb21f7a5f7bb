// The model and the arrays that the options name.
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>

#include "dnnl_ops/io.h"
#include "options.h"
#include "render.h"

namespace dnnl_ops::command {
namespace {

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// What is given for each input. An entry without a name goes to the next one that has nothing yet.
// If `are_files`, "a=b.npy" is a file's name where that exists, unless "a" and "b.npy" do too.
void Assign(const std::vector<std::string>& entries, bool are_files,
            const std::vector<InputInfo>& infos, std::vector<bool>& taken,
            std::vector<std::string>& given) {
  const auto is_file = [&](const std::string& entry) { return are_files && Exists(entry); };
  std::vector<std::string> unnamed;
  for (const std::string& entry : entries) {
    const auto named = std::find_if(infos.begin(), infos.end(), [&](const InputInfo& info) {
      return entry.rfind(info.name + "=", 0) == 0;
    });
    if (named == infos.end() ||
        (is_file(entry) && !is_file(entry.substr(named->name.size() + 1)))) {
      unnamed.push_back(entry);
      continue;
    }
    if (taken[named - infos.begin()])
      throw std::runtime_error("input '" + named->name + "' is given twice");
    taken[named - infos.begin()] = true;
    given[named - infos.begin()] = entry.substr(named->name.size() + 1);
  }
  for (const std::string& entry : unnamed) {
    const auto free = std::find(taken.begin(), taken.end(), false);
    if (free == taken.end() || (entry.find('=') < entry.find('/') && !is_file(entry))) {
      std::string message = "'" + entry + "' is for none of the model's inputs:";
      for (const InputInfo& info : infos) message += " '" + info.name + "'";
      throw std::runtime_error(message);
    }
    *free = true;
    given[free - taken.begin()] = entry;
  }
}

TShape ParseShape(const std::string& text) {
  TShape shape;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data();; ++at) {
    dim_t size = 0;
    const std::from_chars_result result = std::from_chars(at, end, size);
    at = result.ptr;
    if (result.ec != std::errc() || size < 0 || (at != end && *at != 'x' && *at != ','))
      throw std::runtime_error("'" + text + "' is not a shape such as 1x3x224x224");
    shape.push_back(size);
    if (at == end) return shape;
  }
}

using NamedSizes = std::map<std::string, dim_t>;

std::string SizeName(const InputInfo& info, int axis) {
  return static_cast<size_t>(axis) < info.size_names.size() ? info.size_names[axis] : "";
}

NamedSizes ParseSizes(const std::vector<std::string>& entries,
                      const std::vector<InputInfo>& infos) {
  std::set<std::string> known;
  for (const InputInfo& info : infos) known.insert(info.size_names.begin(), info.size_names.end());
  known.erase("");
  NamedSizes sizes;
  for (const std::string& entry : entries) {
    const std::string name = entry.substr(0, entry.rfind('='));
    if (known.count(name) == 0) {
      std::string message = "'" + entry + "' is for none of the sizes that the model names:";
      for (const std::string& each : known) message += " '" + each + "'";
      throw std::runtime_error(message);
    }
    const char* const end = entry.data() + entry.size();
    const auto [last, error] =
        std::from_chars(std::min(entry.data() + name.size() + 1, end), end, sizes[name]);
    if (error != std::errc() || last != end || sizes[name] < 0)
      throw std::runtime_error("'" + entry + "' is not a size such as length=128");
  }
  return sizes;
}

// A size that has a value already keeps it.
void NoteSizes(const InputInfo& info, const TShape& shape, NamedSizes& sizes) {
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (!SizeName(info, axis).empty()) sizes.emplace(SizeName(info, axis), shape[axis]);
  }
}

TShape DeclaredShape(const InputInfo& info, const NamedSizes& sizes) {
  const std::string refusal = "the model does not fix the shape of input '" + info.name + "'";
  if (info.shape.ndim() < 0)
    throw std::runtime_error(refusal + "; give it with --shape or --input");
  TShape shape = info.shape;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] != -1) continue;
    const std::string name = SizeName(info, axis);
    const auto found = sizes.find(name);
    if (found == sizes.end() && axis > 0) {
      throw std::runtime_error(refusal + " " + ShapeText(info.shape) + "; give it with " +
                               (name.empty() ? "" : "--size '" + name + "=N', ") +
                               "--shape or --input");
    }
    shape[axis] = found == sizes.end() ? 1 : found->second;
  }
  return shape;
}

NDArray Invent(const TShape& shape, int dtype) {
  constexpr size_t kMostElements = size_t{1} << 30;
  if (shape.Size() > kMostElements)
    throw std::runtime_error("an input of shape " + ShapeText(shape) +
                             " is past the limit of 2^30 invented elements");
  const NDArray array(shape);
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  const bool is_floating = std::string(TypeName(dtype)).find("float") != std::string::npos;
  std::generate_n(array.Write().data<float>(), shape.Size(),
                  [&] { return is_floating ? normal(engine) : 1; });
  return array.AsType(dtype);
}

}  // namespace

CompiledGraph Compile(const Options& options, const Threads& threads) {
  if (options.threads > 0) SetNumThreads(options.threads);
  if (options.strict) SetMathMode(MathMode::kStrict);
  return CompiledGraph(LoadModel(options.model, options.params),
                       {false, std::nullopt, !options.literal, threads});
}

std::vector<NDArray> GatherInputs(const std::vector<InputInfo>& infos, const Options& options,
                                  bool invents) {
  std::vector<bool> taken(infos.size(), false);
  std::vector<std::string> files(infos.size());
  std::vector<std::string> shapes(infos.size());
  Assign(options.inputs, true, infos, taken, files);
  Assign(options.shapes, false, infos, taken, shapes);
  NamedSizes sizes = ParseSizes(options.sizes, infos);
  std::vector<NDArray> arrays(infos.size());
  const auto make = [&](size_t i) {
    const InputInfo& info = infos[i];
    try {
      arrays[i] = !files[i].empty() ? LoadNpy(files[i])
                                    : Invent(shapes[i].empty() ? DeclaredShape(info, sizes)
                                                               : ParseShape(shapes[i]),
                                             info.dtype < 0 ? kFloat32 : info.dtype);
      // .npy cannot hold these types.
      if (arrays[i].dtype() == kFloat32 && info.dtype >= kBfloat16)
        arrays[i] = arrays[i].AsType(info.dtype);
    } catch (const std::bad_alloc& error) {
      throw std::runtime_error("input '" + info.name + "': " + MessageOf(error));
    }
    NoteSizes(info, arrays[i].shape(), sizes);
  };
  // The inputs that were given tell the others the sizes that they share.
  for (size_t i = 0; i < infos.size(); ++i) {
    if (files[i].empty() && !invents)
      throw std::runtime_error("input '" + infos[i].name + "' is missing; give it with --input");
    if (!files[i].empty() || !shapes[i].empty()) make(i);
  }
  // A batch of any size is taken as 1.
  for (const InputInfo& info : infos) NoteSizes(info, {1}, sizes);
  for (size_t i = 0; i < infos.size(); ++i) {
    if (arrays[i].is_none()) make(i);
  }
  return arrays;
}

}  // namespace dnnl_ops::command
