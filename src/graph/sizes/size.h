// Sizes that may differ from run to run.
//
// A graph is compiled on the example of one run, and then serves all runs that would have compiled
// to the same. So a Size has an example, and whatever is learnt by looking at it becomes a guard: a
// condition that later runs must meet. Arithmetic looks at nothing. A comparison guards its
// answer, and Pin guards the number itself.
#pragma once

#include <cstring>
#include <initializer_list>
#include <iosfwd>
#include <vector>

#include "dnnl_ops/shape.h"

namespace dnnl_ops::graph {

class SizeTable;

class Size {
 public:
  Size(dim_t number = 0) : example_(number) {}

  // For messages, and for choices that are right whichever way they go.
  dim_t example() const { return example_; }
  // Whether it is the example in every run, as far as the guards so far say.
  bool is_fixed() const { return Canonical().table_ == nullptr; }
  // Whether it is fixed, and that number. This guards nothing.
  bool Is(dim_t number) const { return example_ == number && is_fixed(); }
  // Each other value will cost a compilation.
  dim_t Pin() const;
  // Its value in a run, given what SizeTable::Evaluate made for that.
  dim_t In(const dim_t* values) const { return table_ != nullptr ? values[slot_] : example_; }

  // As friends they do not hide the functions of these names that take plain numbers.
  friend Size Min(const Size& a, const Size& b);
  friend Size Max(const Size& a, const Size& b);

 private:
  friend class SizeTable;
  Size(SizeTable* table, size_t slot, dim_t example)
      : table_(table), slot_(slot), example_(example) {}
  // The earliest size that it is known to equal.
  Size Canonical() const;

  SizeTable* table_ = nullptr;
  size_t slot_ = 0;
  dim_t example_;
};

// A shape, or the elements of a small array.
class SizeList : public std::vector<Size> {
 public:
  using std::vector<Size>::vector;
  SizeList() = default;
  SizeList(const TShape& shape) : vector(shape.begin(), shape.end()) {}
  SizeList(const std::vector<dim_t>& numbers) : vector(numbers.begin(), numbers.end()) {}

  int ndim() const { return static_cast<int>(size()); }
  bool is_fixed() const;
  TShape Example() const;
  TShape Pin() const;
  // Of the entries [from, to).
  Size Product(int from, int to) const;
  // Whether an entry is 0, as a comparison tells it.
  bool HasZero() const;
};

// formula(arguments), which must depend on nothing else. It throws for arguments that make no
// sense.
Size Compute(dim_t (*formula)(const dim_t* arguments), const SizeList& arguments);

// These throw on overflow and on division by 0. Division drops the fraction.
Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
Size operator/(const Size& a, const Size& b);
Size operator%(const Size& a, const Size& b);

bool operator==(const Size& a, const Size& b);
bool operator<(const Size& a, const Size& b);
inline bool operator!=(const Size& a, const Size& b) { return !(a == b); }
inline bool operator>(const Size& a, const Size& b) { return b < a; }
inline bool operator<=(const Size& a, const Size& b) { return !(b < a); }
inline bool operator>=(const Size& a, const Size& b) { return !(a < b); }

// Like ==, but only a yes is guarded. It is for those, such as passes, to whom a no is always safe.
inline bool Matches(const Size& a, const Size& b) { return a.example() == b.example() && a == b; }
bool Matches(const SizeList& a, const SizeList& b);

// These print the examples.
std::ostream& operator<<(std::ostream& stream, const Size& size);
std::ostream& operator<<(std::ostream& stream, const SizeList& list);

// A Size that stands for an element of a floating array holds the bits of a double.
inline dim_t BitsOf(double real) {
  dim_t bits = 0;
  std::memcpy(&bits, &real, sizeof(bits));
  return bits;
}
inline double RealOf(dim_t bits) {
  double real = 0;
  std::memcpy(&real, &bits, sizeof(real));
  return real;
}

}  // namespace dnnl_ops::graph
