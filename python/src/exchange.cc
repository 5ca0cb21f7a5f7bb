#include "exchange.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <utility>

#include "dnnl_ops/dlpack.h"

namespace dnnl_ops::python {
namespace {

// DLPack 1.0's DLManagedTensorVersioned, which older headers lack.
struct VersionedTensor {
  uint32_t major;
  uint32_t minor;
  void* manager_ctx;
  void (*deleter)(VersionedTensor* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
constexpr uint64_t kReadOnlyFlag = 1;
constexpr uint64_t kCopiedFlag = 2;

template <typename Managed>
constexpr const char* kCapsuleName = "dltensor";
template <>
constexpr const char* kCapsuleName<VersionedTensor> = "dltensor_versioned";

// The letters of Python's struct module.
constexpr std::pair<char, int> kFormats[] = {{'f', kFloat32}, {'d', kFloat64}, {'e', kFloat16},
                                             {'b', kInt8},    {'B', kUint8},   {'i', kInt32},
                                             {'l', kInt64},   {'q', kInt64},   {'?', kBool}};

[[noreturn]] void RefuseToShare(const std::string& reason) {
  throw nb::buffer_error(("the memory cannot be shared, because " + reason).c_str());
}

// Memory that belongs to another library, with strides in bytes and of either sign.
struct Foreign {
  char* data = nullptr;
  TShape shape;
  TShape byte_strides;
  int dtype = -1;
  bool read_only = false;
  std::shared_ptr<void> owner;
};

// Python's objects may be freed on any thread, and even after the interpreter.
void ReleaseBuffer(Py_buffer* view) {
  if (Py_IsInitialized() != 0) {
    if (const HeldGil gil{}) PyBuffer_Release(view);
  }
  delete view;
}

int TypeOfBuffer(const Py_buffer& view) {
  const char* format = view.format != nullptr ? view.format : "B";
  if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>')) ++format;
  for (const auto& [letter, dtype] : kFormats) {
    if (format[0] == letter && format[1] == '\0' &&
        static_cast<size_t>(view.itemsize) == TypeSize(dtype))
      return dtype;
  }
  return -1;
}

// NumPy's arrays come this way: unlike its DLPack, it is the same in every release, and describes
// read-only, boolean and unaligned arrays.
std::optional<Foreign> FromBuffer(nb::handle object) {
  auto taken = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(object.ptr(), taken.get(), PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::shared_ptr<Py_buffer> view(taken.release(), ReleaseBuffer);
  const int dtype = TypeOfBuffer(*view);
  if (dtype < 0 || (view->ndim > 0 && view->strides == nullptr)) return std::nullopt;
  return Foreign{static_cast<char*>(view->buf),
                 TShape(view->shape, view->shape + view->ndim),
                 TShape(view->strides, view->strides + view->ndim),
                 dtype,
                 view->readonly != 0,
                 view};
}

template <typename Managed>
Foreign TakeTensor(nb::handle capsule, Managed* managed, const char* used_name, bool read_only) {
  const DLTensor& tensor = managed->dl_tensor;
  if (!detail::IsHostMemory(tensor.device)) RefuseToShare("it is not on the CPU");
  Foreign foreign;
  foreign.dtype = detail::FindDLPackType(tensor.dtype);
  if (foreign.dtype < 0) {
    const char* const kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex"};
    const std::string kind =
        tensor.dtype.code < std::size(kinds) ? kinds[tensor.dtype.code] : "bits";
    throw nb::type_error(("dnnl_ops has no element type " + kind +
                          std::to_string(tensor.dtype.bits * tensor.dtype.lanes))
                             .c_str());
  }
  foreign.shape = TShape(tensor.shape, tensor.shape + tensor.ndim);
  foreign.byte_strides = detail::DLPackStrides(tensor, foreign.shape);
  for (dim_t& stride : foreign.byte_strides) stride *= tensor.dtype.bits / 8;
  if (tensor.data != nullptr) foreign.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  foreign.read_only = read_only;
  PyCapsule_SetName(capsule.ptr(), used_name);
  // DLPack leaves it to the deleter to take the GIL.
  foreign.owner = std::shared_ptr<Managed>(managed, [](Managed* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  return foreign;
}

template <typename Managed>
Managed* FindTensor(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

Foreign FromCapsule(nb::handle capsule) {
  if (auto* legacy = FindTensor<DLManagedTensor>(capsule.ptr()))
    return TakeTensor(capsule, legacy, "used_dltensor", false);
  auto* tensor = FindTensor<VersionedTensor>(capsule.ptr());
  if (tensor == nullptr) RefuseToShare("this is no DLPack capsule, or one that has been used");
  if (tensor->major != 1) RefuseToShare("it needs DLPack " + std::to_string(tensor->major));
  return TakeTensor(capsule, tensor, "used_dltensor_versioned",
                    (tensor->flags & (kReadOnlyFlag | kCopiedFlag)) != 0);
}

nb::object AskForCapsule(nb::handle object) {
  const nb::object method = object.attr("__dlpack__");
  nb::dict keywords;
  keywords["max_version"] = nb::make_tuple(1, 1);
  try {
    return CallBack(method, nb::tuple(), keywords);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return CallBack(method, nb::tuple());
}

Foreign Describe(nb::handle object, bool may_copy) {
  if (PyCapsule_CheckExact(object.ptr())) return FromCapsule(object);
  if (PyObject_CheckBuffer(object.ptr()) != 0) {
    if (std::optional<Foreign> foreign = FromBuffer(object)) return *std::move(foreign);
  } else if (nb::hasattr(object, "__dlpack__")) {
    // PyTorch exports a lazily negated view without its sign.
    if (!nb::hasattr(object, "is_neg") || !nb::bool_(CallMethod(object, "is_neg")))
      return FromCapsule(AskForCapsule(object));
    if (!may_copy) RefuseToShare("the tensor is a negated view");
    Foreign copy = FromCapsule(AskForCapsule(CallMethod(object, "resolve_neg")));
    copy.read_only = true;
    return copy;
  }
  const nb::object found = InPython("as_bits", object, may_copy);
  std::optional<Foreign> foreign = FromBuffer(found[0]);
  if (!foreign) RefuseToShare("NumPy does not export it");
  foreign->dtype = ToType(found[1]);
  return *std::move(foreign);
}

// Fills in the strides in elements, or says why no Layout can describe the memory.
const char* FindObstacle(const Foreign& foreign, TShape* strides) {
  const auto bytes = static_cast<dim_t>(TypeSize(foreign.dtype));
  *strides = foreign.byte_strides;
  for (int axis = 0; axis < strides->ndim(); ++axis) {
    dim_t& stride = (*strides)[axis];
    if (foreign.shape[axis] > 1) {
      if (stride < 0) return "a stride is negative";
      if (stride % bytes != 0) return "a stride is no whole number of elements";
    }
    stride = std::max<dim_t>(stride / bytes, 0);
  }
  return reinterpret_cast<uintptr_t>(foreign.data) % bytes != 0 ? "it is not aligned" : nullptr;
}

// Returns the end of what it has written.
char* Gather(const Foreign& foreign, int axis, const char* from, char* to, size_t bytes) {
  if (axis == foreign.shape.ndim()) return std::copy_n(from, bytes, to);
  const dim_t stride = foreign.byte_strides[axis];
  if (axis + 1 == foreign.shape.ndim() && stride == static_cast<dim_t>(bytes))
    return std::copy_n(from, bytes * foreign.shape[axis], to);
  for (dim_t i = 0; i < foreign.shape[axis]; ++i)
    to = Gather(foreign, axis + 1, from + i * stride, to, bytes);
  return to;
}

Array Import(nb::handle object, bool may_copy) {
  if (nb::isinstance<Array>(object)) return nb::cast<const Array&>(object);
  Foreign foreign = Describe(object, may_copy);
  if (foreign.shape.Size() == 0) return {NDArray(foreign.shape, foreign.dtype), foreign.read_only};
  if (foreign.data == nullptr) RefuseToShare("its pointer is null");
  TShape strides;
  if (const char* obstacle = FindObstacle(foreign, &strides)) {
    if (!may_copy) RefuseToShare(std::string(obstacle) + "; dnnl_ops.array() makes a copy");
    return Compute([&] {
      const NDArray copy(foreign.shape, foreign.dtype);
      Gather(foreign, 0, foreign.data, static_cast<char*>(copy.Write().raw()),
             TypeSize(foreign.dtype));
      return Array{copy, true};
    });
  }
  return {NDArray::Wrap(foreign.data, Layout::Strided(foreign.shape, strides), foreign.dtype,
                        std::move(foreign.owner)),
          foreign.read_only};
}

// While a WriteAccess lives no packed copy is kept, so what is written through an export counts.
ReadAccess AccessForExport(const Array& self, bool* read_only) {
  *read_only = self.read_only;
  try {
    if (!self.read_only) return self.array.Write();
  } catch (const std::runtime_error&) {
    *read_only = true;  // Its elements coincide.
  }
  return self.array.Read();
}

template <typename Managed>
nb::object NewCapsule(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* self) {
    const nb::error_scope keep_pending_error;
    if (auto* unused = FindTensor<Managed>(self)) unused->deleter(unused);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  managed->deleter(managed);
  throw nb::python_error();
}

struct ExportedBuffer {
  ReadAccess access;
  Py_ssize_t shape[TShape::kMaxRank];
  Py_ssize_t strides[TShape::kMaxRank];
  char format[2];
};

void FillBuffer(const Array& self, Py_buffer* view, int flags) {
  const int dtype = self.array.dtype();
  const auto* format = std::find_if(std::begin(kFormats), std::end(kFormats),
                                    [&](const auto& known) { return known.second == dtype; });
  if (format == std::end(kFormats)) RefuseToShare("buffers have no such element type");
  if (!FindStrided(self.array)) RefuseToShare("no strides describe it");
  bool read_only = false;
  auto held = std::make_unique<ExportedBuffer>(
      ExportedBuffer{AccessForExport(self, &read_only), {}, {}, {format->first, '\0'}});
  if (read_only && (flags & PyBUF_WRITABLE) != 0) RefuseToShare("it is read-only");
  const Layout& layout = held->access.layout();
  *view = {};
  view->buf = const_cast<void*>(held->access.raw());
  view->itemsize = static_cast<Py_ssize_t>(TypeSize(dtype));
  view->len = static_cast<Py_ssize_t>(layout.Size()) * view->itemsize;
  view->readonly = static_cast<int>(read_only);
  view->ndim = layout.shape().ndim();
  for (int axis = 0; axis < view->ndim; ++axis) {
    held->shape[axis] = layout.shape()[axis];
    held->strides[axis] = layout.strides()[axis] * view->itemsize;
  }
  view->shape = held->shape;
  view->strides = held->strides;
  const auto asks = [&](int wish) { return (flags & wish) == wish; };
  if (((!asks(PyBUF_STRIDES) || asks(PyBUF_C_CONTIGUOUS)) && !layout.IsPlain()) ||
      (asks(PyBUF_F_CONTIGUOUS) && PyBuffer_IsContiguous(view, 'F') == 0) ||
      (asks(PyBUF_ANY_CONTIGUOUS) && PyBuffer_IsContiguous(view, 'A') == 0))
    RefuseToShare("it is not contiguous");
  if (asks(PyBUF_FORMAT)) view->format = held->format;
  if (!asks(PyBUF_STRIDES)) view->strides = nullptr;
  if (!asks(PyBUF_ND)) {
    view->ndim = 1;
    view->shape = nullptr;
  }
  view->internal = held.release();
}

int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  try {
    FillBuffer(nb::cast<const Array&>(nb::handle(self)), view, flags);
    view->obj = Py_NewRef(self);
    return 0;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
    view->obj = nullptr;
    return -1;
  }
}

void EndBuffer(PyObject* /*self*/, Py_buffer* view) {
  delete static_cast<ExportedBuffer*>(view->internal);
}

}  // namespace

const PyType_Slot kBufferSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)},
                                    {Py_bf_releasebuffer, reinterpret_cast<void*>(EndBuffer)},
                                    {0, nullptr}};

Array Share(nb::handle object) { return Import(object, false); }

NDArray ShareForWriting(nb::handle object) {
  Array shared = Share(object);
  if (shared.read_only) throw std::runtime_error("an output is read-only");
  return std::move(shared.array);
}

Array Read(nb::handle object) { return Import(object, true); }

std::vector<NDArray> ReadInputs(nb::handle sequence,
                                const std::function<bool(size_t input)>& is_modified) {
  const nb::tuple items = ItemsOf(sequence, "the inputs");
  std::vector<NDArray> arrays;
  arrays.reserve(items.size());
  for (const nb::handle item : items) {
    Array input = Read(item);
    if (input.read_only && is_modified(arrays.size())) {
      throw std::runtime_error("training changes input " + std::to_string(arrays.size()) +
                               ", but it is read-only or its memory cannot be shared");
    }
    arrays.push_back(std::move(input.array));
  }
  return arrays;
}

nb::object ToCapsule(const Array& self, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy) {
  if (!stream.is_none() && !stream.equal(nb::int_(-1))) RefuseToShare("the CPU has no streams");
  if (!dl_device.is_none() && !dl_device.equal(nb::make_tuple(static_cast<int>(kDLCPU), 0)))
    RefuseToShare("it is on the CPU");
  const bool copied = (!copy.is_none() && nb::bool_(copy)) || !FindStrided(self.array);
  if (copied && !copy.is_none() && !nb::bool_(copy)) RefuseToShare("no strides describe it");
  const auto make_copy = [&] { return Array{PlainCopy(self.array)}; };
  bool read_only = false;
  const ReadAccess access = AccessForExport(copied ? Compute(make_copy) : self, &read_only);
  if (max_version.is_none() || max_version[0] < nb::int_(1)) {
    if (self.read_only && !copied) RefuseToShare("it is read-only, which needs DLPack 1.0");
    return NewCapsule(detail::NewDLPack<DLManagedTensor>(access));
  }
  auto* tensor = detail::NewDLPack<VersionedTensor>(access);
  tensor->major = 1;
  tensor->minor = 1;
  tensor->flags = (read_only ? kReadOnlyFlag : 0) | (copied ? kCopiedFlag : 0);
  return NewCapsule(tensor);
}

}  // namespace dnnl_ops::python
