// A subgraph, run on our graph layer.
#include <memory>
#include <utility>

#include "call.h"
#include "fingerprint.h"
#include "registration.h"
#include "subgraph.h"

namespace dnnl_ops::plugin {
namespace {

// Folded weights are held as given, folded and packed.
constexpr size_t kCopiesOfFoldedWeights = 3;

struct Inference : Cached {
  explicit Inference(const Graph& description) : graph(description, false, this) {}

  MeteredGraph graph;
};

class SubgraphCall : public HostCall {
 public:
  SubgraphCall(const Attributes& attributes, const HostShapes& input_shapes)
      : SubgraphCall(attributes, input_shapes, attributes.at(MX_STR_SUBGRAPH_SYM_JSON)) {}

 private:
  SubgraphCall(const Attributes& attributes, const HostShapes& input_shapes,
               const std::string& json)
      : HostCall(attributes, input_shapes),
        id_(Fingerprint({{json.data(), json.size()}})),
        subgraph_(std::static_pointer_cast<const Subgraph>(
            FindOrMake({id_, Role::kText}, [&] { return std::make_shared<Subgraph>(json); }))) {}

  Graph Describe() const override { return subgraph_->ToGraph(); }
  uint64_t Identify() const override { return id_; }
  bool DrawsRandomNumbers() const override {
    return is_train() && subgraph_->MayDrawRandomNumbers();
  }

  bool RunAlone(const Arrays& inputs, const Tensors& outputs,
                std::optional<uint64_t> /*seed*/) override {
    if (is_train() || AwaitsBackward()) return false;
    const Arrays results = Infer(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) CopyToHost(results[i], outputs[i]);
    return true;
  }

  // Folded weights are found by their contents. MXNet's versions would not do: they miss writes
  // through NumPy and DLPack, and a new array may have a freed one's address and version.
  Arrays Infer(const Arrays& inputs) const {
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
      contents.push_back({inputs[i].Read().raw(), BytesOf(inputs[i])});
      bytes += contents.back().size;
      place = Combine(place, reinterpret_cast<uintptr_t>(contents.back().data));
      forms = Combine(Combine(forms, inputs[i].dtype()), inputs[i].shape().ndim());
      for (const dim_t size : inputs[i].shape()) forms = Combine(forms, size);
    }
    const auto fold = [&] { return std::make_shared<Inference>(subgraph_->ToGraph(weights)); };
    const auto folded = FindOrFold({id_, Role::kFolded, Combine(forms, Fingerprint(contents))},
                                   place, kCopiesOfFoldedWeights * bytes, fold);
    if (folded) return static_cast<Inference&>(*folded).graph.Run(data);
    const auto unfolded = FindOrMake({id_, Role::kInference},
                                     [&] { return std::make_shared<Inference>(Describe()); });
    return static_cast<Inference&>(*unfolded).graph.Run(inputs);
  }

  const uint64_t id_;
  const std::shared_ptr<const Subgraph> subgraph_;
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
            *state = new SubgraphCall(attributes, shapes);
            return ext::MX_SUCCESS;
          },
          "cpu");
}

}  // namespace dnnl_ops::plugin
