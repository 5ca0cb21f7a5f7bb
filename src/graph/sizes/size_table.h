// How the sizes of one compiled graph follow from its inputs, and the guards on them.
//
// The table is a list of calls. Each gives some sizes, from earlier ones or from the inputs. A
// formula is any function, such as an operator's own shape rule, so nothing here knows operators or
// algebra. Two things keep the list short:
//
//   - A formula is called once on the same sizes. The layers of a network repeat each other's.
//   - A result that seems to be a fixed number, or one of the arguments, is taken to be that
//     (guess.h). That is what lets the next layer meet the same sizes.
//
// A guard says that a size equals a number or an earlier size. Guesses are guards too, so a wrong
// one costs a compilation and never a result.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "dnnl_ops/ndarray.h"
#include "graph/sizes/size.h"

namespace dnnl_ops::graph {

struct Formula {
  // Formulas with one key are one function.
  std::string key;
  // Appends its results, or throws std::runtime_error. It may keep room to work in, so each
  // thread calls a copy of its own.
  std::function<void(const dim_t* arguments, std::vector<dim_t>* results)> compute;
  // Whether it gives the elements of arrays, and not their shapes.
  bool gives_elements = false;
  // Whether those are floating.
  bool gives_reals = false;
};

// For keys.
template <typename T>
void AppendBytes(const T& value, std::string* key) {
  key->append(reinterpret_cast<const char*>(&value), sizeof(T));
}

// An array's elements as Sizes hold them, and the other way. SetElements returns the end of
// what it has read.
void AppendElements(const NDArray& array, std::vector<dim_t>* numbers);
const dim_t* SetElements(const NDArray& array, const dim_t* numbers);
NDArray ArrayOfElements(const TShape& shape, int dtype, const dim_t* numbers);

class SizeTable {
 public:
  SizeTable() = default;
  SizeTable(const SizeTable&) = delete;
  SizeTable& operator=(const SizeTable&) = delete;

  // The shape of an input, and its elements. Their number is guarded.
  SizeList ShapeOfInput(size_t input, const NDArray& example);
  SizeList ElementsOfInput(size_t input, const NDArray& example);

  // The number of results is guarded. These find the table through the sizes.
  static SizeList Apply(const Formula& formula, const SizeList& arguments);
  // For sizes with one example.
  static void RequireEqual(const Size& a, const Size& b);
  // Lists that are known to be equal add the same text.
  static void AppendKey(const SizeList& list, std::string* key);

  // Whether the inputs' shapes alone do not decide the sizes.
  bool reads_elements() const { return reads_elements_; }
  // Frees what only compiling needs.
  void Finish() { known_ = {}; }
  // One thread's, with which evaluating allocates nothing after the first time.
  struct Workspace {
    std::vector<decltype(Formula::compute)> formulas;
    std::vector<dim_t> arguments;
  };
  // Sets `values` for Size::In, unless a guard or a formula fails.
  bool Evaluate(const std::vector<NDArray>& inputs, std::vector<dim_t>* values,
                Workspace* workspace) const;

 private:
  friend class Size;

  struct Slot {
    // What a guard says that it equals, or else the size itself.
    Size equal;
    bool is_real;
  };
  struct Call {
    enum class Kind { kShape, kElements, kFormula };
    Kind kind;
    size_t input = 0;
    decltype(Formula::compute) compute = nullptr;
    SizeList arguments = {};
    // Its results are the slots before this, and after those of the call before.
    size_t end = 0;
  };

  SizeList AddCall(Call call, const std::vector<dim_t>& examples, bool are_real);
  SizeList AddFormula(const Formula& formula, const SizeList& arguments);

  std::vector<Slot> slots_;
  std::vector<Call> calls_;
  std::unordered_map<std::string, SizeList> known_;
  bool reads_elements_ = false;
};

}  // namespace dnnl_ops::graph
