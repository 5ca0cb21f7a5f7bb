// Benchmark cases, and the text that they are kept in.
#pragma once

#include <dnnl_ops/registry.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace dnnl_ops::bench {

struct Case {
  std::string family;
  std::string name;
  // The operator's main name.
  std::string op;
  NodeAttrs attrs;
  // Of the first inputs. The others, such as weights, follow from these and the attributes.
  std::vector<TShape> shapes;
  std::vector<int> types{kFloat32};
  // Whether dnnl_ops in float32 takes oneDNN's place.
  bool versus_float32 = false;
  // Unless 0, about one pixel in so many is an outlier, in the data and in the output's gradient,
  // and dnnl_ops in strict math takes oneDNN's place.
  dim_t pixels_per_outlier = 0;
  std::optional<MathMode> math = std::nullopt;
  // Whether the forward pass runs as in training, and whether the case has no other pass.
  bool trains = false;
  bool forward_only = false;
  // The line, with single spaces and without a comment.
  std::string text;

  std::string Id() const { return family + "/" + name; }
  bool IsConvolution() const {
    return op == "Convolution" || op == "Deconvolution" || op == "FusedConvolution" ||
           op == "FusedDeconvolution";
  }
  template <typename Param>
  const Param& Get() const {
    return std::any_cast<const Param&>(attrs.parsed);
  }
};

struct ArrayShapes {
  std::vector<TShape> inputs;
  std::vector<TShape> outputs;

  size_t LargestSize() const;
};
// The shapes of all the forward operator's arrays.
ArrayShapes ShapesOf(const Case& layer);

struct ArrayTypes {
  std::vector<int> inputs;
  std::vector<int> outputs;
};
ArrayTypes TypesOf(const Case& layer);

// Parses "family name operator 1x2x3,4x5 key=value ...". Throws for a case that cannot run.
Case ParseCase(const std::string& line);
// Errors begin with the path and the line number.
std::vector<Case> ReadCases(const std::string& path);

Case WithBatch(Case layer, dim_t batch);

}  // namespace dnnl_ops::bench
