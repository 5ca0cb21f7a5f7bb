#include "dnnl_ops/stream.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "graph/run/carried.h"
#include "graph/run/engine.h"

namespace dnnl_ops {
namespace graph {

class StreamState {
 public:
  // Two threads in one stream would corrupt its memory, so the second gets an error.
  class Use {
   public:
    explicit Use(StreamState& state) : state_(state) {
      Require(!state.is_in_use_.exchange(true),
              "another call is using the stream, which serves one thread at a time");
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { state_.is_in_use_ = false; }

    StreamState* operator->() const { return &state_; }

   private:
    StreamState& state_;
  };

  StreamState(std::shared_ptr<Engine> engine, std::optional<uint64_t> seed,
              std::map<std::string, std::string> given)
      : engine_(std::move(engine)),
        seed_(seed),
        seeds_(seed.value_or(0)),
        interface_(engine_->interface()),
        pairs_(given.empty() ? UsualPairs(interface_) : std::move(given)),
        is_carried_(interface_.outputs.size()),
        arguments_(interface_.inputs.size()) {
    Require(!pairs_.empty(), "no output has a name that says which input it feeds, so the stream ",
            "must be told; the inputs are ", NamesIn(interface_.inputs), ", and the outputs ",
            NamesIn(interface_.outputs));
    std::vector<bool> is_fed(interface_.inputs.size());
    for (const auto& [output, input] : pairs_) {
      Slot& slot = slots_.emplace_back();
      slot.output = IndexIn(interface_.outputs, output);
      slot.input = IndexIn(interface_.inputs, input);
      if (slot.output == is_carried_.size())
        Fail("the graph has no output '", output, "'; its outputs are ",
             NamesIn(interface_.outputs));
      if (slot.input == is_fed.size())
        Fail("the graph has no input '", input, "'; its inputs are ", NamesIn(interface_.inputs));
      Require(!is_fed[slot.input], "two outputs are to feed input '", input, "'");
      is_fed[slot.input] = is_carried_[slot.output] = true;
    }
    for (size_t i = 0; i < is_fed.size(); ++i) {
      if (is_fed[i]) continue;
      inputs_.push_back(interface_.inputs[i]);
      input_places_.push_back(i);
    }
    for (size_t i = 0; i < is_carried_.size(); ++i) {
      if (!is_carried_[i]) output_names_.push_back(interface_.output_names[i]);
    }
    for (Slot& slot : slots_) {
      slot.axis = GrowingAxis(SourceBridge::Of(engine_->graph()),
                              interface_.input_values[slot.input], InfoOf(slot), inputs_);
    }
  }

  const std::vector<InputInfo>& inputs() const { return inputs_; }
  const std::vector<std::string>& output_names() const { return output_names_; }
  const std::map<std::string, std::string>& pairs() const { return pairs_; }

  std::vector<NDArray> RunNamed(const std::map<std::string, NDArray>& named, RunReport* report) {
    for (const auto& [name, array] : named) {
      if (IndexIn(interface_.inputs, name) == interface_.inputs.size())
        Fail("the graph has no input '", name, "'; the stream's inputs are ", NamesIn(inputs_));
    }
    std::vector<NDArray> ordered;
    for (const InputInfo& info : inputs_) {
      if (named.count(info.name) == 0)
        Fail("input '", info.name, "' is missing; the stream's inputs are ", NamesIn(inputs_));
      ordered.push_back(named.at(info.name));
    }
    return Run(ordered, named.size() > ordered.size() ? &named : nullptr, report);
  }

  // `named` is null, or may have arrays for carried inputs.
  std::vector<NDArray> Run(const std::vector<NDArray>& inputs,
                           const std::map<std::string, NDArray>* named, RunReport* report) {
    Require(inputs.size() == inputs_.size(), "the stream takes ", inputs_.size(),
            " inputs, but got ", inputs.size());
    std::vector<NDArray> results;
    SeedSequence seeds = seeds_;
    try {
      for (size_t i = 0; i < inputs.size(); ++i) arguments_[input_places_[i]] = inputs[i];
      for (Slot& slot : slots_) Offer(slot, inputs, named);
      results = engine_->Run(arguments_, {}, caches_, seed_ ? &seeds : nullptr, report);
    } catch (...) {
      EndRun();
      throw;
    }
    seeds_ = std::move(seeds);
    for (Slot& slot : slots_) {
      if (!slot.replacement.array().is_none()) std::swap(slot.state, slot.replacement);
      slot.state.Keep(results[slot.output]);
    }
    EndRun();
    size_t count = 0;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_carried_[i]) std::swap(results[count++], results[i]);
    }
    results.resize(count);
    return results;
  }

  dim_t Length() const {
    std::optional<dim_t> least;
    for (const Slot& slot : slots_) {
      if (slot.Grows()) least = std::min(least.value_or(INT64_MAX), slot.Length());
    }
    return least.value_or(0);
  }

  void Truncate(dim_t length) {
    Require(length >= 0 && length <= Length(), "a stream of ", Length(),
            " positions cannot be truncated to ", length);
    for (Slot& slot : slots_) {
      if (!slot.Grows() || slot.Length() == length) continue;
      // The next run may then have another batch size.
      if (length == 0) slot.state = Cache();
      if (length > 0) slot.state.Truncate(*slot.axis, length);
    }
  }

  void Reset() {
    for (Slot& slot : slots_) slot.state = Cache();
    seeds_ = SeedSequence(seed_.value_or(0));
  }

 private:
  struct Slot {
    bool Grows() const {
      return axis && (state.array().is_none() || *axis < state.array().shape().ndim());
    }
    dim_t Length() const { return state.array().is_none() ? 0 : state.array().shape()[*axis]; }

    size_t input;
    size_t output;
    std::optional<int> axis;
    Cache state;
    // What this run takes in its place, if anything.
    Cache replacement;
  };

  const InputInfo& InfoOf(const Slot& slot) const { return interface_.inputs[slot.input]; }

  void Offer(Slot& slot, const std::vector<NDArray>& inputs,
             const std::map<std::string, NDArray>* named) {
    const InputInfo& info = InfoOf(slot);
    if (named != nullptr && named->count(info.name) > 0) {
      const NDArray& given = named->at(info.name);
      Require(!given.is_none(), "input '", info.name, "' holds no array (is_none() is true)");
      // The graph only reads it: a cache that it lengthens gets memory of its own.
      slot.replacement.Keep(given);
    } else if (slot.state.array().is_none()) {
      slot.replacement.Keep(FirstState(info, slot.axis, inputs_, inputs));
    }
    Cache& cache = slot.replacement.array().is_none() ? slot.state : slot.replacement;
    arguments_[slot.input] = cache.array();
    if (slot.axis) caches_.push_back({&cache, slot.input, slot.output});
  }

  void EndRun() {
    for (Slot& slot : slots_) {
      slot.state.Abandon();
      if (!slot.replacement.array().is_none()) slot.replacement = Cache();
    }
    std::fill(arguments_.begin(), arguments_.end(), NDArray());
    caches_.clear();
  }

  const std::shared_ptr<Engine> engine_;
  const std::optional<uint64_t> seed_;
  SeedSequence seeds_;
  const Interface& interface_;
  const std::map<std::string, std::string> pairs_;
  std::vector<Slot> slots_;
  // For each of the graph's outputs.
  std::vector<bool> is_carried_;
  // The inputs that are not carried, and their places among the graph's.
  std::vector<InputInfo> inputs_;
  std::vector<size_t> input_places_;
  std::vector<std::string> output_names_;
  // These two are filled only during a run.
  std::vector<NDArray> arguments_;
  std::vector<CarriedCache> caches_;
  std::atomic<bool> is_in_use_{false};
};

}  // namespace graph

using Use = graph::StreamState::Use;

Stream::Stream(const CompiledGraph& graph, const std::map<std::string, std::string>& carried)
    : state_(std::make_unique<graph::StreamState>(graph.engine_, graph.seed_, carried)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

graph::StreamState& Stream::state() const {
  Require(state_ != nullptr, "the stream has been moved from");
  return *state_;
}

std::vector<NDArray> Stream::Run(const std::vector<NDArray>& inputs, RunReport* report) {
  return Use(state())->Run(inputs, nullptr, report);
}
std::vector<NDArray> Stream::RunNamed(const std::map<std::string, NDArray>& inputs,
                                      RunReport* report) {
  return Use(state())->RunNamed(inputs, report);
}
dim_t Stream::length() const { return Use(state())->Length(); }
void Stream::Truncate(dim_t length) { Use(state())->Truncate(length); }
void Stream::Reset() { Use(state())->Reset(); }

const std::vector<InputInfo>& Stream::inputs() const { return state().inputs(); }
const std::vector<std::string>& Stream::output_names() const { return state().output_names(); }
const std::map<std::string, std::string>& Stream::carried() const { return state().pairs(); }

}  // namespace dnnl_ops
