// The model and the arrays that the options name.
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <random>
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

// A batch of any size is taken as 1.
TShape DeclaredShape(const InputInfo& info) {
  TShape shape = info.shape;
  if (shape.ndim() > 0 && shape[0] == -1) shape[0] = 1;
  if (shape.ndim() < 0 || std::count(shape.begin(), shape.end(), -1) > 0) {
    throw std::runtime_error("the model does not fix the shape of input '" + info.name + "'" +
                             (shape.ndim() < 0 ? "" : " " + ShapeText(info.shape)) +
                             "; give it with --shape or --input");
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
  std::vector<NDArray> arrays;
  for (const InputInfo& info : infos) {
    const size_t i = arrays.size();
    if (files[i].empty() && !invents)
      throw std::runtime_error("input '" + info.name + "' is missing; give it with --input");
    try {
      arrays.push_back(!files[i].empty()
                           ? LoadNpy(files[i])
                           : Invent(shapes[i].empty() ? DeclaredShape(info) : ParseShape(shapes[i]),
                                    info.dtype < 0 ? kFloat32 : info.dtype));
      // .npy cannot hold these types.
      if (arrays[i].dtype() == kFloat32 && info.dtype >= kBfloat16)
        arrays[i] = arrays[i].AsType(info.dtype);
    } catch (const std::bad_alloc& error) {
      throw std::runtime_error("input '" + info.name + "': " + MessageOf(error));
    }
  }
  return arrays;
}

}  // namespace dnnl_ops::command
