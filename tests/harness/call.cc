#include "harness/call.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <map>

#include "harness/operand.h"
#include "harness/suite.h"

namespace dnnl_ops::test {
namespace {

enum class Entry { kFunction, kInvoke, kAllocatingInvoke };
constexpr const char* kEntryNames[] = {"the DNNL function", "Invoke", "allocating Invoke"};
constexpr const char* kRequestNames[] = {"kNullOp", "kWriteTo", "kWriteInplace", "kAddTo"};
// Even counts from this one on divide work in two dimensions. They run on a parallel-for hook that
// takes the tasks last to first, and the other counts on OpenMP.
constexpr int kLeastHookedThreads = 6;
constexpr size_t kNone = ~size_t{0};

class Trial {
 public:
  Trial(const Call& call, const Call& forward, Random& random)
      : call_(call),
        dtype_(random.dtype()),
        input_seed_(random.Bits()),
        output_seed_(random.Bits()),
        tuning_(DrawTuning(random)) {
    if (call.function == nullptr || random.OneIn(3)) {
      entry_ = call.infers_outputs && random.OneIn(4) ? Entry::kAllocatingInvoke : Entry::kInvoke;
    }
    attributes_from_ = entry_ == Entry::kFunction && !random.OneIn(4) ? &forward : &call;
    ctx_.need_grad = ctx_.is_train = call.is_train.value_or(random.OneIn(2));
    math_ = call.math.value_or(random.OneIn(5) ? MathMode::kStrict : MathMode::kFast);
    if (random.OneIn(2)) ctx_.math_mode = math_;
    req_.assign(call.outputs.size(), kWriteTo);
    if (entry_ == Entry::kAllocatingInvoke) return;

    for (OpReqType& req : req_) {
      req = random.Pick({kWriteTo, kWriteTo, kWriteTo, kWriteInplace, kAddTo, kAddTo});
      if (random.OneIn(req_.size() == 1 ? 20 : 6)) req = kNullOp;
    }
    if (random.OneIn(4) && !call.inputs.empty()) ChooseAlias(random);
  }

  // Returns the fault, or "".
  std::string Run(int threads, const std::string& rerun_command, Coverage* coverage) {
    threads_ = threads;
    kernels_.clear();
    PlaceOperands();
    SetCrashNote(Text(Report(), "\n  rerun: ", rerun_command));
    Execute(coverage);

    kernels_ = LastKernels();
    coverage->kernels.insert(kernels_.begin(), kernels_.end());
    const bool winograd = LastAccuracy() == Accuracy::kWinograd;
    if (winograd && (math_ == MathMode::kStrict || dtype_ == kFloat64)) {
      return "Winograd is only for sums in float32, in fast mode";
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (i == aliased_input_ && req_[aliased_output_] != kNullOp) continue;
      const std::string fault = CheckInput(i);
      if (!fault.empty()) return Text("input ", i, ": ", fault);
    }
    if (outputs_.size() != req_.size()) return Text("there are ", outputs_.size(), " outputs");
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const std::string fault =
          CheckOutput(i, winograd ? Algorithm::kWinograd : Algorithm::kTextbook);
      if (!fault.empty()) return Text("output ", i, ": ", fault);
    }
    return "";
  }

  std::string Report() const {
    std::string text = Text(Describe(call_), "\n  through ", kEntryNames[static_cast<int>(entry_)],
                            ctx_.is_train ? ", training" : ", inference",
                            math_ == MathMode::kFast ? ", fast" : ", strict",
                            ", threads: ", threads_, ", tuning: ", tuning_);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      text += Text("\n  input ", i, ": ", inputs_[i].description());
    }
    for (size_t i = 0; i < std::min(outputs_.size(), req_.size()); ++i) {
      text += Text("\n  output ", i, ": ", kRequestNames[req_[i]], ", ", outputs_[i].description());
      if (i == aliased_output_) {
        text += Text(exact_alias_ ? ", is" : ", overlaps", " input ", aliased_input_);
      }
    }
    text += "\n  kernels:";
    for (const std::string& kernel : kernels_) text += " " + kernel;
    return text;
  }

 private:
  int TypeOf(const Tensor& tensor) const {
    return tensor.dtype == kCaseType ? dtype_ : tensor.dtype;
  }

  void ChooseAlias(Random& random) {
    const size_t output = random.Bits() % call_.outputs.size();
    const Tensor& written = call_.outputs[output].tensor;
    const bool exact = !random.OneIn(3);
    const size_t first = random.Bits() % call_.inputs.size();
    for (size_t step = 0; step < call_.inputs.size() && !exact_alias_; ++step) {
      const size_t input = (first + step) % call_.inputs.size();
      const Tensor& read = call_.inputs[input];
      if (call_.modified.count(input) > 0) continue;
      if (TypeOf(read) != TypeOf(written) || read.size() == 0 || written.size() == 0) continue;
      aliased_input_ = input;
      aliased_output_ = output;
      exact_alias_ = exact && read.shape == written.shape;
    }
  }

  // Gives the same placements and values each time. Inputs that no output overlaps stay from one
  // run to the next, so that later runs of an inference find the weights packed.
  void PlaceOperands() {
    const bool new_inputs = inputs_.empty() || aliased_input_ != kNone || !call_.modified.empty();
    Random random(input_seed_);
    if (new_inputs) {
      inputs_.clear();
      for (const Tensor& input : call_.inputs) {
        inputs_.push_back(Operand::Place(random, input.shape, TypeOf(input)));
      }
    }
    PlaceOutputs();
    for (size_t i = 0; new_inputs && i < inputs_.size(); ++i) {
      inputs_[i].Write(call_.inputs[i].values);
      if (i != aliased_input_ && call_.modified.count(i) == 0 && random.OneIn(2))
        inputs_[i].array().MarkConstant();
      inputs_[i].Remember();
    }
    priors_.assign(req_.size(), {});
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i].Remember();
      if (req_[i] == kAddTo) priors_[i] = outputs_[i].Read();
    }
  }

  void PlaceOutputs() {
    outputs_.clear();
    if (entry_ == Entry::kAllocatingInvoke) return;
    for (size_t i = 0; i < req_.size(); ++i) {
      const Tensor& output = call_.outputs[i].tensor;
      const int dtype = TypeOf(output);
      Random random(output_seed_ + i, dtype);
      if (i != aliased_output_) {
        outputs_.push_back(Operand::Place(random, output.shape, dtype));
      } else if (exact_alias_) {
        outputs_.push_back(inputs_[aliased_input_]);
      } else {
        auto [read, written] =
            Operand::Overlapping(random, call_.inputs[aliased_input_].shape, output.shape, dtype);
        inputs_[aliased_input_] = std::move(read);
        outputs_.push_back(std::move(written));
      }
      const bool fill_with_nan = req_[i] != kAddTo && IsFloating(dtype);
      outputs_[i].Write(fill_with_nan ? Values(output.size(), NAN)
                                      : random.Normal(output.shape).values);
    }
  }

  void Execute(Coverage* coverage) {
    const SettingsGuard guard;
    SetNumThreads(threads_);
    SetTuning(tuning_);
    if (threads_ >= kLeastHookedThreads && threads_ % 2 == 0) {
      SetParallelFor([coverage](int count, const std::function<void(int)>& task) {
        coverage->went_parallel |= count > 1;
        while (count > 0) task(--count);
      });
    }
    // A mode in the context has to win over the opposite setting.
    const MathMode opposite = math_ == MathMode::kFast ? MathMode::kStrict : MathMode::kFast;
    SetMathMode(ctx_.math_mode ? opposite : math_);

    const NodeAttrs attrs = MakeAttrs(attributes_from_->op, attributes_from_->attributes);
    Arrays inputs;
    Arrays outputs;
    for (const Operand& input : inputs_) inputs.push_back(input.array());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const bool left_out = req_[i] == kNullOp && call_.infers_outputs && output_seed_ % 2 == 0;
      outputs.push_back(left_out ? NDArray() : outputs_[i].array());
    }
    switch (entry_) {
      case Entry::kFunction:
        return call_.function(attrs, ctx_, inputs, req_, outputs);
      case Entry::kInvoke:
        return Invoke(attrs, ctx_, inputs, req_, outputs);
      case Entry::kAllocatingInvoke:
        for (const NDArray& made : Invoke(attrs, ctx_, inputs)) {
          outputs_.push_back(Operand::Whole(made));
        }
    }
  }

  std::string CheckInput(size_t i) const {
    const auto modified = call_.modified.find(i);
    if (modified == call_.modified.end()) return inputs_[i].CheckUntouched();
    const std::string fault = inputs_[i].CheckWritten();
    return fault.empty() ? Mismatch(inputs_[i].Read(), modified->second, TypeOf(call_.inputs[i]))
                         : fault;
  }

  std::string CheckOutput(size_t i, Algorithm algorithm) {
    const Operand& output = outputs_[i];
    if (req_[i] == kNullOp) return output.CheckUntouched();
    const Expected& expected = call_.outputs[i];
    const int dtype = TypeOf(expected.tensor);
    if (entry_ != Entry::kAllocatingInvoke) {
      std::string fault = output.CheckWritten();
      if (!fault.empty()) return fault;
    } else if (output.array().shape() != expected.tensor.shape || output.array().dtype() != dtype) {
      return Text("it should be ", TypeName(dtype), " ", expected.tensor.shape);
    }

    const auto [first, is_first] = first_results_.try_emplace(i, output.Read());
    if (is_first) return Mismatch(first->second, expected, dtype, algorithm, priors_[i]);
    const std::string fault = BitMismatch(output.Read(), first->second);
    return fault.empty() ? "" : "the bits differ from those at another thread count: " + fault;
  }

  const Call& call_;
  int dtype_;
  uint64_t input_seed_;
  uint64_t output_seed_;
  std::string tuning_;
  Entry entry_ = Entry::kFunction;
  const Call* attributes_from_;
  OpContext ctx_;
  MathMode math_;
  Requests req_;
  size_t aliased_input_ = kNone;
  size_t aliased_output_ = kNone;
  bool exact_alias_ = false;

  int threads_ = 1;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  std::vector<Values> priors_;
  std::vector<std::string> kernels_;
  std::map<size_t, Values> first_results_;
};

}  // namespace

bool Coverage::Ran(const std::string& part) const {
  return std::any_of(kernels.begin(), kernels.end(), [&](const std::string& kernel) {
    return kernel.find(part) != std::string::npos;
  });
}

std::string RunTrial(const Call& call, const Call& forward, Random& random,
                     const std::string& rerun_command, Coverage* coverage) {
  Trial trial(call, forward, random);
  std::string fault;
  const int thread_counts[] = {1, 2, random.Pick({3, 7}), random.Pick({6, 16, 64})};
  // In any order, since the first run is the one that plans and packs.
  for (const dim_t index : random.Permutation(std::size(thread_counts))) {
    try {
      fault = trial.Run(thread_counts[index], rerun_command, coverage);
    } catch (const std::exception& error) {
      fault = Text("exception: ", error.what());
    }
    if (!fault.empty()) break;
  }
  SetCrashNote("");
  return fault.empty() ? "" : Text(fault, "\nin ", trial.Report());
}

std::string Describe(const Call& call) {
  std::string text = call.op;
  for (const auto& [key, value] : std::map(call.attributes.begin(), call.attributes.end())) {
    text += Text(" ", key, "=", value);
  }
  text += " on";
  for (const Tensor& input : call.inputs) text += Text(" ", input.shape);
  return text;
}

}  // namespace dnnl_ops::test
