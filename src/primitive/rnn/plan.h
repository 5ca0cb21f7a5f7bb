// The products and cells that a stack of layers is made of, and its weights as a call uses them.
#pragma once

#include <memory>
#include <vector>

#include "kernels/rnn/product.h"
#include "primitive/primitive.h"
#include "primitive/rnn/matrix.h"
#include "primitive/rnn/rnn.h"

namespace dnnl_ops::rnn {

// A step has one or two stages, each a product and then a cell. The second is a projection, or the
// new gate of a GRU whose reset gate comes first.
constexpr int kMostStages = 2;
constexpr int kMostDirections = 2;

// Some rows of a matrix of weights, with the products that use them.
struct Factor {
  Part part;
  int64_t first_row;
  // With the transposed rows, and with the rows as they are.
  GateProduct forward;
  GateProduct backward;
};

// A factor of one layer and direction, in one pass.
struct Operand {
  const GateProduct* product;
  // Null where packing would not pay, and for float64.
  const float* packed;
  // Packed if the weights are. May be null.
  const void* bias;
  Matrix weights;
  bool transposed;

  // How a result in `c` is laid out.
  GateRows Gates(const Matrix& c) const;
  // c = a * weights + bias for some units, which must be all unless the weights are packed.
  void Multiply(const Matrix& a, int64_t rows, Range units, const Matrix& c,
                bool descending = false) const;
};

// The packs that are kept from call to call, by part. Null where there is none.
struct KeptPacks {
  const float* by_part[kPeepholeWeight] = {};
};

class Plan : public Primitive {
 public:
  using Desc = rnn::Desc;
  static std::shared_ptr<const Plan> For(const Desc& desc);

  Plan(const Desc& desc, Target target);
  size_t bytes() const override { return 4096; }

  Target target() const { return target_; }
  int stages() const { return static_cast<int>(factors_.size()) - kFirstStage; }
  const Factor& InputFactor(int64_t layer) const { return factors_[layer == 0 ? 0 : 1]; }
  const Factor& StageFactor(int stage) const { return factors_[kFirstStage + stage]; }
  const CellKernels& cells() const { return cells_; }
  // The cell that follows a stage's product in the forward pass.
  CellFormula Formula(int stage) const;

  Matrix WeightsOf(const Problem& problem, const Factor& factor, int64_t layer,
                   int64_t direction) const;
  KeptPacks Keep(const Problem& problem) const;
  // Each will be multiplied `uses` times, by `rows` rows. A pack that is not kept goes in
  // `scratch`.
  struct Use {
    int64_t layer, direction;
    int64_t uses, rows;
  };
  Operand ForwardOperand(const Problem& problem, const Factor& factor, const Use& use,
                         const KeptPacks& kept, Scratch& scratch) const;
  Operand BackwardOperand(const Problem& problem, const Factor& factor, const Use& use,
                          Scratch& scratch) const;

 private:
  // The input weights of the first layer and of the others come before.
  static constexpr int kFirstStage = 2;

  Range LayersOf(const Factor& factor) const;
  bool SharePack(Part a, Part b) const { return desc_.flat || a == b; }
  int64_t PackedFloats(Part part, const Factor* end) const;
  int64_t PackOffset(const Factor& factor, int64_t layer, int64_t direction) const;
  void FillPack(const Problem& problem, Part part, float* pack) const;

  Desc desc_;
  Target target_;
  const CellKernels& cells_;
  std::vector<Factor> factors_;
  PackFormat formats_[kPeepholeWeight];
};

inline Part BiasOf(Part weight) { return weight == kInputWeight ? kInputBias : kStateBias; }

// A part of the parameters or of their gradient, as rows of `columns` elements.
inline Matrix PartOf(const Desc& desc, const void* array, Part part, int64_t layer,
                     int64_t direction, int64_t columns) {
  const Matrix whole(desc.dtype, desc.Size(part, layer) > 0 ? array : nullptr, columns);
  return whole.From(0, desc.Offset(part, layer, direction));
}

// The rows of one layer and direction in an array of states, or of cells.
inline Matrix StateOf(const Problem& problem, const void* array, int64_t layer, int64_t direction) {
  const Desc& desc = problem.desc;
  return Matrix(desc.dtype, array, desc.state())
      .From((layer * desc.directions + direction) * problem.batch);
}
inline Matrix CellOf(const Problem& problem, const void* array, int64_t layer, int64_t direction) {
  const Desc& desc = problem.desc;
  return Matrix(desc.dtype, array, desc.hidden)
      .From((layer * desc.directions + direction) * problem.batch);
}

CellSettings SettingsOf(const Problem& problem, int64_t layer, int64_t direction);

}  // namespace dnnl_ops::rnn
