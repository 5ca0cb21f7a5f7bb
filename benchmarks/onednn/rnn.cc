// oneDNN's recurrent layers. Its stacks keep the directions apart and need layers of one size, so
// there is a primitive for each layer, and also one for the whole stack where that is the same.
//
// In training it reorders the weights in each call, but leaves their gradients in its own layout.
#include <dnnl_ops/ops/rnn.h>

#include <algorithm>
#include <map>

#include "onednn/families.h"

namespace dnnl_ops::bench::onednn {
namespace {

using Memories = std::map<int, dnnl::memory>;

// An array of oneDNN's, as the sum of equal blocks of one of our inputs.
struct Piece {
  int argument;
  int gradient_argument;
  size_t input;
  Desc plain;
  dim_t block_size;
  // Pairs of a block's number, and where it starts in the input.
  std::vector<std::pair<dim_t, dim_t>> blocks = {};
};

// The layers that one primitive does.
struct Run {
  dim_t first_layer, layers, input;
  std::vector<Piece> pieces;
};

class Stack {
 public:
  Stack(const Problem& problem, dim_t layers_at_once)
      : problem_(problem),
        param_(problem.layer.Get<RNNParam>()),
        shape_(problem.inputs[0].shape()),
        directions_(param_.bidirectional ? 2 : 1),
        hidden_(param_.state_size),
        state_(param_.projection_size.value_or(param_.state_size)),
        gates_(is_lstm()                       ? 4
               : param_.mode == rnn_enum::kGru ? 3
                                               : 1),
        trains_(problem.pass != Pass::kForward || problem.layer.trains) {
    dim_t weights = 0;
    for (dim_t layer = 0; layer < param_.num_layers; layer += layers_at_once) {
      runs_.push_back({layer, layers_at_once, layer == 0 ? shape_[2] : directions_ * state_, {}});
      AddPieces(runs_.back(), weights);
    }
  }

  void Offer(StageBuilder& stage) const {
    stage.Offer([this] { return Describe(runs_[0], problem_.pass); },
                [this](const Descriptor&, Program& program) {
                  problem_.pass == Pass::kForward ? void(AddForward(program))
                                                  : AddBackward(program);
                });
  }

  // From the results of AddBackward.
  std::vector<NDArray> Gradients(const std::vector<NDArray>& results) const {
    std::vector<NDArray> gradients = {results.back()};
    for (size_t i = 1; i < problem_.inputs.size(); ++i) {
      gradients.push_back(Zeros(problem_.inputs[i].layout()));
    }
    auto result = results.begin();
    for (auto run = runs_.rbegin(); run != runs_.rend(); ++run) {
      for (const Piece& piece : run->pieces) {
        const ReadAccess from = (result++)->Read();
        const WriteAccess to = gradients[piece.input].Write();
        for (const auto& [block, start] : piece.blocks) {
          std::copy_n(from.data<float>() + block * piece.block_size, piece.block_size,
                      to.data<float>() + start);
        }
      }
    }
    return gradients;
  }

 private:
  bool is_lstm() const { return param_.mode == rnn_enum::kLstm; }
  bool resets_last() const { return gates_ == 3 && param_.linear_before_reset; }
  // oneDNN has a GRU's update gate first.
  dim_t OurGate(dim_t gate) const { return gates_ == 3 && gate < 2 ? 1 - gate : gate; }
  Desc Sequence(dim_t features) const { return Plain({shape_[0], shape_[1], features}); }

  void AddPieces(Run& run, dim_t& weights) const {
    const auto matrices = [&](dim_t depth) {
      const dim_t size = gates_ * hidden_ * depth;
      return Strided({run.layers, directions_, depth, gates_, hidden_},
                     {directions_ * size, size, 1, hidden_ * depth, depth});
    };
    const auto states = [&](int argument, int gradient, size_t input, dim_t units) {
      const dim_t size = directions_ * shape_[1] * units;
      return Piece{argument,
                   gradient,
                   input,
                   Plain({run.layers, directions_, shape_[1], units}),
                   run.layers * size,
                   {{0, run.first_layer * size}}};
    };
    const dim_t biases = resets_last() ? 4 : gates_;
    Piece wx{DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_DIFF_WEIGHTS_LAYER, 1, matrices(run.input),
             hidden_ * run.input};
    Piece wh{DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_DIFF_WEIGHTS_ITER, 1, matrices(state_),
             hidden_ * state_};
    Piece projection{DNNL_ARG_WEIGHTS_PROJECTION, DNNL_ARG_DIFF_WEIGHTS_PROJECTION, 1,
                     Strided({run.layers, directions_, hidden_, state_},
                             {directions_ * hidden_ * state_, hidden_ * state_, 1, hidden_}),
                     hidden_ * state_};
    Piece bias{DNNL_ARG_BIAS, DNNL_ARG_DIFF_BIAS, 1,
               Plain({run.layers, directions_, biases, hidden_}), hidden_};
    for (dim_t i = 0; i < run.layers * directions_; ++i) {
      for (Piece* piece : {&wx, &wh}) {
        for (dim_t gate = 0; gate < gates_; ++gate) {
          piece->blocks.emplace_back(i * gates_ + gate,
                                     weights + OurGate(gate) * piece->block_size);
        }
        weights += gates_ * piece->block_size;
      }
      projection.blocks.emplace_back(i, weights);
      if (param_.projection_size) weights += projection.block_size;
      const dim_t later = (param_.num_layers - run.first_layer) * directions_ - i;
      const dim_t first = problem_.inputs[1].shape()[0] - later * 2 * gates_ * hidden_;
      for (dim_t gate = 0; gate < gates_; ++gate) {
        const dim_t start = first + OurGate(gate) * hidden_;
        bias.blocks.emplace_back(i * biases + gate, start);
        bias.blocks.emplace_back(i * biases + (resets_last() && gate == 2 ? 3 : gate),
                                 start + gates_ * hidden_);
      }
    }
    run.pieces = {wx, wh, bias, states(DNNL_ARG_SRC_ITER, DNNL_ARG_DIFF_SRC_ITER, 2, state_)};
    if (param_.projection_size) run.pieces.push_back(projection);
    if (is_lstm()) {
      run.pieces.push_back(states(DNNL_ARG_SRC_ITER_C, DNNL_ARG_DIFF_SRC_ITER_C, 3, hidden_));
    }
  }

  NDArray Gather(const Piece& piece) const {
    const auto size = static_cast<dim_t>(piece.plain.get_size() / sizeof(float));
    NDArray array = Zeros(Layout::Plain({size}));
    const ReadAccess from = problem_.inputs[piece.input].Read();
    const WriteAccess to = array.Write();
    for (const auto& [block, start] : piece.blocks) {
      float* sums = to.data<float>() + block * piece.block_size;
      std::transform(sums, sums + piece.block_size, from.data<float>() + start, sums, std::plus());
    }
    return array;
  }

  // Through the C functions, since only they take the flag that spares zeroing the gradients.
  Descriptor Describe(const Run& run, Pass pass) const {
    std::map<int, Desc> descs;
    for (const Piece& piece : run.pieces) {
      const bool is_weight = piece.input == 1 && piece.argument != DNNL_ARG_BIAS;
      descs[piece.argument] = is_weight ? Any(piece.plain.get_dims()) : piece.plain;
    }
    const Desc input = Sequence(run.input);
    const Desc output = Sequence(directions_ * state_);
    const Desc none;
    const auto x = input.get(), y = output.get(), no = none.get();
    const auto h = descs[DNNL_ARG_SRC_ITER].get(), c = descs[DNNL_ARG_SRC_ITER_C].get();
    const auto wx = descs[DNNL_ARG_WEIGHTS_LAYER].get(), wh = descs[DNNL_ARG_WEIGHTS_ITER].get();
    const auto wp = descs[DNNL_ARG_WEIGHTS_PROJECTION].get(), b = descs[DNNL_ARG_BIAS].get();
    const auto way =
        param_.bidirectional ? dnnl_bidirectional_concat : dnnl_unidirectional_left2right;
    const auto squash = param_.mode == rnn_enum::kRnnRelu ? dnnl_eltwise_relu : dnnl_eltwise_tanh;
    const auto engine = Engine().get();
    const auto attributes = Attributes().get();

    dnnl_primitive_desc_t made = nullptr;
    dnnl_status_t status = dnnl_success;
    if (pass == Pass::kForward) {
      const auto purpose = trains_ ? dnnl_forward_training : dnnl_forward_inference;
      const auto gru = resets_last() ? dnnl_lbr_gru_forward_primitive_desc_create
                                     : dnnl_gru_forward_primitive_desc_create;
      status = is_lstm() ? dnnl_lstm_forward_primitive_desc_create(&made, engine, purpose, way, x,
                                                                   h, c, wx, wh, no, wp, b, y, no,
                                                                   no, 0, attributes)
               : gates_ == 3
                   ? gru(&made, engine, purpose, way, x, h, wx, wh, b, y, no, 0, attributes)
                   : dnnl_vanilla_rnn_forward_primitive_desc_create(&made, engine, purpose, squash,
                                                                    way, x, h, wx, wh, b, y, no, 0,
                                                                    0, 0, attributes);
    } else {
      const Descriptor forward = Describe(run, Pass::kForward);
      const auto hint = forward.get();
      const unsigned flags = dnnl_rnn_flags_diff_weights_overwrite;
      const auto gru = resets_last() ? dnnl_lbr_gru_backward_primitive_desc_create
                                     : dnnl_gru_backward_primitive_desc_create;
      status = is_lstm() ? dnnl_lstm_backward_primitive_desc_create(
                               &made, engine, dnnl_backward, way, x, h, c, wx, wh, no, wp, b, y, no,
                               no, x, h, c, wx, wh, no, wp, b, y, no, no, flags, hint, attributes)
               : gates_ == 3 ? gru(&made, engine, dnnl_backward, way, x, h, wx, wh, b, y, no, x, h,
                                   wx, wh, b, y, no, flags, hint, attributes)
                             : dnnl_vanilla_rnn_backward_primitive_desc_create(
                                   &made, engine, dnnl_backward, squash, way, x, h, wx, wh, b, y,
                                   no, x, h, wx, wh, b, y, no, flags, 0, 0, hint, attributes);
    }
    dnnl::error::wrap_c_api(status, "oneDNN could not describe a recurrent layer");
    Descriptor descriptor;
    descriptor.reset(made);
    return descriptor;
  }

  static Desc Wanted(const Descriptor& descriptor, int argument) {
    return descriptor.query_md(dnnl::query::exec_arg_md, argument);
  }

  void BindPieces(const Run& run, const Descriptor& descriptor, Program& program,
                  Memories& memories) const {
    for (const Piece& piece : run.pieces) {
      const Desc wanted = Wanted(descriptor, piece.argument);
      memories[piece.argument] = trains_ ? program.ChangingInput(Gather(piece), piece.plain, wanted)
                                         : program.Input(Gather(piece), piece.plain, wanted);
    }
  }

  std::vector<Memories> AddForward(Program& program) const {
    std::vector<Memories> all;
    dnnl::memory sequence = program.Input(problem_.inputs[0], Sequence(shape_[2]));
    for (const Run& run : runs_) {
      const Descriptor descriptor = Describe(run, Pass::kForward);
      Memories& memories = all.emplace_back(Memories{{DNNL_ARG_SRC_LAYER, sequence}});
      BindPieces(run, descriptor, program, memories);
      const Desc output = Sequence(directions_ * state_);
      sequence = &run == &runs_.back() ? program.Output(output) : program.Temporary(output);
      memories[DNNL_ARG_DST_LAYER] = sequence;
      if (trains_) memories[DNNL_ARG_WORKSPACE] = program.Temporary(descriptor.workspace_desc());
      program.Add(descriptor, {memories.begin(), memories.end()});
    }
    return all;
  }

  void AddBackward(Program& program) const {
    Program beforehand = program;
    std::vector<Memories> all = AddForward(beforehand);
    beforehand.Finish().run();
    dnnl::memory gradient = program.Input(problem_.output_gradient, Sequence(directions_ * state_));
    for (size_t i = runs_.size(); i-- > 0;) {
      const Run& run = runs_[i];
      const Descriptor descriptor = Describe(run, Pass::kBackward);
      Memories& memories = all[i];
      BindPieces(run, descriptor, program, memories);
      for (const Piece& piece : run.pieces) {
        memories[piece.gradient_argument] =
            program.Output(Wanted(descriptor, piece.gradient_argument), piece.plain);
      }
      memories[DNNL_ARG_DIFF_DST_LAYER] = gradient;
      gradient =
          i == 0 ? program.Output(Sequence(run.input)) : program.Temporary(Sequence(run.input));
      memories[DNNL_ARG_DIFF_SRC_LAYER] = gradient;
      program.Add(descriptor, {memories.begin(), memories.end()});
    }
  }

  const Problem& problem_;
  const RNNParam& param_;
  TShape shape_;
  dim_t directions_, hidden_, state_, gates_;
  bool trains_;
  std::vector<Run> runs_;
};

}  // namespace

Contender Rnn(const Problem& problem, const StageBuilder& blank) {
  const auto& param = problem.layer.Get<RNNParam>();
  const bool lacks = param.p > 0 || param.lstm_state_clip_min || param.use_sequence_length ||
                     param.separate_parameters || param.no_bias || param.reverse ||
                     param.batch_first || param.gate_order || param.use_peepholes ||
                     !param.activations.empty() || param.gate_clip || param.input_forget;
  if (lacks || problem.inputs[0].dtype() != kFloat32) return {};
  std::vector<dim_t> ways = {1};
  if (param.num_layers > 1 && !param.bidirectional &&
      problem.inputs[0].shape()[2] == problem.output_shapes[0][2]) {
    ways.push_back(param.num_layers);
  }
  Stage stage;
  for (const dim_t layers_at_once : ways) {
    const auto stack = std::make_shared<Stack>(problem, layers_at_once);
    StageBuilder builder = blank;
    stack->Offer(builder);
    for (Candidate candidate : builder.Finish()) {
      if (problem.pass != Pass::kForward) {
        candidate.results = [stack, results = candidate.results] {
          return stack->Gradients(results());
        };
      }
      stage.push_back(candidate);
    }
  }
  return {stage};
}

}  // namespace dnnl_ops::bench::onednn
