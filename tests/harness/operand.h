// An argument of a call, placed in memory in one of the ways that a user might hold it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "harness/random.h"
#include "harness/tensor.h"

namespace dnnl_ops::test {

// Wraps new memory whose first or last byte touches an unmapped page.
NDArray WrapGuarded(const Layout& layout, int dtype, bool guard_at_end);

// Plain, channels-last, permuted or blocked.
Layout RandomLayout(Random& random, const TShape& shape);

// Reads and writes go straight to memory, at offsets worked out here and not by the library.
class Operand {
 public:
  // Owned or wrapped, in a random layout, whole or a view of a parent.
  static Operand Place(Random& random, const TShape& shape, int dtype);
  static Operand Whole(const NDArray& array);
  // Two arrays whose memory overlaps. Neither may be empty.
  static std::pair<Operand, Operand> Overlapping(Random& random, const TShape& first,
                                                 const TShape& second, int dtype);

  const NDArray& array() const { return array_; }
  const std::string& description() const { return description_; }

  void Write(const Values& values) const;
  Values Read() const;

  // Notes the parent's memory, layout and version, for the two checks below. They return what is
  // wrong, or "".
  void Remember();
  std::string CheckUntouched() const;
  // Nothing but the array's own elements has changed, and only a whole owned array its layout.
  std::string CheckWritten() const;

 private:
  Operand(const NDArray& parent, bool wrapped);
  static Operand NewParent(Random& random, const Layout& layout, int dtype);
  // Makes this a view whose elements have the given plain positions in the parent.
  void Narrow(const NDArray& view, const std::vector<dim_t>& positions, const std::string& how);

  NDArray parent_;
  NDArray array_;
  Layout parent_layout_;
  std::vector<dim_t> offsets_;
  bool keeps_layout_;
  std::string description_;
  std::vector<unsigned char> remembered_;
  uint64_t remembered_version_ = 0;
};

}  // namespace dnnl_ops::test
