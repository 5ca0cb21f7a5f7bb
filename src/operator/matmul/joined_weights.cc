#include "operator/matmul/joined_weights.h"

#include <functional>
#include <new>

#include "operator/prelude.h"
#include "primitive/elements.h"
#include "runtime/per_thread.h"

namespace dnnl_ops {

// Keeps the joined weight's packs with the first layer's, under a key that names all the layers.
class JoinedWeights::Store final : public PackStore {
 public:
  Store(const JoinedWeights& weights, void* joined) : weights_(weights), joined_(joined) {}

  const void* Get(const PackFormat& format, const std::function<void(void*)>& fill) override {
    // Reusing the thread's key spares a warm call an allocation.
    PackFormat& key = PerThread<Key>().format;
    key = format;
    for (int part = 0; part < weights_.count_; ++part)
      weights_.call_.AppendIdentity(weights_.first_input_ + part, &key.words);
    const auto join_and_fill = [&](void* pack) {
      weights_.CopyTo(joined_);
      for (int part = 0; part < weights_.count_; ++part)
        weights_.parts_[part].elements.packs->NotePacked();
      fill(pack);
    };
    return weights_.parts_[0].elements.packs->Get(key, std::cref(join_and_fill));
  }

 private:
  struct Key {
    PackFormat format;
  };

  const JoinedWeights& weights_;
  void* joined_;
};

JoinedWeights::JoinedWeights(Call& call, int first_input, int count)
    : call_(call),
      first_input_(first_input),
      count_(count),
      parts_(call.scratch().Take<Matrices>(count)) {
  for (int part = 0; part < count; ++part) {
    new (&parts_[part]) Matrices(ReadWeightMatrix(call, first_input + part));
    outputs_ += parts_[part].rows;
  }
}

bool JoinedWeights::HasOnePackFor(const MatmulDesc& desc) const {
  // The joined weight is formed in scratch, and must fit in what a thread keeps of that. Beside so
  // large a product, a region costs nothing.
  constexpr auto kMostBytes = static_cast<int64_t>(Scratch::kRetainedBytes / 2);
  if (count_ == 1 || !TakesKeptPack(desc.dtype, outputs_) ||
      outputs_ * features() * ElementBytes(desc.dtype) > kMostBytes)
    return false;
  for (int part = 0; part < count_; ++part) {
    const Layout* layout = call_.LayoutOf(first_input_ + part);
    if (parts_[part].elements.packs == nullptr || layout == nullptr || layout->block() > 1)
      return false;
  }
  return true;
}

void JoinedWeights::CopyTo(void* joined) const {
  for (int input = first_input_; input < first_input_ + count_; ++input) {
    call_.ReadInto(input, joined, Layout::Plain(call_.Shape(input)), false);
    joined = Advance(joined, call_.Size(input) * ElementBytes(call_.dtype()));
  }
}

void JoinedWeights::Multiply(MatmulDesc desc, const void* a, const void* bias, void* c) const {
  desc.k = features();
  if (HasOnePackFor(desc)) {
    desc.n = outputs_;
    desc.b = {desc.n * desc.k, 1, desc.k};
    // Once the pack exists, this memory is never touched.
    Scratch scratch;
    void* joined = scratch.TakeBytes(desc.n * desc.k * ElementBytes(desc.dtype));
    Store store(*this, joined);
    return RunMatmul(desc, a, {joined, &store}, bias, c);
  }
  for (int part = 0; part < count_; ++part) {
    const Matrices weights = parts_[part].Transposed();
    desc.n = weights.columns;
    desc.b = weights.strides;
    RunMatmul(desc, a, weights.elements, bias, c);
    c = Advance(c, desc.n * ElementBytes(desc.c_dtype));
    if (bias != nullptr) bias = Advance(bias, desc.n * ElementBytes(ComputeType(desc.dtype)));
  }
}

namespace {

using Param = JoinedFullyConnectedParam;

enum Input { kData, kBias };

int FirstWeight(const Param& param) { return param.no_bias ? kBias : kBias + 1; }

std::any Parse(Fields& fields) {
  Param param;
  fields.Required("num_weights", param.num_weights, "The number of layers.");
  fields.Optional("no_bias", param.no_bias, "Leaves out the bias, which is that of all layers.");
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  return {{param.no_bias ? "data weight#:w" : "data bias:p weight#:w",
           FirstWeight(param) + param.num_weights},
          {"output", 1}};
}

void Shapes(Node& node) {
  const auto& param = node.param<Param>();
  TShape shape = node.Shape(kData);
  dim_t& last = shape[shape.ndim() - 1];
  dim_t outputs = 0;
  for (int weight = FirstWeight(param); weight < node.input_count(); ++weight) {
    node.InputShapeIs(weight, {node.Shape(weight)[0], last});
    outputs += node.Shape(weight)[0];
  }
  if (!param.no_bias) node.InputShapeIs(kBias, {outputs});
  last = outputs;
  node.OutputShapeIs(0, shape);
}

void Types(Node& node) {
  const auto& param = node.param<Param>();
  const int dtype = node.FloatType(kData);
  if (!param.no_bias) node.InputTypeIs(kBias, ComputeType(dtype));
  for (int weight = FirstWeight(param); weight < node.input_count(); ++weight)
    node.InputTypeIs(weight, dtype);
  node.OutputTypeIs(0, dtype);
}

void Forward(Call& call) {
  const auto& param = call.param<Param>();
  const int dtype = call.dtype();
  const Matrices data = ReadMatrices(call, kData, 0, call.Shape(kData).ndim() - 1);
  const JoinedWeights weights(call, FirstWeight(param), param.num_weights);
  const void* bias =
      param.no_bias ? nullptr : call.ReadAs(kBias, Form::Plain(), ComputeType(dtype));
  MatmulDesc desc{1, data.rows, 0, 0, data.strides, {}, {0, weights.outputs(), 1}, dtype, 0, dtype};
  desc.math = call.math_mode();
  weights.Multiply(desc, data.elements.data, bias, call.Write(0, Form::Plain()));
}

}  // namespace

constexpr Op kJoinedFullyConnectedOp = {
    "JoinedFullyConnected",
    "",
    "Several FullyConnected layers on the last axis of the same data, with their outputs side by "
    "side. No array is empty.",
    traits::kStridedInputs,
    Parse,
    SignatureOf,
    Shapes,
    Types,
    Forward};

}  // namespace dnnl_ops
