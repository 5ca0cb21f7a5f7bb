#include "graph/sizes/size.h"

#include <algorithm>
#include <ostream>

#include "base/error.h"
#include "graph/sizes/size_table.h"

namespace dnnl_ops::graph {
namespace {

dim_t Checked(bool overflows, const dim_t& result) {
  Require(!overflows, "a size overflows 64 bits");
  return result;
}

void CheckQuotient(const dim_t* x) {
  Require(x[1] != 0, "a size is divided by 0");
  Require(x[0] != INT64_MIN || x[1] != -1, "a size overflows 64 bits");
}

}  // namespace

dim_t Size::Pin() const {
  SizeTable::RequireEqual(*this, example_);
  return example_;
}

bool SizeList::is_fixed() const {
  return std::all_of(begin(), end(), [](const Size& size) { return size.is_fixed(); });
}

TShape SizeList::Example() const {
  TShape shape;
  for (const Size& size : *this) shape.push_back(size.example());
  return shape;
}

TShape SizeList::Pin() const {
  for (const Size& size : *this) size.Pin();
  return Example();
}

Size SizeList::Product(int from, int to) const {
  Size product = 1;
  for (int axis = from; axis < to; ++axis) product = product * (*this)[axis];
  return product;
}

bool SizeList::HasZero() const {
  return std::any_of(begin(), end(), [](const Size& size) { return Matches(size, 0); }) ||
         std::any_of(begin(), end(), [](const Size& size) { return size == 0; });
}

Size Compute(dim_t (*formula)(const dim_t*), const SizeList& arguments) {
  Formula whole;
  AppendBytes(formula, &whole.key);
  whole.compute = [formula](const dim_t* numbers, std::vector<dim_t>* results) {
    results->push_back(formula(numbers));
  };
  return SizeTable::Apply(whole, arguments)[0];
}

Size operator+(const Size& a, const Size& b) {
  if (a.Is(0) || b.Is(0)) return a.Is(0) ? b : a;
  const auto sum = [](const dim_t* x) {
    dim_t result = 0;
    return Checked(__builtin_add_overflow(x[0], x[1], &result), result);
  };
  return Compute(sum, {a, b});
}

Size operator-(const Size& a, const Size& b) {
  const auto difference = [](const dim_t* x) {
    dim_t result = 0;
    return Checked(__builtin_sub_overflow(x[0], x[1], &result), result);
  };
  return b.Is(0) ? a : Compute(difference, {a, b});
}

Size operator*(const Size& a, const Size& b) {
  if (a.Is(1) || b.Is(1)) return a.Is(1) ? b : a;
  const auto product = [](const dim_t* x) {
    dim_t result = 0;
    return Checked(__builtin_mul_overflow(x[0], x[1], &result), result);
  };
  return Compute(product, {a, b});
}

Size operator/(const Size& a, const Size& b) {
  return Compute([](const dim_t* x) { return CheckQuotient(x), x[0] / x[1]; }, {a, b});
}
Size operator%(const Size& a, const Size& b) {
  return Compute([](const dim_t* x) { return CheckQuotient(x), x[0] % x[1]; }, {a, b});
}
Size Min(const Size& a, const Size& b) {
  return Compute([](const dim_t* x) { return std::min(x[0], x[1]); }, {a, b});
}
Size Max(const Size& a, const Size& b) {
  return Compute([](const dim_t* x) { return std::max(x[0], x[1]); }, {a, b});
}

bool operator==(const Size& a, const Size& b) {
  if (a.example() == b.example()) {
    SizeTable::RequireEqual(a, b);
    return true;
  }
  return Compute([](const dim_t* x) -> dim_t { return x[0] == x[1] ? 1 : 0; }, {a, b}).Pin() != 0;
}

bool operator<(const Size& a, const Size& b) {
  return Compute([](const dim_t* x) -> dim_t { return x[0] < x[1] ? 1 : 0; }, {a, b}).Pin() != 0;
}

bool Matches(const SizeList& a, const SizeList& b) {
  const auto alike = [](const Size& x, const Size& y) { return x.example() == y.example(); };
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), alike) && a == b;
}

std::ostream& operator<<(std::ostream& stream, const Size& size) {
  return stream << size.example();
}

std::ostream& operator<<(std::ostream& stream, const SizeList& list) {
  stream << '(';
  for (size_t i = 0; i < list.size(); ++i) stream << (i > 0 ? "," : "") << list[i];
  return stream << ')';
}

}  // namespace dnnl_ops::graph
