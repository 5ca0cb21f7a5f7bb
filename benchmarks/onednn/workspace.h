// oneDNN's memory and primitives for one problem, set up so that a run costs it the least.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <memory>
#include <vector>

#include "contender.h"

namespace dnnl_ops::bench::onednn {

using Desc = dnnl::memory::desc;
using Descriptor = dnnl::primitive_desc_base;
using Dims = dnnl::memory::dims;

const dnnl::engine& Engine();
// Asks for a user-managed scratchpad, so that oneDNN allocates nothing in a run.
const dnnl::primitive_attr& Attributes();

inline Dims DimsOf(const TShape& shape) { return {shape.begin(), shape.end()}; }
Desc Strided(const Dims& dims, const Dims& strides);
Desc Plain(const Dims& dims);
// The others describe float32. This gives one of them another type.
Desc Typed(const Desc& desc, int dtype);
inline Desc Plain(const NDArray& array) {
  return Typed(Plain(DimsOf(array.shape())), array.dtype());
}
Desc ChannelsLast(const Dims& dims);
// Channels in blocks of the vector width, for ranks 3 to 5; otherwise plain.
Desc Blocked(const Dims& dims);
// Leaves the layout to oneDNN.
Desc Any(const Dims& dims);
using DescOf = Desc (*)(const Dims&);

inline std::vector<DescOf> LayoutsFor(const Case& layer) {
  if (!MayChooseLayout(layer)) return {Plain};
  return {Plain, ChannelsLast, Blocked};
}

inline int AxisOf(int axis, const TShape& shape) { return axis < 0 ? axis + shape.ndim() : axis; }

// Owns the buffers. They are NDArray storage, for the same alignment and page size as ours.
class Workspace {
 public:
  dnnl::memory New(const Desc& desc);
  // The values of a plain array, which `plain` describes, in the layout `wanted`. Primitives that
  // want the same layout share one buffer, as they would in a network.
  dnnl::memory Input(const NDArray& array, const Desc& plain, const Desc& wanted);
  // All primitives share one scratchpad.
  dnnl::memory Scratchpad(const Desc& desc);

 private:
  struct Copy {
    NDArray source;
    Desc plain;
    dnnl::memory memory;
  };
  void* Allocate(size_t bytes);

  std::vector<WriteAccess> buffers_;
  std::vector<Copy> copies_;
  std::vector<dnnl::memory> scratchpads_;
  void* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
};

// Primitives that run one after another, with their arguments ready.
class Program {
 public:
  using Arguments = std::vector<std::pair<int, dnnl::memory>>;

  explicit Program(std::shared_ptr<Workspace> workspace) : workspace_(std::move(workspace)) {}

  void Add(const Descriptor& descriptor, const Arguments& arguments);
  void AddReorder(const dnnl::memory& from, const dnnl::memory& to);

  // Reordered beforehand.
  dnnl::memory Input(const NDArray& array, const Desc& plain, const Desc& wanted) {
    return workspace_->Input(array, plain, wanted);
  }
  dnnl::memory Input(const NDArray& array, const Desc& wanted) {
    return Input(array, Typed(Plain(wanted.get_dims()), array.dtype()), wanted);
  }
  // Reordered in each run, as weights are in training.
  dnnl::memory ChangingInput(const NDArray& array, const Desc& plain, const Desc& wanted);
  // Memory for the next result, which is compared as float32 in the layout `plain`.
  dnnl::memory Output(const Desc& desc, const Desc& plain);
  dnnl::memory Output(const Desc& desc) { return Output(desc, Plain(desc.get_dims())); }
  // The same for a result that each run must leave in the layout `plain`.
  dnnl::memory PlainOutput(const Desc& desc, const Desc& plain);
  // The same for a result that is added to. It is compared after one run from `start`.
  dnnl::memory OutputOver(const NDArray& start, const Desc& desc);
  dnnl::memory Temporary(const Desc& desc) { return workspace_->New(desc); }

  Candidate Finish();

 private:
  struct Step {
    dnnl::primitive primitive;
    std::vector<dnnl_exec_arg_t> arguments;
  };
  struct Result {
    dnnl::memory memory;
    Desc plain;
    dnnl::memory start = {};
  };

  std::shared_ptr<Workspace> workspace_;
  std::vector<Step> steps_;
  std::vector<dnnl::memory> held_;
  std::vector<Result> results_;
  std::vector<std::pair<dnnl::memory, dnnl::memory>> final_reorders_;
  std::string kernels_;
  double creation_seconds_ = 0;
};

// Collects the distinct ways in which oneDNN can do one stage.
class StageBuilder {
 public:
  using Describe = std::function<Descriptor()>;
  // Called by Finish(), so what it refers to must last until then.
  using Bind = std::function<void(const Descriptor&, Program&)>;

  explicit StageBuilder(std::shared_ptr<Workspace> workspace) : workspace_(std::move(workspace)) {}

  // Does nothing if oneDNN refuses the description, or answers it as it did an earlier one.
  void Offer(const Describe& describe, const Bind& bind);
  // Reference implementations, which can take minutes, stay only if there is nothing else.
  Stage Finish();

 private:
  struct Offered {
    Descriptor descriptor;
    Bind bind;
    double seconds;
  };

  std::shared_ptr<Workspace> workspace_;
  std::vector<Offered> offers_;
};

}  // namespace dnnl_ops::bench::onednn
