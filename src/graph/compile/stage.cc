#include "graph/compile/stage.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// A stage looks no further once so many nodes wait, so that a long chain of stages takes linear
// time.
constexpr size_t kMostWaiting = 1024;

Facts FactsOf(const Value& value) {
  Facts facts;
  if (value.elements) facts.origin = Facts::Origin::kSizes;
  if (value.is_constant) facts.origin = Facts::Origin::kConstant;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.shape[axis].is_fixed() && !(value.part && value.part->axis == axis))
      facts.fixed_axes |= 1U << axis;
  }
  return facts;
}

class StageCompiler {
 public:
  StageCompiler(const Script& script, const CompileOptions& options, const Remainder& remainder,
                const Data& frame, CompiledStage& stage)
      : script_(script),
        source_(script.source()),
        block_(script.block(remainder.block)),
        frame_(frame),
        stage_(stage),
        program_(options, &stage.schedule.sizes),
        todo_(remainder.waiting.rbegin(), remainder.waiting.rend()),
        next_{remainder.block, {}, remainder.next_node} {}

  void Run() && {
    while (!todo_.empty() || (HasNodesLeft() && put_off_.size() < kMostWaiting)) {
      if (todo_.empty()) todo_.push_back(block_.nodes[next_.next_node++]);
      const size_t index = todo_.back();
      todo_.pop_back();
      if (!Inline(source_.definitions[index]) && !Expand(index)) PutOff(index);
    }
    ChooseActors();
    AddExports();
    if (program_.options().optimize) Optimize(program_);
    FillSchedule(program_, &stage_.schedule);
    SpareInputsThatAreReadLater();
    if (!IsLast()) stage_.next = std::move(next_);
  }

 private:
  bool HasNodesLeft() const { return next_.next_node < block_.nodes.size(); }
  bool IsLast() const { return !HasNodesLeft() && next_.waiting.empty(); }

  // Whether Find can give it.
  bool IsReady(size_t value) const {
    if (value == kAbsent || script_.IsStatic(value)) return true;
    return late_.count(value) == 0 && (values_.count(value) > 0 || frame_[value].is_array());
  }

  Value* Find(size_t value) {
    if (value == kAbsent) return nullptr;
    if (values_.count(value) == 0) script_.IsStatic(value) ? ExpandStatic(value) : AddInput(value);
    return values_.at(value);
  }

  void AddInput(size_t index) {
    const Datum& datum = frame_[index];
    program_.NameNextNodes(source_.definitions[source_.definition_of[index]].name);
    Value* value = program_.AddInput(datum.array);
    stage_.inputs.push_back(index);
    for (int axis = 0; axis < value->rank(); ++axis) {
      if ((datum.facts.fixed_axes >> axis & 1) != 0) value->shape[axis].Pin();
    }
    if (datum.facts.origin == Facts::Origin::kCaller && value->rank() > 1) {
      // Inputs of one shape are taken to stay alike, as the caches of a network's layers do. The
      // layers then share their formulas.
      std::string key;
      SizeTable::AppendKey(datum.array.shape(), &key);
      Matches(value->shape, first_of_shape_.try_emplace(key, value).first->second->shape);
    }
    if (datum.facts.origin >= Facts::Origin::kSizes &&
        datum.array.shape().Size() <= Program::kMostSizedElements) {
      const SizeList elements = program_.ElementsOf(value);
      if (datum.facts.origin == Facts::Origin::kConstant) {
        for (const Size& element : elements) element.Pin();
        value = program_.ArrayOfSizes(value->shape.Example(), elements, value->dtype);
      }
    }
    values_[index] = value;
  }

  // Without recursion, since a file may hold a very long chain.
  void ExpandStatic(size_t wanted) {
    const auto is_missing = [&](size_t value) {
      return value != kAbsent && values_.count(value) == 0;
    };
    for (std::vector<size_t> pending{wanted}; !pending.empty();) {
      const size_t value = pending.back();
      const Definition& definition = source_.definitions[source_.definition_of[value]];
      const size_t depth = pending.size();
      std::copy_if(definition.inputs.rbegin(), definition.inputs.rend(),
                   std::back_inserter(pending), is_missing);
      if (pending.size() > depth) continue;
      pending.pop_back();
      if (!is_missing(value)) continue;
      if (definition.expand) {
        AddNode(definition);
        Require(values_[value]->is_constant, "node '", definition.name,
                "' draws random numbers, but does not say so");
      } else {
        program_.NameNextNodes(definition.name);
        values_[value] = program_.Weight(definition.constant, source_.value_ids[value]);
      }
    }
  }

  void AddNode(const Definition& node) {
    Values arguments;
    for (const size_t input : node.inputs) arguments.push_back(Find(input));
    program_.NameNextNodes(node.name);
    const Values results = node.expand(program_, arguments);
    Require(results.size() >= node.count, "node '", node.name, "' lists ", node.count,
            " outputs, but has ", results.size());
    for (size_t i = 0; i < node.count; ++i) {
      values_[node.first + i] = results[i];
      if (results[i] != nullptr && results[i]->part) late_.insert(node.first + i);
    }
  }

  // Puts the branch in the place of a choice that is known.
  bool Inline(const Definition& node) {
    if (node.forwards.empty() || node.inputs[0] == kAbsent || !IsReady(node.inputs[0]))
      return false;
    Value* condition = Find(node.inputs[0]);
    if (!(condition->is_constant || condition->elements) || condition->dtype != kBool ||
        condition->size() != 1)
      return false;
    const size_t branch = program_.IntegersOf(condition)[0] != 0 ? 0 : 1;
    const std::vector<size_t>& nodes = script_.block(node.blocks[branch]).nodes;
    // All of them might wait. A longer branch runs as a block, which limits that itself.
    if (put_off_.size() + todo_.size() + nodes.size() > 2 * kMostWaiting) return false;
    todo_.push_back(node.forwards[branch]);
    todo_.insert(todo_.end(), nodes.rbegin(), nodes.rend());
    return true;
  }

  bool Expand(size_t index) {
    const Definition& node = source_.definitions[index];
    if (!node.expand || (script_.keeps_order() && !put_off_.empty())) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (IsReady(node.inputs[i])) continue;
      Require(node.act || late_.count(node.inputs[i]) > 0, "input ", i, " of node '", node.name,
              "' is a sequence or an empty optional, but must be an array");
      return false;
    }
    try {
      AddNode(node);
    } catch (const NeedsData&) {
      // Waiting helps only if something runs first.
      Require(!made_.empty() || !put_off_.empty(), "node '", node.name,
              "' needs more elements to know its sizes than can be computed with them");
      return false;
    }
    for (size_t i = 0; i < node.count; ++i) made_.push_back(node.first + i);
    return true;
  }

  void PutOff(size_t index) {
    put_off_.push_back(index);
    const Definition& node = source_.definitions[index];
    for (size_t i = 0; i < node.count; ++i) late_.insert(node.first + i);
  }

  // Those that can act once the schedule has run. The others wait for the next stage.
  void ChooseActors() {
    std::unordered_set<size_t> unmade;
    for (const size_t index : put_off_) {
      const Definition& node = source_.definitions[index];
      const std::vector<size_t> reads = script_.ReadsOf(index);
      const auto is_unmade = [&](size_t value) { return unmade.count(value) > 0; };
      if (node.act && std::none_of(reads.begin(), reads.end(), is_unmade)) {
        stage_.actors.push_back(index);
        read_by_actors_.insert(read_by_actors_.end(), reads.begin(), reads.end());
        continue;
      }
      next_.waiting.push_back(static_cast<uint32_t>(index));
      read_later_.insert(reads.begin(), reads.end());
      for (size_t i = 0; i < node.count; ++i) unmade.insert(node.first + i);
    }
  }

  bool IsReadLater(size_t value) const {
    const auto reader = block_.last_reader.find(value);
    return read_later_.count(value) > 0 ||
           (reader != block_.last_reader.end() && reader->second >= next_.next_node);
  }

  void AddExports() {
    std::vector<size_t> touched = stage_.inputs;
    std::unordered_set<size_t> wanted(read_by_actors_.begin(), read_by_actors_.end());
    for (const size_t value : made_) {
      if (wanted.count(value) > 0 || IsReadLater(value)) AddExport(value);
    }
    std::vector<size_t> direct = read_by_actors_;
    if (IsLast()) direct.insert(direct.end(), block_.results.begin(), block_.results.end());
    for (const size_t value : direct) {
      if (script_.IsStatic(value)) AddExport(value);
    }
    touched.insert(touched.end(), read_by_actors_.begin(), read_by_actors_.end());
    std::copy_if(touched.begin(), touched.end(), std::back_inserter(stage_.released),
                 [&](size_t value) { return !IsReadLater(value) && !script_.IsStatic(value); });
  }

  void AddExport(size_t index) {
    Value* value = Find(index);
    CompiledStage::Export& entry = stage_.exports.emplace_back();
    entry.value = index;
    entry.facts = FactsOf(*value);
    if (value->part) {
      entry.output = OutputOf(value->part->whole);
      entry.count = OutputOf(value->part->count);
      entry.axis = value->part->axis;
    } else if (value->is_constant) {
      program_.Evaluate(value);
      entry.constant = value->array;
    } else if (value->producer == nullptr) {
      entry.input = value->index;
    } else {
      entry.output = OutputOf(value);
    }
  }

  void SpareInputsThatAreReadLater() {
    const auto would_spoil = [&](const Schedule::Extension& extension) {
      const size_t value = stage_.inputs[extension.input];
      return extension.overwrites &&
             (IsReadLater(value) ||
              std::count(read_by_actors_.begin(), read_by_actors_.end(), value) > 0);
    };
    std::vector<Schedule::Extension>& all = stage_.schedule.extensions;
    all.erase(std::remove_if(all.begin(), all.end(), would_spoil), all.end());
  }

  size_t OutputOf(Value* value) {
    const auto [output, is_new] = outputs_.try_emplace(value, program_.outputs().size());
    if (is_new) program_.AddOutput(value);
    return output->second;
  }

  const Script& script_;
  const Source& source_;
  const Script::LiveBlock& block_;
  const Data& frame_;
  CompiledStage& stage_;
  Program program_;
  // Definitions, the next one last.
  std::vector<size_t> todo_;
  Remainder next_;
  std::unordered_map<size_t, Value*> values_;
  std::unordered_map<std::string, const Value*> first_of_shape_;
  // The values that this stage's nodes give.
  std::vector<size_t> made_;
  // The definitions that it cannot expand, and the values that it cannot read.
  std::vector<size_t> put_off_;
  std::unordered_set<size_t> late_;
  std::vector<size_t> read_by_actors_;
  std::unordered_set<size_t> read_later_;
  std::unordered_map<const Value*, size_t> outputs_;
};

}  // namespace

void CompileStage(const Script& script, const CompileOptions& options, const Remainder& remainder,
                  const Data& frame, CompiledStage* stage) {
  StageCompiler(script, options, remainder, frame, *stage).Run();
}

}  // namespace dnnl_ops::graph
