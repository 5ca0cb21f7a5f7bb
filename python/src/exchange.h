// Arrays from and to other libraries, through DLPack and the buffer protocol.
#pragma once

#include <functional>
#include <vector>

#include "common.h"

namespace dnnl_ops::python {

// The object's own memory, or an exception that says why it cannot be shared.
Array Share(nb::handle object);
// The same, but refuses memory that may only be read.
NDArray ShareForWriting(nb::handle object);
// The object's values: shared where they can be, and otherwise a read-only copy.
Array Read(nb::handle object);

// A call's inputs. The library knows of no read-only memory, so this refuses any that the call
// would change. It asks only about those.
std::vector<NDArray> ReadInputs(nb::handle sequence,
                                const std::function<bool(size_t input)>& is_modified);

// The `__dlpack__` method.
nb::object ToCapsule(const Array& self, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy);
// For the buffer protocol.
extern const PyType_Slot kBufferSlots[];

}  // namespace dnnl_ops::python
