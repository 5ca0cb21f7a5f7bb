// A subgraph, run on our graph layer.
#include <memory>
#include <utility>

#include "fingerprint.h"
#include "registration.h"
#include "subgraph.h"

namespace dnnl_ops::plugin {
namespace {

using Arrays = std::vector<NDArray>;

// Folded weights are held as given, folded and packed.
constexpr size_t kCopiesOfFoldedWeights = 3;

size_t BytesOf(const NDArray& array) { return array.shape().Size() * TypeSize(array.dtype()); }

class CachedGraph : public Cached {
 public:
  CachedGraph(const Graph& graph, bool is_train) : compiled_(graph, {is_train}) {}

  // Larger inputs than ever before may enlarge the memory that the graph keeps.
  Arrays Run(const Arrays& inputs) {
    size_t input_bytes = 1;
    for (const NDArray& input : inputs) input_bytes += BytesOf(input);
    if (input_bytes <= largest_input_bytes_) return compiled_.Run(inputs);
    RunReport report;
    Arrays outputs = compiled_.Run(inputs, &report);
    size_t working_bytes = report.arena_bytes + report.steps.size() * kBytesOfAStep;
    for (const NDArray& output : outputs) working_bytes += BytesOf(output);
    largest_input_bytes_ = input_bytes;
    bytes += working_bytes - working_bytes_.exchange(working_bytes);
    return outputs;
  }

 private:
  static constexpr size_t kBytesOfAStep = 8192;

  const CompiledGraph compiled_;
  std::atomic<size_t> largest_input_bytes_{0};
  std::atomic<size_t> working_bytes_{0};
};

class SubgraphCall : public HostCall {
 public:
  SubgraphCall(const std::string& json, const HostShapes& input_shapes)
      : HostCall(input_shapes),
        id_(Fingerprint({{json.data(), json.size()}})),
        subgraph_(std::static_pointer_cast<const Subgraph>(
            FindOrMake({id_, Role::kText}, [&] { return std::make_shared<Subgraph>(json); }))) {}

 private:
  void RunForward(const Tensors& inputs, const Tensors& outputs,
                  const ext::OpResource& resource) override {
    const Arrays arrays = WrapEach(inputs, input_shapes_);
    if (!mode_.expects_backward) {
      const Arrays results = Infer(inputs, arrays);
      for (size_t i = 0; i < outputs.size(); ++i) CopyToHost(results[i], outputs[i]);
      return;
    }
    if (mode_.is_train && subgraph_->MayDrawRandomNumbers()) SeedFromHost(resource);
    saved_.clear();
    saved_ = RunSaving(arrays);
    for (size_t i = 0; i < outputs.size(); ++i)
      CopyToHost(saved_[subgraph_->PositionAmongSaved(i)], outputs[i]);
  }

  void RunBackward(const Tensors& arguments, const Tensors& gradients) override {
    const size_t output_count = (arguments.size() - gradients.size()) / 2;
    Arrays arrays = WrapEach(arguments, input_shapes_, output_count);
    // An executor that was bound outside of training gives no notice of a backward pass.
    const Arrays saved = mode_.expects_backward ? saved_ : RunSaving(arrays);
    arrays.insert(arrays.end(), saved.begin(), saved.end());
    for (size_t i = 0; i < output_count; ++i)
      arrays.push_back(Wrap(arguments[i], saved.at(subgraph_->PositionAmongSaved(i)).shape()));
    const Arrays results = Run(
        Role::kBackward, [&] { return subgraph_->Backward(); }, arrays);
    for (size_t i = 0; i < gradients.size(); ++i) CopyToHost(results[i], gradients[i]);
  }

  Arrays RunSaving(const Arrays& inputs) const {
    return Run(
        Role::kForward, [&] { return subgraph_->Forward(); }, inputs);
  }

  Arrays Run(Role role, const std::function<Graph()>& build, const Arrays& inputs) const {
    const auto graph = FindOrMake({id_, role, mode_.is_train}, [&] {
      return std::make_shared<CachedGraph>(build(), mode_.is_train);
    });
    return static_cast<CachedGraph&>(*graph).Run(inputs);
  }

  // Folded weights are found by their contents. MXNet's versions would not do: they miss writes
  // through NumPy and DLPack, and a new array may have a freed one's address and version.
  Arrays Infer(const Tensors& tensors, const Arrays& inputs) const {
    Arrays weights(inputs.size());
    Arrays data;
    std::vector<Bytes> contents;
    uint64_t forms = 0;
    uint64_t place = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!subgraph_->IsWeight(i)) {
        data.push_back(inputs[i]);
        continue;
      }
      weights[i] = inputs[i];
      contents.push_back({tensors[i].data_ptr, BytesOf(inputs[i])});
      bytes += contents.back().size;
      place = Combine(place, reinterpret_cast<uintptr_t>(tensors[i].data_ptr));
      forms = Combine(Combine(forms, inputs[i].dtype()), inputs[i].shape().ndim());
      for (const dim_t size : inputs[i].shape()) forms = Combine(forms, size);
    }
    const auto fold = [&] {
      return std::make_shared<CachedGraph>(subgraph_->Inference(weights), false);
    };
    const auto folded = FindOrFold({id_, Role::kFolded, Combine(forms, Fingerprint(contents))},
                                   place, kCopiesOfFoldedWeights * bytes, fold);
    if (folded) return static_cast<CachedGraph&>(*folded).Run(data);
    return Run(
        Role::kInference, [&] { return subgraph_->Inference(); }, inputs);
  }

  const uint64_t id_;
  const std::shared_ptr<const Subgraph> subgraph_;
  Arrays saved_;
};

}  // namespace

void RegisterSubgraph() {
  PrepareCache();
  ext::Registry<ext::CustomOp>::get()
      ->add(kHostSubgraph)
      .setIsSubgraphOp()
      .setInferSType(InferStorage)
      .setCreateOpState(
          [](const Attributes& attributes, const ext::MXContext&, const HostShapes& shapes,
             std::vector<int> /*types*/,  // NOLINT(performance-unnecessary-value-param)
             ext::CustomStatefulOp** state) {
            *state = new SubgraphCall(attributes.at(MX_STR_SUBGRAPH_SYM_JSON), shapes);
            return ext::MX_SUCCESS;
          },
          "cpu");
}

}  // namespace dnnl_ops::plugin
