// Benchmark cases, and the text that they are kept in.
#pragma once

#include <dnnl_ops/dnnl_ops.h>

#include <string>
#include <utility>
#include <vector>

namespace dnnl_ops::bench {

enum class Kind {
  kConvolution,
  kDeconvolution,
  kFullyConnected,
  kBatchDot,
  kActivation,
  kLeakyRelu,
  kSoftmax,
  kLogSoftmax,
  kLayerNorm,
  kTranspose,
  kConcat,
  kSum,
};

struct Case {
  std::string family;
  std::string name;
  Kind kind = Kind::kSum;
  NodeAttrs attrs;
  // The data inputs. Weights and biases follow from the attributes.
  std::vector<TShape> shapes;
  // The line, with single spaces and without a comment.
  std::string text;

  std::string Id() const { return family + "/" + name; }
  bool IsConvolution() const { return kind == Kind::kConvolution || kind == Kind::kDeconvolution; }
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

// Parses "family name operator 1x2x3,4x5 key=value ...". Throws for a case that cannot run.
Case ParseCase(const std::string& line);
// Errors begin with the path and the line number.
std::vector<Case> ReadCases(const std::string& path);

Case WithBatch(Case layer, dim_t batch);

}  // namespace dnnl_ops::bench
