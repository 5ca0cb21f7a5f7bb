// Arrays from and to other libraries, through DLPack and the buffer protocol.
#pragma once

#include <utility>
#include <vector>

#include "common.h"

namespace dnnl_ops::python {

// The object's own memory, or an exception that says why it cannot be shared.
Array Share(nb::handle object);
// The same, but refuses memory that may only be read.
NDArray ShareForWriting(nb::handle object);
// The object's values: shared where they can be, and otherwise a read-only copy.
Array Read(nb::handle object);

// A call's inputs. In training, batch norm changes its running statistics, and the library knows of
// no read-only memory. So read-only vectors are passed as copies, and a write to one is an error.
class Inputs {
 public:
  Inputs(nb::handle sequence, bool is_train);

  const std::vector<NDArray>& arrays() const { return arrays_; }
  void CheckNoWriteWasLost() const;

 private:
  std::vector<NDArray> arrays_;
  // The position and version of each copy.
  std::vector<std::pair<size_t, uint64_t>> copies_;
};

// The `__dlpack__` method.
nb::object ToCapsule(const Array& self, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy);
// For the buffer protocol.
extern const PyType_Slot kBufferSlots[];

}  // namespace dnnl_ops::python
