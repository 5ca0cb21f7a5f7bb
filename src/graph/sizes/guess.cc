#include "graph/sizes/guess.h"

#include <algorithm>
#include <bitset>
#include <stdexcept>

namespace dnnl_ops::graph {
namespace {

// Trials grow with the square of this.
constexpr size_t kMostVariables = 16;
using Variables = std::bitset<kMostVariables>;

// A multiple keeps what must be divisible, an odd number shows remainders, and the extremes show
// bounds. Shapes are not tried at 0, where too many rules make an exception.
enum Move { kDoubled, kOdd, kLarge, kZero };

template <typename T>
T Moved(T number, Move move) {
  if (move == kZero) return 0;
  if (move == kLarge) return number + (1 << 16);
  return (number == 0 ? 2 : 2 * number) + (move == kOdd ? 1 : 0);
}

dim_t Moved(const Argument& argument, Move move) {
  // Unsigned numbers may wrap.
  return argument.is_real ? BitsOf(Moved(RealOf(argument.example), move))
                          : static_cast<dim_t>(Moved<uint64_t>(argument.example, move));
}

class Trials {
 public:
  Trials(const Formula& formula, const std::vector<Argument>& arguments,
         const std::vector<dim_t>& results)
      : formula_(formula), arguments_(arguments), results_(results) {
    for (size_t i = 0; i < arguments.size() && variables_.size() <= kMostVariables; ++i) {
      if (arguments[i].slot && VariableOf(i) == variables_.size()) variables_.push_back(i);
    }
    if (variables_.size() > kMostVariables) return;
    for (size_t v = 0; v < variables_.size(); ++v) Try(Variables().set(v));
    // Sizes that must agree can only move together.
    const Variables free = moved_;
    for (size_t v = 0; v < variables_.size(); ++v) {
      const Variables alike = AlikeTo(v);
      for (size_t w = 0; w < v && alike.count() > 2; ++w) {
        if (alike[w] && !free[v] && !free[w]) Try(Variables().set(v).set(w));
      }
      if (alike.count() > 1 && (alike >> (v + 1)).none()) Try(alike);
    }
  }

  Guess Of(size_t result) const {
    const bool changes = std::any_of(trials_.begin(), trials_.end(), [&](const Trial& trial) {
      return trial.results[result] != results_[result];
    });
    if (changes) return AsArgument(result);
    if (moved_.count() == variables_.size()) return {true};
    if (formula_.gives_elements) return {};
    // Some size could not move, such as the channels before a convolution.
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const bool stood_still = !arguments_[i].slot || moved_.none() || !moved_[VariableOf(i)];
      if (stood_still && arguments_[i].example == results_[result]) return {false, i};
    }
    return {};
  }

 private:
  struct Trial {
    Variables moved;
    std::vector<dim_t> arguments;
    std::vector<dim_t> results;
  };

  size_t VariableOf(size_t argument) const {
    const auto same = [&](size_t other) {
      return arguments_[other].slot == arguments_[argument].slot;
    };
    return std::find_if(variables_.begin(), variables_.end(), same) - variables_.begin();
  }

  // Those with its example.
  Variables AlikeTo(size_t variable) const {
    Variables alike;
    for (size_t v = 0; v < variables_.size(); ++v)
      alike[v] = arguments_[variables_[v]].example == arguments_[variables_[variable]].example;
    return alike;
  }

  void Try(const Variables& moved) {
    for (const Move move : {kDoubled, kOdd, kLarge, kZero}) {
      if (move == kZero && !formula_.gives_elements) continue;
      Trial trial{moved, {}, {}};
      for (size_t i = 0; i < arguments_.size(); ++i) {
        const Argument& argument = arguments_[i];
        trial.arguments.push_back(argument.slot && moved[VariableOf(i)] ? Moved(argument, move)
                                                                        : argument.example);
      }
      try {
        formula_.compute(trial.arguments.data(), &trial.results);
      } catch (const std::runtime_error&) {
        continue;
      }
      if (trial.results.size() != results_.size()) continue;
      moved_ |= moved;
      trials_.push_back(std::move(trial));
    }
  }

  // An argument that it follows in every trial. Failing that, one that it follows while equal sizes
  // stay equal, as when two sizes of 1 are broadcast.
  Guess AsArgument(size_t result) const {
    Guess best;
    size_t fewest_misses = trials_.size();
    for (size_t v = 0; v < variables_.size(); ++v) {
      const size_t argument = variables_[v];
      if (arguments_[argument].example != results_[result]) continue;
      const Variables alike = AlikeTo(v);
      size_t misses = 0;
      bool is_excused = true;
      for (const Trial& trial : trials_) {
        if (trial.results[result] == trial.arguments[argument]) continue;
        ++misses;
        is_excused = is_excused && (trial.moved & alike).any() && (trial.moved & alike) != alike;
      }
      if (!is_excused || misses >= fewest_misses) continue;
      fewest_misses = misses;
      best.argument = argument;
    }
    return best;
  }

  const Formula& formula_;
  const std::vector<Argument>& arguments_;
  const std::vector<dim_t>& results_;
  // The first argument of each slot.
  std::vector<size_t> variables_;
  // Those that some trial could move.
  Variables moved_;
  std::vector<Trial> trials_;
};

}  // namespace

std::vector<Guess> GuessResults(const Formula& formula, const std::vector<Argument>& arguments,
                                const std::vector<dim_t>& results) {
  const Trials trials(formula, arguments, results);
  std::vector<Guess> guesses(results.size());
  for (size_t i = 0; i < results.size(); ++i) guesses[i] = trials.Of(i);
  return guesses;
}

}  // namespace dnnl_ops::graph
