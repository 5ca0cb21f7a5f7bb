#include <algorithm>

#include "kernels/rnn/weight_gradient.h"
#include "primitive/matmul/matmul.h"
#include "primitive/rnn/steps.h"
#include "primitive/rnn/tape.h"

namespace dnnl_ops::rnn {
namespace {

// The gradients of the weights and of the input are taken about this many rows at a time. Each
// chunk packs the input weights again.
constexpr int64_t kChunkRows = 1024;

// sums[column] += the sum over the rows of a[row][column] * b[row][column].
void AddColumnDots(const Matrix& a, const Matrix& b, int64_t rows, int64_t columns,
                   const Matrix& sums) {
  WithFloatType(a.dtype, [&](auto type) {
    using T = decltype(type);
    ParallelForElements(columns, rows * columns / 2, [&](int64_t begin, int64_t end) {
      auto* result = static_cast<T*>(sums.data);
      for (int64_t row = 0; row < rows; ++row) {
        const auto* left = static_cast<const T*>(a.From(row).data);
        const auto* right = static_cast<const T*>(b.From(row).data);
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) result[i] += left[i] * right[i];
      }
    });
  });
}

// c = a^T * b, or c += that, for `rows` rows of a and b and a dense c.
void MultiplyTransposed(Target target, const Matrix& a, const Matrix& b, int64_t rows,
                        int64_t a_columns, const Matrix& c, bool adds) {
  const brgemm::GemmShape shape{
      1, a_columns, c.stride, rows, {0, 1, a.stride}, {0, b.stride, 1}, {0, c.stride, 1}};
  brgemm::GemmArgs args{a.data, b.data, c.data};
  args.accumulate = adds;
  const int64_t done = c.dtype == kFloat32 ? MultiplyInBands(target, shape, args) : 0;
  if (done == a_columns) return;
  RunMatmul({1, a_columns - done, shape.n, rows, shape.a, shape.b, shape.c, c.dtype, adds ? 1 : 0},
            a.From(0, done).data, {b.data}, nullptr, c.From(done).data);
}

class BackwardLayer final : public LayerPass {
 public:
  struct Arrays {
    Matrix input;
    Matrix output_grad;
    // May be null.
    Matrix input_grad;
  };

  BackwardLayer(const Problem& problem, const Plan& plan, const void* workspace,
                const Gradients& gradients, int64_t layer, const Arrays& arrays)
      : LayerPass(problem, plan),
        gradients_(gradients),
        layer_(layer),
        // A step reads the slot of the one before, so a chunk has two at least.
        chunk_(EvenChunk(problem.steps, Max(2, kChunkRows / problem.batch))),
        arrays_(arrays) {
    const int64_t batch = problem.batch;
    const auto chunk_of = [&](int64_t columns) {
      return Matrix::Spread(scratch_, desc_.dtype, chunk_ * batch, columns);
    };
    ones_ = Matrix::Dense(scratch_, desc_.dtype, chunk_ * batch, 1);
    WithFloatType(desc_.dtype, [&](auto type) {
      std::fill_n(static_cast<decltype(type)*>(ones_.data), chunk_ * batch, 1);
    });
    for (int64_t d = 0; d < desc_.directions; ++d) {
      Direction& own = directions_[d];
      own.tape = Tape(problem, workspace, layer, d);
      own.timeline = {problem.steps, chunk_, !own.tape.descends()};
      own.settings = SettingsOf(problem, layer, d);
      own.state_grad = Matrix::Dense(scratch_, desc_.dtype, batch, desc_.state());
      own.state_grad.CopyRows(StateOf(problem, gradients.final_state, layer, d), batch);
      if (desc_.is_lstm())
        own.cell_grad = Matrix::Dense(scratch_, desc_.dtype, batch, desc_.hidden);
      own.cell_grad.CopyRows(CellOf(problem, gradients.final_cell, layer, d), batch);

      own.gates_grad = chunk_of(desc_.gates() * desc_.hidden);
      own.stage_grad[0] =
          desc_.cell == Cell::kGru ? chunk_of(desc_.gates() * desc_.hidden) : own.gates_grad;
      own.stage_grad[1] = desc_.projection > 0 ? chunk_of(desc_.projection)
                                               : own.gates_grad.From(0, kNewGate * desc_.hidden);
      for (int stage = 0; stage < plan.stages(); ++stage) {
        operands_[d][stage] = plan.BackwardOperand(problem, plan.StageFactor(stage),
                                                   {layer, d, problem.steps, batch}, scratch_);
      }
    }
  }

  void Run() const {
    const int64_t end = problem_.steps;
    // The directions reach a row at different times, so neither is the first to write it.
    if (desc_.directions > 1) arrays_.input_grad.CopyRows({}, end * problem_.batch);
    ForEachPiece({0, end}, chunk_, [&](Range steps) {
      RunSteps(steps, plan_.stages());
      for (int64_t d = 0; d < desc_.directions; ++d) AddGradients(d, steps);
    });
    if (gradients_.state != nullptr) RunSteps({end, end + 1}, 1);
    for (int64_t d = 0; d < desc_.directions; ++d) {
      const Direction& own = directions_[d];
      StateOf(problem_, gradients_.state, layer_, d).CopyRows(own.state_grad, problem_.batch);
      CellOf(problem_, gradients_.cell, layer_, d).CopyRows(own.cell_grad, problem_.batch);
    }
  }

 private:
  struct Direction {
    Tape tape;
    Timeline timeline;
    CellSettings settings;
    Matrix state_grad, cell_grad;
    // For one chunk: the gradients of the product with the input, and of each stage's.
    Matrix gates_grad;
    Matrix stage_grad[kMostStages];
  };

  // The first stage takes the gradient through the state's weights from the step before. One more
  // step after the last does only that.
  Stage Describe(int64_t direction, int64_t step, int stage_index) const override {
    const Direction& own = directions_[direction];
    const auto at = [&](const Matrix& chunk, int64_t of_step) {
      return of_step < 0 ? Matrix() : chunk.From(own.timeline.Slot(of_step) * problem_.batch);
    };
    const CellFunction idle = plan_.cells().backward[kIdleFormula];
    Stage stage{at(own.stage_grad[stage_index], stage_index == 0 ? step - 1 : step),
                idle,
                idle,
                own.timeline.Time(step),
                {}};
    CellStep& arrays = stage.step;
    const bool projects = desc_.projection > 0;
    if (stage_index == 0 || !projects) arrays.state_grad = own.state_grad;
    if (step == problem_.steps) return stage;

    const CellFormula formula = plan_.Formula(projects ? 1 - stage_index : stage_index);
    stage.cell = plan_.cells().backward[formula];
    arrays.settings = own.settings;
    own.tape.Describe(stage.time, formula, &arrays);
    arrays.output_grad =
        arrays_.output_grad.From(stage.time * problem_.batch, direction * desc_.state());
    arrays.cell_grad = own.cell_grad;
    arrays.gates = formula == kLinearFormula ? 1 : desc_.gates();
    arrays.gates_grad = at(formula == kLinearFormula ? own.stage_grad[1] : own.gates_grad, step);
    if (formula == kGruFormula) arrays.state_gates_grad = at(own.stage_grad[0], step);
    return stage;
  }

  Matrix GradientOf(Part part, int64_t direction, int64_t columns) const {
    return PartOf(desc_, gradients_.parameters[part], part, layer_, direction, columns);
  }

  // Of a factor and its bias, from `rows` rows of what it multiplied and of its product's gradient.
  void AddFactorGradients(const Factor& factor, int64_t direction, const Matrix& source,
                          const Matrix& product_grad, int64_t rows, bool adds) const {
    const int64_t depth = factor.forward.depth();
    const int64_t columns = factor.forward.gates() * factor.forward.units();
    const Matrix weights = GradientOf(factor.part, direction, depth).From(factor.first_row);
    if (weights.data != nullptr) {
      MultiplyTransposed(plan_.target(), product_grad, source, rows, columns, weights, adds);
    }
    if (factor.part == kProjectionWeight) return;
    const Matrix bias = GradientOf(BiasOf(factor.part), direction, 1).From(factor.first_row);
    if (bias.data != nullptr) {
      MatmulDesc sum = RowMajorProduct(1, columns, rows, desc_.dtype, adds);
      sum.b.row = product_grad.stride;
      RunMatmul(sum, ones_.data, {product_grad.data}, nullptr, bias.data);
    }
  }

  void AddPeepholeGradient(int64_t direction, int64_t time, const Matrix& gates_grad, int64_t rows,
                           bool adds) const {
    const int64_t hidden = desc_.hidden;
    const Matrix result = GradientOf(kPeepholeWeight, direction, hidden);
    if (result.data == nullptr) return;
    if (!adds) result.CopyRows({}, kPeepholeGates);
    const Direction& own = directions_[direction];
    for (const int gate : {kInputGate, kForgetGate, kOutputGate}) {
      const Matrix cells = gate == kOutputGate ? own.tape.NextCell(time) : own.tape.Cell(time);
      AddColumnDots(gates_grad.From(0, own.settings.position[gate] * hidden), cells, rows, hidden,
                    result.From(PeepholeRow(own.settings, gate)));
    }
  }

  void AddGradients(int64_t direction, Range steps) const {
    const Direction& own = directions_[direction];
    const int64_t time = own.timeline.Time(own.timeline.Earliest(steps));
    const int64_t first_row = own.timeline.Slot(own.timeline.Earliest(steps)) * problem_.batch;
    const int64_t rows = steps.size() * problem_.batch;
    const bool adds = steps.begin > 0;
    const Matrix gates_grad = own.gates_grad.From(first_row);
    const Factor& factor = plan_.InputFactor(layer_);
    AddFactorGradients(factor, direction, arrays_.input.From(time * problem_.batch), gates_grad,
                       rows, adds);
    for (int stage = 0; stage < plan_.stages(); ++stage) {
      AddFactorGradients(plan_.StageFactor(stage), direction,
                         stage == 0 ? own.tape.State(time) : own.tape.Halfway(time),
                         own.stage_grad[stage].From(first_row), rows, adds);
    }
    AddPeepholeGradient(direction, time, gates_grad, rows, adds);

    if (arrays_.input_grad.data == nullptr) return;
    const Matrix weights = plan_.WeightsOf(problem_, factor, layer_, direction);
    MatmulDesc product = RowMajorProduct(rows, weights.stride, desc_.gates() * desc_.hidden,
                                         desc_.dtype, desc_.directions > 1);
    product.a.row = gates_grad.stride;
    RunMatmul(product, gates_grad.data, {weights.data}, nullptr,
              arrays_.input_grad.From(time * problem_.batch).data);
  }

  Scratch scratch_;
  const Gradients& gradients_;
  int64_t layer_;
  int64_t chunk_;
  Arrays arrays_;
  Matrix ones_;
  Direction directions_[kMostDirections] = {};
};

// With zeros past the end of each sequence, where a NaN would otherwise reach the weights'
// gradient.
Matrix WithoutPadding(const Problem& problem, Scratch& scratch) {
  const Matrix data(problem.desc.dtype, problem.data, problem.desc.input);
  if (problem.lengths == nullptr || data.stride == 0) return data;
  const int64_t rows = problem.steps * problem.batch;
  const Matrix copy = Matrix::Dense(scratch, data.dtype, rows, data.stride);
  for (int64_t row = 0; row < rows; ++row) {
    const bool within = row / problem.batch < problem.lengths[row % problem.batch];
    copy.From(row).CopyRows(within ? data.From(row) : Matrix(), 1);
  }
  return copy;
}

}  // namespace

void RunBackward(const Problem& problem, const void* workspace, const Gradients& gradients) {
  const Desc& desc = problem.desc;
  Scratch scratch;
  if (workspace == nullptr) {
    void* fresh = scratch.TakeBytes(WorkspaceSize(problem) * ElementBytes(desc.dtype));
    RunForward(problem, {nullptr, nullptr, nullptr, fresh});
    workspace = fresh;
  }
  const auto plan = Plan::For(desc);
  const auto temporary = [&](bool needed) {
    const int64_t rows = problem.steps * problem.batch;
    return needed ? Matrix::Dense(scratch, desc.dtype, rows, desc.output()) : Matrix();
  };
  const Matrix inner[2] = {temporary(desc.layers > 1), temporary(desc.layers > 2)};

  Matrix output_grad(desc.dtype, gradients.output, desc.output());
  for (int64_t layer = desc.layers - 1; layer > 0; --layer) {
    const Matrix input_grad = inner[(layer - 1) % 2];
    BackwardLayer(problem, *plan, workspace, gradients, layer,
                  {InnerOutput(problem, workspace, layer - 1), output_grad, input_grad})
        .Run();
    const Matrix mask = DropoutMask(problem, workspace, layer - 1);
    if (mask.data != nullptr) ApplyMask(problem, mask, input_grad);
    output_grad = input_grad;
  }
  const Matrix data = WithoutPadding(problem, scratch);
  BackwardLayer(problem, *plan, workspace, gradients, 0,
                {data, output_grad, Matrix(desc.dtype, gradients.data, desc.input)})
      .Run();
}

}  // namespace dnnl_ops::rnn
