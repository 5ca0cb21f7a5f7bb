#include "primitive/elementwise/random.h"
#include "primitive/rnn/steps.h"
#include "primitive/rnn/tape.h"

namespace dnnl_ops::rnn {
namespace {

// The input is multiplied about this many rows at a time.
constexpr int64_t kChunkRows = 2 * GateProduct::kMostRows;

class ForwardLayer final : public LayerPass {
 public:
  ForwardLayer(const Problem& problem, const Plan& plan, const KeptPacks& kept, void* workspace,
               int64_t layer, const Matrix& input, const Matrix& output)
      : LayerPass(problem, plan),
        layer_(layer),
        chunk_(EvenChunk(problem.steps, Max(1, kChunkRows / problem.batch))),
        input_(input),
        output_(output) {
    const int64_t chunk_rows = chunk_ * problem.batch;
    for (int64_t d = 0; d < desc_.directions; ++d) {
      Direction& own = directions_[d];
      own.tape = workspace ? Tape(problem, workspace, layer, d) : Tape(problem, scratch_, d);
      own.timeline = {problem.steps, chunk_, own.tape.descends()};
      own.settings = SettingsOf(problem, layer, d);
      own.weights = plan.ForwardOperand(problem, plan.InputFactor(layer),
                                        {layer, d, CeilDiv(problem.steps, chunk_), chunk_rows},
                                        kept, scratch_);
      own.from_input = Matrix::Spread(scratch_, desc_.dtype, chunk_rows,
                                      own.weights.product->Columns(desc_.hidden));
      for (int stage = 0; stage < plan.stages(); ++stage) {
        operands_[d][stage] =
            plan.ForwardOperand(problem, plan.StageFactor(stage),
                                {layer, d, problem.steps, problem.batch}, kept, scratch_);
      }
    }
  }

  void Run(const Outputs& outputs) const {
    const int64_t batch = problem_.batch;
    for (int64_t d = 0; d < desc_.directions; ++d) {
      const Tape& tape = directions_[d].tape;
      const int64_t first = directions_[d].timeline.Time(0);
      tape.State(first).CopyRows(StateOf(problem_, problem_.state, layer_, d), batch);
      tape.Cell(first).CopyRows(CellOf(problem_, problem_.cell, layer_, d), batch);
    }
    ForEachPiece({0, problem_.steps}, chunk_, [&](Range steps) {
      MultiplyInput(steps);
      RunSteps(steps, plan_.stages());
    });
    for (int64_t d = 0; d < desc_.directions; ++d) {
      const Tape& tape = directions_[d].tape;
      const int64_t last = directions_[d].timeline.Time(problem_.steps - 1);
      StateOf(problem_, outputs.state, layer_, d).CopyRows(tape.NextState(last), batch);
      CellOf(problem_, outputs.cell, layer_, d).CopyRows(tape.NextCell(last), batch);
    }
  }

 private:
  struct Direction {
    Tape tape;
    Timeline timeline;
    CellSettings settings;
    Operand weights;
    // For one chunk.
    Matrix from_input;
  };

  void MultiplyInput(Range steps) const {
    const GateProduct& product = *directions_[0].weights.product;
    const int64_t rows = steps.size() * problem_.batch;
    const auto multiply = [&](int64_t begin, int64_t end) {
      ForEachOuter(begin, end, product.Grains(), [&](int64_t d, Range grains) {
        const Direction& own = directions_[d];
        const int64_t earliest = own.timeline.Earliest(steps);
        const Range units = product.Units(grains);
        own.weights.Multiply(input_.From(own.timeline.Time(earliest) * problem_.batch), rows, units,
                             own.from_input.From(own.timeline.Slot(earliest) * problem_.batch,
                                                 units.begin * product.gates()));
      });
    };
    const int64_t count = desc_.directions * product.Grains();
    if (directions_[0].weights.packed == nullptr) return multiply(0, count);
    BalancedFor(count, desc_.directions * product.Cycles(rows), 4 / product.gates(), multiply);
  }

  Stage Describe(int64_t direction, int64_t step, int stage_index) const override {
    const Direction& own = directions_[direction];
    const int64_t time = own.timeline.Time(step);
    const CellFormula formula = plan_.Formula(stage_index);
    Stage stage{stage_index == 0 ? own.tape.State(time) : own.tape.Halfway(time),
                (problem_.variations ? plan_.cells().varied : plan_.cells().forward)[formula],
                plan_.cells().forward[kIdleFormula],
                time,
                {}};
    stage.step.settings = own.settings;
    own.tape.Describe(time, formula, &stage.step);
    stage.step.from_input =
        own.weights.Gates(own.from_input.From(own.timeline.Slot(step) * problem_.batch));
    if (stage_index + 1 == plan_.stages()) {
      stage.step.output = output_.From(time * problem_.batch, direction * desc_.state());
    }
    return stage;
  }

  Scratch scratch_;
  int64_t layer_;
  int64_t chunk_;
  Matrix input_;
  Matrix output_;
  Direction directions_[kMostDirections] = {};
};

// The same elements are dropped in every type.
void DrawMask(const Problem& problem, int64_t layer, const Matrix& mask) {
  const int64_t count = problem.steps * problem.batch * mask.stride;
  const float rate = problem.dropout.active ? problem.dropout.rate : 0;
  // Seeds that are close to one another should not share a mask between different layers.
  constexpr uint64_t kLayerStep = 0xf1357aea2e62a9c5;
  WithFloatType(mask.dtype, [&](auto type) {
    using T = decltype(type);
    const T kept = rate < 1 ? 1 / (1 - T{rate}) : 0;
    RunBernoulli(mask.dtype, problem.dropout.seed + layer * kLayerStep, rate, kept, mask.data,
                 count);
  });
}

}  // namespace

void RunForward(const Problem& problem, const Outputs& outputs) {
  const Desc& desc = problem.desc;
  const auto plan = Plan::For(desc);
  const KeptPacks kept = plan->Keep(problem);
  void* workspace = outputs.workspace;

  Scratch scratch;
  const auto temporary = [&](bool needed) {
    const int64_t rows = problem.steps * problem.batch;
    return needed && !workspace ? Matrix::Dense(scratch, desc.dtype, rows, desc.output())
                                : Matrix();
  };
  const Matrix inner[2] = {temporary(desc.layers > 1), temporary(desc.layers > 2)};
  const Matrix own_mask = temporary(desc.layers > 1 && problem.dropout.active);

  Matrix input(desc.dtype, problem.data, desc.input);
  for (int64_t layer = 0; layer < desc.layers; ++layer) {
    const bool last = layer + 1 == desc.layers;
    const Matrix output = last        ? Matrix(desc.dtype, outputs.output, desc.output())
                          : workspace ? InnerOutput(problem, workspace, layer)
                                      : inner[layer % 2];
    ForwardLayer(problem, *plan, kept, workspace, layer, input, output).Run(outputs);
    const Matrix mask = workspace ? DropoutMask(problem, workspace, layer) : own_mask;
    if (!last && mask.data != nullptr) {
      DrawMask(problem, layer, mask);
      ApplyMask(problem, mask, output);
    }
    input = output;
  }
}

}  // namespace dnnl_ops::rnn
