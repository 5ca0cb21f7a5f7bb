// A view selects elements by an offset and strides over the storage's plain order, so its meaning
// does not depend on the storage's layout. Where they lie in memory follows from the two together.
#pragma once

#include <functional>

#include "dnnl_ops/layout.h"

namespace dnnl_ops {

struct Placement {
  dim_t offset = 0;
  Layout layout;

  bool operator==(const Placement& other) const {
    return offset == other.offset && layout == other.layout;
  }
};

class View {
 public:
  enum class Kind {
    kDirect,     // stored() has the view's shape.
    kRefined,    // stored() has a finer shape, as when a channels-last array is flattened.
    kScattered,  // No strides describe the elements, and stored() is the whole storage.
  };

  View(const Placement& selection, const Layout& storage_layout);

  // The offset and strides in plain order, which are also those in a plain storage.
  const Placement& selection() const { return selection_; }
  // The rest holds for the layout that the storage had when the view was made.
  Kind kind() const { return kind_; }
  const Placement& stored() const { return stored_; }
  // For kRefined: a plain copy of the view, in the shape of stored().
  const Layout& refined_plain() const { return refined_plain_; }

 private:
  Placement selection_;
  Kind kind_ = Kind::kDirect;
  Placement stored_;
  Layout refined_plain_;
};

// `count` elements of a storage, `stride` apart.
struct ElementRun {
  dim_t offset;
  dim_t count;
  dim_t stride;
};

// Visits the selected elements in their plain order.
void ForEachRun(const Placement& selection, const Layout& storage_layout,
                const std::function<void(const ElementRun&)>& visit);

// The strides that give the same elements, in the same order, another shape. False if none do.
bool FindReshapedStrides(const Layout& layout, const TShape& shape, TShape* strides);

}  // namespace dnnl_ops
