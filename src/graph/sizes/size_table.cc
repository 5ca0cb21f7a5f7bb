#include "graph/sizes/size_table.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/element_type.h"
#include "graph/sizes/guess.h"
#include "ndarray/array.h"
#include "ndarray/convert.h"
#include "runtime/scratch.h"

namespace dnnl_ops::graph {
namespace {

int WidestType(int dtype) { return IsFloat(dtype) ? kFloat64 : kInt64; }

}  // namespace

void AppendElements(const NDArray& array, std::vector<dim_t>* numbers) {
  const detail::Array& inside = *detail::ArrayBridge::Find(array);
  if (inside.size() == 0) return;
  numbers->resize(numbers->size() + inside.size());
  GatherAs(inside, WidestType(inside.dtype()), &*(numbers->end() - inside.size()),
           Layout::Plain(inside.shape()));
}

const dim_t* SetElements(const NDArray& array, const dim_t* numbers) {
  const detail::Array& inside = *detail::ArrayBridge::Find(array);
  if (inside.size() == 0) return numbers;
  Scratch scratch;
  auto* copy = scratch.Take<dim_t>(static_cast<int64_t>(inside.size()));
  std::copy_n(numbers, inside.size(), copy);
  ScatterAs(inside, WidestType(inside.dtype()), copy, Layout::Plain(inside.shape()), false);
  inside.storage().NoteWrite();
  return numbers + inside.size();
}

NDArray ArrayOfElements(const TShape& shape, int dtype, const dim_t* numbers) {
  NDArray array(shape, dtype);
  SetElements(array, numbers);
  return array;
}

Size Size::Canonical() const {
  Size size = *this;
  while (size.table_ != nullptr) {
    const Size& equal = size.table_->slots_[size.slot_].equal;
    if (equal.table_ != nullptr && equal.slot_ == size.slot_) break;
    size = equal;
  }
  return size;
}

SizeList SizeTable::AddCall(Call call, const std::vector<dim_t>& examples, bool are_real) {
  SizeList results;
  for (const dim_t example : examples) {
    results.push_back(Size(this, slots_.size(), example));
    slots_.push_back({results.back(), are_real});
  }
  call.end = slots_.size();
  calls_.push_back(std::move(call));
  return results;
}

SizeList SizeTable::ShapeOfInput(size_t input, const NDArray& example) {
  return AddCall({Call::Kind::kShape, input}, {example.shape().begin(), example.shape().end()},
                 false);
}

SizeList SizeTable::ElementsOfInput(size_t input, const NDArray& example) {
  std::vector<dim_t> elements;
  AppendElements(example, &elements);
  reads_elements_ = true;
  return AddCall({Call::Kind::kElements, input}, elements, IsFloat(example.dtype()));
}

void SizeTable::RequireEqual(const Size& a, const Size& b) {
  Size earlier = a.Canonical();
  Size later = b.Canonical();
  if (later.table_ == nullptr || (earlier.table_ != nullptr && later.slot_ < earlier.slot_))
    std::swap(earlier, later);
  if (later.table_ != nullptr) later.table_->slots_[later.slot_].equal = earlier;
}

void SizeTable::AppendKey(const SizeList& list, std::string* key) {
  AppendBytes(list.size(), key);
  for (const Size& given : list) {
    const Size size = given.Canonical();
    *key += size.table_ != nullptr ? 's' : 'n';
    AppendBytes(size.table_ != nullptr ? static_cast<dim_t>(size.slot_) : size.example_, key);
  }
}

SizeList SizeTable::Apply(const Formula& formula, const SizeList& arguments) {
  SizeList canonical;
  SizeTable* table = nullptr;
  for (const Size& argument : arguments) {
    canonical.push_back(argument.Canonical());
    if (canonical.back().table_ != nullptr) table = canonical.back().table_;
  }
  if (table == nullptr) {
    std::vector<dim_t> numbers;
    std::vector<dim_t> results;
    for (const Size& argument : arguments) numbers.push_back(argument.example_);
    formula.compute(numbers.data(), &results);
    return results;
  }
  std::string key;
  AppendKey(canonical, &key);
  key += formula.key;
  const auto known = table->known_.find(key);
  if (known != table->known_.end()) return known->second;
  return table->known_.emplace(std::move(key), table->AddFormula(formula, canonical)).first->second;
}

SizeList SizeTable::AddFormula(const Formula& formula, const SizeList& arguments) {
  std::vector<Argument> described;
  std::vector<dim_t> numbers;
  for (const Size& size : arguments) {
    const bool varies = size.table_ != nullptr;
    described.push_back({size.example_, varies ? std::optional(size.slot_) : std::nullopt,
                         varies && slots_[size.slot_].is_real});
    numbers.push_back(size.example_);
  }
  std::vector<dim_t> examples;
  formula.compute(numbers.data(), &examples);
  SizeList results =
      AddCall({Call::Kind::kFormula, 0, formula.compute, arguments}, examples, formula.gives_reals);
  const std::vector<Guess> guesses = GuessResults(formula, described, examples);
  for (size_t i = 0; i < results.size(); ++i) {
    if (guesses[i].is_fixed) results[i].Pin();
    if (guesses[i].argument) RequireEqual(results[i], arguments[*guesses[i].argument]);
    results[i] = results[i].Canonical();
  }
  return results;
}

bool SizeTable::Evaluate(const std::vector<NDArray>& inputs, std::vector<dim_t>* values,
                         Workspace* workspace) const {
  auto& [formulas, arguments] = *workspace;
  formulas.resize(calls_.size());
  values->clear();
  for (const Call& call : calls_) {
    const size_t first = values->size();
    if (call.kind == Call::Kind::kFormula) {
      auto& compute = formulas[&call - calls_.data()];
      if (!compute) compute = call.compute;
      arguments.clear();
      for (const Size& size : call.arguments) arguments.push_back(size.In(values->data()));
      try {
        compute(arguments.data(), values);
      } catch (const std::runtime_error&) {
        // The compilation that follows meets the same error, and knows the node to name.
        return false;
      }
    } else if (const TShape& shape = inputs[call.input].shape(); call.kind == Call::Kind::kShape) {
      values->insert(values->end(), shape.begin(), shape.end());
    } else {
      AppendElements(inputs[call.input], values);
    }
    if (values->size() != call.end) return false;
    for (size_t slot = first; slot < call.end; ++slot) {
      if ((*values)[slot] != slots_[slot].equal.In(values->data())) return false;
    }
  }
  return true;
}

}  // namespace dnnl_ops::graph
