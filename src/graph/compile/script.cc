#include "graph/compile/script.h"

#include <algorithm>
#include <unordered_set>

namespace dnnl_ops::graph {

Script::Script(const Source& source, const Interface& interface, const CompileOptions& options)
    : source_(source), is_static_(source.value_ids.size()), blocks_(source.blocks.size()) {
  const std::unordered_set<size_t> given(interface.input_values.begin(),
                                         interface.input_values.end());
  const auto is_static = [&](size_t value) { return value == kAbsent || is_static_[value]; };
  for (const Definition& definition : source.definitions) {
    const bool modifies = definition.modifies && options.is_train;
    const bool is_pure = definition.expand && !definition.act && !definition.draws && !modifies;
    const bool follows =
        is_pure ? std::all_of(definition.inputs.begin(), definition.inputs.end(), is_static)
                : !definition.constant.is_none() && given.count(definition.first) == 0;
    std::fill_n(is_static_.begin() + static_cast<ptrdiff_t>(definition.first), definition.count,
                follows);
    keeps_order_ = keeps_order_ || modifies;
  }
  Analyse(0, interface.output_values, options);
}

std::vector<size_t> Script::ReadsOf(size_t definition) const {
  std::vector<size_t> reads = source_.definitions[definition].inputs;
  reads.erase(std::remove(reads.begin(), reads.end(), kAbsent), reads.end());
  if (const auto captured = captures_.find(definition); captured != captures_.end())
    reads.insert(reads.end(), captured->second.begin(), captured->second.end());
  return reads;
}

std::vector<size_t> Script::Analyse(size_t index, const std::vector<size_t>& results,
                                    const CompileOptions& options) {
  const Block& given = source_.blocks[index];
  LiveBlock& block = blocks_[index];
  block.results = results;
  // Going backward, these are read and not yet defined.
  std::unordered_set<size_t> open(results.begin(), results.end());
  for (auto node = given.nodes.rbegin(); node != given.nodes.rend(); ++node) {
    const Definition& definition = source_.definitions[*node];
    bool is_live = !options.optimize || (definition.modifies && options.is_train);
    for (size_t i = 0; i < definition.count; ++i)
      is_live = open.erase(definition.first + i) > 0 || is_live;
    if (!is_live || definition.count == 0 || IsStatic(definition.first)) continue;
    block.nodes.push_back(*node);
    for (const size_t inner : definition.blocks) {
      const std::vector<size_t> outer = Analyse(inner, source_.blocks[inner].results, options);
      captures_[*node].insert(captures_[*node].end(), outer.begin(), outer.end());
    }
    for (const size_t value : ReadsOf(*node)) open.insert(value);
  }
  std::reverse(block.nodes.begin(), block.nodes.end());
  for (size_t position = 0; position < block.nodes.size(); ++position) {
    for (const size_t value : ReadsOf(block.nodes[position])) block.last_reader[value] = position;
  }
  for (const size_t parameter : given.parameters) open.erase(parameter);
  // What the graph's own block leaves open are its inputs, which nothing reads after it.
  if (index == 0) open.clear();
  std::vector<size_t> outer;
  std::copy_if(open.begin(), open.end(), std::back_inserter(outer),
               [&](size_t value) { return !IsStatic(value); });
  std::sort(outer.begin(), outer.end());
  for (const std::vector<size_t>* lasting : {&results, &std::as_const(outer)}) {
    for (const size_t value : *lasting) block.last_reader[value] = block.nodes.size();
  }
  return outer;
}

}  // namespace dnnl_ops::graph
